//! Finds the traces among the files and folders that a user names.

use super::error::{Cause, ReadError};
use super::liveness::Liveness;
use super::names::{files_for, files_in, spool_folders_in};
use super::open::open;
use super::recordings::Joined;
use super::sniff::{Format, decompressed};
use super::source::{Source, read_header};
use super::xla_folders::{drop_repeats, is_xplane, sessions_in, xplane_refusal};
use nvtx_protocol::header::{Header, HeaderError};
use nvtx_protocol::limits;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Also returns the files in folders that look like traces and cannot be read.
pub fn open_all(paths: &[PathBuf]) -> Result<(Vec<Source>, Vec<ReadError>), ReadError> {
    allow_many_files();
    let mut paths = Vec::from_iter(paths.iter().flat_map(|path| files_for(path)));
    drop_repeats(&mut paths);
    let files_of = |path: &PathBuf| match path.is_dir() {
        true => {
            traces_in(path).map_err(|error| ReadError { path: path.clone(), cause: error.into() })
        }
        false => Ok(vec![path.clone()]),
    };
    let files = paths.iter().map(files_of).collect::<Result<Vec<_>, _>>()?;
    let mut joined = Joined::of(&Vec::from_iter(files.iter().flatten()));

    let mut sources = Vec::new();
    let mut unreadable = Vec::new();
    for (path, files) in paths.iter().zip(files) {
        let failed = |cause| ReadError { path: path.clone(), cause };
        if !path.is_dir() {
            sources.extend(joined.take(path, open_file).map_err(failed)?);
            continue;
        }
        let mut has_trace = false;
        let mut errors = Vec::new();
        for path in files {
            match joined.take(&path, open_file) {
                Ok(source) => {
                    has_trace = true;
                    sources.extend(source);
                }
                // Such as a database that belongs to some other program.
                Err(Cause::Other(_)) if !is_named_as_trace(&path) && !is_xplane(&path) => {}
                Err(cause) => errors.push(ReadError { path, cause }),
            }
        }
        if !has_trace {
            let first = errors.into_iter().next();
            return Err(first.unwrap_or_else(|| failed(Cause::NoTraceInFolder)));
        }
        unreadable.extend(errors);
    }
    Ok((sources, unreadable))
}

fn open_file(path: &Path) -> Result<Source, Cause> {
    open(path).map_err(|cause| match cause {
        // It has no magic number.
        Cause::Header(HeaderError::Foreign) | Cause::Other(_) if is_xplane(path) => {
            xplane_refusal()
        }
        cause => cause,
    })
}

fn is_named_as_trace(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().contains(".msgpack"))
}

/// Those in the folder itself, or else those that JAX has put below it.
fn traces_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    // A spool that nothing writes holds the last events of a job whose shipping was killed too.
    let is_abandoned = |path: &PathBuf| {
        matches!(fs::File::open(path).and_then(|file| Liveness::of(&file)), Ok(None))
    };
    let spools = spool_folders_in(folder).flat_map(|spool| files_in(&spool)).flatten();
    let mut files = files_in(folder)?;
    files.extend(spools.filter(is_abandoned));
    let own = traces_among(files);
    if !own.is_empty() {
        return Ok(own);
    }
    let sessions = sessions_in(folder).into_iter().flat_map(|session| files_in(&session));
    Ok(traces_among(sessions.flatten().collect()))
}

/// The files that are traces, or are named as if they were. A file of another format beside our own
/// traces is most likely their export, so those count only if there is none of ours.
fn traces_among(mut files: Vec<PathBuf>) -> Vec<PathBuf> {
    drop_repeats(&mut files);
    let files: Vec<_> = files.into_iter().map(|path| (Format::of_path(&path), path)).collect();
    let has_ours = files.iter().any(|(format, _)| matches!(format, Some(Format::Native)));
    let has_foreign = files.iter().any(|(format, _)| matches!(format, Some(Format::Foreign(_))));
    let is_trace = |(format, path): &(Option<Format>, PathBuf)| match format {
        Some(Format::Native | Format::Unreadable(_)) => true,
        Some(Format::Foreign(_)) => !has_ours,
        Some(Format::Export(_)) => !has_ours && !has_foreign,
        // It cannot be read, but its error helps where there is nothing else.
        _ if is_xplane(path) => !has_ours && !has_foreign,
        _ => is_named_as_trace(path),
    };
    let mut paths = Vec::from_iter(files.into_iter().filter(is_trace).map(|(_, path)| path));
    // Likewise an excerpt, such as a snapshot, repeats a trace beside it.
    let is_excerpt = |path: &PathBuf| {
        fs::File::open(path).is_ok_and(|file| {
            read_header(&file.into(), 0).is_ok_and(|header| header.description.excerpt)
        })
    };
    if !paths.iter().all(is_excerpt) {
        paths.retain(|path| !is_excerpt(path));
    }
    paths
}

/// As a folder would be opened, but with only the largest file of a trace and its copies. It reads
/// just their first bytes, so that a scheduler can hand out thousands of files.
pub fn distinct_traces_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let id_of = |path: &PathBuf| {
        let mut start = Vec::new();
        let stream = decompressed(fs::File::open(path).ok()?).ok()?.0;
        let _ = stream.take(2 * limits::DESCRIPTION_BYTES as u64).read_to_end(&mut start);
        Some(Header::parse(&start).ok()?.trace_id()).filter(|id| *id != 0)
    };
    let (mut paths, mut seen) = (traces_in(folder)?, BTreeSet::new());
    paths.sort_by_cached_key(|path| Reverse(path.metadata().map_or(0, |file| file.len())));
    paths.retain(|path| id_of(path).is_none_or(|id| seen.insert(id)));
    paths.sort();
    Ok(paths)
}

/// Raises the limit on open files, since every trace of a job stays open while it is read.
pub fn allow_many_files() {
    let _ = rlimit::increase_nofile_limit(u64::MAX);
}
