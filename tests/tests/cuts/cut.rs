//! What each filter keeps of a job, worked out from the manual and without the product's code.

use super::job::{END_NS, Event, GRID_NS, Job, Kind, Origin};
use fastrand::Rng;

#[derive(Clone, Debug, Default)]
pub struct Cut {
    from_ns: Option<u64>,
    to_ns: Option<u64>,
    names: Vec<String>,
    domain: Option<usize>,
    skips_one: bool,
    min_duration_ns: Option<u64>,
    min_size: Option<u64>,
    /// A field, and the value that it must not have.
    unwanted: Option<[String; 2]>,
}

impl Cut {
    /// One for each option, and some that combine them.
    pub fn all(job: &Job, random: &mut Rng) -> Vec<Self> {
        let mut time = |from_ns, to_ns| Some(random.u64(from_ns..to_ns) / GRID_NS * GRID_NS);
        let early_ns = time(END_NS / 8, END_NS / 3);
        let late_ns = time(END_NS / 2, END_NS * 3 / 4);
        let name_of = |kind| {
            let events = Vec::from_iter(job.events.iter().filter(|event| event.kind == kind));
            Some(selectable_name(Rng::with_seed(job.events.len() as u64).choice(events)?))
        };
        let others = [
            Kind::Kernel,
            Kind::Member,
            Kind::Region,
            Kind::Lock,
            Kind::Resource,
            Kind::Submitted,
            Kind::GpuCounter,
        ];
        let ranges = Vec::from_iter(name_of(Kind::Push));
        let none = Self::default;
        let mut all = vec![
            Self { from_ns: late_ns, ..none() },
            Self { to_ns: early_ns, ..none() },
            Self { names: ranges.clone(), ..none() },
            Self { names: others.into_iter().filter_map(name_of).collect(), ..none() },
            Self { skips_one: true, ..none() },
            Self { min_duration_ns: Some(random.u64(20..40) * GRID_NS), ..none() },
            Self {
                from_ns: early_ns,
                to_ns: late_ns,
                min_duration_ns: Some(9 * GRID_NS),
                ..none()
            },
            Self { from_ns: Some(2 * END_NS), names: ranges, ..none() },
        ];
        if job.origin != Origin::Chrome {
            all.extend([0, 1].map(|domain| Self { domain: Some(domain), ..none() }));
        }
        if job.origin != Origin::Nsys {
            let texts = &job.events.iter().rfind(|event| event.size.is_some()).unwrap().texts;
            all.push(Self { min_size: Some(random.u64(50..90)), ..none() });
            all.push(Self {
                unwanted: Some(["size".into(), texts[2].clone()]),
                to_ns: early_ns,
                ..none()
            });
        }
        all
    }

    pub fn arguments(&self, job: &Job) -> Vec<String> {
        let times =
            [("from", self.from_ns), ("to", self.to_ns), ("min-duration", self.min_duration_ns)];
        let domain = |index: usize| if index == 0 { "default" } else { &job.domains[index] };
        (times.into_iter().filter_map(|(option, ns)| Some(format!("--{option}={}ns", ns?))))
            .chain(self.names.iter().map(|name| format!("--range={}", name.replace('\\', "\\\\"))))
            .chain(self.domain.map(|index| format!("--domain={}", domain(index))))
            .chain(self.skips_one.then(|| "--skip=1".into()))
            .chain(self.min_size.map(|size| format!("--where=size>={size}")))
            .chain(self.unwanted.iter().map(|[field, value]| format!("--where={field}!={value}")))
            .collect()
    }

    fn is_in_window(&self, ns: u64) -> bool {
        (self.from_ns.unwrap_or(0)..self.to_ns.unwrap_or(u64::MAX)).contains(&ns)
    }

    /// Whether the options choose the event itself.
    pub fn chooses(&self, job: &Job, event: &Event) -> bool {
        use Kind::*;
        let has_duration =
            matches!(event.kind, Push | StartEnd | Call | Kernel | Region | Lock | Submitted);
        let can_be_skipped =
            matches!(event.kind, Push | StartEnd | Mark | Region | Lock | Submitted);
        let identity =
            |one: &Event| (job.threads[one.thread].process, one.domain, one.kind, one.name.clone());
        let is_earlier = |other: &Event| {
            (other.start_ns, other.thread) < (event.start_ns, event.thread)
                && identity(other) == identity(event)
        };
        let tests_payload = self.min_size.is_some() || self.unwanted.is_some();
        event.kind != Sample
            // A heap's level has a sample at each end of its region.
            && (self.is_in_window(event.start_ns) || event.kind == Heap && self.is_in_window(event.end_ns))
            && (self.names.is_empty() || self.names.contains(&selectable_name(event)))
            && self.domain.is_none_or(|domain| domain == event.domain)
            && (!self.skips_one || !can_be_skipped || job.events.iter().any(is_earlier))
            && (!has_duration || event.end_ns - event.start_ns >= self.min_duration_ns.unwrap_or(0))
            && (!tests_payload || event.size.is_some_and(|size| size >= self.min_size.unwrap_or(0)))
    }

    /// Whether a chosen range is open on the event's thread when it happens, or is launched.
    pub fn surrounds(&self, job: &Job, event: &Event) -> bool {
        job.events.iter().any(|range| {
            matches!(range.kind, Kind::Push | Kind::StartEnd)
                && range.thread == event.thread
                && (range.start_ns..range.end_ns).contains(&event.launch_ns)
                && self.chooses(job, range)
        })
    }

    /// Whether the event is a sample, a call or a launch from the time that the cut is about.
    pub fn covers(&self, job: &Job, event: &Event) -> bool {
        let others = Self { from_ns: None, to_ns: None, ..self.clone() }.arguments(job);
        matches!(event.kind, Kind::Sample | Kind::Call | Kind::Kernel)
            && self.is_in_window(event.launch_ns)
            && (others.is_empty() || self.surrounds(job, event))
    }
}

fn selectable_name(event: &Event) -> String {
    match event.kind {
        Kind::GpuCounter => format!("GPU 0 {}", event.name),
        _ => event.name.clone(),
    }
}
