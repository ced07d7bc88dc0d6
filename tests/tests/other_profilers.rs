//! A program that has its own client of CUPTI works under us as it does alone.

use nvtx_tests::{Device, Puppet, Sandbox};
use serde_json::json;
use std::path::Path;

fn work(name: &str) -> String {
    format!("push {name}{}; synchronize; pop", "; launch 1".repeat(100))
}

/// Three ranges of 100 kernels, with the program's profiler around the second.
fn script(client: &Path, is_loaded_first: bool, start: &str, stop: &str) -> String {
    let (load, [before, during, after]) =
        (format!("load-client {}", client.display()), ["before", "during", "after"].map(work));
    let opening = if is_loaded_first {
        format!("{load}; device 0; {before}")
    } else {
        format!("device 0; {before}; {load}")
    };
    format!("{opening}; {start}; {during}; {stop}; sleep 1000; {after}")
}

#[test]
fn each_tool_gets_its_own_kernels_and_ours_says_what_it_lacks() {
    let device = Device::over("13.0");
    let manners = [
        ("client start", "client stop", 100),
        ("client subscribe; client start", "client stop; client unsubscribe", 100),
        ("client subscribe; client start", "client stop; client finalize", 100),
        ("client subscribe; client start", "client stop", 0),
    ];
    let bindings =
        [(&[][..], false), (&["-Wl,-z,now"], true), (&["-DBY_NAME"], true), (&["-fno-plt"], false)];
    for ((start, stop, afterwards), (flags, is_loaded_first)) in manners.into_iter().zip(bindings) {
        let script = script(&device.client(flags), is_loaded_first, start, stop);
        let alone = Puppet::play(
            device.serve(&mut Sandbox::default().untraced(Device::puppet())).current_dir("/"),
            &script,
        );
        let (sandbox, ran) = device.play("--gpu-activity", &[], &script);
        assert_eq!([alone.stdout, ran.stdout], ["100 kernels\n"; 2], "{stop}");
        let (stats, events) = (sandbox.stats(), sandbox.export());
        assert_eq!(
            ["before", "during", "after"].map(|name| &stats.row(name)["kernels"]),
            [100, 0, afterwards],
            "{stop}"
        );
        assert!(
            ran.stderr.contains("the program's own profiler")
                && stats.warning_counts() == [("gpu_unavailable", 1)]
        );
        let is_placed =
            |kernel| ["before", "after"].iter().any(|name| events.one(name).contains(kernel));
        assert!(events.named("kernel").into_iter().all(is_placed), "{stop}");
    }
}

#[test]
fn metrics_and_the_profiler_api_leave_cupti_to_it_too() {
    let device = Device::over("12.8");
    let script = script(
        &device.client(&[]),
        true,
        "client subscribe; client start",
        "client stop; client unsubscribe",
    );
    assert_eq!(device.play("--capture cuda-profiler-api", &[], &script).1.stdout, "100 kernels\n");
    let (sandbox, ran) = device.play("--metrics sm__ctas_launched.sum", &[], &script);
    let blocks = ["before", "during", "after"]
        .map(|name| sandbox.export().one(name).metrics["sm__ctas_launched.sum"].clone());
    assert_eq!((ran.stdout.as_str(), json!(blocks)), ("100 kernels\n", json!([100, null, 100])));
}

#[test]
fn proton_has_cupti_to_itself() {
    let (device, folder) = (Device::over("13.0"), Sandbox::default());
    std::fs::copy(device.client(&["-DBY_NAME"]), folder.path("libproton.so")).unwrap();
    for is_loaded_first in [true, false] {
        let script = script(
            &folder.path("libproton.so"),
            is_loaded_first,
            "sleep 200; client subscribe; client start",
            "client stop",
        );
        let (sandbox, ran) = device.play("--gpu-activity", &[], &script);
        assert!(
            ran.stdout == "100 kernels\n" && ran.stderr.contains("has loaded Proton"),
            "{ran:#?}"
        );
        assert_eq!(sandbox.stats().count("during"), 1);
    }
}

#[test]
fn proton_taking_the_variable_of_nvtx_is_reported() {
    let folder = Sandbox::default();
    let device = Device::over("13.0");
    std::fs::copy(device.client(&["-DBY_NAME"]), folder.path("libproton.so")).unwrap();
    let load = format!("load-client {}", folder.path("libproton.so").display());
    let change = "putenv NVTX_INJECTION64_PATH=elsewhere";
    for (script, warned) in [(format!("{load}; {change}"), 1), (load, 0), (change.into(), 0)] {
        let (sandbox, ran) = device.play("", &[], &format!("mark first; {script}"));
        assert_eq!(sandbox.stats().warned("nvtx_redirected"), warned, "{script}");
        assert_eq!(ran.stderr.contains("TRITON_ENABLE_NVTX=0"), warned == 1);
    }
}

#[test]
fn we_never_change_the_clock_and_a_time_on_the_wrong_one_is_counted_and_left_out() {
    let device = Device::over("13.1");
    // The client's second clock puts the next kernel, which is ours, on the wrong one.
    let script = format!(
        "load-client {}; device 0; {}; client start; client stop; client start; client stop; \
         sleep 1000; push after; spin 3000; spin 3000; spin 3000; synchronize; pop; clocks-given",
        device.client(&[]).display(),
        work("before")
    );
    let (sandbox, ran) = device.play("--gpu-activity", &[], &script);
    assert_eq!(ran.stdout, "0 kernels\n0 kernels\n2\n");
    assert_eq!(sandbox.stats().warned("untimed_gpu_records"), 1);
    let events = sandbox.export();
    let kernels = events.named("spin");
    assert_eq!(kernels.len(), 2);
    for kernel in kernels {
        assert!(kernel.duration_ns().abs_diff(3_000_000) < 30_000, "{kernel:?}");
        assert!(events.one("after").contains(kernel), "{kernel:?}");
    }
}

#[test]
fn a_profiler_that_came_first_keeps_its_kernels() {
    for (version, is_recorded, opening) in [
        ("13.0", false, "device 0; client start"),
        ("13.0", true, "mark ready; client start; device 0"),
        ("13.5", true, "client start; device 0"),
    ] {
        let device = Device::over(version);
        let sandbox = Sandbox::default();
        let mut command = match is_recorded {
            true => sandbox.record("--gpu-activity", Device::puppet()),
            false => sandbox.traced(Device::puppet()),
        };
        let script = format!(
            "load-client {}; {opening}; {}; client stop; sleep 1000; {}",
            device.client(&[]).display(),
            work("during"),
            work("after")
        );
        device.serve(&mut command).env("NVTX_TRACE_GPU_ACTIVITY", "true");
        let ran = Puppet::play(&mut command, &script);
        assert_eq!(ran.stdout, "100 kernels\n", "{opening}: {ran:#?}");
        assert!(ran.stderr.contains("the program's own profiler"), "{ran:#?}");
        let events = sandbox.export();
        let kernels = events.named("kernel");
        assert_eq!(kernels.len(), 100, "{opening}");
        assert!(kernels.iter().all(|kernel| events.one("after").contains(kernel)), "{opening}");
    }
}

#[test]
fn cupti_is_never_taken_back_from_a_client_of_the_newer_calls() {
    let device = Device::over("13.5");
    let start = "client subscribe; client choose_layout";
    let script = script(&device.client(&[]), true, start, "client unsubscribe");
    let stats = device.play("--gpu-activity", &[], &script).0.stats();
    assert_eq!(["before", "after"].map(|name| &stats.row(name)["kernels"]), [100, 0]);
}
