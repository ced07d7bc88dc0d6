//! Exports of Nsight Systems that no run here can make, built with its tables and columns.

use nvtx_tests::{Run, Sandbox, kept_path, python};
use serde_json::{Value, json};

/// Process 100 with its thread 100.
const THREAD: u64 = 100 << 24 | 100;
const GPU_COLUMNS: &str = "start, end, correlationId, deviceId DEFAULT 0, streamId DEFAULT 7, globalPid DEFAULT 1677721600";

/// Makes `a.sqlite`, with a range `step` from 0 to 12 ms and launches 1 and 2 inside it. `{t}` in
/// `rows` stands for `shift`, which is added to every time.
fn export(shift: i64, rows: &str) -> Sandbox {
    let script = format!(
        "CREATE TABLE META_DATA_EXPORT (name, value TEXT);
        CREATE TABLE TARGET_INFO_SESSION_START_TIME (utcEpochNs, systemClockNs);
        CREATE TABLE StringIds (id, value);
        CREATE TABLE NVTX_EVENTS (start, end, eventType, text, globalTid, category, color, endGlobalTid, textId,
            domainId, uint64Value, int64Value, doubleValue, uint32Value, int32Value, floatValue);
        CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, correlationId, globalTid DEFAULT {THREAD});
        CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL ({GPU_COLUMNS}, demangledName DEFAULT 1, gridX, gridY, gridZ, blockX, blockY, blockZ);
        CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY ({GPU_COLUMNS}, bytes DEFAULT 4096, copyKind);
        CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE ({GPU_COLUMNS}, graphId DEFAULT 3);
        INSERT INTO META_DATA_EXPORT VALUES ('EXPORT_CONFIG_TIME_SHIFT', '{shift}');
        INSERT INTO TARGET_INFO_SESSION_START_TIME VALUES (1750000000000000000, 450000000000);
        INSERT INTO StringIds VALUES (1, 'gemm');
        INSERT INTO NVTX_EVENTS (start, end, eventType, text, globalTid) VALUES ({shift}, {shift} + 12000000, 59, 'step', {THREAD});
        INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME (start, end, correlationId)
            VALUES ({shift} + 10, {shift} + 20, 1), ({shift} + 30, {shift} + 40, 2);
        {}",
        rows.replace("{t}", &shift.to_string())
    );
    let (sandbox, code) = (
        Sandbox::default(),
        "import sqlite3, sys; sqlite3.connect('a.sqlite').executescript(sys.argv[1])",
    );
    sandbox.untraced(python()).args(["-c", code, &script]).ok();
    sandbox
}

fn stats(sandbox: &Sandbox, words: &str) -> Value {
    serde_json::from_str(&sandbox.viewer(&format!("stats --format json {words}")).ok().stdout)
        .unwrap()
}

fn operations(stats: &Value) -> Value {
    let rows = stats["gpu_operations"].as_array().unwrap().iter();
    rows.map(|row| json!([row["name"], row["style"], row["count"], row["total_ns"]])).collect()
}

const KERNEL: &str = "INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL (start, end, correlationId) VALUES ({t} + 1000000, {t} + 2000000, 1);";

#[test]
fn shifted_times_give_the_same_statistics() {
    let plain = stats(&export(0, KERNEL), "a.sqlite");
    let step = &plain["ranges"][0];
    assert_eq!(
        json!([step["total_ns"], step["gpu_ns"], plain["warnings"]]),
        json!([12_000_000, 1_000_000, []])
    );
    for shift in [1_750_000_000_000_000_000, -1_000_000_000, 5] {
        assert_eq!(stats(&export(shift, KERNEL), "a.sqlite"), plain, "{shift}");
    }
}

#[test]
fn the_launch_of_a_graph_is_gpu_work_and_survives_our_export() {
    let graph = "INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE (start, end, correlationId) VALUES (2000000, 10000000, 2);";
    let sandbox = export(0, &format!("{KERNEL}{graph}"));
    sandbox.viewer("export a.sqlite -o b.sqlite").ok();
    for file in ["a.sqlite", "b.sqlite"] {
        let stats = stats(&sandbox, file);
        assert_eq!(
            operations(&stats),
            json!([["Graph 3", "graph", 1, 8_000_000], ["gemm", "kernel", 1, 1_000_000]])
        );
        assert_eq!(
            json!([stats["ranges"][0]["gpu_ns"], stats["gpu"]["idle_gaps"]]),
            json!([9_000_000, []])
        );
    }
}

