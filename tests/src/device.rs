//! Builds the simulated device of `tests/device` over a real CUPTI, and points commands at it.

use crate::build::{compiler, scratch};
use crate::{Build, Puppet, Ran, Run, Sandbox, cache, cores, root};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

/// The real library of a version, such as "12.9".
pub fn real_cupti(version: &str) -> PathBuf {
    let files = std::fs::read_dir(cache(&format!("cupti/{version}/lib"))).unwrap();
    let mut paths = files.map(|file| file.unwrap().path());
    paths.find(|path| path.to_string_lossy().contains("/libcupti.so.")).unwrap()
}

/// Lets C include `cuda.h`, `nvml.h` and one version's CUPTI.
pub fn cuda_includes(version: &str) -> Vec<String> {
    // Some versions' headers include <string>, and use nothing from it.
    let empty = scratch("empty-headers");
    std::fs::write(empty.join("string"), "").unwrap();
    let folders = [&format!("cupti/{version}"), "cuda/runtime", "cuda/crt", "cuda/nvml"];
    let folders = folders.map(|folder| cache(folder).join("include")).into_iter().chain([empty]);
    folders.map(|folder| format!("-isystem{}", folder.display())).collect()
}

fn shared_library(output: &Path, soname: &str, version: &str, sources: &[&str], links: &[PathBuf]) {
    let staged = output.with_extension(std::process::id().to_string());
    let mut compiler = compiler("cc");
    compiler
        .args([
            "-shared",
            "-fPIC",
            "-O1",
            "-g",
            "-Wall",
            "-Wextra",
            "-Werror",
            "-Wno-missing-field-initializers",
        ])
        .args([
            "-D_GNU_SOURCE",
            &format!("-Wl,-soname,{soname},--no-as-needed,--disable-new-dtags,-Bsymbolic"),
            "-o",
        ])
        .arg(&staged)
        .args(cuda_includes(version))
        .args(sources.iter().map(|source| root().join("tests/device").join(source)));
    for link in links {
        // The folders lie side by side, here and in the hardware suite's bundle.
        let folder = link.parent().unwrap().file_name().unwrap().display();
        compiler.arg(link).arg(format!("-Wl,-rpath,$ORIGIN/../{folder}"));
    }
    compiler.args(["-ldl", "-lm", "-pthread"]).ok();
    std::fs::rename(staged, output).unwrap();
}

static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| {
    let driver = scratch("device/driver").join("libcuda.so.1");
    shared_library(
        &driver,
        "libcuda.so.1",
        "12.9",
        &["driver.c", "rules.c", "streams.c", "work.c"],
        &[],
    );
    let nvml = driver.with_file_name("libnvidia-ml.so.1");
    shared_library(&nvml, "libnvidia-ml.so.1", "12.9", &["nvml.c"], std::slice::from_ref(&driver));
    driver
});

#[derive(Clone)]
pub struct Device {
    pub cupti: PathBuf,
}

impl Device {
    /// Each API and each layout of its structs, and the versions that PyTorch ships.
    pub const VERSIONS: [&str; 8] =
        ["11.8", "12.4", "12.6", "12.8", "12.9", "13.0", "13.1", "13.5"];

    pub fn over(version: &'static str) -> Self {
        static BUILT: LazyLock<Mutex<HashMap<&str, Device>>> = LazyLock::new(Mutex::default);
        cores::share();
        let mut built = BUILT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        built.entry(version).or_insert_with(|| Self::build(version)).clone()
    }

    /// One library stands in for CUPTI and for NVPW, and links to the real ones.
    fn build(version: &str) -> Self {
        // Later libraries do nothing without a real driver, so only their headers are used.
        let (real, folder) =
            (real_cupti(version.min("13.1")), scratch(&format!("device/{version}")));
        let beside = folder.with_file_name(format!("{version}-real"));
        let _ = std::os::unix::fs::symlink(real.parent().unwrap(), &beside);
        let api: &[_] = if version < "12.6" {
            &["profiling.c"]
        } else {
            &["range_profiler.c", "pm_sampling.c"]
        };
        let links = [
            DRIVER.clone(),
            beside.join("libnvperf_host.so"),
            beside.join(real.file_name().unwrap()),
        ];
        let sources =
            [&["activity.c", "buffers.c", "callbacks.c", "clock.c", "counters.c"], api].concat();
        shared_library(&folder.join("simulated.so"), "simulated.so", version, &sources, &links);
        for library in &links[1..] {
            let _ = std::os::unix::fs::symlink(
                "simulated.so",
                folder.join(library.file_name().unwrap()),
            );
        }
        Self { cupti: folder.join(real.file_name().unwrap()) }
    }

