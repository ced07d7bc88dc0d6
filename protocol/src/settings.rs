//! Recording settings. [`KEYS`] defines each once; flags and variables are derived from it.

use crate::pattern::Pattern;
use crate::units;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub const DEFAULT_OUTPUT: &str = "trace.msgpack";
/// Names the folder in shared memory from which `record` ships. It is not a user's setting.
pub const SPOOL_VARIABLE: &str = "NVTX_TRACE_SPOOL";
pub const SMALLEST_MAX_SIZE: u64 = 64_000;
const WORD_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub enum Address {
    Unix(PathBuf),
    /// `HOST:PORT`.
    Tcp(String),
}

impl Address {
    /// `None` if `text` has neither prefix.
    pub fn parse(text: &OsStr) -> Option<Result<Self, String>> {
        let after = |prefix: &[u8]| {
            let (start, rest) = text.as_bytes().split_at_checked(prefix.len())?;
            start.eq_ignore_ascii_case(prefix).then(|| OsStr::from_bytes(rest))
        };
        if let Some(path) = after(b"unix:") {
            let address = (!path.is_empty()).then(|| Self::Unix(path.into()));
            return Some(address.ok_or_else(|| "unix: needs the path of a socket".into()));
        }
        let rest = after(b"tcp:")?.to_string_lossy();
        Some(match rest.rsplit_once(':') {
            Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => {
                Ok(Self::Tcp(rest.into_owned()))
            }
            _ => Err("tcp: needs HOST:PORT, as in tcp:127.0.0.1:7070".into()),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(formatter, "unix:{}", path.display()),
            Self::Tcp(address) => write!(formatter, "tcp:{address}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    File(Pattern),
    Collector(Address),
}

impl Output {
    pub fn parse(text: &OsStr) -> Result<Self, String> {
        match Address::parse(text) {
            Some(address) => address.map(Self::Collector),
            None => Pattern::parse(text).map(Self::File).map_err(|error| error.to_string()),
        }
    }

    /// Text that [`Self::parse`] reads back.
    pub fn source(&self) -> OsString {
        match self {
            Self::File(pattern) => pattern.source(),
            Self::Collector(address) => address.to_string().into(),
        }
    }
}

impl Default for Output {
    fn default() -> Self {
        Self::File(Pattern::literal(DEFAULT_OUTPUT))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SinkKind {
    Mapped,
    Stream,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub output: Output,
    pub job: Option<String>,
    pub sink: Option<SinkKind>,
    pub max_size: Option<u64>,
    pub keep_newest: bool,
    pub token: Option<String>,
    pub monotonic_clock: bool,
}

pub struct Key {
    pub name: &'static str,
    pub value_name: &'static str,
    pub help: &'static str,
    apply: fn(&mut Settings, &OsStr) -> Result<(), String>,
}

impl Key {
    pub fn variable(&self) -> String {
        format!("NVTX_TRACE_{}", self.name.to_uppercase())
    }

    pub fn flag(&self) -> String {
        self.name.replace('_', "-")
    }
}

pub const KEYS: &[Key] = &[
    Key {
        name: "output",
        value_name: "FILE",
        help: "Where the trace goes: a path, which may hold %p %h %q{VAR} %n %%, \
               or unix:PATH or tcp:HOST:PORT [default: trace.msgpack]",
        apply: |settings, text| Output::parse(text).map(|output| settings.output = output),
    },
    Key {
        name: "job",
        value_name: "NAME",
        help: "Processes with the same job share a trace, even when they run one after another",
        apply: |settings, text| word(text).map(|job| settings.job = Some(job)),
    },
    Key {
        name: "sink",
        value_name: "mapped|stream",
        help: "Map the trace or stream to it [default: mapped on a local disk, else stream]",
        apply: |settings, text| {
            let sinks = [("mapped", SinkKind::Mapped), ("stream", SinkKind::Stream)];
            one_of(text, sinks).map(|sink| settings.sink = Some(sink))
        },
    },
    Key {
        name: "max_size",
        value_name: "SIZE",
        help: "The most that the whole trace may take, such as 200MB",
        apply: |settings, text| {
            let size = units::parse_size(&text.to_string_lossy()).map_err(|e| e.to_string())?;
            if size < SMALLEST_MAX_SIZE {
                return Err(format!("{size} bytes is below the smallest size, 64kB"));
            }
            settings.max_size = Some(size);
            Ok(())
        },
    },
    Key {
        name: "when_full",
        value_name: "stop|keep-newest",
        help: "At max_size, stop recording or overwrite the oldest events [default: stop]",
        apply: |settings, text| {
            one_of(text, [("stop", false), ("keep-newest", true)])
                .map(|keep| settings.keep_newest = keep)
        },
    },
    Key {
        name: "token",
        value_name: "TOKEN",
        help: "The secret that a collector asks for",
        apply: |settings, text| word(text).map(|token| settings.token = Some(token)),
    },
    Key {
        name: "clock",
        value_name: "auto|monotonic",
        help: "Use the CPU's counter where the kernel trusts it, or never [default: auto]",
        apply: |settings, text| {
            one_of(text, [("auto", false), ("monotonic", true)])
                .map(|monotonic| settings.monotonic_clock = monotonic)
        },
    },
];

fn word(text: &OsStr) -> Result<String, String> {
    match text.len() {
        ..=WORD_BYTES => Ok(text.to_string_lossy().into_owned()),
        _ => Err(format!("it is longer than {WORD_BYTES} bytes")),
    }
}

fn one_of<T>(text: &OsStr, choices: [(&str, T); 2]) -> Result<T, String> {
    let typed = word(text)?;
    let refusal = format!("{typed:?} is neither {} nor {}", choices[0].0, choices[1].0);
    let typed = typed.to_lowercase().replace('_', "-");
    choices.into_iter().find(|(name, _)| *name == typed).map(|(_, value)| value).ok_or(refusal)
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("bad setting {key}: {cause}")]
pub struct SettingError {
    pub key: &'static str,
    pub cause: String,
}

impl Settings {
    /// Reads each key through `value`. A bad one keeps its default and is reported.
    pub fn read(value: impl Fn(&Key) -> Option<OsString>) -> (Self, Vec<SettingError>) {
        let (mut settings, mut errors) = (Self::default(), Vec::new());
        for key in KEYS {
            let given = value(key).unwrap_or_default();
            // Variables that come from a file often end in a space or a carriage return.
            let text = OsStr::from_bytes(given.as_bytes().trim_ascii());
            if !text.is_empty()
                && let Err(cause) = (key.apply)(&mut settings, text)
            {
                errors.push(SettingError { key: key.name, cause });
            }
        }
        if settings.keep_newest && settings.max_size.is_none() {
            settings.keep_newest = false;
            if !errors.iter().any(|error| error.key == "max_size") {
                let cause = "keep-newest needs a max_size".into();
                errors.push(SettingError { key: "when_full", cause });
            }
        }
        if let Output::Collector(_) = settings.output {
            if settings.sink.take() == Some(SinkKind::Mapped) {
                errors
                    .push(SettingError { key: "sink", cause: "a socket cannot be mapped".into() });
            }
            if settings.max_size.take().is_some() {
                settings.keep_newest = false;
                let cause =
                    "the collector owns the file; give the size to nvtx-viewer listen".into();
                errors.push(SettingError { key: "max_size", cause });
            }
        }
        (settings, errors)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pairs: &[(&str, &str)]) -> (Settings, Vec<SettingError>) {
        Settings::read(|key| pairs.iter().find(|pair| pair.0 == key.name).map(|pair| pair.1.into()))
    }

    #[test]
    fn untidy_values_equal_clean_ones() {
        let clean =
            read(&[("max_size", "1MB"), ("when_full", "keep-newest"), ("output", "a.msgpack")]);
        let untidy = read(&[
            ("max_size", " 1 mb\r"),
            ("when_full", "Keep_Newest "),
            ("output", "a.msgpack\r"),
            ("job", " "),
        ]);
        assert_eq!(clean, untidy);
        assert!(clean.0.keep_newest && clean.1.is_empty());
    }

    #[test]
    fn a_bad_value_keeps_the_default_and_is_named() {
        for (key, value) in [
            ("sink", "disk"),
            ("max_size", "12"),
            ("when_full", "keep-newest"),
            ("output", "tcp:nowhere"),
            ("output", "100%"),
        ] {
            let (settings, errors) = read(&[(key, value)]);
            assert_eq!(settings, Settings::default());
            assert_eq!(errors.iter().map(|error| error.key).collect::<Vec<_>>(), [key]);
        }
    }
}
