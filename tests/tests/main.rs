//! The end-to-end tests. They are one program, since linking each file apart takes minutes.
//!
//! So they share a process. A test that measures time, or changes something for the whole process,
//! begins with `nvtx_tests::alone()`.

mod abi;
mod annotate;
mod attach;
mod bounded;
mod calls;
mod choosing;
mod chrome_import;
mod concurrency;
mod cpu_metrics;
mod cupti_abi;
mod cupti_host;
#[path = "cuts/main.rs"]
mod cuts;
mod dependencies;
mod doctor;
mod endings;
mod explain;
mod exports;
mod extensions;
mod first_picture;
mod following;
mod format;
mod gate;
mod gate_causes;
mod gpu_activity;
mod gpu_counters;
mod gpu_metrics;
mod gpu_suite;
mod gpu_tracing;
mod guest;
mod hot_lines;
mod index;
mod inputs;
#[path = "jobs/main.rs"]
mod jobs;
mod lifetimes;
mod memory;
mod model;
mod network_fs;
mod new_names;
mod newer_records;
mod nsys_import;
mod one_job;
mod other_profilers;
mod outputs;
#[cfg(feature = "outside")]
mod outside;
mod overhead;
mod picture;
mod profiler_dialects;
mod python;
mod pytorch_import;
mod random_payloads;
mod rank_faults;
mod ranks;
mod reader;
mod readme;
mod reports;
mod sampler_as_guest;
mod sampling;
mod server;
mod serving;
mod snapshots;
mod status;
mod stored;
mod streams;
mod surroundings;
mod tables;
mod torch_steps;
mod vectors;
mod whole_job;

#[test]
fn every_file_of_tests_is_listed_here() {
    let folder = nvtx_tests::root().join("tests/tests");
    let listing = std::fs::read_to_string(folder.join("main.rs")).unwrap();
    for entry in std::fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        let is_rust = path.is_dir() || path.extension().is_some_and(|ending| ending == "rs");
        if is_rust && module != "main" {
            assert!(listing.contains(&format!("\nmod {module};")), "{module} would never run");
        }
    }
}

#[test]
fn no_test_begins_while_another_is_alone() {
    let alone = nvtx_tests::alone();
    let (begun, has_begun) = std::sync::mpsc::channel();
    let other_test = move || {
        let _sandbox = nvtx_tests::Sandbox::default();
        begun.send(()).unwrap();
    };
    std::thread::Builder::new().name("another test".into()).spawn(other_test).unwrap();
    assert!(has_begun.recv_timeout(std::time::Duration::from_millis(200)).is_err());
    drop(alone);
    has_begun.recv().unwrap();
}
