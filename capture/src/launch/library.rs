//! Finds the recording library that came with this program.

use super::unpack::unpack;
use anyhow::Context;
use std::path::PathBuf;

const LIBRARY: &str = "libnvtx_injection.so";

/// Empty, unless `cargo install` built this program.
const EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/library.so"));

/// An absolute path, since the program may change its folder before its first NVTX call.
pub fn library_path() -> anyhow::Result<PathBuf> {
    if !EMBEDDED.is_empty() {
        return unpack(LIBRARY, EMBEDDED).context("cannot unpack the recording library");
    }
    let program = std::env::current_exe().context("cannot tell where nvtx-viewer is")?;
    let folder = program.parent().unwrap_or(&program);
    [folder.join(LIBRARY), folder.join("../lib").join(LIBRARY)]
        .into_iter()
        .find_map(|path| path.canonicalize().ok())
        .with_context(|| {
            format!(
                "{LIBRARY} is not in {} or ../lib; `cargo build --release` builds both",
                folder.display()
            )
        })
}
