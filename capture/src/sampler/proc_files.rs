//! What `/proc` says of a thread.

/// From `schedstat`. A wait for a core is added only once it is over.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Schedule {
    pub ran_ns: u64,
    pub waited_ns: u64,
    pub turns: u64,
}

impl Schedule {
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split_ascii_whitespace().flat_map(str::parse);
        Some(Self { ran_ns: numbers.next()?, waited_ns: numbers.next()?, turns: numbers.next()? })
    }
}

/// Where a thread is blocked.
#[derive(Clone, Copy, PartialEq)]
pub struct Blocked {
    /// Negative outside a system call, as in a page fault.
    pub call: i64,
    pub arguments: [u64; 2],
    pub sp: u64,
    pub pc: u64,
}

impl Blocked {
    /// From `syscall`. The inner `None` is a thread that runs or could.
    pub fn parse(text: &str) -> Option<Option<Self>> {
        let mut words = text.split_ascii_whitespace();
        let Ok(call) = words.next()?.parse() else { return Some(None) };
        let numbers: Vec<_> =
            words.flat_map(|word| u64::from_str_radix(word.trim_start_matches("0x"), 16)).collect();
        let [sp, pc] = *numbers.last_chunk()?;
        Some(Some(Self { call, arguments: *numbers.first_chunk()?, sp, pc }))
    }

    /// After a stop, the kernel goes on with a timed wait under the number of `restart_syscall`.
    /// This gives it back its own number, if `earlier` is the same wait.
    pub fn continuing(self, earlier: Option<Self>) -> Self {
        let is_same = |earlier: &Self| Self { call: libc::SYS_restart_syscall, ..*earlier } == self;
        earlier.filter(is_same).unwrap_or(self)
    }
}

pub struct Status {
    pub name: String,
    /// The kernel's letter, such as `D` or `Z`.
    pub state: char,
    pub pid: u32,
    pub parent_pid: u32,
    /// A thread that is ending has given it up.
    pub has_memory: bool,
    /// The ids that the thread knows itself by, which differ in a namespace of its own.
    pub own_pid: u32,
    pub own_tid: u32,
}

impl Status {
    pub fn of(tid: u32) -> Option<Self> {
        let bytes = std::fs::read(format!("/proc/{tid}/task/{tid}/status")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let field =
            |name: &str| text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(":\t"));
        let number = |name| field(name)?.split('\t').next_back()?.parse().ok();
        Some(Self {
            name: field("Name")?.into(),
            state: field("State")?.chars().next()?,
            pid: number("Tgid")?,
            parent_pid: number("PPid")?,
            has_memory: field("VmSize").is_some(),
            own_pid: number("NStgid").or(number("Tgid"))?,
            own_tid: number("NSpid").unwrap_or(tid),
        })
    }
}

/// It costs far less than [`Status::of`].
pub fn name_of(tid: u32) -> Option<String> {
    let line = std::fs::read(format!("/proc/{tid}/task/{tid}/comm")).ok()?;
    Some(String::from_utf8_lossy(line.strip_suffix(b"\n")?).into())
}

/// How much of a process's resident memory is mapped from files.
pub fn resident_file_kib(pid: u32) -> Option<u64> {
    let bytes = std::fs::read(format!("/proc/{pid}/status")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let size = text.lines().find_map(|line| line.strip_prefix("RssFile:"))?;
    size.split_ascii_whitespace().next()?.parse().ok()
}

/// The kernel's function in which a thread sleeps. Some kernels do not say.
pub fn wait_channel(tid: u32) -> String {
    std::fs::read_to_string(format!("/proc/{tid}/task/{tid}/wchan")).unwrap_or_default()
}

/// The numbered entries of a folder.
pub fn ids_in(folder: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The strings of `cmdline` or `environ`.
pub fn strings(pid: u32, file: &str) -> Vec<String> {
    let bytes = std::fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect()
}
