//! Builds the preload library, and embeds the recording library where nothing else would install it.

use std::ffi::OsStr;
use std::path::Path;

/// `cargo install` keeps only the command, so there the library must travel inside it.
fn embed_library(folder: &Path) -> std::io::Result<()> {
    let embedded = folder.join("library.so");
    println!("cargo::rerun-if-env-changed=NVTX_LIBRARY_IS_BESIDE");
    if std::env::var_os("NVTX_LIBRARY_IS_BESIDE").is_some() {
        return std::fs::write(embedded, []);
    }
    for member in ["devices", "injection", "nvtx-headers", "protocol", "settings", "store"] {
        println!("cargo::rerun-if-changed=../{member}");
    }
    let [cargo, target] =
        ["CARGO", "TARGET"].map(|name| std::env::var_os(name).expect("cargo sets it"));
    let mut build = std::process::Command::new(cargo);
    build
        .args(["build", "--release", "--locked", "-p", "nvtx-injection", "--target"])
        .arg(&target)
        .arg("--target-dir")
        .arg(folder);
    assert!(build.status()?.success(), "the recording library did not build");
    std::fs::copy(folder.join(target).join("release/libnvtx_injection.so"), embedded).map(drop)
}

/// The library of `preload/`, which always travels inside the command.
///
/// The loader ends a program whose C library lacks a version that a preloaded library asks for, as in
/// a container. So it is linked against no C library, and takes whichever the program has.
fn build_preload(folder: &Path) -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=preload");
    let mut build = cc::Build::new();
    build.opt_level(2).debug(false).std("gnu11").define("_GNU_SOURCE", None);
    // Fortified functions are glibc's own, and a program that uses musl loads the library too.
    build.flag("-U_FORTIFY_SOURCE").flag("-fvisibility=hidden");
    let sources = ["preload/environment.c", "preload/exec.c", "preload/python.c"];
    let objects = build.clone().files(sources).compile_intermediates();
    let link = |output: &Path, arguments: &[&OsStr]| {
        let mut linker = build.get_compiler().to_command();
        linker.args(["-shared", "-nostdlib", "-o"]).arg(output).args(arguments);
        linker.status().map(|status| assert!(status.success(), "the preload library did not link"))
    };

    // Before glibc 2.34, `dlsym` is in a library of its own. An empty one lends its name.
    let empty_source = folder.join("empty.c");
    let libdl = folder.join("libdl.so");
    std::fs::write(&empty_source, [])?;
    link(&libdl, &["-Wl,-soname,libdl.so.2".as_ref(), empty_source.as_ref()])?;

    // -Bsymbolic: calls between its functions must not go through another library's stand-ins.
    let mut arguments =
        vec!["-Wl,-Bsymbolic".as_ref(), "-Wl,--no-as-needed".as_ref(), libdl.as_ref()];
    arguments.extend(objects.iter().map(|object| object.as_os_str()));
    link(&folder.join("preload.so"), &arguments)
}

fn main() -> std::io::Result<()> {
    let folder = std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    build_preload(Path::new(&folder))?;
    embed_library(Path::new(&folder))
}
