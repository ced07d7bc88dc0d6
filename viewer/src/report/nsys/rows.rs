//! The cells that several of the reports share.

use nvtx_analysis::stats::DurationSummary;

pub type Rows = Vec<Vec<String>>;

pub const SPREAD: [&str; 5] = ["Avg (ns)", "Med (ns)", "Min (ns)", "Max (ns)", "StdDev (ns)"];

pub fn spread(summary: &DurationSummary) -> [String; 5] {
    // nsys rounds a half up, and Rust to the even digit.
    let tenths = |value: f64| format!("{:.1}", (value * 10.0).round() / 10.0);
    [
        tenths(summary.mean_ns),
        tenths(summary.median_ns),
        summary.min_ns.to_string(),
        summary.max_ns.to_string(),
        tenths(summary.stddev_ns),
    ]
}

/// The share of `all_ns`, the total, the count and the spread.
pub fn time_cells(summary: &DurationSummary, all_ns: u128) -> Vec<String> {
    let share = format!("{:.1}", 100.0 * summary.total_ns as f64 / all_ns.max(1) as f64);
    [&[share, summary.total_ns.to_string(), summary.count.to_string()][..], &spread(summary)]
        .concat()
}
