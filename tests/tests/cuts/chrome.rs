//! Writes a job as Chrome JSON, in the manner of the PyTorch profiler.

use super::job::{Event, Job, Kind, USER};
use serde_json::{Value, json};

fn microseconds(ns: u64) -> f64 {
    ns as f64 / 1000.0
}

fn events_of(job: &Job, event: &Event, id: usize) -> Vec<Value> {
    let thread = &job.threads[event.thread];
    let with = |own: Value| {
        let mut all = json!({
            "name": event.name,
            "pid": Job::pid(thread.process),
            "tid": thread.tid,
            "ts": microseconds(event.start_ns),
            "dur": microseconds(event.end_ns - event.start_ns),
            "ph": "X",
        });
        if let [category, field, value] = &event.texts[..] {
            all["cat"] = json!(category);
            all["args"] = json!({ "size": event.size, field: value });
        }
        all.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
        all
    };
    match event.kind {
        Kind::StartEnd => vec![
            with(json!({ "ph": "b", "id": id })),
            with(json!({ "ph": "e", "id": id, "ts": microseconds(event.end_ns), "args": {} })),
        ],
        Kind::Mark => vec![with(json!({ "ph": "i" }))],
        Kind::Counter => vec![with(json!({ "ph": "C", "args": { "value": 3 } }))],
        // A call comes right after its kernel.
        Kind::Call => {
            vec![with(json!({ "cat": "cuda_runtime", "args": { "correlation": id - 1 } }))]
        }
        Kind::Kernel => {
            let source = format!("/tmp/torchinductor_{USER}/{}", event.texts[0]);
            let args =
                json!({ "correlation": id, "device": 0, "stream": 7, "source file": source });
            vec![with(json!({ "cat": "kernel", "pid": 0, "tid": 7, "args": args }))]
        }
        _ => vec![with(json!({}))],
    }
}

pub fn write(job: &mut Job) -> Vec<u8> {
    let [token, variable] = [(); 2].map(|()| job.word());
    let name = |what, pid, tid, name: &str| json!({ "ph": "M", "name": what, "pid": pid, "tid": tid, "args": { "name": name } });
    let mut events = Vec::new();
    for thread in &job.threads {
        let process = &job.processes[thread.process];
        let command = format!("/opt/{USER}/{} {} --key {token}", process.program, process.script);
        events.push(name("process_name", Job::pid(thread.process), 0, &command));
        events.push(name("thread_name", Job::pid(thread.process), thread.tid, &thread.name));
    }
    events.extend(job.events.iter().zip(1..).flat_map(|(event, id)| events_of(job, event, id)));
    let file = json!({
        "traceName": format!("/work/{USER}/trace.json"),
        "host_name": job.processes[0].host,
        "env": { "KEY": variable },
        "deviceProperties": [{ "id": 0, "name": job.processes[0].device }],
        "traceEvents": events,
    });
    serde_json::to_vec(&file).unwrap()
}
