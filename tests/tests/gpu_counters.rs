//! Counters of single kernels, sampled counters and the roofline, on the simulated device.

use nvtx_tests::{Device, Run, Sandbox, real_cupti};
use serde_json::{Value, json};

#[test]
fn each_kernel_of_a_range_gets_its_own_values() {
    let script = format!(
        "device 0{}",
        "; push layer; launch 30 0 _Z4gemmIfEvPT_i; launch 4 0 relu; launch 6 0 relu; pop"
            .repeat(2)
    );
    for version in ["11.8", "13.0"] {
        let (sandbox, _) =
            Device::over(version).play("--metrics dram__bytes.sum --metric-kernels", &[], &script);
        let stats = sandbox.stats();
        let kernels = stats.row("layer")["kernel_metrics"].as_array().unwrap().iter();
        let rows = kernels.map(|kernel| {
            let bytes = &kernel["metrics"]["dram__bytes.sum"];
            json!([
                kernel["name"],
                kernel["count"],
                kernel["total_ns"],
                bytes["total"],
                bytes["per_second"]
            ])
        });
        let expected = json!([
            ["void gemm<float>(float*, int)", 2, 60_000.0, 60.0 * 5120.0, 5.12e9],
            ["relu", 4, 20_000.0, 20.0 * 5120.0, 5.12e9],
        ]);
        assert_eq!(Value::from_iter(rows), expected);
        let first = sandbox.export().named("layer")[0].clone();
        assert_eq!(first.metrics["dram__bytes.sum"], 40 * 5120);
        let relu = json!({ "name": "relu", "duration_ns": 4000, "metrics": { "dram__bytes.sum": 4 * 5120 } });
        assert_eq!(first.measurement["kernel_metrics"][1], relu);
        assert!(sandbox.viewer("stats trace.msgpack").ok().stdout.contains("gemm"));
    }
}

#[test]
fn a_rate_leaves_out_the_time_in_which_the_gpu_waited_for_the_host() {
    let script = "device 0; push step; launch 1000; sleep 50; launch 1000; pop";
    let stats = Device::over("13.0")
        .play("--metrics memory --gpu-activity", &[("SIM_GAPS", "1")], script)
        .0
        .stats();
    let metric =
        |name: &str, field: &str| stats.row("step")["metrics"][name][field].as_f64().unwrap();
    assert!(metric("gpu__time_duration.sum", "total") > 50e6);
    assert!(
        (metric("dram__bytes_read.sum", "per_second") / 4.096e9 - 1.0).abs() < 0.01,
        "{stats:#?}"
    );
}

#[test]
fn instances_of_one_pass_share_a_session_which_is_freed_when_idle() {
    let steps = "; push step; launch 7; pop".repeat(100);
    let script = format!("device 0; sleep 200{steps}; costs; sleep 2000{steps}; costs");
    let (sandbox, ran) = Device::over("13.0").play("--metrics sm__ctas_launched.sum", &[], &script);
    assert_eq!(
        Vec::from_iter(ran.stdout.lines().flat_map(|line| line.rsplit(' ').next())),
        ["1", "2"]
    );
    let blocks = &sandbox.stats().row("step")["metrics"]["sm__ctas_launched.sum"].clone();
    assert_eq!(json!([blocks["count"], blocks["min"], blocks["max"]]), json!([200, 7.0, 7.0]));
}

#[test]
fn a_metric_of_the_whole_device_is_named_and_the_rest_are_measured() {
    for version in ["12.8", "12.9", "13.0", "13.1"] {
        let mut plan = Sandbox::default()
            .viewer("metrics plan --chip GH100 --metrics pcie__read_bytes.sum,dram__bytes.sum");
        plan.current_dir("/")
            .arg("--cupti-path")
            .arg(real_cupti(version))
            .refuses("pcie__read_bytes.sum counts the whole device");
    }
    let flags = "--metrics pcie__read_bytes.sum,dram__bytes.sum";
    let (sandbox, ran) = Device::over("13.0").play(
        flags,
        &[("SIM_CHIP", "GH100")],
        "device 0; push step; launch 2; pop",
    );
    assert!(ran.stderr.contains("counts the whole device"), "{ran:#?}");
    assert_eq!(
        sandbox.export().one("step").metrics,
        json!({ "pcie__read_bytes.sum": null, "dram__bytes.sum": 10_240 })
    );
}

#[test]
fn the_roofline_has_the_limits_and_a_point_for_each_range_and_kernel() {
    let script = "device 0; push layer; launch 30 0 gemm; launch 4 0 relu; pop";
    let (sandbox, _) =
        Device::over("13.0").play("--metrics roofline --metric-kernels", &[], script);
    let point = |kernel: Option<&str>| {
        json!({
            "range": "layer", "domain": "", "kernel": kernel, "flop_per_byte": 1.0, "flop_per_second": 5.12e9,
            "roof": "FP64", "bound": "memory", "share_of_limit": 0.512,
        })
    };
    let points = [None, Some("gemm"), Some("relu")].map(point);
    let roofline = sandbox.stats().roofline;
    assert_eq!(roofline["points"], json!(points));
    assert_eq!(
        [&roofline["peak_bytes_per_second"], &roofline["peak_flop_per_second"]],
        [1e10, 4e10]
    );
    assert_eq!(roofline["roofs"][1], json!({ "name": "FP64", "flop_per_second": 2e10 }));
    assert!(sandbox.viewer("stats trace.msgpack").ok().stdout.contains("51%  memory"));
}

