//! `export`.

use super::input_args::InputArgs;
use super::output::{refuse_to_replace, write_by_name, write_to};
use super::progress::ProgressBar;
use anyhow::Context;
use clap::{Args, ValueEnum};
use nvtx_viewer::export;
use nvtx_viewer::timeline::Timeline;
use std::path::PathBuf;

#[derive(Clone, Copy, ValueEnum)]
pub enum ExportFormat {
    /// One JSON object for each event
    Jsonl,
    /// A picture of the timeline
    Svg,
    /// The timeline page as one file that works offline
    Html,
    /// A database with the tables of an nsys export
    Sqlite,
    /// Perfetto's own format
    #[value(aliases = ["pftrace", "perfetto-trace"])]
    Perfetto,
    /// Chrome's trace events, in JSON
    #[value(alias = "json")]
    Chrome,
    /// One table of all events
    Parquet,
    /// That table as an Arrow stream
    #[value(alias = "arrows")]
    Arrow,
    /// Self time in nanoseconds by stack, for flame graph tools
    Folded,
    /// A trace of only the chosen events
    Msgpack,
}

#[derive(Args)]
pub struct Export {
    /// May be left out if the output's extension names it
    #[arg(long, value_enum, ignore_case = true)]
    pub format: Option<ExportFormat>,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// For Parquet and Arrow: only these columns
    #[arg(long, value_enum, ignore_case = true, value_delimiter = ',', value_name = "NAMES")]
    pub columns: Vec<export::Column>,
    #[command(flatten)]
    pub input: InputArgs,
}

impl Export {
    pub fn run(&self) -> anyhow::Result<()> {
        let (output, progress) = (self.output.as_deref(), ProgressBar::new());
        let by_extension = || ExportFormat::from_str(output?.extension()?.to_str()?, true).ok();
        let format = self
            .format
            .or_else(by_extension)
            .context("say which --format to export; --help lists them")?;
        let has_columns = matches!(format, ExportFormat::Parquet | ExportFormat::Arrow);
        anyhow::ensure!(
            has_columns || self.columns.is_empty(),
            "only parquet and arrow take --columns"
        );
        let (mut trace, filter) = self.input.open(&progress)?;
        refuse_to_replace(output, trace.sources.iter().map(|source| &source.path))?;
        if !matches!(format, ExportFormat::Html) {
            trace.hide_users();
        }
        let warnings = match format {
            ExportFormat::Jsonl => {
                write_to(output, |out| export::write_jsonl(out, &trace, &filter, &progress))?
            }
            ExportFormat::Html => {
                write_to(output, |out| export::write_page(out, trace, filter, &progress))?
            }
            ExportFormat::Sqlite => write_by_name(output, |path| {
                Ok(export::write_sqlite(path, &trace, &filter, &progress)?)
            })?,
            ExportFormat::Perfetto => {
                write_to(output, |out| export::write_perfetto(out, &trace, &filter, &progress))?
            }
            ExportFormat::Chrome => {
                write_to(output, |out| export::write_chrome(out, &trace, &filter, &progress))?
            }
            ExportFormat::Parquet => write_by_name(output, |path| {
                export::write_parquet(
                    std::fs::File::create(path)?,
                    &trace,
                    &self.columns,
                    &filter,
                    &progress,
                )
            })?,
            ExportFormat::Arrow => write_to(output, |out| {
                export::write_arrow(out, &trace, &self.columns, &filter, &progress)
            })?,
            ExportFormat::Folded => {
                write_to(output, |out| export::write_folded(out, &trace, &filter, &progress))?
            }
            ExportFormat::Msgpack => {
                write_to(output, |out| export::write_excerpt(out, &trace, &filter, &progress))?
            }
            ExportFormat::Svg => {
                let timeline = Timeline::of(&trace, &filter, &progress);
                write_to(output, |out| export::write_svg(out, &trace, &timeline, &filter))?;
                timeline.walk_result.warnings
            }
        };
        self.input.conclude(&warnings);
        Ok(())
    }
}
