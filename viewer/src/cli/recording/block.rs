//! The process that samples a block for `nvtx_viewer.record()`. The two exchange lines of JSON:
//!
//! ```text
//! Python                                  this process
//! the request                       ──▶
//!                                   ◀──   "forbidden", only if it may not look
//! a line, after PR_SET_PTRACER      ──▶
//!                                   ◀──   {"ready": PATH}
//! runs the block                          samples while a word in Python's memory says so
//!                                   ◀──   {"done": {"has_samples": …, "was_interrupted": …}}
//! ```

use super::settings::RecordFlags;
use anyhow::Context;
use nvtx_capture::launch::Attachment;
use nvtx_capture::sampler::{self, End};
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

/// The hidden subcommand.
pub const BLOCK_COMMAND: &str = "sample-block";

#[derive(clap::Args)]
pub struct SampleBlock {
    #[command(flatten)]
    flags: RecordFlags,
    #[arg(long)]
    force: bool,
}

/// [`sampler::Block`] explains these.
#[derive(serde::Deserialize)]
struct Request {
    pid: u32,
    tid: u32,
    word_address: u64,
    package: String,
    cells: HashMap<String, u64>,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "snake_case")]
enum Answer<'a> {
    Forbidden,
    Ready(&'a Path),
    Done { has_samples: bool, was_interrupted: bool },
}

fn read_line() -> anyhow::Result<String> {
    Ok(io::stdin().lines().next().context("the program has stopped asking")??)
}

fn answer(answer: &Answer) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(answer)?)?)
}

impl SampleBlock {
    pub fn run(self) -> anyhow::Result<()> {
        let Request { pid, tid, word_address, package, cells } =
            serde_json::from_str(&read_line()?)?;
        let settings = self.flags.for_running_program()?;
        if sampler::is_forbidden(pid) {
            answer(&Answer::Forbidden)?;
            read_line()?;
        }
        let block = sampler::Block { tid, word_address, package, cells };
        let attachment = Attachment::open(settings, pid, Some(block), self.force)?;
        // If the program has gone, sampling ends at once, and removes the empty trace.
        let told = answer(&Answer::Ready(attachment.path()));
        let (end, trace) = attachment.sample();
        told?;
        answer(&Answer::Done {
            has_samples: trace.is_some(),
            was_interrupted: end == End::Interrupted,
        })
    }
}
