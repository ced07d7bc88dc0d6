//! Tells PyTorch's steps from the calls that a thread makes, since no function of PyTorch spans one.
//!
//! A step begins with its first phase. It ends once every optimizer has stepped, or in a loop that has
//! none, when the loop comes round.

pub const DOMAIN: &str = "torch";

/// The ranges of that domain that this writes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Range {
    Step,
    /// A step without gradients, in a program that also trains.
    EvalStep,
    Data,
    Forward,
    Loss,
    Backward,
    Optimizer,
    /// A DataLoader's worker makes a batch.
    Fetch,
}

pub const NAMES: [&str; 8] =
    ["step", "eval step", "data", "forward", "loss", "backward", "optimizer", "make batch"];

/// Pushes a range, or with `None` pops one.
pub type Write<'a> = &'a mut dyn FnMut(Option<Range>);

/// What is so as a phase begins.
#[derive(Clone, Copy, Default)]
pub struct Circumstances {
    /// The address of the module or the optimizer.
    pub subject: usize,
    pub optimizers: u32,
    pub has_gradients: bool,
    pub is_main_thread: bool,
    /// The optimizer was given a function that runs the model, as Lightning does.
    pub has_closure: bool,
}

#[derive(Clone, Copy, Default)]
struct Step {
    is_eval: bool,
    batches: u32,
    /// Its loader has run out.
    is_last: bool,
    /// A forward pass has left a graph for a backward one.
    has_graph: bool,
    has_backward: bool,
    forwards: u32,
    first_module: usize,
    updates: u32,
    first_optimizer: usize,
}

impl Step {
    fn is_inference(self) -> bool {
        self.forwards > 0 && !self.has_graph && !self.has_backward
    }
}

#[derive(Clone, Copy, Default)]
pub struct Steps {
    step: Option<Step>,
    /// Inside one of these, calls begin no other.
    phase: Option<Range>,
    /// Inside `Optimizer.step`: whether it has a closure, and whether its range is open.
    optimizer: Option<(bool, bool)>,
    has_optimized: bool,
    /// Learnt from earlier steps: the optimizers that take turns, and without any, the forward passes.
    usual_updates: Option<u32>,
    usual_forwards: Option<u32>,
}

impl Steps {
    pub fn is_in_phase(&self) -> bool {
        self.phase.is_some()
    }

    pub fn end_step(&mut self, write: Write) {
        if self.phase.is_none() && self.optimizer.is_none() && self.step.take().is_some() {
            write(None);
        }
    }

    /// Ends the step if it has had its backward pass.
    pub fn end_training_step(&mut self, write: Write) {
        if self.step.is_some_and(|step| step.has_backward) {
            self.end_step(write);
        }
    }

    /// Whether a compiled graph that runs now is a forward pass. Without gradients it may as well
    /// update or average the weights of a program that trains.
    pub fn expects_forward(&self, has_gradients: bool, optimizers: u32) -> bool {
        let is_before_backward = self.step.is_some_and(|step| !step.has_backward);
        has_gradients || is_before_backward || optimizers == 0
    }

    /// A loader has run out, perhaps in a call that was taken for a phase. Training may go on with
    /// batches that were fetched ahead.
    pub fn end_epoch(&mut self, was_phase: bool, write: Write) {
        let Some(step) = &mut self.step else { return };
        (step.batches, step.is_last) = (step.batches.saturating_sub(was_phase.into()), true);
        if step.is_inference() || step.updates > 0 || step.batches + step.forwards == 0 {
            self.end_step(write);
        }
    }

    fn has_come_round(&mut self, step: Step, phase: Range, now: Circumstances) -> bool {
        let is_inference = step.is_inference();
        let is_own_descent = now.optimizers == 0 && step.has_backward;
        match phase {
            _ if step.is_eval && now.has_gradients => true,
            Range::Data => {
                is_inference
                    || is_own_descent
                    || step.updates > 0
                    || step.is_last && step.forwards == 0
            }
            Range::Forward
                if is_inference
                    && (step.is_eval || now.optimizers == 0)
                    && now.subject == step.first_module =>
            {
                self.usual_forwards = Some(step.forwards);
                true
            }
            Range::Forward => is_own_descent,
            _ => false,
        }
    }

    fn join_step(&mut self, phase: Range, now: Circumstances, write: Write) {
        if self.step.is_some_and(|step| self.has_come_round(step, phase, now)) {
            self.end_step(write);
        }
        // Other threads fetch batches or run parts of the model for the one that steps.
        if self.step.is_none()
            && (now.is_main_thread || self.has_optimized)
            && !matches!(phase, Range::Loss | Range::Fetch)
        {
            let is_eval = (now.optimizers > 0 || self.has_optimized)
                && !now.has_gradients
                && matches!(phase, Range::Data | Range::Forward);
            write(Some(if is_eval { Range::EvalStep } else { Range::Step }));
            self.step = Some(Step { is_eval, ..Step::default() });
        }
        let Some(step) = &mut self.step else { return };
        match phase {
            Range::Data => step.batches = step.batches.saturating_add(1),
            Range::Forward => {
                step.first_module =
                    if step.forwards == 0 { now.subject } else { step.first_module };
                step.forwards = step.forwards.saturating_add(1);
                step.has_graph |= now.optimizers > 0 && now.has_gradients;
            }
            Range::Backward => (step.has_backward, self.usual_forwards) = (true, None),
            Range::Optimizer => {
                if step.updates == 0 {
                    step.first_optimizer = now.subject;
                } else if step.first_optimizer == now.subject {
                    self.usual_updates = Some(step.updates);
                }
                step.updates = step.updates.saturating_add(1);
            }
            _ => {}
        }
    }

    /// Returns whether the call is a phase, and so needs [`Self::leave`].
    pub fn enter(&mut self, phase: Range, now: Circumstances, write: Write) -> bool {
        if self.phase.is_some() || phase == Range::Optimizer && self.optimizer.is_some() {
            return false;
        }
        if let Some((_, is_open)) = &mut self.optimizer
            && std::mem::take(is_open)
        {
            write(None);
        }
        self.join_step(phase, now, write);
        match phase {
            Range::Optimizer => {
                (self.optimizer, self.has_optimized) =
                    (Some((now.has_closure, !now.has_closure)), true)
            }
            _ => self.phase = Some(phase),
        }
        if !now.has_closure {
            write(Some(phase));
        }
        true
    }

    pub fn leave(&mut self, phase: Range, optimizers: u32, write: Write) {
        if phase == Range::Optimizer {
            if self.optimizer.take().is_some_and(|(_, is_open)| is_open) {
                write(None);
            }
            if self
                .step
                .is_some_and(|step| step.updates >= self.usual_updates.unwrap_or(optimizers))
            {
                self.end_step(write);
            }
        } else if self.phase.take().is_some() {
            write(None);
            if let Some((has_closure, is_open)) = &mut self.optimizer
                && (phase == Range::Backward || !*has_closure)
            {
                *is_open = true;
                write(Some(Range::Optimizer));
            }
            if self.step.is_some_and(|step| {
                step.batches == 0
                    && !step.has_graph
                    && Some(step.forwards) == self.usual_forwards
                    && (step.is_eval || optimizers == 0)
            }) {
                self.end_step(write);
            }
        }
    }
}
