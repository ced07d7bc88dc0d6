//! What waited for what: CUDA's events, Chrome's flows, and the groups and peers of kernels.

use nvtx_protocol::gpu::NO_STREAM;
use nvtx_tests::{Device, Run, Sandbox, kept_path, python};
use nvtx_trace::model::{EventWait, Flow, Trace};
use serde_json::{Value, json};

const US: u64 = 1000;

fn holding(events: impl IntoIterator<Item = Value>) -> Sandbox {
    let sandbox = Sandbox::default();
    std::fs::write(sandbox.path("a.json"), Value::from_iter(events).to_string()).unwrap();
    sandbox
}

fn open(sandbox: &Sandbox, file: &str) -> Trace {
    Trace::open(&[sandbox.path(file)], &()).unwrap()
}

/// `words` are a file and any filters.
fn exported(sandbox: &Sandbox, words: &str) -> Trace {
    sandbox.viewer(&format!("export {words} -o out.msgpack")).ok();
    std::fs::rename(sandbox.path("out.msgpack"), sandbox.path("cut.msgpack")).unwrap();
    open(sandbox, "cut.msgpack")
}

/// The waiting and the awaited stream, and in microseconds the times of the two calls.
fn waits(trace: &Trace) -> Vec<(u32, u32, u64, u64)> {
    let row = |wait: EventWait| {
        (wait.waiting_stream, wait.awaited_stream, wait.wait_ns / US, wait.recorded_ns / US)
    };
    trace.gpus().event_waits.iter().map(row).collect()
}

/// Each as `TID@MICROSECONDS>TID@MICROSECONDS`.
fn flows(trace: &Trace) -> Vec<String> {
    let end = |thread: u32, ns| format!("{}@{}", trace.track_groups[thread as usize].tid, ns / US);
    let row = |flow: Flow| {
        format!("{}>{}", end(flow.from_thread, flow.from_ns), end(flow.to_thread, flow.to_ns))
    };
    trace.flows.iter().map(row).collect()
}

fn with(mut event: Value, more: Value) -> Value {
    event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    event
}

/// The thread 21 is in the process 2.
fn range(name: &str, tid: u32, ts: u64, dur: u64) -> Value {
    json!({ "ph": "X", "name": name, "pid": tid / 10, "tid": tid, "ts": ts, "dur": dur })
}

fn call(name: &str, ts: u64, correlation: u32) -> Value {
    let own = json!({ "cat": "cuda_runtime", "args": { "correlation": correlation } });
    with(range(name, 11, ts, 5), own)
}

fn on_gpu(category: &str, name: &str, [ts, dur]: [u64; 2], args: Value) -> Value {
    let args = with(json!({ "device": 0, "stream": 7 }), args);
    with(range(name, 7, ts, dur), json!({ "cat": category, "args": args }))
}

/// A call and its wait. `recorded_by` is the correlation id of the call that recorded the event.
fn wait(
    function: &str,
    ts: u64,
    stream: i32,
    awaited: i32,
    recorded_by: Option<i32>,
) -> [Value; 2] {
    let kind = if function == "cudaStreamWaitEvent" { "Stream Wait Event" } else { "Event Sync" };
    let mut args = json!({ "correlation": ts, "stream": stream, "wait_on_stream": awaited });
    if let Some(correlation) = recorded_by {
        args["wait_on_cuda_event_record_corr_id"] = json!(correlation);
    }
    [call(function, ts, ts as u32), on_gpu("cuda_sync", kind, [ts + 1, 1], args)]
}

/// Each call's correlation id is its time.
fn profiled_waits() -> Vec<Value> {
    let first = [
        range("all", 11, 0, 1000),
        call("cudaLaunchKernel", 10, 10),
        on_gpu("kernel", "producer", [20, 200], json!({ "correlation": 10 })),
        call("cudaEventRecord", 30, 30),
        call("cudaEventRecord", 40, 40),
    ];
    let waits = [
        wait("cudaStreamWaitEvent", 100, 8, 7, Some(30)),
        wait("cudaEventQuery", 150, -1, 7, Some(30)),
        wait("cudaEventSynchronize", 300, -1, 7, Some(40)),
        // These two wait for events from before the trace, and the last is from an older profiler.
        wait("cudaStreamWaitEvent", 400, 8, -1, Some(-1)),
        wait("cudaStreamWaitEvent", 500, 8, 7, Some(5)),
        wait("cudaStreamWaitEvent", 600, 7, 8, None),
    ];
    first.into_iter().chain(waits.into_iter().flatten()).collect()
}

const PROFILED_WAITS: [(u32, u32, u64, u64); 3] =
    [(8, 7, 100, 30), (NO_STREAM, 7, 300, 40), (7, 8, 600, 600)];

