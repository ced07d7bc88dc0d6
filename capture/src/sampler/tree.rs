//! Follows the threads and processes that a program starts.

use super::descriptors::{PolledFile, Purpose};
use super::proc_files::{self, Status};
use super::process::Process;
use super::thread::Thread;
use foldhash::{HashMap, HashSet};
use nvtx_trace::protocol::sampling::SampledThread;

/// Between full searches, only the ids that the kernel has given out since the last tick are tried.
const FULL_SEARCH_NS: u64 = 1_000_000_000;
const LATEST_SHOWN_NS: u64 = 50_000_000;
const MOST_NEW_IDS: u32 = 512;

pub struct Tree {
    pub processes: Vec<Process>,
    /// Every process of the job has this in its environment, even one whose parent has gone. A
    /// program that we did not start has none.
    mark: Option<String>,
    load_file: PolledFile,
    last_id: u32,
    /// Each with when it was given out, which is a moment before `/proc` shows it.
    unseen: Vec<(u32, u64)>,
    /// The processes that the last full search found, and those that have come since.
    examined: HashSet<u32>,
    searched_ns: u64,
    threads_seen: u32,
}

impl Tree {
    /// Call it before the program starts.
    pub fn new(mark: Option<String>) -> Self {
        Self {
            processes: Vec::new(),
            mark,
            load_file: PolledFile::new("/proc/loadavg".into(), Purpose::ThreadFile),
            last_id: 0,
            unseen: Vec::new(),
            examined: proc_files::ids_in("/proc").collect(),
            searched_ns: 0,
            threads_seen: 0,
        }
    }

    /// A program that already runs, with the descendants that it has by now.
    pub fn of_running(pid: u32, now_ns: u64) -> Self {
        let mut tree = Self::new(None);
        let mut children = HashMap::<u32, Vec<u32>>::default();
        for status in tree.examined.iter().filter_map(|pid| Status::of(*pid)) {
            children.entry(status.parent_pid).or_default().push(status.pid);
        }
        let mut due = vec![pid];
        while let Some(pid) = due.pop() {
            tree.adopt(pid, now_ns);
            due.extend(children.remove(&pid).into_iter().flatten());
        }
        tree.processes.retain(|process| !process.threads.is_empty());
        tree
    }

    pub fn adopt(&mut self, pid: u32, now_ns: u64) {
        // The sampler may itself be a descendant of what it samples.
        if let Some(status) = Status::of(pid).filter(|_| pid != std::process::id()) {
            self.processes.push(Process::new(&status, now_ns));
            proc_files::ids_in(&format!("/proc/{pid}/task"))
                .for_each(|tid| _ = self.examine(tid, now_ns));
        }
    }

    /// `None` during an `exec`, when the environment is empty.
    fn is_marked(&self, pid: u32) -> Option<bool> {
        let Some(mark) = &self.mark else { return Some(false) };
        let environment = proc_files::strings(pid, "environ");
        (!environment.is_empty()).then(|| environment.contains(mark))
    }

    /// `None` if there is no such thread, or it is too early to tell whose it is.
    fn examine(&mut self, tid: u32, now_ns: u64) -> Option<()> {
        let status = Status::of(tid).filter(|status| status.state != 'Z')?;
        let has = |pid| self.processes.iter().position(|process| process.pid == pid);
        match has(status.pid) {
            Some(index) if self.processes[index].threads.iter().all(|thread| thread.tid != tid) => {
                let process = &mut self.processes[index];
                let about = SampledThread {
                    tid: status.own_tid,
                    name: status.name,
                    ..process.about.clone()
                };
                process.threads.push(Thread::new(
                    self.threads_seen,
                    process.pid,
                    tid,
                    about,
                    now_ns,
                ));
                self.threads_seen += 1;
            }
            None if tid == status.pid => {
                self.examined.insert(tid);
                if has(status.parent_pid).is_some() || self.is_marked(tid)? {
                    self.adopt(tid, now_ns);
                }
            }
            _ => {}
        }
        Some(())
    }

    pub fn discover(&mut self, now_ns: u64) {
        self.processes.retain(|process| !process.threads.is_empty());
        let last_id =
            self.load_file.read(|text| text.split_whitespace().nth(4)?.parse().ok()).unwrap_or(0);
        let before = std::mem::replace(&mut self.last_id, last_id);
        let (mut unseen, are_few) =
            (std::mem::take(&mut self.unseen), last_id.wrapping_sub(before) <= MOST_NEW_IDS);
        unseen.extend((before + 1..=last_id).take_while(|_| are_few).map(|tid| (tid, now_ns)));
        unseen.retain(|(tid, since_ns)| {
            self.examine(*tid, now_ns).is_none() && now_ns - since_ns < LATEST_SHOWN_NS
        });
        self.unseen = unseen;
        if are_few && now_ns - self.searched_ns < FULL_SEARCH_NS {
            return;
        }
        let all: Vec<_> = proc_files::ids_in("/proc").collect();
        let known: HashSet<_> = self
            .processes
            .iter()
            .flat_map(|process| &process.threads)
            .map(|thread| thread.tid)
            .collect();
        let tasks = self
            .processes
            .iter()
            .flat_map(|process| proc_files::ids_in(&format!("/proc/{}/task", process.pid)));
        let new = tasks.chain(all.iter().copied().filter(|pid| !self.examined.contains(pid)));
        Vec::from_iter(new.filter(|tid| !known.contains(tid)))
            .into_iter()
            .for_each(|tid| _ = self.examine(tid, now_ns));
        (self.examined, self.searched_ns) = (all.into_iter().collect(), now_ns);
    }
}
