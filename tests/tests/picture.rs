//! The timeline as an SVG picture, read back by an XML parser.

use nvtx_tests::{Puppet, Run, Sandbox};
use roxmltree::{Document, Node};

fn picture_of(sandbox: &Sandbox) -> String {
    sandbox.viewer("export trace.msgpack -o picture.svg").ok().silently();
    std::fs::read_to_string(sandbox.path("picture.svg")).unwrap()
}

fn bar<'a>(document: &'a Document, name: &str) -> Node<'a, 'a> {
    let is_its_title =
        |node: &Node| node.has_tag_name("title") && node.text().unwrap().starts_with(name);
    document.descendants().find(is_its_title).unwrap().parent().unwrap()
}

fn measure(bar: Node, attribute: &str) -> f64 {
    bar.attribute(attribute).unwrap().parse().unwrap()
}

#[test]
fn the_picture_places_ranges_by_time_and_stays_small() {
    let sandbox = Sandbox::default();
    Puppet::play(&mut sandbox.traced(Puppet::path()),
        "push outer; event p A - 0 0xffe0a060 0 0 first; sleep 50; pop; burst 2000000; push second; sleep 50; pop; pop",
    ).silently();
    let picture = picture_of(&sandbox);
    assert!(picture.len() < 100_000);
    let document = Document::parse(&picture).unwrap();
    let number = |name: &str, attribute: &str| measure(bar(&document, name), attribute);
    let events = sandbox.export_of("trace.msgpack --range outer --range second");
    let (outer, second) = (events.one("outer"), events.one("second"));
    let pixels = |ns: u64| ns as f64 / outer.duration_ns() as f64 * number("outer", "width");
    assert!(
        (number("second", "x") - number("outer", "x") - pixels(second.start_ns - outer.start_ns))
            .abs()
            < 0.5
    );
    assert!((number("second", "width") - pixels(second.duration_ns())).abs() < 0.5);
    assert!(
        number("second", "y") > number("outer", "y")
            && number("second", "y") == number("first", "y")
    );
    assert_eq!(bar(&document, "first").attribute("fill"), Some("#e0a060"));
    assert!(picture.contains("burst"));
}

#[test]
fn threads_are_drawn_in_the_order_they_were_made_even_if_their_ids_wrap() {
    let sandbox = Sandbox::default();
    let near_the_last_id = "cd /proc/sys/kernel && echo $(($(cat pid_max) - 5)) >ns_last_pid && cd $OLDPWD && $0; exit";
    let names: Vec<_> = (0..8).map(|thread| format!("work {thread}")).collect();
    let work = |(thread, name)| format!("on {thread}; push {name}; sleep 20; pop; ");
    Puppet::play(
        sandbox.traced("unshare").args(["-rpf", "sh", "-c", near_the_last_id]).arg(Puppet::path()),
        &names.iter().enumerate().map(work).collect::<String>(),
    )
    .silently();
    let events = sandbox.export();
    assert!(events.one("work 7").tid < events.one("work 0").tid, "the ids have wrapped");

    let picture = picture_of(&sandbox);
    let document = Document::parse(&picture).unwrap();
    let heights: Vec<_> = names.iter().map(|name| measure(bar(&document, name), "y")).collect();
    assert!(heights.is_sorted_by(|above, below| above < below), "{heights:?}");
}
