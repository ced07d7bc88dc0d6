//! What a program has served: a table of its requests, and its calls of `generate()` in words.

use super::table::{Column, Table};
use crate::text;
use nvtx_analysis::job::{Generation, Route, Service};

const NAME_COLUMNS: usize = 70;
/// JSON and `stats` have the rest.
const ROUTES_SHOWN: usize = 10;
/// A rate from this one needs no decimals.
const WHOLE_RATE: f64 = 100.0;

/// The routes with the most time. `None` if there was no request.
pub(super) fn requests_table(service: &Service) -> Option<Table> {
    let columns = [
        Column::count("count", |route: &&Route| Some(route.latency.count)),
        Column::time("median", |route: &&Route| Some(route.latency.median_ns)),
        Column::time("p99", |route: &&Route| Some(route.latency.p99_ns as f64)),
        Column::time("max", |route: &&Route| Some(route.latency.max_ns as f64)),
        Column::text("request", |route: &&Route| text::elided(&route.name, NAME_COLUMNS).into()),
    ];
    Some(Table::new(service.requests.iter().take(ROUTES_SHOWN), &columns))
        .filter(|table| !table.is_empty())
}

fn rate(per_second: f64) -> String {
    if per_second < WHOLE_RATE {
        format!("{per_second:.1}")
    } else {
        text::count(per_second.round() as u64)
    }
}

pub(super) fn generation_sentences(service: &Service) -> Option<String> {
    let Generation { calls, total_ns, prefill, decode, tokens, tokens_per_second } =
        service.generation.as_ref()?;
    let times = if *calls == 1 { "once".into() } else { text::counted(*calls, "time", "times") };
    let mut words = format!("generate() ran {times}, for {}", text::duration(*total_ns as f64));
    if let Some((tokens, per_second)) = tokens.zip(*tokens_per_second) {
        let tokens = text::counted(tokens, "token", "tokens");
        words += &format!(", and made {tokens}: {} a second", rate(per_second));
    }
    words += ".";
    if let Some(prefill) = prefill {
        words += &format!(" The first token takes {} (prefill)", text::duration(prefill.median_ns));
        if let Some(decode) = decode {
            words +=
                &format!(", and each further pass {} (decode)", text::duration(decode.median_ns));
        }
        words += ".";
    }
    Some(words)
}
