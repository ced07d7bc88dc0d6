//! Runs the program as a child, and passes its signals and exit status through unchanged.

use super::os::{self, BlockedSignals, Received};
use super::processes;
use super::witness::Witness;
use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU};
use rustix::process::{
    Pid, Resource, Rlimit, WaitOptions, getpgid, getpgrp, getpid, getppid, set_child_subreaper,
    setrlimit, wait,
};
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};
use std::time::Duration;

const IDLE_INTERVAL: Duration = Duration::from_millis(500);
const ASKS_TO_END: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

/// Stands in for the program, towards our parent and whoever signals us.
pub struct Supervisor {
    witness: Option<Witness>,
    signals: BlockedSignals,
    was_asked_to_end: bool,
    was_asked_to_stop: bool,
}

impl Supervisor {
    /// Until it is dropped, no signal ends this process. Threads started meanwhile take none.
    pub fn start() -> Self {
        let witness = Witness::start();
        let signals = BlockedSignals::all();
        Self { witness, signals, was_asked_to_end: false, was_asked_to_stop: false }
    }

    /// Makes the processes that outlive their parents ours, for [`Self::wait_for_orphans`].
    pub fn adopt_orphans(&self) -> io::Result<()> {
        Ok(set_child_subreaper(Some(getpid()))?)
    }

    /// Runs the command to its end, passing signals on to it. `started` gets its pid.
    pub fn run(
        &mut self,
        command: &mut Command,
        started: impl FnOnce(u32),
    ) -> io::Result<ExitStatus> {
        self.signals.prepare_program(command);
        let program = Pid::from_child(&command.spawn()?);
        started(program.as_raw_pid() as u32);
        let mut stopped_by = None;
        loop {
            let options = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED;
            while let Some((pid, status)) = wait(options)? {
                match pid == program {
                    true if status.stopped() || status.continued() => {
                        stopped_by = status.stopping_signal()
                    }
                    true => return Ok(ExitStatus::from_raw(status.as_raw())),
                    false => {}
                }
            }
            // A shell must see its job stop. But whoever stopped only the program will wake only it.
            if let Some(signal) = stopped_by.take_if(|_| self.was_asked_to_stop) {
                self.was_asked_to_stop = false;
                os::act_on(signal);
            }
            match os::next_signal(IDLE_INTERVAL) {
                Some(received) => self.pass_on(received, program),
                None => _ = self.witness.take_if(|witness| witness.catch_up().is_none()),
            }
        }
    }

    fn pass_on(&mut self, received: Received, program: Pid) {
        let Received { signal, sender, value } = received;
        if signal == SIGCHLD || sender == getpid().as_raw_pid() {
            return;
        }
        self.was_asked_to_end |= ASKS_TO_END.contains(&signal);
        self.was_asked_to_stop |= [SIGTSTP, SIGTTIN, SIGTTOU].contains(&signal);
        self.was_asked_to_stop &= signal != SIGCONT;
        let witnessed = self.witness.as_mut().and_then(|witness| witness.also_got(received));
        // Without a witness we know only that the terminal sends to the group.
        let was_for_group = witnessed.unwrap_or(sender == 0 && signal != SIGHUP);
        let target = match getpgid(Some(program)) {
            // The program meant its parent.
            _ if !was_for_group && sender == program.as_raw_pid() => getppid().map(Pid::as_raw_pid),
            _ if !was_for_group => Some(program.as_raw_pid()),
            // In our place it would lead this group, and so could not have left it.
            Ok(group) if group != getpgrp() && getpgrp() == getpid() => Some(-group.as_raw_pid()),
            _ => None,
        };
        target.inspect(|target| os::send(*target, signal, value));
    }

    /// Waits until only our own `helpers` are left, or until a signal asks us to end.
    pub fn wait_for_orphans(&mut self, [first, second]: [Option<u32>; 2]) {
        let (mut has_said, ours) =
            (false, [first, second, self.witness.as_ref().map(Witness::pid)]);
        while !self.was_asked_to_end {
            while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
            let Some(pid) = processes::our_children().find(|pid| !ours.contains(&Some(*pid)))
            else {
                return;
            };
            match os::next_signal(4 * IDLE_INTERVAL) {
                Some(received) => self.was_asked_to_end = ASKS_TO_END.contains(&received.signal),
                None if std::mem::replace(&mut has_said, true) => {}
                None => log::info!(
                    "waiting for pid {pid}, which the program left running; Ctrl-C or \
                     --wait=primary ends here"
                ),
            }
        }
    }
}

/// Ends this process as the program ended: with its exit code, or by its signal.
pub fn exit_as(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        // Any core dump should be the program's, not ours.
        let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        os::act_on(signal);
    }
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}
