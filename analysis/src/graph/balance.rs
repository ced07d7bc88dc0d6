//! Gives each piece of work its mean over ranks and threads.
//!
//! A piece is one instance of a range, without the ranges inside it and without its waits. Every thread gets the
//! same total of a name, in equal pieces. What only some ranks do, or no range holds, counts as one more name.

use super::change::{Change, Pace};
use super::joined::Graph;
use super::member::Extent;
use super::tasks::Doing;
use super::window::Window;
use crate::job::threads::{NameId, Thread};
use crate::job::{GpuClass, Span, Spans};
use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use std::hash::Hash;

/// The work of one name on one thread or GPU.
#[derive(Clone, Copy, Default)]
struct Load {
    ns: u64,
    count: u64,
}

/// For each lane, the length that each name's pieces get, and the factor for the rest of its work.
struct Evened<N> {
    lengths_ns: HashMap<N, f64>,
    rest_factor: f64,
}

/// A lane's member, whether the rest of its work is to be evened, and its loads. `None` is no name.
type LaneLoads<N> = (usize, bool, HashMap<Option<N>, Load>);

fn even_out<N: Copy + Eq + Hash>(lanes: &[LaneLoads<N>], members: usize) -> Vec<Evened<N>> {
    let mut holders = HashMap::<N, (HashSet<usize>, Vec<u64>)>::default();
    for (member, _, loads) in lanes {
        for (name, load) in loads.iter().filter_map(|(name, load)| Some(((*name)?, load))) {
            let (members, totals) = holders.entry(name).or_default();
            members.insert(*member);
            totals.push(load.ns);
        }
    }
    holders.retain(|_, (own, totals)| own.len() == members && totals.len() > 1);
    let mean = |totals: &[u64]| totals.iter().sum::<u64>() as f64 / totals.len() as f64;
    let means_ns =
        HashMap::from_iter(holders.iter().map(|(name, (_, totals))| (*name, mean(totals))));
    let rest_ns = |(.., loads): &LaneLoads<N>| {
        let rest =
            loads.iter().filter(|(name, _)| name.is_none_or(|name| !means_ns.contains_key(&name)));
        rest.map(|(_, load)| load.ns).sum::<u64>()
    };
    let mean_rest_ns = mean(&Vec::from_iter(lanes.iter().filter(|lane| lane.1).map(rest_ns)));
    let evened = |lane: &LaneLoads<N>| {
        let length = |(name, load): (&Option<N>, &Load)| {
            Some(((*name)?, means_ns.get(&(*name)?)? / load.count as f64))
        };
        let rest_factor =
            if lane.1 && rest_ns(lane) > 0 { mean_rest_ns / rest_ns(lane) as f64 } else { 1.0 };
        Evened { lengths_ns: lane.2.iter().filter_map(length).collect(), rest_factor }
    };
    lanes.iter().map(evened).collect()
}

/// One thread's work, cut by the instance that it lies in.
struct Pieces<'a> {
    thread: &'a Thread,
    pieces: Vec<(Span, Option<usize>)>,
    /// By instance.
    totals_ns: Vec<u64>,
}

impl<'a> Pieces<'a> {
    fn new(thread: &'a Thread, work: &Spans) -> Self {
        let mut pieces = Vec::new();
        let mut totals_ns = vec![0; thread.instances.len()];
        let stretches = thread.stretches();
        for stretch in &stretches {
            pieces.extend(work.inside(stretch.span).map(|span| (span, stretch.instance)));
            if let Some(instance) = stretch.instance {
                totals_ns[instance] += work.ns_inside(stretch.span);
            }
        }
        let outside = work.without(&stretches.iter().map(|stretch| stretch.span).collect());
        pieces.extend(outside.iter().map(|span| (span, None)));
        pieces.sort_unstable();
        Self { thread, pieces, totals_ns }
    }