#[test]
fn migrations_of_managed_memory_are_named_and_need_no_launch() {
    let copies = "INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY (start, end, correlationId, copyKind)
        VALUES (100, 300, 0, 11), (400, 500, 0, 11), (600, 650, 0, 12);";
    let stats = stats(&export(0, copies), "a.sqlite");
    assert_eq!(
        operations(&stats),
        json!([
            ["Memcpy unified HtoD", "memcpy", 2, 300],
            ["Memcpy unified DtoH", "memcpy", 1, 50]
        ])
    );
    assert_eq!(stats["warnings"], json!([]));
}

#[test]
fn the_kernel_report_has_a_row_for_kernels_whose_launch_is_missing() {
    let early = "INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL (start, end, correlationId) VALUES (500, 7500, 99);";
    let report = stats(&export(0, &format!("{KERNEL}{early}")), "a.sqlite -r nvtx_kern_sum");
    let rows = report.as_array().unwrap().iter();
    let rows: Value =
        rows.map(|row| json!([row["NVTX Range"], row["PID"], row["Total Time (ns)"]])).collect();
    assert_eq!(rows, json!([["", null, 7000], [":step", 100, 1_000_000]]));
}

#[test]
fn a_call_that_began_before_the_session_keeps_its_length() {
    let call = "ALTER TABLE CUPTI_ACTIVITY_KIND_RUNTIME ADD nameId;
        INSERT INTO StringIds VALUES (2, 'cudaStreamSynchronize_v3020');
        INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME (start, end, correlationId, nameId) VALUES (-700, 5, 9, 2);";
    let stats = stats(&export(0, &format!("{KERNEL}{call}")), "a.sqlite");
    let call = &stats["api_calls"][0];
    assert_eq!(
        json!([call["name"], call["total_ns"], stats["ranges"][0]["gpu_ns"]]),
        json!(["cudaStreamSynchronize", 705, 1_000_000])
    );
}

#[test]
fn a_call_that_is_repeated_for_its_backtrace_counts_once() {
    let calls = "ALTER TABLE CUPTI_ACTIVITY_KIND_RUNTIME ADD nameId;
        ALTER TABLE CUPTI_ACTIVITY_KIND_RUNTIME ADD eventClass;
        INSERT INTO StringIds VALUES (2, 'cudaMemcpy_v3020'), (3, 'cudaMemcpy');
        INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME (start, end, correlationId, nameId, eventClass)
            VALUES (99, 301, 8, 3, 67), (100, 300, 8, 2, 0), (400, 450, 9, 3, 67);";
    let call = &stats(&export(0, calls), "a.sqlite")["api_calls"][0];
    assert_eq!(
        json!([call["name"], call["count"], call["total_ns"]]),
        json!(["cudaMemcpy", 2, 250])
    );
}

/// SQL for what nsys keeps of its own environment.
fn environment(variables: &str) -> String {
    format!(
        "CREATE TABLE TARGET_INFO_SYSTEM_ENV (name, value);
        INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES ('DeviceEnvironment', '{variables}');"
    )
}

/// The rank of each process, in the order of their pids.
fn ranks(rows: &str) -> Value {
    let lines = export(0, rows).viewer("export a.sqlite --format jsonl").ok().stdout;
    let events = lines.lines().map(|line| line.parse::<Value>().unwrap());
    let ranks = events.map(|event| (event["pid"].as_u64(), event["rank"].clone()));
    std::collections::BTreeMap::from_iter(ranks).into_values().collect()
}

#[test]
fn ranks_come_from_mpi_and_from_the_environment() {
    let second = 200_u64 << 24;
    let helper = format!(
        "INSERT INTO NVTX_EVENTS (start, end, eventType, text, globalTid) VALUES (0, 9, 59, 'load', {second} + 200);"
    );
    let launched = environment("HOME=/home;RANK=3;WORLD_SIZE=4");
    assert_eq!(ranks(&helper), json!([null, null]));
    assert_eq!(ranks(&format!("{helper}{launched}")), json!([3, 3]));
    assert_eq!(ranks(&environment("A=b' || char(0) || 'PMI_RANK=2")), json!([2]));
    let given = r#"CREATE TABLE META_DATA_CAPTURE (name, value);
        INSERT INTO META_DATA_CAPTURE VALUES ('PROCESS_0:ENVIRONMENT_VARIABLE', 'RANK="1"');"#;
    assert_eq!(ranks(&format!("{launched}{given}")), json!([1]));

    // In these two, nsys started a launcher, whose own rank is not that of its workers.
    let task = environment("SLURM_PROCID=0");
    let mpi = format!(
        "CREATE TABLE MPI_RANKS (globalTid, rank); INSERT INTO MPI_RANKS VALUES ({THREAD}, 1), ({second} + 200, 0);"
    );
    assert_eq!(ranks(&format!("{helper}{task}{mpi}")), json!([1, 0]));
    let kernels = kernels(&[(100, 0), (200, 0)]);
    assert_eq!(ranks(&format!("{helper}{task}{kernels}")), json!([null, null]));
}

