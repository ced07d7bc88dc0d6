//! A thread whose names are ever new keeps each only while its range is open.

use nvtx_protocol::decode::{self, Body, Item};
use nvtx_protocol::record::Record;
use nvtx_tests::{Puppet, Sandbox};
use nvtx_trace::input::{Scan, assemble, open_all};
use std::collections::{HashMap, HashSet};

/// A reader names a range by the chunk in which it began, so only the bytes show whether later
/// chunks list it rightly. Returns how many ranges they list.
fn check_open_lists(sandbox: &Sandbox) -> usize {
    let sources = open_all(&[sandbox.path("trace.msgpack")]).unwrap().0;
    let (mut begun, mut bytes, mut listed) = (HashSet::new(), Vec::new(), 0);
    for chunk in assemble(Scan::of(&sources[0], 0).unwrap().pieces) {
        chunk.verify(&sources, &mut bytes);
        let (mut body, mut names, mut now) = (Body::new(&bytes), Vec::new(), 0);
        while let Some(item) = body.next_item().unwrap() {
            match item {
                Item::Site => names.push(String::from_utf8(body.site().1.into()).unwrap()),
                Item::Event { site, elapsed, .. } => {
                    now += elapsed;
                    begun.insert((now, names[site].clone()));
                }
                Item::Pop { elapsed } | Item::PopAt { elapsed, .. } | Item::End { elapsed, .. } => {
                    now += elapsed
                }
                Item::Record(encoded) => match decode::record(encoded) {
                    Some(Record::Head(head)) => now = head.ticks,
                    Some(Record::Open(ranges)) => {
                        for range in ranges {
                            let range = (range.start, names[range.site as usize].clone());
                            assert!(begun.contains(&range), "{range:?}");
                            listed += 1;
                        }
                    }
                    _ => {}
                },
                Item::Leaf { .. } | Item::Payloads(_) => unreachable!(),
            }
        }
    }
    listed
}

#[test]
fn names_survive_deep_nesting_interleaved_domains_and_new_chunks() {
    for (seed, flags) in [(1, ""), (2, ""), (3, "--sink stream")] {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut lines, mut expected) = (vec!["numbered 9000".to_owned()], Vec::new());
        let (mut stacks, mut domain, mut starts) = ([Vec::<String>::new(), Vec::new()], 0, 0);
        for step in 0..3000 {
            domain ^= usize::from(random.u8(0..8) == 0);
            let length = [0, 3, 9, 20, 45, 100, 250, 300][random.usize(..8)];
            let name = format!("{}é{step}", "aten::op".repeat(40).split_at(length).0);
            let (stack, place) = (&mut stacks[domain], ["-", "io"][domain]);
            // The depth swings to over 32, and back.
            let pushes = if step / 300 % 2 == 0 { 22 } else { 12 };
            match random.u8(0..40) {
                choice if choice < pushes => {
                    lines.push(format!("event p A {place} 0 0 0 0 {name}"));
                    expected.push((name.clone(), stack.last().cloned()));
                    stack.push(name);
                }
                0..36 => lines.extend(stack.pop().map(|_| format!("pop {place}"))),
                36 => lines.push(format!("numbered {}", random.u32(0..4000))),
                37 => {
                    lines.push(format!("start {name}a; start {name}b; end {starts}"));
                    expected.extend(["a", "b"].map(|end| (format!("{name}{end}"), None)));
                    starts += 2;
                }
                _ => {
                    lines.push(format!("event m A {place} 0 0 0 0 {name}"));
                    expected.push((name, stack.last().cloned()));
                }
            }
        }
        let sandbox = Sandbox::default();
        Puppet::play(&mut sandbox.record(flags, Puppet::path()), &lines.join("; "));
        assert!(check_open_lists(&sandbox) > 30);
        let mut events = sandbox.export_of("trace.msgpack --range *é*").0;
        events.sort_by_key(|event| event.id);
        let names: HashMap<_, _> = events.iter().map(|one| (one.id, one.name.clone())).collect();
        let found = events.iter().map(|one| (one.name.clone(), names.get(&one.parent).cloned()));
        assert_eq!(Vec::from_iter(found), expected, "seed {seed}");

        let numbered = sandbox.stats_of(r"trace.msgpack --range regex:n.\d+");
        let last = format!("n {}", numbered.ranges.len() - 1);
        assert_eq!((numbered.count("n 0"), numbered.count(&last)), (1, 1));
        assert!(numbered.ranges.iter().all(|row| row["count"] == 1));
    }
}