    fn loads(&self) -> HashMap<Option<NameId>, Load> {
        let mut loads = HashMap::<_, Load>::default();
        for (instance, ns) in
            self.thread.instances.iter().zip(&self.totals_ns).filter(|(_, ns)| **ns > 0)
        {
            let load = loads.entry(Some(instance.name)).or_default();
            *load = Load { ns: load.ns + ns, count: load.count + 1 };
        }
        let bare = self.pieces.iter().filter(|(_, instance)| instance.is_none());
        loads.insert(None, Load { ns: bare.map(|(span, _)| span.1 - span.0).sum(), count: 1 });
        loads
    }

    fn pace(&self, evened: &Evened<NameId>) -> Pace {
        let factor = |instance: Option<usize>| {
            let length_ns = evened.lengths_ns.get(&self.thread.instances[instance?].name)?;
            Some(length_ns / self.totals_ns[instance?] as f64)
        };
        let paced = |(span, instance): &(Span, Option<usize>)| {
            (*span, factor(*instance).unwrap_or(evened.rest_factor))
        };
        Pace(self.pieces.iter().map(paced).collect())
    }
}

impl Change {
    pub fn balance(&mut self, graph: &Graph) {
        self.balance_threads(graph);
        self.balance_gpus(graph);
    }

    fn balance_threads(&mut self, graph: &Graph) {
        let work_of = |window: &Window| {
            let is_work = |doing: Doing| match doing {
                Doing::Exchanging(exchange) => {
                    graph.exchanges.label_of(&graph.exchanges.all[exchange as usize]).is_work
                }
                _ => matches!(doing, Doing::Working | Doing::Launching),
            };
            let work = window.tasks.all.iter().filter(|task| is_work(task.doing));
            let by_lane = work
                .map(|task| ((task.member as usize, task.thread as usize), task.span))
                .into_group_map();
            Vec::from_iter(by_lane.into_iter().map(|(lane, spans)| (lane, Spans::from(spans))))
        };
        let work = graph.windows(Extent::Whole, work_of).into_iter().flatten().into_group_map();
        let times =
            Vec::from_iter(graph.members.iter().map(|member| member.host_time(Extent::Whole)));
        let mut lanes = Vec::new();
        for ((member, thread), spans) in work.into_iter().sorted_by_key(|(lane, _)| *lane) {
            let work = Spans::from_iter(spans.iter().flat_map(Spans::iter)).and(&times[member]);
            lanes.push((
                member,
                thread,
                Pieces::new(&graph.members[member].threads[thread], &work),
            ));
        }
        let loads = Vec::from_iter(
            lanes.iter().map(|(member, thread, pieces)| (*member, *thread == 0, pieces.loads())),
        );
        for ((member, thread, pieces), evened) in
            lanes.iter().zip(even_out(&loads, graph.members.len()))
        {
            self.multiply(*member, *thread, &pieces.pace(&evened));
        }
    }

    fn balance_gpus(&mut self, graph: &Graph) {
        let gpus = graph.job.trace.gpus();
        let mut lanes = Vec::new();
        let mut sites = Vec::new();
        for (index, member) in graph.members.iter().enumerate() {
            let gpu = &member.rank.gpu;
            let time = member.time(Extent::Whole);
            let mut by_device =
                std::collections::BTreeMap::<usize, (HashMap<_, Load>, HashSet<_>)>::new();
            for operation in
                gpu.operations_in(&time).filter(|one| gpu.traits(one).class == GpuClass::Compute)
            {
                let (loads, sites) = by_device.entry(gpus.device_of(&operation)).or_default();
                let name = gpu.traits(&operation).name;
                let load = loads.entry(Some(name)).or_default();
                *load = Load { ns: load.ns + operation.duration_ns(), count: load.count + 1 };
                sites.insert((operation.site_index(), name));
            }
            for (loads, own) in by_device.into_values() {
                lanes.push((index, true, loads));
                sites.push(own);
            }
        }
        for (sites, evened) in sites.into_iter().zip(even_out(&lanes, graph.members.len())) {
            for (site, name) in sites {
                match evened.lengths_ns.get(&name) {
                    Some(length_ns) => self.site(site).length_ns = Some(*length_ns),
                    None => self.site(site).factor *= evened.rest_factor,
                }
            }
        }
    }
}
