//! The commands that read traces, and the options that they share.

use super::output::{write_by_name, write_to};
use super::progress::Progress;
use anyhow::{Context, ensure};
use clap::{Args, ValueEnum};
use nvtx_protocol::selector::Selector;
use nvtx_protocol::units::parse_duration;
use nvtx_viewer::analysis::{Attribute, Breakdown, Condition, Filter, Stats};
use nvtx_viewer::collect::say;
use nvtx_viewer::model::{Style, Trace, Warning};
use nvtx_viewer::page::Loaded;
use nvtx_viewer::report::{self, Format, NsysReport};
use nvtx_viewer::serve::{self, Server};
use nvtx_viewer::timeline::Timeline;
use nvtx_viewer::{export, read};
use std::io::IsTerminal;
use std::path::PathBuf;

const SIBLINGS_NAMED: usize = 3;

#[derive(Args)]
#[command(next_help_heading = "Choosing events")]
pub struct Reading {
    /// A trace, a zstd or gzip copy of one, a folder of them, - for stdin, or an SQLite export of nsys
    #[arg(value_name = "TRACE", required = true, help_heading = None)]
    traces: Vec<PathBuf>,
    /// Only events that start at or after this time, such as 1.5s
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    from: Option<u64>,
    /// Only events that start before this time
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    to: Option<u64>,
    /// Only these names: name, name@domain, 'attention*' or 'regex:...'; may be repeated
    #[arg(long = "range", value_name = "SELECTOR")]
    ranges: Vec<Selector>,
    /// Only these domains, separated by commas; the unnamed one is "default"
    #[arg(long = "domain", value_name = "NAME", value_delimiter = ',')]
    domains: Vec<String>,
    /// Leave out the first N instances of each name in each process
    #[arg(long, value_name = "N")]
    skip: Option<usize>,
    /// Leave out shorter ranges
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    min_duration: Option<u64>,
    /// Add up names that differ only in their numbers
    #[arg(long)]
    group: bool,
    /// Only events whose payload passes, such as 'message size>=1MB'; may be repeated
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<Condition>,
    /// Tell events apart by this field of their payload; may be repeated
    #[arg(long, value_name = "FIELD")]
    group_by: Vec<String>,
    /// To which ranges GPU work belongs
    #[arg(long, value_enum, ignore_case = true, default_value = "thread")]
    attribute: Attribute,
}

impl Reading {
    fn filter(&self) -> anyhow::Result<Filter> {
        ensure!(
            self.to.is_none_or(|to| to > self.from.unwrap_or(0)),
            "--to must be later than --from"
        );
        Ok(Filter {
            from_ns: self.from,
            to_ns: self.to,
            ranges: self.ranges.clone(),
            domains: self.domains.iter().map(|name| name.trim().to_owned()).collect(),
            skip: self.skip.unwrap_or(0),
            min_duration_ns: self.min_duration.unwrap_or(0),
            group: self.group,
            attribute: self.attribute,
            conditions: self.conditions.clone(),
            group_by: self.group_by.iter().map(|name| name.trim().to_owned()).collect(),
        })
    }

    fn open(&self, progress: &Progress) -> anyhow::Result<(Trace, Filter)> {
        let filter = self.filter()?;
        Ok((Trace::open(&self.traces, progress)?, filter))
    }

    pub fn summarise(&self) -> anyhow::Result<()> {
        let progress = Progress::new();
        let (trace, filter) = self.open(&progress)?;
        let must_group = trace.has_ever_new_names() && !filter.group && filter.ranges.is_empty();
        let summed = Filter { group: filter.group || must_group, ..filter.clone() };
        let stats = Stats::of(&trace, &summed, Breakdown::Names, &progress);
        write_to(None, |out| report::write_summary(out, &trace, &stats))?;
        if must_group {
            say(
                "most ranges have a name of their own, so they are summed as with --group; `stats` lists each",
            );
        }
        drop(stats);
        self.mention_siblings();
        if !std::io::stdout().is_terminal() {
            return Ok(());
        }
        println!();
        Server::bind(0)?.run(Loaded::new(trace, filter, &progress), None, true)
    }

    fn mention_siblings(&self) {
        let siblings = read::siblings(&self.traces);
        let named: Vec<_> =
            siblings.iter().take(SIBLINGS_NAMED).map(|path| path.display().to_string()).collect();
        match siblings.len() - named.len() {
            _ if named.is_empty() => {}
            0 => say(format!("also there, and not opened: {}", named.join(", "))),
            more => {
                say(format!("also there, and not opened: {} and {more} more", named.join(", ")))
            }
        }
    }

    fn conclude(&self, warnings: &[Warning]) {
        let _ = report::write_warnings(&mut std::io::stderr(), warnings);
        self.mention_siblings();
    }
}