#[test]
fn the_pytorch_profilers_waits_know_their_events_and_keep_them_in_exports() {
    let sandbox = holding(profiled_waits());
    assert_eq!(waits(&open(&sandbox, "a.json")), PROFILED_WAITS);
    assert_eq!(waits(&exported(&sandbox, "a.json")), PROFILED_WAITS);
    assert_eq!(waits(&exported(&sandbox, "cut.msgpack")), PROFILED_WAITS);
    for file in ["a.json", "cut.msgpack"] {
        let events = sandbox.export_of(file);
        let streams = events.named("Stream Wait Event").into_iter();
        let streams = Value::from_iter(streams.map(|wait| wait.payload["wait_on_stream"].clone()));
        assert_eq!(streams, json!([7, -1, 7, 8]), "{file}");
    }
}

#[test]
fn a_cut_keeps_a_wait_for_its_own_work_and_no_time_from_before_it() {
    let sandbox = holding(profiled_waits());
    let cut = |filter| waits(&exported(&sandbox, &format!("a.json {filter}")));
    assert_eq!(cut("--to 350us"), PROFILED_WAITS[..2]);
    assert_eq!(cut("--from 250us"), PROFILED_WAITS[2..]);
    // The kernel is kept with its launch, though the call that recorded the event is not.
    assert_eq!(cut("--range producer --range Stream*"), [PROFILED_WAITS[0], PROFILED_WAITS[2]]);
}

#[test]
fn our_recorder_ties_each_wait_to_the_latest_recording_of_its_event() {
    let script = "device 0; launch 300 1 a; order 1 2; launch 1 2 b; order 2 1; synchronize";
    let (sandbox, _) = Device::over("13.0").play("--gpu-activity", &[], script);
    for trace in [open(&sandbox, "trace.msgpack"), exported(&sandbox, "trace.msgpack")] {
        let gpus = trace.gpus();
        let starts = |name| {
            let calls = gpus.calls.iter().filter(|call| &*gpus.site(call).name == name);
            Vec::from_iter(calls.map(|call| call.start_ns / US))
        };
        let stream = |at| gpus.site(&gpus.operations.get(at).unwrap()).gpu().unwrap().stream;
        let waited = starts("cuStreamWaitEvent");
        let recorded = starts("cuEventRecord");
        let expected = [0, 1].map(|at| (stream(1 - at), stream(at), waited[at], recorded[at]));
        assert_eq!(waits(&trace), expected);
    }
}

/// One event is recorded twice. By `eventSyncId` the first wait is for the first of those, and without
/// that column for the latest.
#[test]
fn the_waits_of_nsys_know_their_events() {
    let script = "
        CREATE TABLE NVTX_EVENTS (start, end, eventType, text, globalTid, category, color, endGlobalTid,
            textId, domainId, uint64Value, int64Value, doubleValue, uint32Value, int32Value, floatValue);
        CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, correlationId, globalTid DEFAULT 1677721700);
        CREATE TABLE CUPTI_ACTIVITY_KIND_CUDA_EVENT
            (correlationId, streamId, eventId, eventSyncId, globalPid DEFAULT 1677721600);
        CREATE TABLE CUPTI_ACTIVITY_KIND_SYNCHRONIZATION
            (start, end, correlationId, streamId, syncType, eventId, eventSyncId, globalPid DEFAULT 1677721600);
        INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME (start, end, correlationId)
            VALUES (0, 9, 1), (1000, 1009, 2), (2000, 2009, 3), (3000, 3009, 4), (4000, 4009, 5);
        INSERT INTO CUPTI_ACTIVITY_KIND_CUDA_EVENT (correlationId, streamId, eventId, eventSyncId)
            VALUES (1, 7, 3, 1), (2, 8, 3, 2);
        INSERT INTO CUPTI_ACTIVITY_KIND_SYNCHRONIZATION
            (start, end, correlationId, streamId, syncType, eventId, eventSyncId)
            VALUES (2001, 2002, 3, 9, 2, 3, 1), (3001, 3002, 4, 4294967295, 1, 3, 2),
                (4001, 4002, 5, 7, 3, 4294967295, 0);";
    let code = "import sqlite3, sys; sqlite3.connect('a.sqlite').executescript(sys.argv[1])";
    for (column, first) in [("eventSyncId", (9, 7, 2, 0)), ("other", (9, 8, 2, 1))] {
        let sandbox = Sandbox::default();
        sandbox.untraced(python()).args(["-c", code, &script.replace("eventSyncId", column)]).ok();
        for trace in [open(&sandbox, "a.sqlite"), exported(&sandbox, "a.sqlite")] {
            assert_eq!(waits(&trace), [first, (NO_STREAM, 8, 3, 1)], "{column}");
        }
        assert_eq!(sandbox.stats_of("a.sqlite").warning_counts(), []);
    }
}

fn point(phase: &str, id: u32, tid: u32, ts: u64) -> Value {
    with(range("task", tid, ts, 0), json!({ "ph": phase, "cat": "queue", "id": id }))
}

fn threads() -> impl Iterator<Item = Value> {
    [11, 12, 21, 22].into_iter().map(|tid| range("life", tid, 0, 1000))
}

