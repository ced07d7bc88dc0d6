//! A baseline file: runs reduced to their statistics, to be kept beside the code.

use super::run::{Run, RunStats};
use crate::filter::{Filter, NameGroups};
use anyhow::ensure;
use nvtx_settings::config_file;
use nvtx_trace::{Code, Warning};
use serde::{Deserialize, Serialize};
use std::io::Read;

const VERSION: u32 = 1;
const GROUP: &str = "--group";
const LARGEST_MIB: u64 = 64;
const LARGEST_BYTES: u64 = LARGEST_MIB << 20;

#[derive(Serialize, Deserialize)]
pub struct Baseline {
    /// The version of this format.
    nvtx_baseline: u32,
    /// The filter options that shaped the statistics and cannot be applied later. Older files lack
    /// them.
    options: Option<Vec<String>>,
    /// How names that differ only by a counter were grouped, if they were.
    #[serde(rename = "families")]
    pub name_groups: Option<NameGroups>,
    pub runs: Vec<Run>,
}

impl Baseline {
    /// `runs` were made with `filter`.
    pub fn new(runs: Vec<Run>, filter: &Filter) -> Self {
        Self {
            nvtx_baseline: VERSION,
            options: Some(shaping_options(filter)),
            name_groups: filter.name_groups.clone(),
            runs,
        }
    }

    /// Refuses what [`Self::read`] would.
    pub fn to_json(&self) -> anyhow::Result<String> {
        // One range a line, so that a change reads well in a review.
        let json = serde_json::to_string(self)?.replace("{\"name\":", "\n{\"name\":") + "\n";
        ensure!(
            json.len() as u64 <= LARGEST_BYTES,
            "the baseline would be larger than {LARGEST_MIB} MiB; use --group or --range to keep fewer names"
        );
        Ok(json)
    }

    pub fn read(file: impl Read) -> anyhow::Result<Self> {
        let mut bytes = Vec::new();
        file.take(LARGEST_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= LARGEST_BYTES, "it is larger than {LARGEST_MIB} MiB");
        let text = config_file::decoded(&bytes).map_err(anyhow::Error::msg)?;
        let baseline: Self = serde_json::from_str(&text)?;
        ensure!(
            baseline.nvtx_baseline == VERSION,
            "its format is newer; install a newer nvtx-viewer"
        );
        ensure!(!baseline.runs.is_empty(), "it has no runs");
        Ok(baseline)
    }

    pub fn is_grouped(&self) -> bool {
        self.options.iter().flatten().any(|option| option == GROUP)
    }

    /// The runs with only the names that `filter` chooses. Its other options need the events, so
    /// the runs get a warning if they were made with different ones.
    pub fn into_runs(mut self, filter: &Filter) -> Vec<Run> {
        let wanted = shaping_options(filter);
        let listed = |list: &[String]| if list.is_empty() { "none".into() } else { list.join(" ") };
        let mismatch = self.options.filter(|options| *options != wanted).map(|options| {
            let cause = format!(
                "the baseline keeps the options that it was made with ({}), and these differ ({})",
                listed(&options),
                listed(&wanted)
            );
            Warning::new(Code::BaselineOptions, cause, 1)
        });
        for run in &mut self.runs {
            run.ranges.retain(|stats| is_chosen(stats, filter));
            if let Some(gpu) = &mut run.gpu {
                gpu.work.retain(|stats| is_chosen(stats, filter));
            }
            run.warnings.extend(mismatch.clone());
        }
        self.runs
    }
}

fn is_chosen(RunStats { name, domain, .. }: &RunStats, filter: &Filter) -> bool {
    // `--group-by` adds " (field = value)" to a name, and selectors see the name without that.
    let bare_names =
        name.match_indices(" (").map(|(at, _)| &name[..at]).filter(|_| !filter.group_by.is_empty());
    let is_selected = |name| filter.ranges.iter().any(|selector| selector.matches(name, domain));
    filter.wants_domain(domain)
        && (filter.ranges.is_empty() || bare_names.chain([&**name]).any(is_selected))
}

/// The options that change a name's statistics, spelt as on the command line.
fn shaping_options(filter: &Filter) -> Vec<String> {
    // Every field is named, so that a new option cannot be forgotten here.
    let Filter {
        from_ns,
        to_ns,
        times_of_day: _,
        ranges: _,
        domains: _,
        skip,
        min_duration_ns,
        group,
        name_groups: _,
        conditions,
        group_by,
        attribute,
        given: _,
        tracks: _,
        is_repeated: _,
    } = filter;
    let single = [
        from_ns.map(|ns| format!("--from {ns}ns")),
        to_ns.map(|ns| format!("--to {ns}ns")),
        (*skip > 0).then(|| format!("--skip {skip}")),
        (*min_duration_ns > 0).then(|| format!("--min-duration {min_duration_ns}ns")),
        group.then(|| GROUP.into()),
        (*attribute != Default::default()).then(|| format!("--attribute {attribute}")),
    ];
    let conditions = conditions.iter().map(|condition| format!("--where {condition}"));
    let group_by = group_by.iter().map(|field| format!("--group-by {field}"));
    single.into_iter().flatten().chain(conditions).chain(group_by).collect()
}
