//! Numbers that read well, and names that stay text wherever they are put.

use crate::model::{Process, Trace};
use std::borrow::Cow;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub const NO_NAME: &str = "(no name)";

/// Three significant digits.
pub fn duration(ns: f64) -> String {
    const UNITS: [(f64, &str); 5] =
        [(3.6e12, "h"), (1e9, "s"), (1e6, "ms"), (1e3, "µs"), (1.0, "ns")];
    let (scale, unit) =
        UNITS.into_iter().find(|(scale, _)| ns >= scale * 0.9995).unwrap_or(UNITS[4]);
    let decimals = match ns / scale {
        _ if unit == "ns" => 0,
        99.95.. => 0,
        9.995.. => 1,
        _ => 2,
    };
    format!("{:.decimals$} {unit}", ns / scale)
}

/// With commas between thousands.
pub fn count(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

pub fn size(bytes: u64) -> String {
    match bytes as f64 {
        bytes @ 1e9.. => format!("{:.1} GB", bytes / 1e9),
        bytes @ 1e6.. => format!("{:.1} MB", bytes / 1e6),
        bytes => format!("{:.1} kB", bytes / 1e3),
    }
}

/// A value in one of CUPTI's units or ours, such as `byte/second`, to three significant digits.
pub fn quantity(value: f64, unit: &str) -> String {
    let (base, per) = unit.split_at(unit.find('/').unwrap_or(unit.len()));
    let per = if per == "/second" { "/s" } else { per };
    let digits = |value: f64| match value.abs() {
        _ if value.fract() == 0.0 => format!("{value:.0}"),
        99.95.. => format!("{value:.0}"),
        9.995.. => format!("{value:.1}"),
        0.1.. => format!("{value:.2}"),
        _ => format!("{value:.1e}"),
    };
    let prefixes = [(1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let scaled = prefixes.into_iter().find(|(scale, _)| value.abs() >= scale * 0.9995);
    let (scale, prefix) = scaled.unwrap_or((1.0, ""));
    match base {
        "nanosecond" if per.is_empty() && value >= 0.0 => duration(value),
        "second" if per.is_empty() && value >= 0.0 => duration(value * 1e9),
        "percent" | "%" => format!("{}%{per}", digits(value)),
        "byte" | "bytes" | "B" => format!("{} {prefix}B{per}", digits(value / scale)),
        "flop" => format!("{} {prefix}flop{per}", digits(value / scale)),
        "" | "/" if per.is_empty() => format!("{}{prefix}", digits(value / scale)),
        _ if value.fract() == 0.0 && (0.0..1e6).contains(&value) || base == "MHz" => {
            format!("{} {base}{per}", count(value as u64))
        }
        _ => format!("{}{prefix} {base}{per}", digits(value / scale)),
    }
}

/// A fraction, with its sign.
pub fn percent(fraction: f64) -> String {
    if fraction < 100.0 { format!("{:+.1}%", 100.0 * fraction) } else { "over +10,000%".into() }
}

pub fn interval(ends: Option<[f64; 2]>) -> String {
    ends.map_or("(too few to tell)".into(), |[low, high]| {
        format!("({} to {})", percent(low), percent(high))
    })
}

pub fn counted(number: u64, one: &str, many: &str) -> String {
    format!("{} {}", count(number), if number == 1 { one } else { many })
}

/// Escapes what would steer a terminal, reorder its line, or be illegal in XML.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |character: char| {
        character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(steers) {
        return text.into();
    }
    let escape = |character: char| {
        if steers(character) { character.escape_default().to_string() } else { character.into() }
    };
    text.chars().map(escape).collect::<String>().into()
}

/// Cuts to `columns` of a terminal, ending in an ellipsis.
pub fn shortened(text: &str, columns: usize) -> Cow<'_, str> {
    if text.width() <= columns {
        return text.into();
    }
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used < columns
    };
    text.chars().take_while(fits).chain(['…']).collect::<String>().into()
}

/// `name@domain`, as a selector would have it.
pub fn qualified(name: &str, domain: &str) -> String {
    let name = if name.is_empty() { NO_NAME } else { name };
    if domain.is_empty() { name.into() } else { format!("{name}@{domain}") }
}

