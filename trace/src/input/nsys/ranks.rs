//! The ranks of an export's processes.

use super::database::{Database, TABLES, ids, number, optional, text};
use crate::input::error::Cause;
use crate::input::notes::Notes;
use crate::warning::Code;
use foldhash::{HashMap, HashSet};
use nvtx_protocol::fingerprint;
use nvtx_settings::rank::Placement;

/// The variables in which launchers tell one run from the next.
const RUN_IDS: [&str; 5] =
    ["SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE", "FLUX_JOB_ID", "TORCHELASTIC_RUN_ID"];

const NUMBERED: &str = "nsys recorded no ranks, so the processes that run kernels are numbered in \
    the order of their GPUs; the program's own ranks may differ";

pub struct Ranks {
    /// What `-t mpi` saw, by pid.
    from_mpi: HashMap<u32, u32>,
    /// Where nothing gives the workers' ranks, their pids in the order of their devices.
    by_device: Vec<u32>,
    /// What the environment says of the program that nsys started.
    launched: Placement,
    /// That program started several ranks itself, so its own rank is not theirs.
    is_launcher: bool,
    /// The same in all files of a run.
    run: u64,
}

fn environment(database: &Database) -> Result<HashMap<String, String>, Cause> {
    let mut variables = HashMap::default();
    // The first is nsys's own, in one row. The second is the program's, with what `-e` added.
    for (table, name) in [
        ("TARGET_INFO_SYSTEM_ENV", "DeviceEnvironment"),
        ("META_DATA_CAPTURE", "PROCESS_0:ENVIRONMENT_VARIABLE"),
    ] {
        database.each(
            table,
            &format!("SELECT value FROM {table} WHERE name = '{name}'"),
            |row| {
                let settings = text(row, 0)?;
                for (name, value) in
                    settings.split([';', '\0']).filter_map(|one| one.split_once('='))
                {
                    variables.insert(name.to_owned(), value.trim_matches('"').to_owned());
                }
                Ok(())
            },
        )?;
    }
    Ok(variables)
}

fn several_run_kernels(database: &Database) -> bool {
    database.one(TABLES[1], "min(globalPid) < max(globalPid)", "1").unwrap_or(false)
}

/// The pids in the order of their devices, if each process that runs kernels has one of its own.
fn workers_by_device(database: &Database) -> Result<Vec<u32>, Cause> {
    let mut workers = Vec::new();
    let query = format!("SELECT DISTINCT globalPid, deviceId FROM {}", TABLES[1]);
    database.each(TABLES[1], &query, |row| {
        let (pid, _) = ids(number(row, 0)?);
        let device = number(row, 1)? as u32;
        // A process may see only some of the machine's devices, under numbers of its own.
        let condition = format!("pid = {pid} AND cudaId = {device}");
        let on_machine = database.one("TARGET_INFO_CUDA_DEVICE", "gpuId", &condition);
        workers.push((on_machine.unwrap_or(device), pid));
        Ok(())
    })?;
    workers.sort_unstable();
    let devices = HashSet::from_iter(workers.iter().map(|(device, _)| *device));
    let pids = Vec::from_iter(workers.iter().map(|(_, pid)| *pid));
    let is_one_each = devices.len() == pids.len() && HashSet::from_iter(&pids).len() == pids.len();
    Ok(if is_one_each { pids } else { Vec::new() })
}

impl Ranks {
    pub fn read(database: &Database) -> Result<Self, Cause> {
        let mut from_mpi = HashMap::default();
        let query =
            format!("SELECT {} FROM MPI_RANKS", database.columns("MPI_RANKS", "globalTid, rank"));
        database.each("MPI_RANKS", &query, |row| {
            let (pid, _) = ids(number(row, 0)?);
            from_mpi.extend(optional::<u32>(row, 1)?.map(|rank| (pid, rank)));
            Ok(())
        })?;
        let variables = environment(database)?;
        let launched = Placement::read(|name| variables.get(name).cloned());
        let is_launcher = match from_mpi.is_empty() {
            true => launched.rank.is_some() && several_run_kernels(database),
            false => from_mpi.values().any(|rank| Some(*rank) != launched.rank),
        };
        let run = fingerprint(RUN_IDS.map(|name| variables.get(name)));
        let mut ranks = Self { from_mpi, by_device: Vec::new(), launched, is_launcher, run };
        // The other files of a job would get the same numbers, and our own export lists every rank.
        let may_number = ranks.from_mpi.is_empty() && ranks.job().is_none() && !database.is_ours();
        if may_number && several_run_kernels(database) {
            ranks.by_device = workers_by_device(database)?;
        }
        Ok(ranks)
    }

    /// Says so if the ranks are our own numbers.
    pub fn tell(&self, notes: &mut Notes) {
        if !self.by_device.is_empty() {
            notes.warn(Code::ProfilerWarning, NUMBERED.into());
        }
    }

    pub fn of(&self, pid: u32) -> Placement {
        if !self.by_device.is_empty() {
            let place = self.by_device.iter().position(|worker| *worker == pid);
            return Placement { rank: place.map(|place| place as u32), size: None };
        }
        if !self.is_launcher {
            return self.launched;
        }
        // A launcher that has a rank belongs to another job, whose size is not ours.
        let size = self.launched.size.filter(|_| self.launched.rank.is_none());
        Placement { rank: self.from_mpi.get(&pid).copied(), size }
    }

    /// A name for the job, if it has more ranks in other files.
    pub fn job(&self) -> Option<String> {
        let ranks_here = HashSet::from_iter(self.from_mpi.values()).len();
        let has_more = match self.launched {
            Placement { rank: None, size: None } => ranks_here == 1,
            Placement { rank: None, size: Some(size) } => (1..size as usize).contains(&ranks_here),
            launched => launched.has_peers(),
        };
        has_more.then(|| format!("nsys-{:x}", self.run))
    }
}