#[derive(Args)]
pub struct View {
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the URL
    #[arg(long)]
    no_open: bool,
    /// Keep reading a trace that a job or a collector is writing, and wait for it to appear
    #[arg(long)]
    follow: bool,
    #[command(flatten)]
    reading: Reading,
}

impl View {
    pub fn run(&self) -> anyhow::Result<()> {
        let (server, progress) = (Server::bind(self.port.unwrap_or(0))?, Progress::new());
        let (paths, filter) = (&self.reading.traces, self.reading.filter()?);
        let trace = if self.follow {
            serve::await_trace(paths, &progress)?
        } else {
            Trace::open(paths, &progress)?
        };
        let loaded = Loaded::new(trace, filter, &progress);
        self.reading.conclude(&loaded.timeline.findings.warnings);
        server.run(loaded, self.follow.then(|| paths.clone()), !self.no_open)
    }
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
enum Report {
    /// One row for each name, over all threads and processes
    Names,
    /// One row for each name in each thread
    Threads,
    /// One row for each path of nested ranges
    Tree,
    /// As in nsys: ranges by name
    NvtxSum,
    NvtxPushpopSum,
    NvtxStartendSum,
    /// As in nsys: every push/pop range
    NvtxPushpopTrace,
    /// As in nsys: ranges projected onto the GPU
    NvtxGpuProjSum,
    /// As in nsys: the kernels of each range
    NvtxKernSum,
}

#[derive(Args)]
pub struct StatsOptions {
    #[arg(long, value_enum, ignore_case = true, default_value = "table")]
    format: Format,
    #[arg(short, long, value_enum, ignore_case = true, default_value = "names")]
    report: Report,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

impl StatsOptions {
    pub fn run(&self) -> anyhow::Result<()> {
        let progress = Progress::new();
        let (trace, filter) = self.reading.open(&progress)?;
        let as_nsys = |report: NsysReport| {
            let warnings = write_to(self.output.as_deref(), |out| {
                report.write(out, &trace, &filter, self.format, &progress)
            })?;
            self.reading.conclude(&warnings);
            Ok(())
        };
        let breakdown = match self.report {
            Report::NvtxSum => return as_nsys(NsysReport::Sum(None)),
            Report::NvtxPushpopSum => return as_nsys(NsysReport::Sum(Some(Style::PushPop))),
            Report::NvtxStartendSum => return as_nsys(NsysReport::Sum(Some(Style::StartEnd))),
            Report::NvtxPushpopTrace => return as_nsys(NsysReport::PushPopTrace),
            Report::NvtxGpuProjSum => return as_nsys(NsysReport::GpuProjection),
            Report::NvtxKernSum => return as_nsys(NsysReport::Kernels),
            Report::Names => Breakdown::Names,
            Report::Threads => Breakdown::Threads,
            Report::Tree => Breakdown::Tree,
        };
        ensure!(
            breakdown != Breakdown::Tree || filter.group_by.is_empty(),
            "--group-by does not apply to a tree"
        );
        let stats = Stats::of(&trace, &filter, breakdown, &progress);
        write_to(self.output.as_deref(), |out| {
            report::write_stats(out, &trace, &stats, self.format)
        })?;
        let holds_warnings = matches!(self.format, Format::Json | Format::Markdown);
        self.reading.conclude(if holds_warnings { &[] } else { &stats.findings.warnings });
        Ok(())
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum ExportFormat {
    /// One JSON object for each range, mark and resource
    Jsonl,
    /// A picture of the timeline
    Svg,
    /// The timeline page as one file that works offline
    Html,
    /// A database with the tables of an nsys export
    Sqlite,
}

#[derive(Args)]
pub struct Export {
    /// May be left out if the output's extension names it
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<ExportFormat>,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

impl Export {
    pub fn run(&self) -> anyhow::Result<()> {
        let (output, progress) = (self.output.as_deref(), Progress::new());
        let by_extension = || ExportFormat::from_str(output?.extension()?.to_str()?, true).ok();
        let format = self
            .format
            .or_else(by_extension)
            .context("say which --format to export; --help lists them")?;
        let (trace, filter) = self.reading.open(&progress)?;
        let warnings = match format {
            ExportFormat::Jsonl => {
                write_to(output, |out| export::write_jsonl(out, &trace, &filter, &progress))?
            }
            ExportFormat::Html => {
                let loaded = Loaded::new(trace, filter, &progress);
                let coarsened =
                    write_to(output, |out| export::write_html(out, &loaded, &progress))?;
                loaded.timeline.findings.warnings.into_iter().chain(coarsened).collect()
            }
            ExportFormat::Sqlite => write_by_name(output, |path| {
                Ok(export::write_sqlite(path, &trace, &filter, &progress)?)
            })?,
            ExportFormat::Svg => {
                let timeline = Timeline::of(&trace, &filter, &progress);
                write_to(output, |out| export::write_svg(out, &trace, &timeline, &filter))?;
                timeline.findings.warnings
            }
        };
        self.reading.conclude(&warnings);
        Ok(())
    }
}
