//! The tasks of all ranks in one part of the run.
//!
//! Time is measured between milestones. A rank has reached the milestone of a time once its host has got that
//! far, and its GPU and the threads that it needs have done what it had given them by then.

use super::change::Change;
use super::exchanges::Lane;
use super::joined::Graph;
use super::member::Member;
use super::streams::Streams;
use super::tasks::{Builder, Doing, Replay, Task, TaskId, Tasks};
use super::timeline::{Cut, Pause, Timeline};
use crate::job::Span;
use foldhash::HashMap;
use std::collections::BTreeMap;

pub struct Window {
    pub tasks: Tasks,
    /// For each member, the milestones at the start and at the end of each of its spans.
    pub milestones: Vec<Vec<(TaskId, TaskId)>>,
}

struct Assembly<'a> {
    graph: &'a Graph<'a>,
    builder: Builder,
    /// By exchange, the task with which its lane comes to it, and its transfer.
    exchanges: BTreeMap<u32, (TaskId, TaskId)>,
}

impl Assembly<'_> {
    /// Returns the task with which each operation begins, and that with which it ends.
    fn add_operations(
        &mut self,
        member: usize,
        streams: &Streams,
        span: Span,
    ) -> Vec<(TaskId, TaskId)> {
        let exchanges = &self.graph.exchanges;
        let on_gpu = exchanges.launched_in(member, span).filter_map(|index| {
            match exchanges.all[index].lane {
                Lane::Gpu(site) => Some(((site, exchanges.all[index].span.0), index)),
                Lane::Thread(_) => None,
            }
        });
        let on_gpu = HashMap::from_iter(on_gpu);
        let mut ids = Vec::with_capacity(streams.operations.len());
        for operation in &streams.operations {
            let site = operation.site_index() as u32;
            let span = (operation.start_ns, operation.end_ns);
            let task = Task { span, doing: Doing::Running(site), member: member as u32, thread: 0 };
            let Some(&exchange) = on_gpu.get(&(site, span.0)) else {
                let id = self.builder.add(task);
                ids.push((id, id));
                continue;
            };
            let arrival =
                self.builder.add(Task { span: (span.0, span.0), doing: Doing::Arriving, ..task });
            let transfer = self
                .builder
                .add(Task { span: (exchanges.all[exchange].release_ns, span.1), ..task });
            self.builder.link(arrival, transfer, 0.0);
            self.exchanges.insert(exchange as u32, (arrival, transfer));
            ids.push((arrival, transfer));
        }
        for (later, earlier) in &streams.order {
            self.builder.link(ids[*earlier].1, ids[*later].0, streams.queued_lag_ns);
        }
        ids
    }

    /// Returns the milestones of the `measured` spans. The tasks lie in `span`, which is around those.
    fn add_member(&mut self, index: usize, measured: &[Span], span: Span) -> Vec<(TaskId, TaskId)> {
        let graph = self.graph;
        let Member { rank, threads, .. } = graph.members[index];
        let streams = Streams::new(rank, span);
        let operations = self.add_operations(index, &streams, span);
        let host_waits = if operations.is_empty() {
            Vec::new()
        } else {
            streams.host_waits(span, &rank.host_threads())
        };
        let handed_over =
            Vec::from_iter((0..operations.len()).map(|index| streams.handed_over_ns(index)));

        let cut = |ns| Cut { ns, is_launch: false };
        let bounds = Vec::from_iter(measured.iter().flat_map(|span| [cut(span.0), cut(span.1)]));
        let mut cuts = vec![bounds; threads.len()];
        cuts[0].extend(handed_over.iter().flatten().map(|&ns| Cut { ns, is_launch: true }));
        let mut pauses = vec![Vec::new(); threads.len()];
        pauses[0].extend(host_waits.iter().map(|wait| wait.pause));
        // These two hold a thread and an index into its pauses, and then what ends that pause.
        let mut handoffs = Vec::new();
        let mut exchanges = Vec::new();
        for (lane, thread) in threads.iter().enumerate() {
            for handoff in
                thread.handoffs.iter().filter(|one| one.wait.1 >= span.0 && one.wait.0 < span.1)
            {
                let wait = (handoff.wait.0, handoff.wait.1.min(span.1 + 1));
                if pauses[lane].last().is_none_or(|last: &Pause| last.span != wait) {
                    pauses[lane].push(Pause::wait(wait, Doing::Woken));
                }
                if handoff.from_ns <= span.1 {
                    cuts[handoff.from].push(cut(handoff.from_ns));
                    handoffs.push((lane, pauses[lane].len() - 1, handoff));
                }
            }
        }
        for number in graph.exchanges.launched_in(index, span) {
            let exchange = &graph.exchanges.all[number];
            if let Lane::Thread(lane) = exchange.lane {
                let pauses = &mut pauses[lane as usize];
                exchanges.push((lane as usize, pauses.len(), number as u32));
                let doing = Doing::Exchanging(number as u32);
                pauses.push(Pause { span: exchange.span, doing, release_ns: exchange.release_ns });
            }
        }

        let builder = &mut self.builder;
        let origin =
            Task { span: (span.0, span.0), doing: Doing::Meeting, member: index as u32, thread: 0 };
        let timeline = |((pauses, cuts), thread): ((&Vec<Pause>, Vec<Cut>), u32)| {
            Timeline::new(builder, Task { thread, ..origin }, pauses, cuts)
        };
        let timelines = Vec::from_iter(pauses.iter().zip(cuts).zip(0..).map(timeline));
        for (operation, ns) in
            operations.iter().zip(&handed_over).filter_map(|(ids, ns)| Some((ids.0, (*ns)?)))
        {
            builder.link(timelines[0].task_before(builder, ns), operation, streams.launch_lag_ns);
        }
        for (wait, resume) in host_waits.iter().zip(&timelines[0].resumes) {
            for operation in &wait.awaited {
                builder.link(operations[*operation].1, *resume, 0.0);
            }
        }
        for (lane, pause, handoff) in handoffs {
            let from = timelines[handoff.from].task_until(builder, handoff.from_ns);
            builder.link(from, timelines[lane].resumes[pause], 0.0);
        }
        for (lane, pause, exchange) in exchanges {
            let transfer = timelines[lane].resumes[pause];
            self.exchanges.insert(exchange, (transfer - 1, transfer));
        }

        // Without launches nothing ties the host to the GPU, and the GPU's work is what counts.
        let has_host = operations.is_empty() || handed_over.iter().any(Option::is_some);
        let mut milestone = |ns: u64| {
            let lanes = timelines.iter().zip(threads).enumerate();
            let needed = lanes
                .filter(|(lane, (_, thread))| if *lane == 0 { has_host } else { thread.is_needed });
            let mut sources =
                Vec::from_iter(needed.map(|(_, (timeline, _))| timeline.task_before(builder, ns)));
            sources.extend(streams.last_of_each(ns).map(|operation| operations[operation].1));
            let ns = sources.iter().map(|task| builder.end_ns(*task)).max().unwrap_or(ns);
            let milestone = builder.add(Task { span: (ns, ns), ..origin });
            for source in sources {
                builder.link(source, milestone, 0.0);
            }
            milestone
        };
        measured.iter().map(|span| (milestone(span.0), milestone(span.1))).collect()
    }

    /// Lets each transfer wait for the arrival of its peers.
    fn join_members(&mut self) {
        let graph = self.graph;
        let builder = &mut self.builder;
        let mut meetings = BTreeMap::<u32, Vec<(TaskId, TaskId)>>::new();
        for (&exchange, &(arrival, transfer)) in &self.exchanges {
            let own = &graph.exchanges.all[exchange as usize];
            if let Some(meeting) = own.meeting {
                meetings.entry(meeting).or_default().push((arrival, transfer));
            }
            for (arrival, _) in
                graph.exchanges.peers_of(exchange).filter_map(|peer| self.exchanges.get(&peer))
            {
                builder.link(*arrival, transfer, 0.0);
            }
        }
        for members in meetings.into_values() {
            let arrivals = members.iter().map(|(arrival, _)| builder.tasks[*arrival as usize]);
            let time =
                |task: &Task| task.span.1 as i64 - graph.members[task.member as usize].offset_ns;
            let Some(last) = arrivals.max_by_key(time) else { continue };
            let meeting = builder.add(Task {
                span: (last.span.1, last.span.1),
                doing: Doing::Meeting,
                ..last
            });
            for (arrival, transfer) in members {
                builder.link(arrival, meeting, 0.0);
                builder.link(meeting, transfer, 0.0);
            }
        }
    }
}

