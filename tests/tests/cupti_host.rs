//! NVIDIA's real CUPTI on a machine with no GPU.

use nvtx_tests::{Puppet, Run, Sandbox, real_cupti};
use serde_json::Value;
use std::process::Command;

fn metrics(sandbox: &Sandbox, version: &str, words: &str) -> Command {
    let mut command = sandbox.viewer(&format!("metrics {words}"));
    command.arg("--cupti-path").arg(real_cupti(version));
    command
}

fn answer(version: &str, words: &str) -> Value {
    let printed =
        metrics(&Sandbox::default(), version, &format!("{words} --format json")).ok().silently();
    serde_json::from_str(&printed).unwrap()
}

#[test]
fn each_version_lists_its_chips_and_their_metrics() {
    for (version, chips, counts) in [
        (
            "11.8",
            39,
            &[("GA100", [2731, 152, 25]), ("GH100", [2944, 160, 26]), ("AD102", [2630, 163, 26])][..],
        ),
        (
            "12.9",
            28,
            &[
                ("GA100", [2868, 154, 25]),
                ("GH100", [3379, 199, 56]),
                ("AD102", [2786, 169, 26]),
                ("GB202", [3615, 204, 30]),
            ],
        ),
        (
            "13.1",
            30,
            &[
                ("GA100", [2876, 160, 26]),
                ("GH100", [3389, 205, 56]),
                ("AD102", [2799, 175, 27]),
                ("GB202", [4852, 210, 45]),
            ],
        ),
        ("13.4", 31, &[("gh100", [3440, 214, 75])]),
    ] {
        for (chip, expected) in counts {
            let listed = answer(version, &format!("list --chip {chip}"));
            let all = listed["metrics"].as_array().unwrap();
            let found = ["counter", "ratio", "throughput"]
                .map(|kind| all.iter().filter(|metric| metric["kind"] == kind).count());
            assert_eq!(
                (listed["chips"].as_array().unwrap().len(), &found),
                (chips, expected),
                "{chip} on {version}"
            );
        }
    }
}

#[test]
fn pass_counts_are_those_of_each_chip() {
    let (sm, memory) = (
        "sm__throughput.avg.pct_of_peak_sustained_elapsed",
        "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
    );
    let instructions = |names: &[&str]| {
        names
            .iter()
            .map(|name| format!("smsp__sass_thread_inst_executed_op_{name}_pred_on.sum,"))
            .collect::<String>()
    };
    for (set, on_12_9, on_13_1) in [
        ("sm__cycles_elapsed.avg".into(), [1; 4], [1; 4]),
        (instructions(&["fadd", "fmul", "ffma"]), [1; 4], [1; 4]),
        (instructions(&["ffma"]) + "dram__bytes.sum", [2; 4], [2; 4]),
        ("sm__warps_active.avg.pct_of_peak_sustained_active".into(), [1; 4], [1; 4]),
        ("lts__t_sector_hit_rate.pct".into(), [2, 2, 1, 2], [2; 4]),
        (sm.into(), [5, 8, 6, 8], [5, 8, 6, 7]),
        (memory.into(), [8, 5, 5, 5], [8, 5, 5, 5]),
        (format!("{sm},{memory}"), [8, 9, 7, 8], [8, 9, 7, 8]),
    ] {
        for (version, expected) in [("12.9", on_12_9), ("13.1", on_13_1)] {
            let passes = |chip| {
                answer(version, &format!("plan --chip {chip} --metrics {set}"))["passes"]
                    .as_u64()
                    .unwrap()
            };
            assert_eq!(
                ["GA100", "GH100", "AD102", "GB202"].map(passes),
                expected,
                "{set} on {version}"
            );
        }
    }
    assert_eq!(answer("11.8", &format!("plan --chip GA100 --metrics {sm}"))["passes"], 5);
}

