//! Finds the CUPTI that belongs to the program's CUDA: in pip wheels, conda or a toolkit.

use crate::MetricsError;
use std::env;
use std::path::{Path, PathBuf};

const CUPTI_PREFIX: &str = "libcupti.so";
const CUPTI: &str = "libcupti.so*";
/// Loaded libraries that show where the program's CUDA is.
const CUDA_LIBRARIES: [&str; 5] =
    ["libcudart", "libcublas", "libnvrtc", "libtorch_cuda", "libnccl"];
/// Where CUPTI may be, relative to such a library: beside it, in a sibling wheel, in a toolkit, or
/// in NVIDIA's wheels as seen from a package such as torch.
const NEARBY: [&str; 6] = [
    ".",
    "../../cuda_cupti/lib",
    "../extras/CUPTI/lib64",
    "../../../extras/CUPTI/lib64",
    "../../nvidia/cu[0-9]*/lib",
    "../../nvidia/cuda_cupti/lib",
];
/// Where it may be under a Python environment, a toolkit or a system prefix.
const UNDER_PREFIX: [&str; 7] = [
    "lib/python3*/*-packages/nvidia/cu[0-9]*/lib",
    "lib/python3*/*-packages/nvidia/cuda_cupti/lib",
    "extras/CUPTI/lib64",
    "lib64",
    "lib",
    "lib/*-linux-gnu",
    "targets/*/lib",
];

/// `given` is the library or its folder. If it is set, no other place is tried. `driver` is the
/// newest major version of CUDA that the driver runs, if there is a driver.
pub fn cupti(given: Option<&Path>, driver: Option<u32>) -> Result<PathBuf, MetricsError> {
    if let Some(given) = given {
        return Ok(all_in(given, &["."]).into_iter().next().unwrap_or_else(|| given.into()));
    }
    let maps = mappings();
    let loaded = |prefix: &'static str| mapped_file(&maps, prefix);
    // A process must never load two CUPTIs.
    if let Some(already) = loaded(CUPTI_PREFIX) {
        return Ok(already.into());
    }
    let beside = CUDA_LIBRARIES.into_iter().filter_map(|name| loaded(name)?.parent());
    let found = (beside.flat_map(|folder| all_in(folder, &NEARBY)))
        .chain(folders("LD_LIBRARY_PATH").into_iter().flat_map(|path| all_in(&path, &["."])))
        .chain(prefixes().into_iter().flat_map(|prefix| all_in(&prefix, &UNDER_PREFIX)));
    // An older CUPTI runs on a newer driver, and a newer one does not.
    let mut usable = found.filter(|path| driver.is_none() || major_version(path) <= driver);
    let wanted =
        ["libcudart.so", "libnvrtc.so"].into_iter().find_map(|name| major_version(loaded(name)?));
    let first = usable.next().ok_or(MetricsError::NoCupti(wanted.or(driver)))?;
    let is_wanted = |path: &PathBuf| wanted.is_none() || major_version(path) == wanted;
    Ok(std::iter::once(first.clone()).chain(usable).find(is_wanted).unwrap_or(first))
}

/// What [`cupti`] gives, if that takes no search: the one that is named, or else is loaded.
pub(crate) fn given_or_loaded_cupti(given: Option<&Path>) -> Option<PathBuf> {
    match given {
        Some(_) => cupti(given, None).ok(),
        None => mapped_file(&mappings(), CUPTI_PREFIX).map(PathBuf::from),
    }
}

fn mappings() -> String {
    String::from_utf8_lossy(&std::fs::read("/proc/self/maps").unwrap_or_default()).into_owned()
}

/// The first file in `maps` whose name starts with `prefix`.
fn mapped_file<'a>(maps: &'a str, prefix: &str) -> Option<&'a Path> {
    let mut paths = maps.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..])));
    paths.find(|path| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix))
    })
}

/// From a name such as `libcudart.so.12.8`. A toolkit's own file has its year there, and none.
fn major_version(library: &Path) -> Option<u32> {
    let (_, version) = library.file_name()?.to_str()?.split_once(".so.")?;
    version.split('.').next()?.parse().ok().filter(|major| *major < 100)
}

fn folders(variable: &str) -> Vec<PathBuf> {
    let list = env::var_os(variable).unwrap_or_default();
    env::split_paths(&list).filter(|folder| folder.is_absolute()).collect()
}

fn prefixes() -> Vec<PathBuf> {
    let named = ["VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"].map(folders);
    let on_path = ["python3", "nvcc"].into_iter().filter_map(|program| {
        let folder = folders("PATH").into_iter().find(|folder| folder.join(program).exists())?;
        folder.parent().map(PathBuf::from)
    });
    // A virtual environment's Python is a link, so only the name that it was started by leads there.
    let programs = env::args_os().next().map(PathBuf::from).into_iter().chain(env::current_exe());
    let around = programs
        .filter_map(|program| Some(std::path::absolute(program).ok()?.parent()?.parent()?.into()));
    let own = folders("HOME").into_iter().map(|home| home.join(".local"));
    let usual = ["/usr/local/cuda", "/opt/cuda", "/usr/local", "/usr"].map(PathBuf::from);
    named.into_iter().flatten().chain(around).chain(on_path).chain(own).chain(usual).collect()
}

/// In each folder, the file whose name tells its version best.
fn all_in(folder: &Path, below: &[&str]) -> Vec<PathBuf> {
    let folder = glob::Pattern::escape(folder.to_str().unwrap_or_default());
    let matches =
        below.iter().filter_map(|below| glob::glob(&format!("{folder}/{below}/{CUPTI}")).ok());
    let whole = |path: PathBuf| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let found: Vec<_> =
        matches.flatten().flatten().filter(|path| path.is_file()).filter_map(whole).collect();
    let best = |alike: &[PathBuf]| {
        alike.iter().find(|path| major_version(path).is_some()).unwrap_or(&alike[0]).clone()
    };
    found.chunk_by(|a, b| a.parent() == b.parent()).map(best).collect()
}