#[test]
fn flows_join_threads_and_processes_in_any_order() {
    let bound = |tid, ts, dur, flow: Value| {
        with(with(range("job", tid, ts, dur), flow), json!({ "bind_id": "0x5" }))
    };
    let events = [
        // A chain, from its end, and then its id again.
        point("f", 1, 21, 30),
        point("t", 1, 12, 20),
        point("s", 1, 11, 10),
        point("s", 1, 22, 40),
        point("f", 1, 11, 50),
        // Two processes use one id at once.
        point("s", 2, 11, 100),
        point("s", 2, 21, 110),
        point("f", 2, 12, 120),
        point("f", 2, 22, 130),
        // One range is followed by two, of which the first begins before it has ended.
        bound(11, 200, 20, json!({ "flow_out": true })),
        bound(12, 210, 5, json!({ "flow_in": true })),
        bound(21, 230, 5, json!({ "flow_in": true })),
    ];
    let expected = [
        "11@10>12@20",
        "12@20>21@30",
        "22@40>11@50",
        "11@100>12@120",
        "21@110>22@130",
        "11@210>12@210",
        "11@220>21@230",
    ];
    let sandbox = holding(events.into_iter().chain(threads()));
    assert_eq!(flows(&open(&sandbox, "a.json")), expected);
    assert_eq!(sandbox.stats_of("a.json").warning_counts(), []);
    assert_eq!(flows(&exported(&sandbox, "a.json")), expected);
    let both = Trace::open(&["a.json", "cut.msgpack"].map(|file| sandbox.path(file)), &());
    assert_eq!(both.unwrap().flows.len(), 2 * expected.len());
}

#[test]
fn flows_that_join_no_two_threads_of_the_host_are_counted() {
    let pair = |id, from, to| [point("s", id, from, 10), point("f", id, to, 20)];
    let launch = pair(1, 11, 12).map(|one| with(one, json!({ "cat": "ac2g" })));
    let backward = pair(2, 11, 12).map(|one| with(one, json!({ "cat": "fwdbwd" })));
    let local = pair(3, 11, 21).map(|one| with(one, json!({ "id": { "local": 3 } })));
    let pairs = [launch, backward, local, pair(4, 11, 11), pair(5, 11, 7), pair(6, 11, 13)];
    let others = [point("f", 7, 12, 5), on_gpu("kernel", "gemm", [20, 1], json!({}))];
    let sandbox = holding(pairs.into_iter().flatten().chain(others).chain(threads()));
    assert!(open(&sandbox, "a.json").flows.is_empty());
    let warnings = sandbox.stats_of("a.json").warnings;
    let unread = warnings.iter().find(|warning| warning["code"] == "unread_data").unwrap();
    assert_eq!(unread["subject"], "points of flows that join no two threads of the host: 9");
}

#[test]
fn a_cut_has_only_the_flows_of_which_it_has_both_ends() {
    let events = [
        [range("kept", 11, 5, 5), range("kept", 12, 20, 10)],
        [point("s", 1, 11, 10), point("f", 1, 12, 20)],
        [point("s", 2, 12, 25), point("f", 2, 21, 40)],
        [point("s", 3, 11, 500), point("f", 3, 12, 600)],
    ];
    let sandbox = holding(events.into_iter().flatten().chain(threads()));
    assert_eq!(flows(&exported(&sandbox, "a.json --to 550us")), ["11@10>12@20", "12@25>21@40"]);
    let cut = exported(&sandbox, "a.json --range kept");
    assert_eq!(flows(&cut), ["11@10>12@20"]);
    // Each end is a record, whose key follows its length.
    let bytes = std::fs::read(sandbox.path("cut.msgpack")).unwrap();
    assert_eq!(bytes.windows(5).filter(|key| key == b"\xa4flow").count(), 2);
    assert_eq!(cut.processes.len(), 1);
}

#[test]
fn a_kernel_knows_its_process_group_and_its_peer() {
    let group = |name, ranks| json!({ "Process Group Name": name, "Process Group Ranks": ranks });
    let arguments = [
        with(group("1", "[0, 2]"), json!({ "Dst Rank": 2 })),
        with(group("1", "[1, 3]"), json!({ "Src Rank": 3 })),
        json!({ "Process Group Ranks": "[0, 1]" }),
        group("", "[]"),
    ];
    let kernel = |(args, ts)| on_gpu("kernel", "ncclDevKernel", [ts, 1], args);
    let sandbox = holding(arguments.into_iter().zip(1..).map(kernel));
    for trace in [open(&sandbox, "a.json"), exported(&sandbox, "a.json")] {
        let gpus = trace.gpus();
        let sites = gpus.operations.iter().map(|one| gpus.site(&one).gpu().unwrap());
        let found =
            Value::from_iter(sites.map(|site| json!([site.group(), site.peer(), site.sends()])));
        let expected = json!([
            ["1 [0, 2]", 2, true],
            ["1 [1, 3]", 3, false],
            ["[0, 1]", null, false],
            [null, null, false]
        ]);
        assert_eq!(found, expected);
    }
}

#[test]
fn a_stored_trace_keeps_its_dependencies() {
    let trace = Trace::open(&[kept_path("v1-dependencies.msgpack.zst")], &()).unwrap();
    assert_eq!(waits(&trace), [(8, 7, 100, 30)]);
    assert_eq!(flows(&trace), ["11@10>21@20"]);
}
