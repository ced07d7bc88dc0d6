//! The kinds of value that settings have, as people type them.

use std::ffi::OsStr;
use std::fmt::Display;
use strum::VariantArray;

const WORD_BYTES: usize = 1024;
const LIST_ITEMS: usize = 256;

pub fn word(text: &OsStr) -> Result<String, String> {
    match text.len() {
        ..=WORD_BYTES => Ok(text.to_string_lossy().into_owned()),
        _ => Err(format!("it is longer than {WORD_BYTES} bytes")),
    }
}

/// Ignores case, and takes `_` for `-`.
pub fn one_of<T: Copy>(text: &OsStr, choices: &[(&str, T)]) -> Result<T, String> {
    let given = word(text)?;
    let wanted = given.to_lowercase().replace('_', "-");
    let found = choices.iter().find(|(name, _)| *name == wanted);
    found.map(|(_, value)| *value).ok_or_else(|| {
        let mut names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        let last = names.pop().unwrap_or_default();
        format!("{given:?} is neither {} nor {last}", names.join(", "))
    })
}

/// As [`one_of`], among the variants of an enum.
pub fn variant<T: VariantArray + Copy + Into<&'static str>>(text: &OsStr) -> Result<T, String> {
    one_of(text, &T::VARIANTS.iter().map(|value| ((*value).into(), *value)).collect::<Vec<_>>())
}

pub fn number(text: &OsStr, least: u64) -> Result<u64, String> {
    let given = word(text)?;
    let parsed = given.parse().ok().filter(|number| *number >= least);
    parsed.ok_or_else(|| format!("{given:?} is not a whole number from {least} up"))
}

pub fn boolean(text: &OsStr) -> Result<bool, String> {
    match word(text)?.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        other => Err(format!("{other:?} is neither true nor false")),
    }
}

pub fn time(text: &OsStr) -> Result<u64, String> {
    crate::units::parse_duration(&text.to_string_lossy()).map_err(|error| error.to_string())
}

/// `3` or `0-7`.
pub fn rank_span(text: &str) -> Result<std::ops::RangeInclusive<u32>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let ends = first.trim().parse().ok().zip(last.trim().parse().ok());
    ends.map(|(first, last)| first..=last)
        .filter(|rank_span| !rank_span.is_empty())
        .ok_or("use a rank such as 3, or a span such as 0-7")
}

/// The items of `annotate` that `all` stands for.
pub const FRAMEWORKS: [&str; 3] = ["torch", "jax", "asgi"];

/// Whether an item of `annotate` names functions, and not a framework.
pub fn is_pattern(item: &str) -> bool {
    item.contains(':')
}

/// A framework, a level of PyTorch's ranges, or `module:function` and perhaps `@domain`.
pub fn annotation(text: &str) -> Result<String, &'static str> {
    const LEVELS: [&str; 3] = ["torch-modules", "torch-ops", "torch-shapes"];
    let level = text.to_lowercase().replace('_', "-");
    let is_name = |name: &str| !name.is_empty() && !name.contains([':', ' ', ',', '/']);
    match text.split('@').next().and_then(|pattern| pattern.split_once(':')) {
        Some((module, function)) if is_name(module) && is_name(function) => {
            Ok(text.replacen(".py:", ":", 1))
        }
        None if FRAMEWORKS.iter().chain(&LEVELS).any(|known| *known == level) => Ok(level),
        _ => {
            Err("use torch, torch-modules, torch-ops, torch-shapes, jax, asgi, or module:function")
        }
    }
}

pub fn domain(text: &str) -> Result<String, String> {
    let is_default = text.eq_ignore_ascii_case(crate::selector::DEFAULT_DOMAIN);
    Ok(if is_default { text.to_lowercase() } else { text.replace("\\,", ",") })
}

fn items<'a, T, E: Display>(
    parts: impl Iterator<Item = &'a str>,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Vec<T>, String> {
    let parts: Vec<_> =
        parts.map(str::trim).filter(|part| !part.is_empty()).take(LIST_ITEMS + 1).collect();
    if parts.len() > LIST_ITEMS {
        return Err(format!("it has more than {LIST_ITEMS} items"));
    }
    parts
        .into_iter()
        .map(|part| parse(part).map_err(|cause| format!("{part:?}: {cause}")))
        .collect()
}

pub fn lines<T, E: Display>(
    text: &OsStr,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Vec<T>, String> {
    items(text.to_string_lossy().lines(), parse)
}

/// Split at line breaks and commas, but not at a comma in braces or after a backslash.
pub fn list<T, E: Display>(
    text: &OsStr,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Vec<T>, String> {
    let (mut escaped, mut in_braces) = (false, false);
    let separates = |character| {
        let is_plain = !escaped;
        escaped = character == '\\' && is_plain;
        in_braces = character == '{' && is_plain || in_braces && !"}\n".contains(character);
        character == '\n' || character == ',' && is_plain && !in_braces
    };
    items(text.to_string_lossy().split(separates), parse)
}

#[cfg(test)]
mod tests {
    #[test]
    fn lists_keep_commas_that_belong_to_an_item() {
        let parsed = super::list(" a, b\\,c ,regex:x{1,3},\r\nd".as_ref(), str::parse::<String>);
        assert_eq!(parsed.unwrap(), ["a", "b\\,c", "regex:x{1,3}", "d"]);
    }
}
