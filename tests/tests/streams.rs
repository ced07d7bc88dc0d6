//! The stream sink and `nvtx-viewer listen`. Every address here is a socket of the test's own.

use nvtx_tests::{Collector, Puppet, Run, Sandbox, signal, viewer_path, wait_until};
use std::io::{Read, Write};
use std::process::Command;

const SIGKILL: i32 = 9;
const SIGTERM: i32 = 15;
const SIGCONT: i32 = 18;
const SIGSTOP: i32 = 19;

fn sender(sandbox: &Sandbox, address: &str) -> Command {
    let mut command = sandbox.traced(Puppet::path());
    command.env("NVTX_TRACE_OUTPUT", address);
    command
}

#[test]
fn many_processes_stream_to_one_collector() {
    for address in ["unix:socket", "tcp:127.0.0.1:0"] {
        let sandbox = Sandbox::default();
        let collector = Collector::start(&sandbox, address);
        let mut senders: Vec<_> =
            (0..16).map(|_| Puppet::start(&mut sender(&sandbox, &collector.address))).collect();
        senders
            .iter_mut()
            .for_each(|puppet| puppet.begin("start whole; burst 100000; on 1; burst 10; pop"));
        wait_until(|| sandbox.stats().count("burst") == 16 * 100_010);
        assert_eq!(sandbox.stats().warned("process_running"), 16);
        senders.into_iter().for_each(|puppet| _ = puppet.finish("end 0").silently());
        collector.stop();
        let stats = sandbox.stats();
        assert_eq!((stats.count("whole"), stats.warning_counts()), (16, vec![("stray_pops", 16)]));
        assert_eq!(sandbox.files(), ["trace.msgpack"]);
    }
}

#[test]
fn a_collector_admits_only_its_token_and_never_stores_it() {
    let sandbox = Sandbox::default();
    let collector = Collector::start(&sandbox, "tcp:127.0.0.1:0 --token open-sesame");
    for (token, name) in [("", "none"), ("open-sesamE", "wrong"), ("open-sesame", "right")] {
        let ran = Puppet::play(
            sender(&sandbox, &collector.address).env("NVTX_TRACE_TOKEN", token),
            &format!("mark {name}"),
        );
        assert!(
            ran.status.success() && ran.stderr.contains("another token") == (name != "right"),
            "{ran:?}"
        );
    }
    assert!(collector.stop().stderr.contains("without the right token"));
    assert_eq!(sandbox.export().names(), ["right"]);
    assert!(
        !String::from_utf8_lossy(&std::fs::read(sandbox.path("trace.msgpack")).unwrap())
            .contains("sesame")
    );
}

#[test]
fn off_loopback_a_collector_needs_a_token() {
    let sandbox = Sandbox::default();
    // In a network namespace of its own, where even a broken check would expose nothing.
    let mut listen = sandbox.untraced("unshare");
    listen
        .args(["-rn", "timeout", "20"])
        .arg(viewer_path())
        .args(["listen", "tcp:0.0.0.0:0"])
        .refuses("needs --token");
    assert_eq!(sandbox.files(), [""; 0]);
}

#[test]
fn a_collector_survives_what_is_not_a_stream() {
    let sandbox = Sandbox::default();
    let collector = Collector::start(&sandbox, "unix:socket");
    let greeting = nvtx_protocol::header::Header::encode(0, &Default::default());
    for junk in [
        b"GET / HTTP/1.1\r\n\r\n".to_vec(),
        greeting[..100].to_vec(),
        [&greeting[..], &[0xff; 9000]].concat(),
    ] {
        let _ = std::os::unix::net::UnixStream::connect(sandbox.path("socket"))
            .unwrap()
            .write_all(&junk);
    }
    Puppet::play(&mut sender(&sandbox, &collector.address), "burst 10").silently();
    collector.stop();
    assert_eq!(sandbox.stats().count("burst"), 10);
}

#[test]
fn an_absent_collector_costs_one_line_and_a_late_one_gets_everything() {
    let sandbox = Sandbox::default();
    let ran =
        Puppet::play(&mut sender(&sandbox, "unix:socket"), "burst 5000000; say after; exit 3");
    assert_eq!((ran.says("No such file").status.code(), ran.stdout.as_str()), (Some(3), "after\n"));

    let mut early = Puppet::start(&mut sender(&sandbox, "unix:socket"));
    early.tell("burst 10000; sleep 50");
    let collector = Collector::start(&sandbox, "unix:socket");
    early.finish("burst 1");
    collector.stop();
    assert_eq!((sandbox.stats().count("burst"), sandbox.stats().warnings.len()), (10_001, 0));
}

