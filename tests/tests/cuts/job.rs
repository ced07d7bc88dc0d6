//! A random job, in which every text has a word that can be looked for in an export.

use fastrand::Rng;

/// Every word is three letters between these, so that compressed bytes spell none by chance.
pub const WORD_START: &str = "zqx";
pub const WORD_END: &str = "jw";
pub const WORD_LENGTH: usize = WORD_START.len() + 3 + WORD_END.len();
/// The word that is a user's name in paths. No other word has capitals.
pub const USER: &str = "zqxUSRjw";
/// Nothing happens later.
pub const END_NS: u64 = 1_000_000;
/// Events lie on multiples of this, and samples halfway between.
pub const GRID_NS: u64 = 1_000;
pub const SAMPLE_INTERVAL_NS: u64 = 10 * GRID_NS;

/// The kind of file that a job is made for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Native,
    Chrome,
    Nsys,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Push,
    StartEnd,
    Mark,
    Call,
    Kernel,
    Counter,
    /// One of the two series of a sample of a group.
    Member,
    Heap,
    Region,
    Lock,
    Resource,
    Submitted,
    GpuCounter,
    Sample,
}

#[derive(Clone, Debug)]
pub struct Event {
    pub kind: Kind,
    pub thread: usize,
    pub start_ns: u64,
    pub end_ns: u64,
    /// As a selector must give it. A sample has its function here.
    pub name: String,
    /// An index into [`Job::domains`].
    pub domain: usize,
    /// The payload's field `size`.
    pub size: Option<u64>,
    /// What else the event says. The writers know what each is for its kind.
    pub texts: Vec<String>,
    /// When a kernel was launched. Any other event has its start here.
    pub launch_ns: u64,
}

pub struct Process {
    pub host: String,
    pub program: String,
    pub script: String,
    pub device: String,
}

pub struct Thread {
    pub process: usize,
    pub tid: u32,
    pub name: String,
}

pub struct Job {
    pub origin: Origin,
    pub processes: Vec<Process>,
    pub threads: Vec<Thread>,
    /// The first is the default one.
    pub domains: Vec<String>,
    pub events: Vec<Event>,
    random: Rng,
    words: u32,
    /// Names that come more than once.
    common_names: Vec<String>,
}

impl Job {
    pub fn new(seed: u64, origin: Origin) -> Self {
        let mut job = Self {
            origin,
            processes: Vec::new(),
            threads: Vec::new(),
            domains: vec![String::new()],
            events: Vec::new(),
            random: Rng::with_seed(seed),
            words: 0,
            common_names: Vec::new(),
        };
        job.common_names = (0..4).map(|_| job.text()).collect();
        for _ in 0..if origin == Origin::Chrome { 0 } else { 2 } {
            let name = job.word();
            job.domains.push(name);
        }
        let first_host = job.word();
        for process in 0..3 {
            let has_own_host = origin == Origin::Native && process == 2;
            let host = if has_own_host { job.word() } else { first_host.clone() };
            let [program, script, device] = [(); 3].map(|()| job.word());
            job.processes.push(Process { host, program, script, device });
            for place in 0..2 {
                let name = job.text();
                job.threads.push(Thread { process, tid: Self::pid(process) + place, name });
            }
        }
        // An imported trace's times count from its first event.
        job.add(Kind::Mark, 0, 0, 0);
        (0..job.threads.len()).for_each(|thread| job.fill(thread));
        job
    }

    pub fn pid(process: usize) -> u32 {
        100 * (process as u32 + 1)
    }

    pub fn word(&mut self) -> String {
        self.words += 1;
        let letter = |place: u32| char::from(b'a' + (self.words / 26_u32.pow(place) % 26) as u8);
        format!("{WORD_START}{}{WORD_END}", String::from_iter([2, 1, 0].map(letter)))
    }

    /// A word, now and then in a path of some machine's user.
    pub fn text(&mut self) -> String {
        let word = self.word();
        // The file for nsys is made by an export, which would take the user out already.
        match self.random.u8(..if self.origin == Origin::Nsys { 1 } else { 12 }) {
            1 => format!("/home/{USER}/data/{word}"),
            2 => format!("/lustre/{USER}/{word}.py(12): forward"),
            3 => format!("read C:\\Users\\{USER}\\{word}"),
            _ => word,
        }
    }

    fn time(&mut self, from_ns: u64, to_ns: u64) -> u64 {
        self.random.u64(from_ns / GRID_NS..=to_ns / GRID_NS) * GRID_NS
    }

    fn add(&mut self, kind: Kind, thread: usize, start_ns: u64, end_ns: u64) -> &mut Event {
        let is_plain = matches!(kind, Kind::Push | Kind::StartEnd | Kind::Mark);
        let name = match is_plain && self.random.bool() {
            true => self.random.choice(&self.common_names).unwrap().clone(),
            false => self.text(),
        };
        let has_domain =
            !matches!(kind, Kind::Call | Kind::Kernel | Kind::GpuCounter | Kind::Sample);
        let domain = if has_domain { self.random.usize(..self.domains.len()) } else { 0 };
        let has_payload = (is_plain || kind == Kind::Submitted) && self.origin != Origin::Nsys;
        let size = has_payload.then(|| self.random.u64(..100));
        let count = match (kind, self.origin) {
            // The category, a field and its value; a label of an enum; a metric and its kernel.
            (Kind::Push, Origin::Native) => 6,
            (Kind::StartEnd | Kind::Mark, Origin::Native) => 4,
            (Kind::Push | Kind::StartEnd | Kind::Mark, Origin::Chrome) => 3,
            (Kind::Push | Kind::StartEnd | Kind::Mark, Origin::Nsys) => 1,
            // The scope, a field and its value; or the scope, the unit and the description.
            (Kind::Submitted | Kind::Counter, Origin::Native) => 3,
            // The stream or an argument, and the function that launched it; or the module and the file.
            (Kind::Kernel | Kind::Sample, _) => 2,
            _ => 0,
        };
        let mut texts = Vec::from_iter((0..count).map(|_| self.word()));
        if size.is_some() {
            texts[2] = self.text();
        }
        let launch_ns = start_ns;
        self.events.push(Event {
            kind,
            thread,
            start_ns,
            end_ns,
            name,
            domain,
            size,
            texts,
            launch_ns,
        });
        self.events.last_mut().unwrap()
    }