/// SQL for a kernel of each pid on each device.
fn kernels(places: &[(u64, u32)]) -> String {
    let insert = |(pid, device): &(u64, u32)| {
        format!(
            "INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, globalPid) VALUES (1, 5, {device}, {pid} << 24);"
        )
    };
    places.iter().map(insert).collect()
}

#[test]
fn workers_with_a_device_each_are_numbered_by_it() {
    let workers = kernels(&[(200, 5), (300, 2)]);
    assert_eq!(ranks(&workers), json!([null, 1, 0]));
    let told = export(0, &workers).viewer("stats a.sqlite").ok().stderr;
    assert!(told.contains("numbered in the order of their GPUs"), "{told}");
    assert_eq!(ranks(&(environment("SLURM_PROCID=0") + &workers)), json!([null, 1, 0]));
    let visible = "CREATE TABLE TARGET_INFO_CUDA_DEVICE (pid, cudaId, gpuId);
        INSERT INTO TARGET_INFO_CUDA_DEVICE VALUES (100, 0, 3), (200, 0, 1);";
    assert_eq!(ranks(&(kernels(&[(100, 0), (200, 0)]) + visible)), json!([1, 0]));

    for unclear in [
        kernels(&[(200, 0), (200, 1), (300, 2)]),
        environment("SLURM_PROCID=0;SLURM_STEP_NUM_TASKS=2") + &workers,
        workers + "INSERT INTO META_DATA_EXPORT VALUES ('EXPORT_PRODUCT_NAME', 'nvtx-viewer');",
    ] {
        assert_eq!(ranks(&unclear), json!([null, null, null]), "{unclear}");
    }
}

#[test]
fn a_worker_whose_events_begin_later_has_not_ended_early() {
    let steps = "DELETE FROM NVTX_EVENTS;
        WITH RECURSIVE step(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM step WHERE n < 19)
        INSERT INTO NVTX_EVENTS (start, end, eventType, text, globalTid)
        SELECT n * 1000000 + pid, n * 1000000 + 900000 + pid, 59, 'step', pid << 24 | pid
        FROM step, (SELECT 100 AS pid UNION SELECT 200) WHERE pid = 200 OR n >= 6;";
    let sandbox = export(0, &(kernels(&[(100, 0), (200, 1)]) + steps));
    let job: Value = sandbox.viewer("ranks a.sqlite --format json").ok().stdout.parse().unwrap();
    assert_eq!(job["stopped"], json!([]), "{job}");
}

#[test]
fn a_domain_whose_creation_is_missing_is_not_the_default_one() {
    let rows = format!(
        "INSERT INTO NVTX_EVENTS (start, end, eventType, text, globalTid, domainId) VALUES
            (100, 300, 59, 'send', {THREAD}, 1), (400, 500, 59, 'read', {THREAD}, 2), (0, NULL, 75, 'io', {THREAD}, 2);"
    );
    let sandbox = export(0, &rows);
    sandbox.viewer("export a.sqlite -o b.sqlite").ok();
    sandbox.viewer("export a.sqlite --format chrome -o c.json").ok();
    for file in ["a.sqlite", "b.sqlite", "c.json"] {
        let stats = sandbox.stats_of(file);
        let domains = ["send", "read"].map(|name| &stats.row(name)["domain"]);
        assert_eq!(domains, ["(domain 1)", "io"], "{file}");
        assert_eq!(stats.row("step")["self_ns"], 12_000_000, "{file}");
        assert_eq!(sandbox.stats_of(&format!("{file} --domain default")).ranges.len(), 1);
    }
}

#[test]
fn a_diagnostic_names_its_processes_and_one_of_an_idle_helper_is_left_out() {
    let rows = "CREATE TABLE PROCESSES (pid, name);
        INSERT INTO PROCESSES VALUES (100, '/bin/train'), (101, 'sh');
        CREATE TABLE DIAGNOSTIC_EVENT (severity DEFAULT 2, globalPid, text);
        INSERT INTO DIAGNOSTIC_EVENT (globalPid, text) VALUES
            (101 << 24, 'No NVTX events collected. Does the process use NVTX?'),
            (100 << 24, 'No OpenGL events collected. Does the process use OpenGL?'),
            (100 << 24, 'No CUDA events collected. Does the process use CUDA?'),
            (101 << 24, 'Lost.'), (0, 'Slow.');";
    let warnings = export(0, rows).stats_of("a.sqlite").warnings;
    assert_eq!(
        Vec::from_iter(warnings.iter().map(|one| &one["subject"])),
        [
            "nsys says of sh 101 (not in the trace): Lost.",
            "nsys says of train: No CUDA events collected. Does the process use CUDA?",
            "nsys says: Slow.",
        ]
    );
}

