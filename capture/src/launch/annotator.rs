//! Brings the annotator into each Python of a job, and says afterwards what got no range.

use super::unpack::unpack;
use nvtx_settings::{ANNOTATE_VARIABLE, Settings, is_pattern};
use nvtx_store::launcher::Annotation;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

/// Built from `capture/preload`.
const PRELOAD_LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));
const PRELOAD_NAME: &str = "libnvtx_preload.so";
/// AddressSanitizer's shared runtime ends a program unless the first library's name has `libasan.so` in
/// it, lest that library replace `malloc`. Ours replaces nothing of the kind, so it is loaded through a
/// link of this name. The file itself cannot have it: the static runtime refuses any mapping that does.
const LINK_NAME: &str = "nvtx-preload-may-precede-libasan.so";
const PRELOAD_VARIABLE: &str = "LD_PRELOAD";

/// The variables that make `program`, and each that it starts, load the annotator if it is a Python.
pub fn variables(items: &[String], program: &Path) -> Vec<(String, OsString)> {
    let mut variables = vec![(ANNOTATE_VARIABLE.into(), items.join(",").into())];
    match preload_path() {
        Ok(_) if is_for_another_machine(program) => {}
        Ok(path) => {
            // The library relies on this form to take itself out again.
            let mut value = OsString::new();
            if let Some(own) = std::env::var_os(PRELOAD_VARIABLE) {
                value.extend([own, ":".into()]);
            }
            value.push(path);
            variables.push((PRELOAD_VARIABLE.into(), value));
        }
        Err(error) => log::info!("Python will not be annotated: {error:#}"),
    }
    variables
}

fn preload_path() -> anyhow::Result<PathBuf> {
    let link = unpack(PRELOAD_NAME, PRELOAD_LIBRARY)?.with_file_name(LINK_NAME);
    match std::os::unix::fs::symlink(PRELOAD_NAME, &link) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
        _ => Ok(link),
    }
}

/// The loader of such a program would complain of the library on stderr.
fn is_for_another_machine(program: &Path) -> bool {
    // In an ELF header.
    const CLASS: usize = 4;
    const MACHINE: std::ops::Range<usize> = 18..20;
    let mut header = [0; MACHINE.end];
    std::fs::File::open(program).and_then(|mut file| file.read_exact(&mut header)).is_ok()
        && header.starts_with(&object::elf::ELFMAG)
        && (header[CLASS] != PRELOAD_LIBRARY[CLASS] || header[MACHINE] != PRELOAD_LIBRARY[MACHINE])
}

/// What the annotators of all processes have told.
#[derive(Default)]
pub struct Annotated {
    answered: BTreeSet<String>,
    problems: BTreeSet<String>,
}

impl Annotated {
    pub fn note(&mut self, news: Annotation) {
        match news {
            Annotation::Answered(item) => self.answered.insert(item),
            Annotation::Problem(sentence) => self.problems.insert(sentence),
        };
    }

    pub fn report(&self, settings: &Settings) {
        for problem in &self.problems {
            log::info!("{problem}");
        }
        let patterns = settings.annotate.iter().filter(|item| is_pattern(item));
        for pattern in patterns.filter(|pattern| !self.answered.contains(*pattern)) {
            log::info!(
                "{pattern} got no range: no call of it was seen. It may be misspelt, replaced by the \
                 program, compiled as by torch.compile or Numba, or in a Python that annotation \
                 does not reach"
            );
        }
    }
}
