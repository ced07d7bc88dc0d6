//! Tables that lie in a temporary file give what those in memory do. The limit holds for a whole
//! process, so this is one test, which runs alone.

use nvtx_analysis::explain::Explanation;
use nvtx_analysis::filter::Filter;
use nvtx_analysis::stats::{Breakdown, Stats};
use nvtx_tests::{Device, alone, kept_path};
use nvtx_trace::model::Trace;
use nvtx_trace::spill::{Entries, Table, keep_in_memory};
use nvtx_viewer::report::{Format, write_stats};
use nvtx_viewer::timeline::{Timeline, Window};
use std::path::Path;

const USUAL_LIMIT_BYTES: usize = 96 << 20;

fn a_table_behaves_as_a_vector() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut table, mut model) = (Table::<[u64; 3]>::default(), Vec::new());
    for _ in 0..300 {
        let rows = Vec::from_iter((0..random.usize(..3000)).map(|_| [random.u64(..); 3]));
        // Often a whole number of pages.
        let length = [random.usize(..model.len() + 9), 1365 * random.usize(..4)][random.usize(..2)];
        match random.u8(0..5) {
            0 => (table.truncate(length), model.truncate(length)),
            1 => (table.append(rows.iter().copied().collect()), model.extend(&rows)),
            2 => (table.pop_if(|_| true), model.truncate(model.len().saturating_sub(1))),
            _ => (table.extend_from_slice(&rows), model.extend(&rows)),
        };
        assert!(table.iter().rev().eq(model.iter().copied().rev()));
        assert_eq!((table.len(), table.get(length)), (model.len(), model.get(length).copied()));
        assert_eq!((table.first(), table.last()), (model.first().copied(), model.last().copied()));
    }
}

fn sorting_is_stable_and_searches_agree() {
    let mut random = fastrand::Rng::with_seed(2);
    for (count, disorder) in [(0, 1), (4096, 9), (700_000, 100), (700_000, 1 << 20)] {
        let mut model =
            Vec::from_iter((0..count).map(|at| [(at + random.u64(..disorder)) / 3, at]));
        let table = Table::sorted(model.iter().copied(), |row| row[0]);
        model.sort_by_key(|row| row[0]);
        assert!(table.iter().eq(model.iter().copied()));
        let mut cursors = [table.cursor(), table.cursor().sparse()];
        for turn in 0..1000 {
            let (from, key) = (random.usize(..=model.len()), random.u64(..=count / 2));
            let expected = from + model[from..].partition_point(|row| row[0] < key);
            assert_eq!(cursors[turn % 2].partition_point(from, |row| row[0] < key), expected);
        }
    }
}

fn entries_of_any_length_come_out_whole_and_in_order() {
    let mut random = fastrand::Rng::with_seed(3);
    let entry = |_| {
        let key = [random.i64(0..5), random.i64(-20..20), 0];
        // Some are empty, and some longer than a page.
        let mut bytes =
            vec![0; [0, random.usize(..300), random.usize(..70_000)][random.usize(..3)]];
        random.fill(&mut bytes);
        (key, bytes)
    };
    let mut model = Vec::from_iter((0..4000).map(entry));
    let mut entries = Entries::default();
    for (key, bytes) in &model {
        let (front, back) = bytes.split_at(random.usize(..=bytes.len()));
        entries.push(*key, [front, &[], back]);
    }
    model.sort_by_key(|(key, _)| *key);
    let mut sorted = entries.into_sorted();
    for (key, bytes) in &model {
        assert_eq!(sorted.next_entry(), Some((*key, &bytes[..])));
    }
    assert_eq!(sorted.next_entry(), None);
}

fn answers(path: &Path) -> String {
    let (trace, filter) = (Trace::open(&[path.into()], &()).unwrap(), Filter::default());
    let mut text = Vec::new();
    let stats = Stats::of(&trace, &filter, Breakdown::Tree, &());
    write_stats(&mut text, &trace, &stats, Format::Json).unwrap();
    let findings = Explanation::of(&trace, &filter, &()).findings;
    let (timeline, mut drawn) = (Timeline::of(&trace, &filter, &()), Vec::new());
    let window = Window::new(timeline.span.0, timeline.span.1, 300);
    for track in &timeline.tracks {
        drawn.extend(track.plot.iter().map(|plot| format!("{:?}", plot.levels(window))));
        for row in &track.rows {
            let items = timeline.items(row, window).into_iter();
            drawn.extend(items.map(|item| format!("{:?}", (item.start, item.end, item.count))));
            timeline.spans(row, 0..=u64::MAX, |span| {
                drawn.push(format!(
                    "{} {} {}",
                    span.start,
                    span.duration,
                    timeline.label(span.label).name
                ))
            });
        }
    }
    let findings = Vec::from_iter(findings.iter().map(|one| &one.message));
    format!("{} {findings:?} {drawn:?}", String::from_utf8(text).unwrap())
}

#[test]
fn no_answer_depends_on_where_the_tables_are() {
    let _alone = alone();
    let script = "device 0; push outer; burst 100000; launch-many 20000; synchronize; pop";
    let (sandbox, _) = Device::over("12.9").play("--gpu-activity", &[], script);
    let paths = [sandbox.path("trace.msgpack"), kept_path("v1-extended.msgpack.zst")];
    let in_memory = paths.each_ref().map(|path| answers(path));
    assert!(
        in_memory[0].contains("\"kernels\": 20000") || in_memory[0].contains("\"kernels\":20000")
    );
    for bytes in [0, 200_000] {
        keep_in_memory(bytes);
        assert!(paths.each_ref().map(|path| answers(path)) == in_memory);
        a_table_behaves_as_a_vector();
        sorting_is_stable_and_searches_agree();
        entries_of_any_length_come_out_whole_and_in_order();
    }
    keep_in_memory(USUAL_LIMIT_BYTES);
}
