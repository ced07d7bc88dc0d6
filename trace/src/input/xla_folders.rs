//! How JAX and TensorFlow lay out their profiles: `FOLDER/plugins/profile/DATE/`, with the same
//! events in up to three files.

use super::error::Cause;
use super::names::{entries_of, name_of};
use std::path::{Path, PathBuf};

/// The ending of the one file that is read.
const CHROME_ENDING: &str = ".trace.json.gz";
const XPLANE_ENDING: &str = ".xplane.pb";
/// What `create_perfetto_trace=True` adds.
const PERFETTO_COPY: &str = "perfetto_trace.json.gz";

/// The folder of each date, if `folder` is one of the three above them.
pub fn sessions_in(folder: &Path) -> Vec<PathBuf> {
    let real = folder.canonicalize().unwrap_or_default();
    let profiles = if real.ends_with("plugins/profile") {
        folder.into()
    } else if real.ends_with("plugins") {
        folder.join("profile")
    } else {
        folder.join("plugins").join("profile")
    };
    entries_of(&profiles).unwrap_or_default().into_iter().filter(|path| path.is_dir()).collect()
}

pub fn is_xplane(path: &Path) -> bool {
    name_of(path).ends_with(XPLANE_ENDING)
}

pub fn xplane_refusal() -> Cause {
    Cause::Other(
        "XLA's own profile (the file ending in .trace.json.gz that JAX writes beside it can be read)",
    )
}

/// Drops the files whose events another of `paths` holds too.
pub fn drop_repeats(paths: &mut Vec<PathBuf>) {
    let chrome_files = paths.iter().filter(|path| name_of(path).ends_with(CHROME_ENDING));
    let repeats = chrome_files.flat_map(|path| {
        let xplane = name_of(path).replace(CHROME_ENDING, XPLANE_ENDING);
        [path.with_file_name(PERFETTO_COPY), path.with_file_name(xplane)]
    });
    let repeats = foldhash::HashSet::from_iter(repeats);
    paths.retain(|path| !repeats.contains(path));
}