/// The first process's command, without the folders of its paths.
pub fn trace_title(trace: &Trace) -> String {
    let words = trace.processes.first().map_or(&[][..], |process| &process.command);
    let names: Vec<_> = words
        .iter()
        .map(|word| word.rsplit('/').next().filter(|name| !name.is_empty()).unwrap_or(word))
        .collect();
    if names.is_empty() { "NVTX trace".into() } else { names.join(" ") }
}

pub fn process_title(process: &Process) -> String {
    format!(
        "{} ({}pid {})",
        process.program,
        process.rank.map_or(String::new(), |rank| format!("rank {rank}, ")),
        process.pid
    )
}

pub fn thread_title(trace: &Trace, thread: usize) -> String {
    let thread = &trace.threads[thread];
    let name = thread.name.as_deref().unwrap_or("thread");
    thread.known_tid().map_or(name.into(), |tid| format!("{name} (tid {tid})"))
}

/// `None` unless clocks were aligned.
pub fn clock_offsets(offsets: &std::collections::BTreeMap<String, i64>) -> Option<String> {
    let mut furthest: Vec<_> = offsets.iter().collect();
    furthest.sort_by_key(|(_, ns)| std::cmp::Reverse(ns.unsigned_abs()));
    let each = furthest.iter().take(8).map(|(host, ns)| {
        format!("{host} {}{}", if **ns < 0 { "-" } else { "+" }, duration(ns.unsigned_abs() as f64))
    });
    (!offsets.is_empty()).then(|| {
        format!(
            "Clocks were off by: {}{}",
            each.collect::<Vec<_>>().join(", "),
            if offsets.len() > 8 { ", ..." } else { "" }
        )
    })
}

/// Which settings left events out, and how clocks were aligned.
pub fn notes(trace: &Trace) -> Vec<String> {
    let settings: Vec<_> =
        trace.filters.iter().map(|(setting, value)| format!("{setting} = {value}")).collect();
    let filters =
        (!settings.is_empty()).then(|| format!("Recorded only in part: {}", settings.join("; ")));
    filters.into_iter().chain(clock_offsets(&trace.clock_offsets)).collect()
}

pub fn for_xml(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

pub fn for_markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in printable(text).chars() {
        if "\\`*_[]<>|&~#$!@:".contains(character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// A number, a text or null, for CSV.
pub fn cell(value: &serde_json::Value) -> String {
    match value {
        serde_json::Value::String(name) => for_spreadsheet(name).into_owned(),
        serde_json::Value::Null => String::new(),
        number => number.to_string(),
    }
}

/// A leading apostrophe keeps a spreadsheet from running the text as a formula.
pub fn for_spreadsheet(text: &str) -> Cow<'_, str> {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}").into()
    } else {
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_well() {
        let shown = [0.0, 999.0, 999.6, 12_340.0, 999_700.0, 1.5e9, 7.2e12].map(duration);
        assert_eq!(shown, ["0 ns", "999 ns", "1.00 µs", "12.3 µs", "1.00 ms", "1.50 s", "2.00 h"]);
        for (value, unit, shown) in [
            (1.5e9, "byte/second", "1.50 GB/s"),
            (12.0, "byte", "12 B"),
            (1003.0, "fault", "1,003 fault"),
            (2.5e7, "cycle", "25M cycle"),
            (97.26, "percent", "97.3%"),
            (1500.0, "nanosecond", "1.50 µs"),
            (0.25, "flop/byte", "0.25 flop/byte"),
            (0.002, "", "2.0e-3"),
        ] {
            assert_eq!(quantity(value, unit), shown);
        }
        assert_eq!([7, 1000, 12_034_005].map(count), ["7", "1,000", "12,034,005"]);
    }

    #[test]
    fn names_stay_text() {
        assert_eq!(printable("a\x1b[2J\nb\u{202e}"), r"a\u{1b}[2J\nb\u{202e}");
        assert_eq!(for_xml("<a href=\"&\">"), "&lt;a href=&quot;&amp;&quot;&gt;");
        assert_eq!(for_markdown("a|[b](c)<d>"), r"a\|\[b\](c)\<d\>");
        assert_eq!(for_spreadsheet(" =1+1"), "' =1+1");
        assert_eq!(shortened("日本語の名前", 7), "日本語…");
    }
}
