//! Flags made from the one table of settings.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use nvtx_settings::{CaptureFilter, FRAMEWORKS, KEYS, Key, Settings, misspelt_variables};
use std::ffi::OsString;

const RECORD: u8 = 0;
const COLLECTOR: u8 = 1;
const MACHINE: u8 = 2;
const ALTERNATE: u8 = 3;
const ATTACH: u8 = 4;

/// The settings that need no library in the program.
const ATTACH_KEYS: [&str; 6] = ["config", "output", "sample", "duration", "max_size", "when_full"];

/// The setting flags of one command. `USE` is one of the constants above, and chooses which it has.
pub struct SettingFlags<const USE: u8> {
    pub given: Vec<(&'static Key, OsString)>,
}

pub type RecordFlags = SettingFlags<RECORD>;
pub type CollectorFlags = SettingFlags<COLLECTOR>;
pub type AlternateFlags = SettingFlags<ALTERNATE>;
pub type MachineFlags = SettingFlags<MACHINE>;

impl<const USE: u8> SettingFlags<USE> {
    fn keys() -> impl Iterator<Item = &'static Key> {
        KEYS.iter().filter(|key| match USE {
            // A collector takes only the settings of its output file, and the token that admits
            // senders.
            COLLECTOR => ["output", "job", "max_size", "when_full", "token"].contains(&key.name),
            MACHINE => ["config", "cupti_path"].contains(&key.name),
            ALTERNATE => key.name != "output",
            ATTACH => ATTACH_KEYS.contains(&key.name),
            _ => true,
        })
    }

    fn reads_variable(key: &Key) -> bool {
        match USE {
            // In a collector's shell, the output variable is the senders' address.
            COLLECTOR => key.name == "token",
            _ => Self::keys().any(|own| own.name == key.name),
        }
    }

    /// Flags win over variables, and those over the file. Any bad value is an error.
    pub fn settings(&self) -> anyhow::Result<Settings> {
        if let Some(message) = misspelt_variables(std::env::vars_os().map(|(name, _)| name))
            .pop()
            .filter(|_| USE == RECORD)
        {
            anyhow::bail!(message);
        }
        let value = |key: &Key| {
            let flag = self.given.iter().find(|(given, _)| given.name == key.name);
            let variable =
                || std::env::var_os(key.variable()).filter(|_| Self::reads_variable(key));
            flag.map(|(_, value)| value.clone()).or_else(variable)
        };
        let (settings, errors) = Settings::load(value, nvtx_settings::config_file::read);
        errors.into_iter().next().map_or(Ok(settings), |error| Err(error.into()))
    }
}

impl<const USE: u8> SettingFlags<USE> {
    /// Adds the flags that `all` stands for, where nothing else has set them.
    pub fn spelt_out(mut self) -> anyhow::Result<(Settings, Vec<(&'static Key, OsString)>)> {
        let settings = self.settings()?;
        let has_gpu = settings.all && nvtx_devices::driver().is_ok();
        for (name, is_wanted) in [
            ("sample", settings.all && settings.sample_hz.is_none()),
            ("gpu_activity", has_gpu),
            ("gpu_telemetry", has_gpu && settings.gpu_telemetry_ns.is_none()),
        ] {
            let is_free = |key: &&Key| {
                std::env::var_os(key.variable()).is_none()
                    && self.given.iter().all(|(given, _)| given.name != name)
            };
            let key = KEYS.iter().find(|key| key.name == name && is_wanted).filter(is_free);
            self.given.extend(key.map(|key| (key, "true".into())));
        }
        let mut settings = self.settings()?;
        settings
            .annotate
            .extend(FRAMEWORKS.iter().filter(|_| settings.all).map(|&name| name.into()));
        Ok((settings, self.given))
    }
}

impl RecordFlags {
    /// Another flag is refused. A variable or a file may serve other runs too, so the rest of their
    /// settings is passed over.
    pub fn for_running_program(self) -> anyhow::Result<Settings> {
        let mut flags = SettingFlags::<ATTACH> { given: self.given };
        let mut keys = flags.given.iter().map(|(key, _)| key);
        if let Some(key) = keys.find(|key| !ATTACH_KEYS.contains(&key.name)) {
            anyhow::bail!(
                "--{} needs a program that `record` starts; of one that already runs, only states \
                 and stacks can be sampled",
                key.flag()
            );
        }
        if flags.settings()?.sample_hz.is_none() {
            anyhow::ensure!(
                flags.given.iter().all(|(key, _)| key.name != "sample"),
                "bad setting sample: without it, nothing of a running program would be recorded"
            );
            let key = KEYS.iter().find(|key| key.name == "sample");
            flags.given.extend(key.map(|key| (key, "true".into())));
        }
        let Settings { output, sample_hz, filter, max_size, keep_newest, .. } = flags.settings()?;
        let filter = CaptureFilter { duration_ns: filter.duration_ns, ..CaptureFilter::default() };
        Ok(Settings { output, sample_hz, filter, max_size, keep_newest, ..Settings::default() })
    }
}

impl<const USE: u8> Args for SettingFlags<USE> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::keys().map(|key| {
            Arg::new(key.name)
                .long(key.flag())
                .aliases(Some(key.name).filter(|name| name.contains('_')))
                .short((key.name == "output").then_some('o'))
                .value_name(key.value_name)
                .value_parser(clap::value_parser!(OsString))
                .action(if key.is_list() { ArgAction::Append } else { ArgAction::Set })
                .help(key.help)
                .num_args(usize::from(!key.is_switch())..=1)
                .default_missing_values(key.is_switch().then_some("true"))
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const USE: u8> FromArgMatches for SettingFlags<USE> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = Self::keys().filter_map(|key| {
            let values: Vec<OsString> = matches.get_many(key.name)?.cloned().collect();
            Some((key, values.join("\n".as_ref())))
        });
        Ok(Self { given: given.collect() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}
