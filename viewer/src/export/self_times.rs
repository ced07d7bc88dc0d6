//! Gives the statistics of an excerpt the self times of the trace that it was cut from. In the
//! excerpt itself, a range's self time includes the children that were cut.

use foldhash::HashMap;
use nvtx_analysis::stats::Stats;
use serde_json::{Value, json};

/// A row's name, domain and style.
type Key<'a> = [&'a str; 3];

fn key(row: &Value) -> Key<'_> {
    ["name", "domain", "style"].map(|field| row[field].as_str().unwrap_or_default())
}

fn rows(document: &mut Value) -> impl Iterator<Item = &mut Value> {
    document["ranges"].as_array_mut().into_iter().flatten()
}

/// `names` and `tree` are the page's documents, and `whole` has the same rows as `names`. The tree
/// of the whole trace has other paths, so a name that has lost children gets no self time there.
pub fn restore(names: &mut Value, tree: &mut Value, whole: &Stats) {
    let by_key = whole.rows.iter().map(|row| ([&*row.name, &*row.domain, row.kind.name()], row));
    let true_rows = HashMap::from_iter(by_key);
    let mut unchanged = foldhash::HashSet::default();
    for row in rows(names) {
        let self_ns = json!(true_rows.get(&key(row)).map(|found| found.self_ns));
        if row["self_ns"] == self_ns {
            unchanged.insert(key(row).map(String::from));
        }
        row["self_ns"] = self_ns;
    }
    for row in rows(tree).filter(|row| !unchanged.contains(&key(row).map(String::from))) {
        row["self_ns"] = Value::Null;
    }
}
