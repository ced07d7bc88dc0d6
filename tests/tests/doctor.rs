//! `doctor` on the simulated device, and how CUPTI is found.

use nvtx_tests::{Device, Run, Sandbox, real_cupti, viewer_path};
use std::process::Command;

/// The verdict and the message of each check, and the exit status.
fn examine(command: &mut Command) -> (impl Fn(&str) -> String + use<>, Option<i32>) {
    let ran = command.args(["doctor", "--format", "json"]).run();
    let report: serde_json::Value =
        serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}"));
    let outcome = move |name: &str| {
        let found = report["checks"].as_array().unwrap().iter().find(|one| one["check"] == name);
        found.map_or_else(
            || panic!("no {name} in {report:#}"),
            |one| format!("{}: {}", one["verdict"], one["message"]).replace('"', ""),
        )
    };
    (outcome, ran.status.code())
}

#[test]
fn it_tries_tracing_counters_and_nvml() {
    let sandbox = Sandbox::default();
    for version in ["11.8", "13.0"] {
        let (outcome, status) = examine(Device::over(version).serve(&mut sandbox.viewer("")));
        assert_eq!(
            ["tracing", "one pass", "several passes", "kernel replay"]
                .map(|check| outcome(&format!("GPU 0 {check}"))),
            [
                "ok: traced 100 kernels, each after its launch",
                "ok: counted 370 blocks in one pass",
                "ok: counted 370 blocks over 5 instances",
                "ok: counted 5550 blocks in 150 replayed kernels",
            ]
        );
        assert!(outcome("NVML").contains("power, energy") && status == Some(0));
        let planned = Device::over(version)
            .serve(&mut sandbox.viewer("metrics plan --metrics memory"))
            .ok()
            .stdout;
        assert!(planned.contains("1 pass on GA100"), "{planned}");
    }
}

#[test]
fn each_part_fails_alone_with_its_own_remedy() {
    let (sandbox, parts) = (Sandbox::default(), ["GPU 0 tracing", "GPU 0 counters", "NVML"]);
    for (variable, value, part, words, status) in [
        ("SIM_FAIL", "cuptiProfilerInitialize:35", 1, "missing: the driver denies", 0),
        (
            "SIM_FAIL",
            "cuptiRangeProfilerEnable:35",
            1,
            "start the container with --cap-add=SYS_ADMIN",
            0,
        ),
        ("SIM_FAIL", "cuptiProfilerInitialize:40", 1, "missing: the hypervisor denies", 0),
        ("SIM_FAIL", "cuptiProfilerInitialize:999", 1, "missing: CUPTI cannot start on the", 0),
        ("SIM_FAIL", "cuptiProfilerInitialize:15", 1, "missing: CUPTI cannot start on the", 0),
        ("SIM_MPS", "1", 1, "missing: GPU counters cannot be read under MPS", 0),
        ("SIM_FAIL", "nvmlInit_v2:9", 2, "missing: NVML cannot be used", 0),
        ("SIM_FAIL", "cuptiActivityEnable:999", 0, "failed: cuptiActivityEnable failed", 1),
        ("SIM_BROKEN", "clock", 0, "failed: launched 100 kernels", 1),
    ] {
        let mut doctor = sandbox.viewer("");
        let (outcome, code) = examine(
            Device::over("13.0").serve(&mut doctor).env(variable, value).env("container", "docker"),
        );
        for (index, found) in parts.map(&outcome).iter().enumerate() {
            assert!(
                found.contains(if index == part { words } else { "ok: " }) && code == Some(status),
                "{value}: {found}"
            );
        }
    }
    let (outcome, _) = examine(
        Device::over("13.0").serve(&mut sandbox.viewer("")).env("SIM_FAIL", "cuptiSubscribe:15"),
    );
    assert!(outcome("GPU 0 tracing").contains("newer than the driver"));
}

#[test]
fn an_environment_that_is_not_activated_gives_the_cupti_that_its_driver_can_run() {
    let sandbox = Sandbox::default();
    let (viewer, wheels) = (
        sandbox.path("venv/bin/nvtx-viewer"),
        sandbox.path("venv/lib/python3.12/site-packages/nvidia"),
    );
    std::fs::create_dir_all(viewer.parent().unwrap()).unwrap();
    std::os::unix::fs::symlink(viewer_path(), &viewer).unwrap();
    let found = |driver| {
        let mut doctor = sandbox.untraced(&viewer);
        doctor.env_clear().env("LD_LIBRARY_PATH", Device::driver().parent().unwrap());
        examine(doctor.env("SIM_DRIVER", driver).env("SIM_DEVICES", "0")).0("CUPTI")
    };
    assert!(
        found("13000").contains("nvidia-cuda-cupti==13.*")
            && found("12080").contains("nvidia-cuda-cupti-cu12")
    );
    for (folder, version) in [("cu13", "13.0"), ("cuda_cupti", "12.8")] {
        std::fs::create_dir_all(wheels.join(folder)).unwrap();
        std::os::unix::fs::symlink(
            real_cupti(version).parent().unwrap(),
            wheels.join(folder).join("lib"),
        )
        .unwrap();
    }
    assert!(found("13000").contains("libcupti.so.13") && found("12080").contains("libcupti.so.12"));
}
