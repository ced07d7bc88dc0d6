//! Programs do the same alone and under `record --all`. `outside.rs` has each Python, and
//! `torch_steps.rs` has PyTorch.

use nvtx_tests::guest::{Host, check_python_hosts};
use nvtx_tests::{Build, program, python, root};

#[test]
fn python_programs_do_the_same() {
    check_python_hosts(&python());
}

#[test]
fn launch_scripts_do_the_same() {
    let prepare = "mkdir -p source; echo 'print(1)' | tee source/below.py >here.py; echo 'import here' >source/main.py";
    for (script, printed) in [
        ("export PYTHONPATH=${PYTHONPATH:-source}; $0 -B -c 'import below'", "1\n"),
        // An empty entry is the current folder.
        ("export PYTHONPATH=$PYTHONPATH:/opt/absent; $0 -B source/main.py", "1\n"),
        ("export LD_PRELOAD=${LD_PRELOAD:-libm.so.6}; printenv LD_PRELOAD", "libm.so.6\n"),
        ("LD_PRELOAD= bash -c 'echo [${LD_PRELOAD-unset}]'", "[]\n"),
        ("env -i A=1 env", "A=1\n"),
        ("env | grep -e ^PYTHONPATH -e ^LD_PRELOAD -e ^ASAN_", ""),
    ] {
        let script = format!("{prepare}; {script}");
        let alone = Host::new("sh", &["-c", &script, python().to_str().unwrap()]).check();
        assert_eq!(alone.stdout, printed, "{script}");
    }
}

#[test]
fn compiled_programs_do_the_same() {
    let sanitized = Build::new("sanitizer_options.c").flags(&["-fsanitize=address"]);
    let with_static_runtime = sanitized.clone().flags(&["-static-libasan"]);
    for host in [
        Host::new(sanitized.finish(), &[]),
        Host::new(with_static_runtime.finish(), &[]),
        Host::new(program("launcher.c"), &["execle", "/bin/echo", "word"]),
        Host::new(program("launcher.c"), &["popen", "/bin/echo", "word"]),
    ] {
        assert!(host.check().status.success());
    }
}

#[test]
fn programs_that_a_stop_would_disturb_do_the_same() {
    let crowds = program("crowds.c");
    let plugin = |name| Build::new("swapped.c").shared().flags(&[name]).finish();
    let plugins = ["-DNAME=decode", "-DNAME=encode"].map(plugin);
    let [decode, encode] = plugins.each_ref().map(|path| path.to_str().unwrap());
    let odd_stacks = root().join("tests/python/odd_stacks.py");
    for host in [
        Host::new(program("transfers.c"), &[]),
        Host::new(Build::new("sanitized.c").flags(&["-fsanitize=address"]).finish(), &[]),
        Host::new(&crowds, &["threads", "2000"]),
        Host::new(&crowds, &["children", "30"]),
        Host::new(&crowds, &["restarted"]),
        Host::new(&crowds, &["hidden"]),
        Host::new(program("swapped.c"), &["keep", decode, "decode", "50", encode, "encode", "50"]),
        Host::new(python(), &[odd_stacks.to_str().unwrap(), "deep"]),
    ] {
        assert!(host.check().status.success());
    }
}
