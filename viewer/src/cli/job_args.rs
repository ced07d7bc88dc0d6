//! The options that overrule what is guessed of a job. They mean the same in every command.

use clap::Args;
use nvtx_analysis::filter::Given;
use nvtx_settings::selector::Selector;

#[derive(Args, Default)]
#[command(next_help_heading = "Overruling guesses")]
pub struct JobArgs {
    /// The range that is one step [default: told by what repeats]
    #[arg(long = "step", value_name = "SELECTOR")]
    steps: Vec<Selector>,
    /// The ranges in which a rank waits for others [default: told by their times and names]
    #[arg(long = "wait", value_name = "SELECTOR")]
    waits: Vec<Selector>,
    /// More kernels or ranges that communicate, such as 'my_exchange*'; may be repeated
    #[arg(long, value_name = "PATTERN")]
    communication: Vec<Selector>,
}

impl JobArgs {
    pub fn given(&self) -> Given {
        Given {
            steps: self.steps.clone(),
            waits: self.waits.clone(),
            communication: self.communication.clone(),
        }
    }
}
