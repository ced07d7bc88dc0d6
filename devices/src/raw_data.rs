//! Keeps the first of CUPTI's own buffers and counter images in files. With those, what went wrong
//! on a GPU can be worked out, and tested for, without one.

use crate::image::Image;
use std::ffi::CString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// It names the folder. Without it nothing is kept.
const VARIABLE: &str = "NVTX_VIEWER_RAW_FOLDER";
/// Of each kind, for one process.
const MOST_FILES: u32 = 4;

static FOLDER: OnceLock<PathBuf> = OnceLock::new();

/// Reads the variable, which CUPTI's threads could not do safely beside the program's `setenv`.
pub fn choose_folder() {
    if let Some(folder) = std::env::var_os(VARIABLE) {
        let _ = FOLDER.set(folder.into());
    }
}

/// The path for the next file of a kind, without its extension. `None` if none is to be kept.
fn next_path(kind: &str, written: &AtomicU32) -> Option<PathBuf> {
    let folder = FOLDER.get()?;
    let next = |count| (count < MOST_FILES).then_some(count + 1);
    let number = written.fetch_update(Relaxed, Relaxed, next).ok()?;
    Some(folder.join(format!("{kind}-{}-{number}", std::process::id())))
}

/// A failure must not disturb the program, and shows in the file's absence.
fn write(path: &Path, extension: &str, bytes: &[u8]) {
    let _ = std::fs::write(path.with_extension(extension), bytes);
}

/// The records of a buffer that CUPTI has delivered.
pub fn keep_buffer(records: &[u8]) {
    static WRITTEN: AtomicU32 = AtomicU32::new(0);
    if let Some(path) = next_path("delivered", &WRITTEN) {
        write(&path, "activity", records);
    }
}

/// A buffer that CUPTI still holds.
pub fn keep_held_buffer(words: &[u64]) {
    static WRITTEN: AtomicU32 = AtomicU32::new(0);
    if let Some(path) = next_path("held", &WRITTEN) {
        write(&path, "activity", &Vec::from_iter(words.iter().flat_map(|word| word.to_ne_bytes())));
    }
}

/// Gives the path for [`keep_values`], if the image was kept.
pub fn keep_counters(chip: &str, image: &Image) -> Option<PathBuf> {
    static WRITTEN: AtomicU32 = AtomicU32::new(0);
    let path = next_path(chip, &WRITTEN)?;
    write(&path, "counters", &image.bytes());
    Some(path)
}

/// What an image evaluated to, with a row for each of its ranges or samples.
pub fn keep_values(path: &Path, names: &[CString], rows: &[Vec<f64>]) {
    let heading = Vec::from_iter(names.iter().map(|name| name.to_string_lossy())).join(",");
    let line = |row: &Vec<f64>| Vec::from_iter(row.iter().map(f64::to_string)).join(",") + "\n";
    let table = heading + "\n" + &String::from_iter(rows.iter().map(line));
    write(path, "csv", table.as_bytes());
}
