//! Writes a library that travels inside the command to where a job's processes can load it.
//!
//! The file stays, since a process may outlive `record`. Whoever could replace it could run code in the
//! job, so no other user may be able to change any folder above it.

use anyhow::{Context, ensure};
use rustix::fs::{Access, Mode};
use std::fs::{DirBuilder, Metadata, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// A worker that gives up root can still read it.
const MODE: u32 = 0o755;
/// `LD_PRELOAD` or a shell would take these for something else.
const SPECIAL_CHARACTERS: [char; 4] = [' ', ':', '$', '\''];

/// Returns the file's path. It lies in the user's cache, or failing that, in a temporary folder.
pub fn unpack(name: &str, content: &[u8]) -> anyhow::Result<PathBuf> {
    let own_name = format!("nvtx-viewer-{}", rustix::process::geteuid().as_raw());
    let temporary = [std::env::temp_dir(), "/tmp".into()].map(|folder| folder.join(&own_name));
    let mut causes = Vec::new();
    for folder in nvtx_trace::cache_folder().into_iter().chain(temporary) {
        match unpack_into(&folder, name, content) {
            Ok(path) => return Ok(path),
            Err(error) => causes.push(format!("{}: {error:#}", folder.display())),
        }
    }
    causes.dedup();
    anyhow::bail!("{}; set XDG_CACHE_HOME to a folder of your own", causes.join("; "))
}

fn is_only_ours(folder: &Metadata) -> bool {
    let mode = Mode::from_raw_mode(folder.mode());
    let has_trusted_owner = [0, rustix::process::geteuid().as_raw()].contains(&folder.uid());
    // In a sticky folder, such as /tmp, others can change only what they have made.
    has_trusted_owner && (!mode.intersects(Mode::WGRP | Mode::WOTH) || mode.contains(Mode::SVTX))
}

fn unpack_into(base: &Path, name: &str, content: &[u8]) -> anyhow::Result<PathBuf> {
    // No other build has this name.
    let folder = base.join(format!("{:016x}", nvtx_trace::protocol::fingerprint(content)));
    DirBuilder::new().recursive(true).mode(MODE).create(&folder)?;
    let folder = folder.canonicalize()?;
    let is_plain = folder.to_str().is_some_and(|text| !text.contains(SPECIAL_CHARACTERS));
    ensure!(is_plain, "the loader cannot take that path");
    for above in folder.ancestors() {
        ensure!(is_only_ours(&above.metadata()?), "another user can change {}", above.display());
    }
    let path = folder.join(name);
    if !std::fs::read(&path).is_ok_and(|there| there == content) {
        // Many ranks may do this at once, and none must load half a file.
        let mut staged = tempfile::NamedTempFile::new_in(&folder)?;
        staged.write_all(content)?;
        staged.as_file().set_permissions(Permissions::from_mode(MODE))?;
        staged.persist(&path)?;
    }
    rustix::fs::access(&path, Access::EXEC_OK).context("code cannot be run from there")?;
    Ok(path)
}
