//! What the samples show of a thread that runs an asyncio loop.
//!
//! ```text
//! main  asyncio.run  _run_once  uvicorn  fastapi  predict  time.sleep
//! └ ─ ┘ └────── the loop ─────┘ └── a library ──┘ └─── a handler ───┘
//! ```

use super::ranks::Rank;
use super::roles::{self, LoopFrame};
use super::spans::Spans;
use crate::stacks::user_code::{is_own_source, is_python};
use nvtx_trace::model::{Samples, Stretch};
use nvtx_trace::protocol::sampling::{Function, State};

/// Whose code a stack is in.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Turn {
    #[default]
    NoLoop,
    Loop,
    Library,
    /// The user's code, which the loop has called.
    Handler,
    /// Code that is meant to hold the loop, as a server's start-up or a notebook's cell.
    Alone,
}

#[derive(Clone, Copy, Default)]
pub struct LoopStack {
    pub turn: Turn,
    /// Whether a web server or its framework is on the stack.
    pub serves: bool,
}

impl LoopStack {
    fn calling(self, function: &Function) -> Self {
        let frame = roles::loop_frame(function);
        let turn = match (self.turn, frame) {
            (_, Some(LoopFrame::Runs)) => Turn::Loop,
            (Turn::NoLoop | Turn::Alone, _) => self.turn,
            (_, Some(LoopFrame::RunsAlone)) => Turn::Alone,
            // `to_thread` waits for its new thread, and the handler cannot help that.
            (_, Some(LoopFrame::Helps)) => Turn::Loop,
            _ if !is_python(function) || function.is_system => self.turn,
            _ if is_own_source(function) => Turn::Handler,
            (Turn::Loop, _) => Turn::Library,
            _ => self.turn,
        };
        Self { turn, serves: self.serves || frame == Some(LoopFrame::Serves) }
    }

    /// By each stack's number. `None` if no thread runs a loop.
    pub fn by_stack(samples: &Samples) -> Option<Vec<Self>> {
        samples.functions.iter().find(|one| roles::loop_frame(one) == Some(LoopFrame::Runs))?;
        let mut by_stack = vec![Self::default()];
        for frame in &samples.stacks {
            let function = &samples.functions[frame.function as usize];
            by_stack.push(by_stack[frame.caller as usize].calling(function));
        }
        Some(by_stack)
    }

    /// Whether the loop has nothing to do in a stretch of this stack.
    pub fn awaits_events(self, stretch: &Stretch) -> bool {
        self.turn == Turn::Loop && stretch.state == State::Io
    }
}

/// The times at which the rank's thread is a server's event loop with nothing to do. Its ranges may have
/// shown that it serves already.
pub fn waits_of_server(rank: &Rank, is_known_to_serve: bool) -> Spans {
    let Some(stacks) = LoopStack::by_stack(rank.trace.samples()) else { return Spans::default() };
    rank.seen(|stretch| {
        let stack = stacks[stretch.stack as usize];
        stack.awaits_events(stretch) && (stack.serves || is_known_to_serve)
    })
}

/// The times at which the rank's thread runs a loop or a library on it, and none of the user's handlers.
pub fn work_of_server(rank: &Rank) -> Spans {
    let Some(stacks) = LoopStack::by_stack(rank.trace.samples()) else { return Spans::default() };
    rank.seen(|stretch| {
        let stack = stacks[stretch.stack as usize];
        [Turn::Loop, Turn::Library].contains(&stack.turn) && !stack.awaits_events(stretch)
    })
}