#[test]
fn the_files_of_one_launch_are_one_run() {
    let folder = Sandbox::default();
    for (job, rank) in [(7, 0), (7, 1), (8, 0), (8, 1)] {
        let variables = environment(&format!("SLURM_JOB_ID={job};RANK={rank};WORLD_SIZE=2"));
        let start = format!("UPDATE TARGET_INFO_SESSION_START_TIME SET utcEpochNs = {job}{rank};");
        let file = folder.path(format!("{job}-{rank}.sqlite"));
        std::fs::copy(export(0, &(variables + &start)).path("a.sqlite"), file).unwrap();
    }
    let compared = folder.viewer("diff . . --format json").ok().stdout;
    assert_eq!(compared.parse::<Value>().unwrap()["runs"], json!([2, 2]));
}

const SAMPLES: &str =
    "CREATE TABLE COMPOSITE_EVENTS (id); INSERT INTO COMPOSITE_EVENTS VALUES (5), (9);";

#[test]
fn tables_that_are_not_read_and_the_warnings_of_nsys_are_told() {
    let rest = r#"CREATE TABLE "NEW ""KIND""" (a); INSERT INTO "NEW ""KIND""" VALUES (1);
        CREATE TABLE OSRT_API (a);
        CREATE TABLE ENUM_ANY (a); INSERT INTO ENUM_ANY VALUES (1);
        CREATE TABLE DIAGNOSTIC_EVENT (severity, text);
        INSERT INTO DIAGNOSTIC_EVENT VALUES (1, 'Started.'), (2, 'Few' || char(10) || 'events.'), (3, 'Lost.'), (4, 'Chat.');"#;
    let sandbox = export(0, &format!("{SAMPLES}{rest}"));
    let warnings = sandbox.stats_of("a.sqlite").warnings;
    let unread = r#"CPU samples (COMPOSITE_EVENTS): 2; NEW "KIND": 1"#;
    assert_eq!(
        Value::from_iter(warnings.iter().map(|one| json!([one["code"], one["subject"]]))),
        json!([
            ["profiler_warning", "nsys says: Few events."],
            ["profiler_warning", "nsys says: Lost."],
            ["unread_data", unread],
        ])
    );
    for command in ["stacks", "explain"] {
        let told = sandbox.viewer(&format!("{command} a.sqlite")).run().stderr;
        assert!(told.contains(unread) && !told.contains("has no samples"), "{told}");
    }
}

#[test]
fn an_export_with_nothing_to_read_says_what_it_has_and_is_not_replaced() {
    let tables = ["KERNEL", "MEMCPY", "GRAPH_TRACE", "RUNTIME"];
    let dropped = tables.map(|table| format!("DROP TABLE CUPTI_ACTIVITY_KIND_{table};")).concat();
    let rows = format!(
        "{SAMPLES}{dropped} DROP TABLE NVTX_EVENTS; CREATE TABLE ANALYSIS_DETAILS (duration);"
    );
    let sandbox = export(0, &rows);
    sandbox.viewer("stats a.sqlite").refuses("CPU samples (COMPOSITE_EVENTS): 2");
    sandbox
        .viewer("export -o a.sqlite")
        .arg(kept_path("v1-gpu.msgpack.zst"))
        .refuses("was left alone");
}

#[test]
fn the_heading_has_the_sessions_length_unless_only_a_part_was_exported() {
    let session = "CREATE TABLE ANALYSIS_DETAILS (duration); INSERT INTO ANALYSIS_DETAILS VALUES (9000000000);";
    let chosen =
        "INSERT INTO META_DATA_EXPORT VALUES ('EXPORT_PARAM_TIMES_TO_EXPORT', '[0,20000000]');";
    let trimmed = "UPDATE NVTX_EVENTS SET start = start + 5000000000, end = end + 5000000000; DELETE FROM CUPTI_ACTIVITY_KIND_RUNTIME;";
    let start_up = "CREATE TABLE PROFILER_OVERHEAD (start, end); INSERT INTO PROFILER_OVERHEAD VALUES (20000000, 30000000);";
    for (shift, rows, length) in [
        (0, String::new(), "9.00 s"),
        (-1_000_000_000, String::new(), "9.00 s"),
        (0, chosen.into(), "12.0 ms"),
        (0, trimmed.into(), "12.0 ms"),
        (0, format!("{trimmed}{start_up}"), "9.00 s"),
    ] {
        let sandbox = export(shift, &format!("{session}{rows}"));
        sandbox.viewer("export a.sqlite -o b.msgpack").ok();
        for file in ["a.sqlite", "b.msgpack"] {
            let summary = sandbox.viewer(file).ok().stdout;
            assert!(summary.starts_with(&format!("{file}: {length},")), "{rows}\n{summary}");
        }
    }
}
