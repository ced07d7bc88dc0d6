//! Cuts of what the library and the sampler really write.

use super::{export, formats, page_data};
use nvtx_tests::{Puppet, Run, Sandbox, python};
use serde_json::Value;

const PROGRAM: &str = "
import nvtx, threading, time
def shown_function():
    with nvtx.annotate('shown'):
        time.sleep(0.2)
def private_function():
    with nvtx.annotate('private_range', domain='private_domain'):
        time.sleep(0.2)
thread = threading.Thread(target=private_function, name='private_thread')
thread.start()
shown_function()
thread.join()
private_function()
";

fn has(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|part| part == text.as_bytes())
}

#[test]
fn a_cut_of_a_sampled_job_has_only_the_stacks_of_its_ranges() {
    let _alone = nvtx_tests::sampled::alone();
    let sandbox = Sandbox::default();
    let script = sandbox.path("private_folder/job.py");
    std::fs::create_dir(script.parent().unwrap()).unwrap();
    std::fs::write(&script, PROGRAM).unwrap();
    sandbox.record("--sample", python()).arg(script).ok();
    let whole = std::fs::read(sandbox.path("trace.msgpack")).unwrap();
    let kinds = ["function", "range", "domain", "thread", "folder"];
    let private = kinds.map(|kind| format!("private_{kind}"));
    assert!(private.iter().all(|text| has(&whole, text)));
    for format in formats(&sandbox) {
        for filter in ["--range=shown", "--domain=default"] {
            let bytes = export(&sandbox, "trace.msgpack", &format, &[filter.into()]);
            assert_eq!(private.iter().find(|text| has(&bytes, text)), None, "{format} {filter}");
            let has_stacks = ["msgpack", "html", "perfetto"].contains(&&*format);
            assert!(!has_stacks || has(&bytes, "shown_function"), "{format} {filter}");
        }
    }
    export(&sandbox, "trace.msgpack", "msgpack", &["--range=shown".into()]);
    let stacks = |words| sandbox.viewer(&format!("stacks --format folded {words}")).ok().stdout;
    assert_eq!(stacks("out"), stacks("trace.msgpack --range shown"));
}

#[test]
fn the_page_of_a_cut_has_the_self_times_of_the_whole_trace() {
    let sandbox = Sandbox::default();
    let step = "push step; push load; sleep 5; pop; pop";
    Puppet::play(&mut sandbox.traced(Puppet::path()), &[step; 3].join("; "));
    let arguments = ["--range=step".into(), "--skip=1".into()];
    let data = page_data(&sandbox, "trace.msgpack", &arguments);
    let [names, tree] = ["names", "tree"].map(|table| &data["stats"][0][table]["ranges"][0]);
    let stats = sandbox.stats_of("trace.msgpack --range step --skip 1");
    for field in ["count", "total_ns", "self_ns"] {
        assert_eq!(names[field], stats.row("step")[field], "{field}");
    }
    assert_eq!((&tree["count"], &tree["self_ns"]), (&2.into(), &Value::Null));
}

#[test]
fn a_cut_has_the_program_and_its_script_but_no_other_argument() {
    let sandbox = Sandbox::default();
    std::fs::write(sandbox.path("job.py"), "import nvtx\nwith nvtx.annotate('shown'): pass")
        .unwrap();
    sandbox.record("--command-line", python()).args(["job.py", "--key=private_key"]).ok();
    assert!(has(&export(&sandbox, "trace.msgpack", "msgpack", &[]), "private_key"));
    for format in formats(&sandbox) {
        for filter in ["--range=shown", "--to=1000s"] {
            let bytes = export(&sandbox, "trace.msgpack", &format, &[filter.into()]);
            let has_command = ["msgpack", "html", "svg"].contains(&&*format);
            assert!(!has(&bytes, "private_key"), "{format} {filter}");
            assert!(!has_command || has(&bytes, "job.py"), "{format} {filter}");
        }
    }
}
