//! How files are told apart: what is a trace, what is a copy of one, and what must not be replaced.

use nvtx_protocol::header::{MAGIC, VERSION};
use nvtx_tests::{Puppet, Run, Sandbox, kept_path, kept_trace};
use serde_json::{Value, json};

fn json_of(sandbox: &Sandbox, words: &str) -> Value {
    serde_json::from_str(&sandbox.viewer(&format!("{words} --format json")).ok().stdout).unwrap()
}

fn compress(sandbox: &Sandbox, name: &str) {
    sandbox.untraced("zstd").args(["-q", name]).ok();
}

#[test]
fn no_output_replaces_a_recording_that_this_release_cannot_read() {
    let sandbox = Sandbox::default();
    let trace = kept_trace("v1-gpu.msgpack.zst");
    let mut newer = trace.clone();
    assert_eq!(u32::from(newer[MAGIC.len()]), u32::from(VERSION), "the version follows the magic");
    newer[MAGIC.len()] += 1;
    std::fs::write(sandbox.path("trace"), &trace).unwrap();
    std::fs::write(sandbox.path("newer"), newer).unwrap();
    std::fs::write(sandbox.path("cut"), &trace[..40]).unwrap();
    std::fs::write(sandbox.path("report"), "NVIDIA Tegra Profiler Report 2025").unwrap();
    compress(&sandbox, "newer");
    sandbox.viewer("stats newer").refuses("newer");
    for name in ["newer", "newer.zst", "cut", "report"] {
        let before = std::fs::read(sandbox.path(name)).unwrap();
        for command in ["stats", "export --format sqlite", "baseline", "reduce"] {
            sandbox.viewer(&format!("{command} trace -o {name}")).refuses("was left alone");
        }
        assert_eq!(std::fs::read(sandbox.path(name)).unwrap(), before);
    }
}

#[test]
fn a_compressed_or_piped_database_reads_like_the_plain_one() {
    let sandbox = Sandbox::default();
    sandbox.viewer("export -o a.sqlite").arg(kept_path("v1-gpu.msgpack.zst")).ok();
    compress(&sandbox, "a.sqlite");
    let plain = json_of(&sandbox, "stats a.sqlite");
    assert_eq!(plain["ranges"].as_array().unwrap().len(), 5);
    assert_eq!(json_of(&sandbox, "stats a.sqlite.zst"), plain);
    let database = std::fs::File::open(sandbox.path("a.sqlite")).unwrap();
    let piped = sandbox.viewer("stats - --format json").stdin(database).ok().stdout;
    assert_eq!(serde_json::from_str::<Value>(&piped).unwrap(), plain);
}

#[test]
fn a_trace_and_its_copy_count_once() {
    let sandbox = Sandbox::default();
    std::fs::create_dir(sandbox.path("job")).unwrap();
    for rank in ["0", "1", "2"] {
        Puppet::play(
            sandbox.record(&format!("-o job/{rank}.msgpack"), Puppet::path()).env("RANK", rank),
            "burst 1000",
        );
    }
    // This one went through a pipe, so its header has no id.
    std::fs::write(sandbox.path("piped"), kept_trace("v1-piped.msgpack.zst")).unwrap();
    compress(&sandbox, "piped");
    assert_eq!(json_of(&sandbox, "diff --base piped piped.zst --new piped")["runs"], json!([1, 1]));

    let (alone, runs) = (json_of(&sandbox, "ranks job"), json_of(&sandbox, "diff job job"));
    assert_eq!(runs["runs"], json!([1, 1]));
    compress(&sandbox, "job/0.msgpack");
    compress(&sandbox, "job/1.msgpack");
    // This copy comes first, and holds only a part.
    let whole = std::fs::read(sandbox.path("job/2.msgpack")).unwrap();
    std::fs::write(sandbox.path("job/2.half.msgpack"), &whole[..2000]).unwrap();
    assert_eq!(json_of(&sandbox, "ranks job")["ranks"], alone["ranks"]);
    std::fs::remove_file(sandbox.path("job/2.half.msgpack")).unwrap();

    assert_eq!(json_of(&sandbox, "ranks job"), alone);
    assert_eq!(json_of(&sandbox, "ranks job job/1.msgpack.zst job/0.msgpack"), alone);
    sandbox.viewer("reduce job job/0.msgpack.zst -o lines").ok();
    assert_eq!(json_of(&sandbox, "ranks lines job"), alone);
    assert_eq!(json_of(&sandbox, "diff job job"), runs);
}