    pub fn driver() -> PathBuf {
        DRIVER.clone()
    }

    /// The puppet, with commands for the GPU.
    pub fn puppet() -> PathBuf {
        let flags =
            [cuda_includes("12.9"), vec!["-DWITH_CUDA".into(), DRIVER.display().to_string()]]
                .concat();
        Build::new("puppet.c").flags(&flags.iter().map(String::as_str).collect::<Vec<_>>()).finish()
    }

    /// A program's own profiler, for the puppet's `load-client`.
    pub fn client(&self, flags: &[&str]) -> PathBuf {
        let (folder, includes) = (self.cupti.parent().unwrap().display(), cuda_includes("12.9"));
        let link =
            [format!("-Wl,--no-as-needed,-rpath,{folder}"), format!("{folder}/simulated.so")];
        let own: Vec<_> = includes.iter().chain(&link).map(String::as_str).collect();
        Build::new("cupti_client.c").shared().flags(&own).flags(flags).finish()
    }

    /// Runs the puppet under `record`.
    #[track_caller]
    pub fn play(&self, flags: &str, variables: &[(&str, &str)], script: &str) -> (Sandbox, Ran) {
        let sandbox = Sandbox::default();
        let mut command = sandbox.record(flags, Self::puppet());
        let ran = Puppet::play(self.serve(&mut command).envs(variables.iter().copied()), script);
        assert!(ran.status.success(), "{}: {ran:#?}", self.cupti.display());
        (sandbox, ran)
    }

    /// Copies the product, the puppet and this device into `folder`, as the hardware suite needs them.
    pub fn assemble(folder: &Path) {
        let [simulated, real] = [Self::over("13.1").cupti, real_cupti("13.1")];
        let mut files =
            vec![(crate::viewer_path(), "bin"), (crate::library(), "lib"), (Self::puppet(), "bin")];
        files.extend(
            [Self::driver(), Self::driver().with_file_name("libnvidia-ml.so.1")]
                .map(|file| (file, "driver")),
        );
        files.extend(
            [
                real.with_file_name("libnvperf_host.so"),
                real.with_file_name("libnvperf_target.so"),
                real,
            ]
            .map(|file| (file, "13.1-real")),
        );
        files.push((simulated.with_file_name("simulated.so"), "13.1"));
        for (file, below) in files {
            std::fs::create_dir_all(folder.join(below)).unwrap();
            std::fs::copy(&file, folder.join(below).join(file.file_name().unwrap())).unwrap();
        }
        let flags = [cuda_includes("12.9"), vec!["-DBY_NAME".into()]].concat();
        let flags = Vec::from_iter(flags.iter().map(String::as_str));
        let client = Build::new("cupti_client.c").shared().flags(&flags).finish();
        std::fs::copy(client, folder.join("lib/client.so")).unwrap();
        std::os::unix::fs::symlink("simulated.so", folder.join("13.1/libnvperf_host.so")).unwrap();
        Command::new("cp").arg("-r").arg(root().join("tests/gpu")).arg(folder.join("suite")).ok();
    }

    /// Two threads, two streams, a graph, a thread that launches for another's range, and kernels
    /// that run after their range has closed.
    pub const WORKLOAD: &str = "device 0; name-device main; name-stream side; launch 50 0 early; \
        begin-capture 1; launch 70 1 first; launch 80 1 second; end-capture 1; \
        push step; push forward; copy 30000; launch 20000 0 _Z4gemmIfEvPT_i; query; launch 100 1 relu; pop; \
        push replay; launch-graph 1; pop; \
        push backward; on 1; device 0; launch 9000 0 gradient; on 0; pop; \
        on 2; device 0; start load; fill 5000; peer-copy 7000; launch 100 1 relu; end 0; on 0; pop; synchronize";

    pub fn serve<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .env("LD_LIBRARY_PATH", DRIVER.parent().unwrap())
            .env("NVTX_TRACE_CUPTI_PATH", &self.cupti)
    }
}
