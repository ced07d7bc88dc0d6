//! Finds the files that belong to the name of a trace: those of each host, and those of other runs.

use super::source::read_header;
use nvtx_protocol::header::Description;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Begins the name of the folder in which `record` keeps what it has not yet shipped.
pub const SPOOL_FOLDER_PREFIX: &str = "undelivered-";

pub(super) fn entries_of(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(Path::new(".").join(folder))?.flatten();
    let mut paths: Vec<_> = entries.map(|entry| folder.join(entry.file_name())).collect();
    paths.sort();
    Ok(paths)
}

pub(super) fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    Ok(entries_of(folder)?.into_iter().filter(|path| path.is_file()).collect())
}

pub(super) fn spool_folders_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let is_spool = |path: &PathBuf| name_of(path).starts_with(SPOOL_FOLDER_PREFIX) && path.is_dir();
    entries_of(folder).unwrap_or_default().into_iter().filter(is_spool)
}

pub(super) fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// On a network file system, what is recorded to `run.msgpack` lands in `run.HOST.msgpack`. If
/// there is no file at `path`, these are such files of the latest job. Otherwise it is `path`.
pub fn files_for(path: &Path) -> Vec<PathBuf> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let described = |other: PathBuf| {
        let rest = name_of(&other).strip_prefix(&format!("{stem}."))?.to_owned();
        let file = fs::File::open(&other).ok()?;
        let modified = file.metadata().ok()?.modified().ok()?;
        let Description { host, job, .. } = read_header(&file.into(), 0).ok()?.description;
        let ending = path.extension().map(|extension| format!(".{}", extension.display()));
        rest.strip_prefix(&host?)?
            .ends_with(&ending.unwrap_or_default())
            .then_some((modified, other, job))
    };
    let is_missing = path != Path::new("-") && !path.exists();
    let beside = is_missing.then(|| files_in(folder_of(path)).ok()).flatten().unwrap_or_default();
    let found: Vec<_> = beside.into_iter().filter_map(described).collect();
    match found.iter().max() {
        None => vec![path.into()],
        Some((_, latest, None)) => vec![latest.clone()],
        Some((.., latest)) => found
            .iter()
            .filter(|(.., job)| job == latest)
            .map(|(_, file, _)| file.clone())
            .collect(),
    }
}

/// What lies beside a trace and was not opened with it, such as `trace.1.msgpack`.
pub fn siblings(named: &[PathBuf]) -> Vec<PathBuf> {
    let [path] = named else { return Vec::new() };
    let (opened, folder) = (files_for(path), folder_of(path));
    let prefix = format!("{}.", name_of(path).split('.').next().unwrap_or_default());
    let is_sibling = |other: &PathBuf| {
        other.extension() == path.extension()
            && name_of(other).starts_with(&prefix)
            && !opened.iter().any(|file| file.file_name() == other.file_name())
    };
    let files = files_in(folder).unwrap_or_default().into_iter().filter(is_sibling);
    files.chain(spool_folders_in(folder)).filter(|_| path.extension().is_some()).collect()
}
