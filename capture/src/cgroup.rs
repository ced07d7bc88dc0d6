//! What the kernel says of the memory that a process may use: its control group's, and the machine's.

use nvtx_trace::protocol::memory::Room;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

const KIB: u64 = 1024;

/// The names of a control group's files, which differ between the two versions.
#[derive(PartialEq)]
struct Interface {
    limit: &'static str,
    usage: &'static str,
    /// The lines of `memory.stat` that count page cache.
    cache: [&'static str; 2],
    events: &'static str,
}

const VERSION_1: Interface = Interface {
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    cache: ["total_active_file", "total_inactive_file"],
    events: "memory.oom_control",
};
const VERSION_2: Interface = Interface {
    limit: "memory.max",
    usage: "memory.current",
    cache: ["active_file", "inactive_file"],
    events: "memory.events",
};

struct Mount {
    interface: &'static Interface,
    /// The group that is mounted. In a container it may be the container's own.
    root: PathBuf,
    point: PathBuf,
}

fn text_of(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned())
}

/// The number after `key`, in a file with a key on each line.
fn value_of(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_ascii_whitespace();
        (words.next()? == key).then(|| words.next()?.parse().ok())?
    })
}

fn has_memory(controllers: &str) -> bool {
    controllers.split(',').any(|name| name == "memory")
}

impl Mount {
    /// From a line of `mountinfo`.
    fn parse(line: &str) -> Option<Self> {
        let (place, kind) = line.split_once(" - ")?;
        let interface = match Vec::from_iter(kind.split(' '))[..] {
            ["cgroup2", ..] => &VERSION_2,
            ["cgroup", _, options] if has_memory(options) => &VERSION_1,
            _ => return None,
        };
        let mut paths = place.split(' ').skip(3).map(PathBuf::from);
        Some(Self { interface, root: paths.next()?, point: paths.next()? })
    }
}

/// A process's control group for memory.
#[derive(Default, PartialEq)]
pub struct Cgroup {
    /// Its folder, and then those of the groups around it. Empty if they cannot be seen.
    folders: Vec<PathBuf>,
    interface: Option<&'static Interface>,
}

impl Cgroup {
    pub fn of(pid: u32) -> Self {
        static MOUNTS: LazyLock<Vec<Mount>> = LazyLock::new(|| {
            let all = text_of("/proc/self/mountinfo").unwrap_or_default();
            all.lines().filter_map(Mount::parse).collect()
        });
        let text = text_of(format!("/proc/{pid}/cgroup")).unwrap_or_default();
        let groups = || text.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
        let old = groups().find(|(controllers, _)| has_memory(controllers));
        let interface = if old.is_some() { &VERSION_1 } else { &VERSION_2 };
        let group = old.or_else(|| groups().find(|(controllers, _)| controllers.is_empty()));
        let folders_in = |mount: &Mount| {
            let inside = Path::new(group?.1).strip_prefix(&mount.root).ok()?;
            Some(inside.ancestors().map(|path| mount.point.join(path)).collect())
        };
        let folders = MOUNTS.iter().filter(|one| one.interface == interface).find_map(folders_in);
        Self { folders: folders.unwrap_or_default(), interface: Some(interface) }
    }

    /// `None` if the group has no limit below the machine's.
    fn room_in(&self, folder: &Path, machine: Room) -> Option<Room> {
        let interface = self.interface?;
        let number = |name| text_of(folder.join(name))?.trim().parse::<u64>().ok();
        let limit = number(interface.limit).filter(|bytes| bytes / KIB < machine.limit_kib)?;
        let statistics = text_of(folder.join("memory.stat"))?;
        let cache: u64 = interface.cache.iter().filter_map(|key| value_of(&statistics, key)).sum();
        let held = number(interface.usage)?.saturating_sub(cache);
        Some(Room {
            available_kib: limit.saturating_sub(held) / KIB,
            limit_kib: limit / KIB,
            is_cgroup: true,
        })
    }

    /// Under the limit that has the least left.
    pub fn room(&self) -> Option<Room> {
        let about = text_of("/proc/meminfo")?;
        let machine = Room {
            available_kib: value_of(&about, "MemAvailable:")?,
            limit_kib: value_of(&about, "MemTotal:")?,
            is_cgroup: false,
        };
        let of_groups = self.folders.iter().filter_map(|folder| self.room_in(folder, machine));
        of_groups.chain([machine]).min_by_key(|room| room.available_kib)
    }

    /// The narrowest count of kills for lack of memory that would have one of this group's.
    pub fn kill_count(&self) -> KillCount {
        let of_groups =
            self.folders.iter().filter_map(|folder| Some(folder.join(self.interface?.events)));
        let found = of_groups.map(KillCount).find(|count| count.read().is_some());
        found.unwrap_or_else(|| KillCount("/proc/vmstat".into()))
    }
}

/// The file in which the kernel counts the processes that it has killed for lack of memory.
pub struct KillCount(PathBuf);

impl KillCount {
    pub fn read(&self) -> Option<u64> {
        value_of(&text_of(&self.0)?, "oom_kill")
    }
}