    fn add_ranges(&mut self, thread: usize, from_ns: u64, to_ns: u64, depth: u32) {
        let mut now_ns = from_ns;
        for _ in 0..3 {
            if now_ns + 4 * GRID_NS > to_ns {
                return;
            }
            let start_ns = self.time(now_ns + GRID_NS, now_ns + GRID_NS + (to_ns - now_ns) / 4);
            now_ns = self.time(start_ns + GRID_NS, start_ns + GRID_NS + (to_ns - start_ns) / 2);
            self.add(Kind::Push, thread, start_ns, now_ns);
            if depth > 0 {
                self.add_ranges(thread, start_ns, now_ns - GRID_NS, depth - 1);
            }
        }
    }

    /// Each thread lives for only a part of the job, so that a window can leave it out.
    fn fill(&mut self, thread: usize) {
        let process = self.threads[thread].process as u64;
        let from_ns = self.time(process * END_NS / 4 + GRID_NS, (process + 1) * END_NS / 4);
        let to_ns = from_ns + END_NS / 5;
        self.add_ranges(thread, from_ns, to_ns, 1);
        let mut kinds = vec![Kind::StartEnd, Kind::Mark, Kind::Mark];
        // An imported file gives its GPU work to one process.
        if self.origin == Origin::Native || process == 0 {
            kinds.extend([Kind::Kernel; 3]);
        }
        match self.origin {
            Origin::Native => kinds.extend([
                Kind::Counter,
                Kind::Member,
                Kind::Region,
                Kind::Lock,
                Kind::Resource,
                Kind::Submitted,
                Kind::GpuCounter,
            ]),
            Origin::Chrome => kinds.push(Kind::Counter),
            Origin::Nsys => {}
        }
        for (kind, place) in kinds.into_iter().zip(1..) {
            // Off the grid, so that nothing here begins or ends together with anything else.
            let start_ns = self.time(from_ns, to_ns) + 10 * place;
            let end_ns = start_ns + self.time(GRID_NS, 40 * GRID_NS);
            self.add_other(kind, thread, start_ns, end_ns);
        }
        if self.origin == Origin::Native {
            self.add_samples(thread, from_ns, to_ns);
        }
    }

    fn add_other(&mut self, kind: Kind, thread: usize, start_ns: u64, end_ns: u64) {
        let [first_word, second_word] = [(); 2].map(|()| self.word());
        let is_instant =
            matches!(kind, Kind::Mark | Kind::Counter | Kind::Member | Kind::GpuCounter);
        let event = self.add(kind, thread, start_ns, if is_instant { start_ns } else { end_ns });
        let companion = match kind {
            Kind::Kernel => {
                event.start_ns += 5 * GRID_NS;
                event.end_ns += 5 * GRID_NS;
                let name = event.texts[1].clone();
                let texts = Vec::new();
                Event {
                    kind: Kind::Call,
                    start_ns,
                    end_ns: start_ns + 5,
                    name,
                    texts,
                    ..event.clone()
                }
            }
            Kind::Member => {
                event.name = format!("{first_word}.{first_word}");
                Event { name: format!("{first_word}.{second_word}"), ..event.clone() }
            }
            Kind::Region => Event { kind: Kind::Heap, name: first_word, ..event.clone() },
            Kind::GpuCounter => return event.name = first_word,
            _ => return,
        };
        self.events.push(companion);
    }

    /// A thread stays in one function for a few ticks.
    fn add_samples(&mut self, thread: usize, from_ns: u64, to_ns: u64) {
        let ticks = sample_times().filter(|ns| (from_ns..to_ns).contains(ns));
        for (index, ns) in ticks.enumerate() {
            match self.events.last().filter(|_| index % 3 != 0).cloned() {
                Some(before) => {
                    self.events.push(Event { start_ns: ns, end_ns: ns, launch_ns: ns, ..before })
                }
                None => _ = self.add(Kind::Sample, thread, ns, ns),
            }
        }
    }

    /// All texts that an export may have because it has this event.
    pub fn texts_of<'a>(&'a self, event: &'a Event) -> impl Iterator<Item = &'a String> {
        let thread = &self.threads[event.thread];
        let process = &self.processes[thread.process];
        let is_on_gpu = matches!(event.kind, Kind::Kernel | Kind::GpuCounter);
        let is_in_scope = matches!(
            event.kind,
            Kind::Counter
                | Kind::Member
                | Kind::Heap
                | Kind::Region
                | Kind::Submitted
                | Kind::GpuCounter
        );
        [&event.name, &self.domains[event.domain], &process.host, &process.program, &process.script]
            .into_iter()
            .chain(&event.texts)
            .chain(is_on_gpu.then_some(&process.device))
            .chain((!is_in_scope).then_some(&thread.name))
    }
}

pub fn sample_times() -> impl Iterator<Item = u64> {
    (GRID_NS / 2..END_NS).step_by(SAMPLE_INTERVAL_NS as usize)
}