#[test]
fn each_precision_is_held_against_its_own_limit() {
    // A block takes a microsecond, in which the memory can move 10,000 bytes.
    for (chip, counts, expected) in [
        ("GA100", "dfma:8000", json!(["compute", "FP64", 0.8])),
        ("GA100", "ffma:8000", json!(["compute", "FP32", 0.4])),
        ("GA100", "hfma:12000", json!(["compute", "FP16", 0.6])),
        ("GA100", "src_fp16_dst_fp16:320000", json!(["compute", "tensor FP16 to FP16", 0.5])),
        ("GH100", "src_bf16:480000,ffma:100", json!(["compute", "tensor BF16", 0.75])),
        ("GB100", "src_fp4_dst:480000", json!(["compute", "tensor FP4", 0.75])),
        ("GH100", "dram:9000,src_bf16:64000", json!(["memory", "tensor BF16", 0.9])),
        ("GH100", "ffma:2000", json!(["neither", "FP32", 0.1])),
    ] {
        let counts = format!("{counts},dram:100,executed_op:0");
        let variables = [("SIM_CHIP", chip), ("SIM_COUNTS", &counts)];
        let flags = "--metrics roofline --metric-replay kernel";
        let (sandbox, _) =
            Device::over("13.0").play(flags, &variables, "device 0; push r; launch 10; pop");
        let point = &sandbox.stats().roofline["points"][0];
        let share = (1000.0 * point["share_of_limit"].as_f64().unwrap()).round() / 1000.0;
        assert_eq!(json!([point["bound"], point["roof"], share]), expected, "{counts}");
    }
}

#[test]
fn without_the_limit_of_its_arithmetic_work_gets_no_verdict() {
    let names = [
        "gpu__time_duration.sum",
        "dram__bytes.sum",
        "dram__bytes.sum.peak_sustained_elapsed.per_second",
        "smsp__sass_thread_inst_executed_op_dfma_pred_on.sum",
        "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum.peak_sustained_elapsed.per_second",
    ];
    let flags = format!("--metrics {} --metric-replay kernel", names.join(","));
    let variables = [("SIM_COUNTS", "dram:100,dfma:100")];
    let (sandbox, _) =
        Device::over("13.0").play(&flags, &variables, "device 0; push r; launch 10; pop");
    let point = &sandbox.stats().roofline["points"][0];
    assert!(point["flop_per_byte"] == 2.0 && point["bound"].is_null(), "{point}");
}

#[test]
fn sampled_counters_are_high_while_a_kernel_runs_and_low_around_it() {
    let script = "device 0; sleep 1500; push busy; spin 100000; synchronize; pop; push idle; sleep 100; pop; sleep 20";
    for (version, chip) in [("12.6", "GA100"), ("13.0", "GH100"), ("13.5", "GB202")] {
        let (sandbox, ran) = Device::over(version).play(
            "--pm-sampling --gpu-activity",
            &[("SIM_CHIP", chip)],
            script,
        );
        ran.says("wrote");
        let events = sandbox.export();
        // The first sample starts on another clock, and would lie years before all else.
        assert!(events.one("busy").start_ns < 600_000_000_000, "{version}");
        let within = |name: &str| {
            let (span, samples) = (events.one(name), events.named("GPU 0 SMs active"));
            let inside = span.start_ns + 1_100_000..span.end_ns.unwrap();
            Vec::from_iter(
                samples
                    .iter()
                    .filter(|one| inside.contains(&one.start_ns))
                    .flat_map(|one| one.value.as_f64()),
            )
        };
        let (busy, idle) = (within("spin"), within("idle"));
        assert!(
            (98..=100).contains(&busy.len()) && busy.iter().all(|percent| *percent == 100.0),
            "{version}: {busy:?}"
        );
        assert!(
            idle.len() >= 98 && idle.iter().all(|percent| *percent == 0.0),
            "{version}: {idle:?}"
        );
    }
}

#[test]
fn sampling_that_cannot_be_had_costs_one_message() {
    for (version, flags, variable, cause) in [
        ("12.4", "", ("SIM_MPS", "0"), "needs CUPTI 12.6"),
        ("13.0", "", ("SIM_MPS", "1"), "under MPS"),
        ("13.0", "", ("SIM_FAIL", "cuptiPmSamplingEnable:35"), "ERR_NVGPUCTRPERM"),
        ("13.0", "--metrics memory", ("SIM_MPS", "0"), "take them in two runs"),
        ("13.0", "dram__byts.sum", ("SIM_MPS", "0"), "has no metric dram__byts.sum"),
    ] {
        let script = "device 0; sleep 1000; push step; launch 1; synchronize; pop";
        let (sandbox, ran) = Device::over(version).play(
            &format!("--gpu-activity --pm-sampling {flags}"),
            &[variable],
            script,
        );
        assert!(ran.stderr.lines().count() == 2 && ran.stderr.contains(cause), "{ran:#?}");
        assert_eq!(sandbox.stats().row("step")["kernels"], 1);
    }
}