#[test]
fn a_stopped_collector_never_hangs_the_host_and_the_loss_is_counted() {
    let sandbox = Sandbox::default();
    let collector = Collector::start(&sandbox, "unix:socket");
    let mut puppets = [(); 2].map(|()| Puppet::start(&mut sender(&sandbox, &collector.address)));
    puppets.iter_mut().for_each(|puppet| puppet.tell("mark connected"));
    wait_until(|| sandbox.stats().count("connected") == 2);
    signal(collector.id(), SIGSTOP);
    let [mut patient, leaving] = puppets;
    patient.tell("push outer; burst 5000000");
    let ran = leaving.finish("numbered 2000000; say after");
    assert_eq!((ran.says("too slow").status.code(), ran.stdout.as_str()), (Some(0), "after\n"));

    signal(collector.id(), SIGCONT);
    wait_until(|| sandbox.stats_of("trace.msgpack --range burst").warned("dropped_backlog") > 0);
    patient.finish("sleep 50; pop").says("too slow");
    collector.stop();
    let stats = sandbox.stats_of("trace.msgpack --range burst --range outer");
    assert_eq!(stats.count("outer"), 1);
    assert!(
        (0..=2)
            .contains(&(10_000_000 - 2 * stats.count("burst") - stats.warned("dropped_backlog"))),
        "{stats:?}"
    );
}

#[test]
fn a_sender_outlives_its_collector_and_finds_the_next() {
    let sandbox = Sandbox::default();
    let first = Collector::start(&sandbox, "unix:socket -o first.msgpack");
    let mut puppet = Puppet::start(&mut sender(&sandbox, &first.address));
    puppet.tell("push outer; burst 1000");
    wait_until(|| sandbox.stats_of("first.msgpack").count("burst") == 1000);
    drop(first);
    puppet.tell("burst 1000; sleep 300");
    let second = Collector::start(&sandbox, "unix:socket -o second.msgpack");
    assert!(puppet.finish("pop").status.success());
    second.stop();
    let stats = sandbox.stats_of("first.msgpack second.msgpack");
    assert_eq!((stats.count("burst"), stats.count("outer"), stats.warnings.len()), (2000, 1, 0));
}

#[test]
fn under_record_a_slow_or_absent_collector_loses_nothing() {
    let sandbox = Sandbox::default();
    let collector = Collector::start(&sandbox, "unix:socket");
    let mut puppet = Puppet::start(&mut sandbox.record("-o unix:socket", Puppet::path()));
    puppet.tell("mark connected");
    wait_until(|| sandbox.stats().count("connected") == 1);
    signal(collector.id(), SIGSTOP);
    puppet.tell("burst 5000000");
    signal(collector.id(), SIGCONT);
    puppet.finish("raise 9").says("was sent to unix:");
    collector.stop();
    assert_eq!(sandbox.stats().count("burst"), 5_000_000);

    let ran = Puppet::play(&mut sandbox.record("-o unix:socket", Puppet::path()), "burst 1000");
    assert!(ran.status.success() && ran.stderr.contains("undelivered.msgpack"), "{ran:?}");
    assert_eq!(sandbox.stats_of("undelivered.msgpack").count("burst"), 1000);
}

#[test]
fn what_a_collector_had_not_stored_when_it_ended_goes_to_the_next() {
    for (ending, under_record) in [(SIGTERM, true), (SIGKILL, true), (SIGKILL, false)] {
        let sandbox = Sandbox::default();
        let first = Collector::start(&sandbox, "tcp:127.0.0.1:0 --job j");
        let mut puppet = Puppet::start(&mut match under_record {
            true => sandbox.record(&format!("-o {}", first.address), Puppet::path()),
            false => sender(&sandbox, &first.address),
        });
        puppet.tell("mark connected");
        wait_until(|| sandbox.stats().count("connected") == 1);
        // While it is stopped, the kernel takes data that it will never read.
        signal(first.id(), SIGSTOP);
        puppet.tell("burst 100000; sleep 300");
        signal(first.id(), ending);
        let (address, steps) = (first.address.clone(), 1500);
        if ending == SIGTERM {
            // A sender that never pauses is cut off after a second.
            puppet.begin(&"burst 1000; sleep 1; ".repeat(steps));
            signal(first.id(), SIGCONT);
            first.stop();
        } else {
            drop(first);
        }
        let second = Collector::start(&sandbox, &format!("{address} --job j"));
        assert!(puppet.finish("sleep 600").status.success());
        second.stop();
        let (stats, more) = (sandbox.stats(), if ending == SIGTERM { 1000 * steps } else { 0 });
        assert_eq!((stats.count("burst"), stats.warning_counts()), (100_000 + more as u64, vec![]));
    }
}

