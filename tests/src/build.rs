//! Builds the product and the test programs, once in a run.

use crate::{Run, cores};
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Does nothing after `scripts/test`, and makes a bare `cargo test` test today's code.
static RELEASE: LazyLock<PathBuf> = LazyLock::new(|| {
    Command::new(root().join("scripts/fetch"))
        .args(["headers", "cuda", "nccl", "system", "python", "browser", "perfetto"])
        .ok();
    let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
    let mut cargo = Command::new(env!("CARGO"));
    // Build scripts watch these, and would run again because a test has them set.
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    cargo.args(["build", "--release", "--locked"]).current_dir(root()).ok();
    root().join(target).join("release")
});

/// From the installation that `TEST_PREFIX` names, which also holds the compilers for its system.
fn installed(folder: &str, name: &str) -> Option<PathBuf> {
    Some(Path::new(&std::env::var_os("TEST_PREFIX")?).join(folder).join(name))
}

pub fn library() -> PathBuf {
    let name = "libnvtx_injection.so";
    installed("lib", name).unwrap_or_else(|| RELEASE.join(name))
}

pub fn viewer_path() -> PathBuf {
    let name = "nvtx-viewer";
    installed("bin", name).unwrap_or_else(|| RELEASE.join(name))
}

pub(crate) fn compiler(name: &str) -> Command {
    Command::new(installed("bin", name).unwrap_or(name.into()))
}

pub fn cache(name: &str) -> PathBuf {
    LazyLock::force(&RELEASE);
    root().join(".cache").join(name)
}

/// A folder for what tests build.
pub(crate) fn scratch(name: &str) -> PathBuf {
    let folder = RELEASE.join("../programs").join(name);
    std::fs::create_dir_all(&folder).unwrap();
    folder.canonicalize().unwrap()
}

pub fn python() -> PathBuf {
    cache("python/bin/python")
}

/// A program of `tests/programs`, on the newest headers.
pub fn program(source: &str) -> PathBuf {
    Build::new(source).finish()
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Build {
    source: PathBuf,
    compiler: &'static str,
    version: u32,
    flags: Vec<String>,
}

impl Build {
    pub fn new(source: &str) -> Self {
        let compiler = if source.ends_with(".cpp") { "c++" } else { "cc" };
        Self {
            source: root().join("tests/programs").join(source),
            compiler,
            version: 13,
            flags: Vec::new(),
        }
    }

    /// NVIDIA's headers of CUDA 11, 12 or 13.
    pub fn headers(self, version: u32) -> Self {
        Self { version, ..self }
    }

    /// For a program that includes `all_of_nvtx.h`.
    pub fn with_cuda_headers(mut self) -> Self {
        self.flags.extend(crate::cuda_includes("12.9"));
        self
    }

    pub fn as_cpp(self) -> Self {
        Self { compiler: "c++", ..self }
    }

    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(|flag| flag.to_string()));
        self
    }

    pub fn shared(self) -> Self {
        self.flags(&["-shared", "-fPIC"])
    }

    /// Calls `libnvToolsExt` through the v2 header.
    pub fn on_v2_library(self) -> Self {
        let folder = cache("nvtx/11/lib").display().to_string();
        let link = [format!("{folder}/libnvToolsExt.so.1"), format!("-Wl,-rpath,{folder}")];
        self.headers(11).flags(&["-DUSE_V2_LIBRARY", &link[0], &link[1]])
    }

    pub fn finish(self) -> PathBuf {
        static BUILT: LazyLock<Mutex<HashMap<Build, PathBuf>>> = LazyLock::new(Mutex::default);
        cores::share();
        let mut built = BUILT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let compile = |build: &Build| {
            let name = BuildHasherDefault::<DefaultHasher>::new().hash_one(build);
            let output = scratch(&format!("{name:x}")).join(build.source.file_stem().unwrap());
            let staged = output.with_extension(std::process::id().to_string());
            compiler(build.compiler)
                .args(["-O1", "-g", "-Wall", "-Werror", "-pthread", "-D_GNU_SOURCE=1", "-o"])
                .arg(&staged)
                .arg("-isystem")
                .arg(cache(&format!("nvtx/{}/include", build.version)))
                .arg(&build.source)
                .args(&build.flags)
                .arg("-ldl")
                .ok();
            std::fs::rename(staged, &output).unwrap();
            output
        };
        built.entry(self).or_insert_with_key(compile).clone()
    }
}
