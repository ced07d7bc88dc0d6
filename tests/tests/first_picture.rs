//! A large trace's first picture is exact where it says so, and coarse elsewhere.

use nvtx_analysis::filter::Filter;
use nvtx_tests::{Puppet, Sandbox};
use nvtx_trace::model::Trace;
use nvtx_viewer::timeline::{Timeline, Window};

/// Each item's thread, row, name, times and count, which is zero if it is coarse.
fn drawn(timeline: &Timeline, window: Window) -> Vec<(usize, usize, String, u64, u64, u64)> {
    let mut all = Vec::new();
    for track in &timeline.tracks {
        for (depth, row) in track.rows.iter().enumerate() {
            all.extend(timeline.items(row, window).into_iter().map(|item| {
                let (name, count) = (&timeline.label(item.label).name, item.count);
                let count = if item.is_coarse() { 0 } else { count };
                (track.thread, depth, name.to_string(), item.start, item.end, count)
            }));
        }
    }
    all
}

#[test]
fn it_is_exact_in_its_window_and_makes_up_no_count_elsewhere() {
    let sandbox = Sandbox::default();
    let steps = "push step; burst 150000; mark done; pop; ".repeat(8);
    let script =
        format!("push run; start job; {steps} end 0; on 1; push other; burst 300000; on 0; pop");
    Puppet::play(&mut sandbox.traced(Puppet::path()), &script.replace(";  ", "; "));
    let (trace, filter) =
        (Trace::open(&[sandbox.path("trace.msgpack")], &()).unwrap(), Filter::default());
    let whole = Timeline::of(&trace, &filter, &());

    let first = Timeline::coarse(&trace, &filter, 0..0);
    let items = drawn(&first, Window::new(0, trace.span.1, 1000));
    let has =
        |depth, name: &str| items.iter().any(|one| (one.1, &*one.2, one.5) == (depth, name, 0));
    assert!(has(1, "step") && has(2, "burst") && has(1, "burst"), "{items:?}");
    assert_eq!(first.span, whole.span);

    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..12 {
        let from = random.u64(whole.span.0..whole.span.1);
        let (exact, window) = (from..from + 50_000, Window::new(from, from + 49_999, 50_000));
        let refined = Timeline::coarse(&trace, &filter, exact);
        assert_eq!(drawn(&refined, window), drawn(&whole, window));
    }
}