#[test]
fn units_and_presets_agree_across_versions() {
    for version in ["11.8", "12.6", "12.9", "13.1", "13.2", "13.4"] {
        let set = "DRAM__bytes.sum.per_second,gpu__time_duration.sum,lts__t_sector_hit_rate.pct,sm__cycles_elapsed.avg,cpu:time";
        let planned = answer(version, &format!("plan --chip GH100 --metrics {set}"));
        let units: Vec<_> = planned["metrics"]
            .as_array()
            .unwrap()
            .iter()
            .map(|metric| metric["unit"].as_str().unwrap())
            .collect();
        assert_eq!(
            units,
            ["nanosecond", "byte/second", "nanosecond", "percent", "cycle"],
            "{version}"
        );
        for chip in ["TU102", "GA100", "GH100", "AD102", "GB100", "GB202"] {
            if version < "12.9" && chip.starts_with("GB") {
                continue;
            }
            let presets = answer(version, &format!("plan --chip {chip}"))["presets"].clone();
            let roofline = presets["roofline"]["metrics"].as_array().unwrap();
            let of_tensors =
                roofline.iter().filter(|one| one.to_string().contains("ops_path")).count();
            assert_eq!(roofline.len() - of_tensors, 15, "{chip} on {version}: {presets}");
            assert!(of_tensors >= 6 || version < "12.4", "{chip} on {version}: {presets}");
            let sizes = ["memory", "compute", "occupancy", "cache"]
                .map(|name| presets[name]["metrics"].as_array().unwrap().len());
            assert_eq!(
                (sizes, &presets["memory"]["passes"]),
                ([4, 4, 3, 5], &if chip == "TU102" { 2 } else { 1 }.into()),
                "{chip} on {version}: {presets}"
            );
        }
    }
}

#[test]
fn a_wrong_name_gets_the_nearest_right_one() {
    let sandbox = Sandbox::default();
    for version in ["11.8", "12.9", "13.1", "13.4"] {
        for (typed, meant) in [
            ("dram__byts.sum", "dram__bytes.sum"),
            ("dram_bytes_read", "dram__bytes_read.sum"),
            ("dram__bytes", "dram__bytes.sum"),
            ("dram__bytes.pct", "dram__bytes.sum"),
            ("dram__bytes.summ", "dram__bytes.sum"),
            ("sm__throughput.avg", "sm__throughput.avg.pct_of_peak_sustained_elapsed"),
            ("rooflin", "roofline"),
            ("cpu:page_fault", "cpu:page-faults"),
        ] {
            metrics(&sandbox, version, &format!("plan --chip GA100 --metrics {typed}"))
                .refuses(&format!("did you mean {meant}?"));
        }
        metrics(&sandbox, version, "list --chip H100").refuses("GH100");
    }
    metrics(&sandbox, "12.9", "plan --metrics memory").refuses("give --chip");
    sandbox
        .viewer("metrics list --chip GH100 --cupti-path absent.so")
        .refuses("absent.so cannot be used");
}

#[test]
fn cupti_is_found_in_a_wheel_a_conda_environment_and_a_toolkit() {
    for (variable, folder) in [
        ("VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cuda_cupti/lib"),
        ("VIRTUAL_ENV", "lib/python3.13/site-packages/nvidia/cu13/lib"),
        ("CONDA_PREFIX", "lib"),
        ("CUDA_HOME", "extras/CUPTI/lib64"),
    ] {
        let sandbox = Sandbox::default();
        std::fs::create_dir_all(sandbox.path(folder).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(real_cupti("12.6").parent().unwrap(), sandbox.path(folder))
            .unwrap();
        let report = sandbox.viewer("doctor").env(variable, sandbox.path("")).ok().stdout;
        assert!(
            report.contains("12.6/lib/libcupti.so.12, which knows 36 chips"),
            "{folder}: {report}"
        );
    }
}

#[test]
fn without_a_driver_the_host_goes_on_and_cupti_is_never_loaded() {
    for version in ["11.8", "12.9", "13.2", "13.4"] {
        let sandbox = Sandbox::default();
        let mut command = sandbox.traced(Puppet::path());
        command
            .env("NVTX_TRACE_METRICS", "dram__bytes.sum,cpu:time")
            .env("NVTX_TRACE_CUPTI_PATH", real_cupti(version));
        let ran = Puppet::play(
            &mut command,
            "burst 100; system ! grep -E 'libcupti|nvperf' /proc/$PPID/maps; say alive",
        );
        assert_eq!(ran.says("there is no NVIDIA driver").stdout, "alive\n");
        assert!(ran.status.success());
        let (stats, events) = (sandbox.stats(), sandbox.export());
        assert_eq!(
            (stats.count("burst"), stats.warning_counts()),
            (100, vec![("metrics_unavailable", 1)])
        );
        assert_eq!(stats.row("burst")["metrics"]["dram__bytes.sum"]["missing"], 100);
        assert!(events.0.iter().all(|range| range.metrics["dram__bytes.sum"].is_null()
            && range.metrics["cpu:time"].is_u64()));

        let report = sandbox.viewer("doctor --cupti-path").arg(real_cupti(version)).ok().silently();
        assert!(
            report.contains("no NVIDIA driver") && report.contains("chips through"),
            "{report}"
        );
    }
}