impl Window {
    /// `measured` has each member's spans in the host's time. The tasks begin `lead_ns` before them.
    pub fn new(graph: &Graph, measured: &[Vec<Span>], lead_ns: u64) -> Self {
        let offsets_ns = Vec::from_iter(graph.members.iter().map(|member| member.offset_ns));
        let aligned = measured.iter().zip(&offsets_ns).flat_map(|(spans, offset_ns)| {
            spans.iter().flat_map(move |span| [span.0, span.1].map(|ns| ns as i64 - offset_ns))
        });
        let first_ns = aligned.clone().min().unwrap_or(0) - lead_ns as i64;
        // A peer may begin its part of an exchange well after this rank has launched its own.
        let last_ns =
            aligned.max().unwrap_or(0) + if measured.len() > 1 { lead_ns as i64 } else { 0 };
        let mut assembly =
            Assembly { graph, builder: Builder::default(), exchanges: BTreeMap::new() };
        let add = |(index, spans): (usize, &Vec<Span>)| {
            let [from_ns, to_ns] =
                [first_ns, last_ns].map(|ns| (ns + offsets_ns[index]).max(0) as u64);
            assembly.add_member(index, spans, (from_ns, to_ns))
        };
        let milestones = measured.iter().enumerate().map(add).collect();
        assembly.join_members();
        Self { tasks: assembly.builder.finish(&offsets_ns), milestones }
    }

    pub fn replay(&self, change: &Change) -> Replay {
        self.tasks.replay(|task| change.treat(task))
    }

    /// For each member, the recorded and the replayed length of its spans.
    pub fn lengths(&self, replay: &Replay) -> Vec<(f64, f64)> {
        let of_member = |milestones: &Vec<(TaskId, TaskId)>| {
            let lengths =
                milestones.iter().map(|(from, to)| self.tasks.between(replay, *from, *to));
            lengths.fold((0.0, 0.0), |sum, more| (sum.0 + more.0, sum.1 + more.1))
        };
        self.milestones.iter().map(of_member).collect()
    }
}
