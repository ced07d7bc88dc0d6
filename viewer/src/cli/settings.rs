//! Flags made from the one table of settings.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use nvtx_protocol::settings::{Address, KEYS, Key, Settings};
use std::ffi::OsString;

/// A collector takes only the settings that concern its file and its door.
const COLLECTOR_KEYS: [&str; 5] = ["output", "job", "max_size", "when_full", "token"];

pub struct SettingFlags<const FOR_COLLECTOR: bool> {
    pub given: Vec<(&'static Key, OsString)>,
}

pub type RecordFlags = SettingFlags<false>;
pub type CollectorFlags = SettingFlags<true>;

impl<const FOR_COLLECTOR: bool> SettingFlags<FOR_COLLECTOR> {
    fn keys() -> impl Iterator<Item = &'static Key> {
        KEYS.iter().filter(|key| !FOR_COLLECTOR || COLLECTOR_KEYS.contains(&key.name))
    }

    /// Flags win over variables. Any bad value is an error.
    pub fn settings(&self) -> anyhow::Result<Settings> {
        let (settings, errors) = Settings::read(|key| {
            let flag = self.given.iter().find(|(given, _)| given.name == key.name);
            // In a collector's shell, the output variable is the senders' address.
            let variable = || {
                std::env::var_os(key.variable()).filter(|_| !FOR_COLLECTOR || key.name == "token")
            };
            flag.map(|(_, value)| value.clone()).or_else(variable)
        });
        errors.into_iter().next().map_or(Ok(settings), |error| Err(error.into()))
    }
}

impl<const FOR_COLLECTOR: bool> Args for SettingFlags<FOR_COLLECTOR> {
    fn augment_args(command: Command) -> Command {
        command.args(Self::keys().map(|key| {
            let flag =
                Arg::new(key.name).long(key.flag()).value_name(key.value_name).help(key.help);
            let flag = flag
                .value_parser(clap::value_parser!(OsString))
                .short((key.name == "output").then_some('o'));
            flag.aliases(Some(key.name).filter(|name| name.contains('_')))
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const FOR_COLLECTOR: bool> FromArgMatches for SettingFlags<FOR_COLLECTOR> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = Self::keys()
            .filter_map(|key| Some((key, matches.get_one::<OsString>(key.name)?.clone())));
        Ok(Self { given: given.collect() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

pub fn address(text: &str) -> Result<Address, String> {
    Address::parse(text.trim().as_ref())
        .unwrap_or_else(|| Err("use unix:PATH or tcp:HOST:PORT".into()))
}
