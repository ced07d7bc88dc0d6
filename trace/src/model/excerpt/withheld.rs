//! What a cut says of settings and warnings, whose text may name what was cut.

use crate::warning::{Code, Warning};
use nvtx_protocol::diagnostic::Diagnostic;

const LEFT_OUT: &str = "left out of this cut";
/// The values of these settings are numbers.
const NUMERIC_SETTINGS: [&str; 5] = ["only_ranks", "capture_count", "delay", "duration", "paused"];

/// The subjects of these warnings hold no text of the user's.
const IN_OUR_OWN_WORDS: [Code; 4] =
    [Code::StrayEnds, Code::NamesGrouped, Code::MissedSamples, Code::NativeFramesMissing];

/// The value that a cut shows for a setting of the recording.
pub fn setting_without_names(setting: &str, value: &str) -> String {
    if NUMERIC_SETTINGS.contains(&setting) { value.into() } else { format!("({LEFT_OUT})") }
}

/// The warning with its code and count, and with its subject only if that is known to name nothing.
pub fn warning_without_names(warning: &Warning) -> Warning {
    let names_nothing = warning.subject.is_empty()
        || warning.code == Diagnostic::OverwrittenChunks.code()
        || IN_OUR_OWN_WORDS.into_iter().any(|code| warning.is(code));
    let subject = if names_nothing {
        warning.subject.clone()
    } else if warning.message() == warning.subject {
        format!("{}, whose cause is {LEFT_OUT}", warning.code)
    } else {
        format!("details are {LEFT_OUT}")
    };
    Warning { subject, ..warning.clone() }
}