#[test]
fn a_plain_reader_that_only_accepts_gets_the_whole_stream() {
    let sandbox = Sandbox::default();
    let listener = std::os::unix::net::UnixListener::bind(sandbox.path("socket")).unwrap();
    let reader = std::thread::spawn(move || {
        let (mut socket, mut bytes) = (listener.accept().unwrap().0, Vec::new());
        socket.write_all(&[1]).and_then(|()| socket.read_to_end(&mut bytes)).map(|_| bytes)
    });
    Puppet::play(&mut sandbox.record("-o unix:socket", Puppet::path()), "burst 100000")
        .says("was sent");
    std::fs::write(sandbox.path("trace.msgpack"), reader.join().unwrap().unwrap()).unwrap();
    assert_eq!((sandbox.stats().count("burst"), sandbox.stats().warnings.len()), (100_000, 0));
}

/// Runs `record` to an absent collector, after `mounts` in a namespace of its own.
fn record_among(sandbox: &Sandbox, mounts: &str, script: &str) -> nvtx_tests::Ran {
    let shell = format!("{mounts} && exec $0 record -o unix:absent $1");
    let mut unshare = sandbox.untraced("unshare");
    unshare.args(["-rm", "sh", "-c", &shell]).arg(viewer_path()).arg(Puppet::path());
    Puppet::play(&mut unshare, script)
}

#[test]
fn waiting_events_leave_shared_memory_to_the_program() {
    let shared = "mount -t tmpfs -o size=8m none /dev/shm";
    let script = "burst 4000000; system head -c 4194304 /dev/zero >/dev/shm/batch; exit 3";
    let sandbox = Sandbox::default();
    assert_eq!(record_among(&sandbox, shared, script).status.code(), Some(3));
    assert_eq!(sandbox.stats_of("undelivered.msgpack").count("burst"), 4_000_000);

    let no_disk = format!(
        "{shared} && mount -t tmpfs -o ro none /var/tmp && cd /var/tmp && export TMPDIR=$PWD"
    );
    assert_eq!(record_among(&sandbox, &no_disk, script).status.code(), Some(3));
}

#[test]
fn undelivered_events_are_kept_where_the_message_says_if_the_folder_is_read_only() {
    let sandbox = Sandbox::default();
    let mounts = "export TMPDIR=$PWD && mkdir here && mount -t tmpfs -o ro none here && cd here";
    let ran = record_among(&sandbox, mounts, "burst 1000");
    let kept = ran.stderr.split_once("they are in ").unwrap().1;
    assert_eq!((sandbox.stats_of(kept).count("burst"), kept.lines().count()), (1000, 1), "{ran:?}");
}

#[test]
fn a_kill_that_takes_the_shipping_process_too_leaves_the_events_in_the_folder() {
    let sandbox = Sandbox::default();
    let mut all = sandbox.untraced("unshare");
    // When the first process of a pid namespace dies, the kernel kills all the others.
    all.args(["-rpf", "--kill-child", "--mount-proc"]).arg(viewer_path());
    let mut puppet = Puppet::start(all.args(["record", "--sink=stream"]).arg(Puppet::path()));
    puppet.tell("burst 500000; sleep 200; burst 1000");
    signal(puppet.id(), SIGKILL);
    // The kill takes a moment to reach it, in which the end of its input would let it exit.
    puppet.finish("sleep 60000");
    let stats = sandbox.stats_of(".");
    assert_eq!(
        (stats.count("burst"), stats.warning_counts()),
        (501_000, vec![("process_cut_short", 1)])
    );
    sandbox.viewer("trace.msgpack").ok().says("not opened: undelivered-");
}

#[test]
fn a_daemon_that_outlives_record_is_still_shipped() {
    let sandbox = Sandbox::default();
    let daemon = format!(
        "printf 'mark early\\nsay up\\nsleep 500\\nmark late\\n_exit 0\\n' | {} >up &",
        Puppet::path().display()
    );
    sandbox
        .record("--sink stream", "sh")
        .args(["-c", &format!("{daemon} until test -s up; do sleep 0.01; done")])
        .ok();
    assert_eq!(sandbox.export().names(), ["early", "late"]);
}

#[test]
fn processes_share_a_pipe_and_its_reader_may_leave() {
    let sandbox = Sandbox::default();
    let script = "mkfifo pipe; cat pipe >piped & exec 3>pipe
        for n in 1 2 3; do printf 'burst 100000\\npop\\n' | $0 & senders=\"$senders $!\"; done; wait $senders; exec 3>&-; wait";
    sandbox
        .traced("sh")
        .args(["-c", script])
        .arg(Puppet::path())
        .env("NVTX_TRACE_OUTPUT", "pipe")
        .ok()
        .silently();
    let stats = sandbox.stats_of("piped");
    assert_eq!((stats.count("burst"), stats.warning_counts()), (300_000, vec![("stray_pops", 3)]));

    let script = "head -c 5000 pipe >/dev/null & exec 3>pipe; $0";
    let mut command = sandbox.traced("sh");
    let ran = Puppet::play(
        command.args(["-c", script]).arg(Puppet::path()).env("NVTX_TRACE_OUTPUT", "pipe"),
        "burst 1000000; exit 3",
    );
    assert_eq!(ran.says("pipe").status.code(), Some(3));
}
