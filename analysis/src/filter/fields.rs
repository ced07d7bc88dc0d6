//! Chooses and groups events by the fields of their payloads.

use itertools::Itertools;
use nvtx_settings::units::parse_size;
use nvtx_trace::protocol::payload::Value;
use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

const OPERATOR_SIGNS: [char; 4] = ['=', '!', '<', '>'];
const NOT_EQUAL: &[Ordering] = &[Less, Greater];

/// Finds the payload field that `path` names: in any letter case, with or without its ` [unit]`, or
/// as `outer.inner`. A payload that is one number is called `value`.
pub fn field<'a>(payload: &'a Value, path: &str) -> Option<(&'a str, &'a Value)> {
    let Value::Fields(fields) = payload else {
        return path.eq_ignore_ascii_case("value").then_some(("value", payload));
    };
    let is_named = |name: &str, wanted: &str| {
        let without_unit = name.split(" [").next().unwrap_or(name);
        name.eq_ignore_ascii_case(wanted) || without_unit.eq_ignore_ascii_case(wanted)
    };
    let named = |wanted| fields.iter().find(|(name, _)| is_named(name, wanted));
    if let Some((name, value)) = named(path) {
        return Some((name, value));
    }
    let (outer, inner) = path.split_once('.')?;
    field(&named(outer)?.1, inner)
}

/// A test of a payload field from `--where`, such as `bytes>=1MB`.
#[derive(Clone, Debug)]
pub struct Condition {
    /// The condition as the user typed it.
    source: String,
    pub field: String,
    /// How a field that passes may compare with the operand.
    accepts: &'static [Ordering],
    /// The operand, and what it is as a number.
    text: String,
    number: Option<Value>,
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        let usage = || "write FIELD=VALUE, or use != < <= > >=".to_owned();
        let (field, rest) = source.split_at(source.find(OPERATOR_SIGNS).ok_or_else(usage)?);
        let text = rest.trim_start_matches(OPERATOR_SIGNS);
        let accepts: &[Ordering] = match &rest[..rest.len() - text.len()] {
            _ if field.trim().is_empty() => return Err(usage()),
            "=" | "==" => &[Equal],
            "!=" => NOT_EQUAL,
            "<" => &[Less],
            "<=" => &[Less, Equal],
            ">" => &[Greater],
            ">=" => &[Greater, Equal],
            _ => return Err(usage()),
        };
        let text = text.trim().to_owned();
        let size = parse_size(&text).ok().map(|bytes| Value::Integer(bytes.into()));
        let number = text.parse().map(Value::Integer).or(text.parse().map(Value::Float));
        let number = number.ok().or(size);
        if number.is_none() && accepts != [Equal] && accepts != NOT_EQUAL {
            return Err(format!("{text:?} is not a number or a size"));
        }
        Ok(Self { source: source.into(), field: field.trim().into(), accepts, text, number })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.source)
    }
}

impl Condition {
    pub fn holds_for(&self, value: &Value) -> bool {
        let float = |value: &Value| Some(value.number()?.as_f64());
        let order = match (value, &self.number) {
            (Value::Integer(found), Some(Value::Integer(wanted))) => Some(found.cmp(wanted)),
            (Value::Text(text), _) => text.trim().eq_ignore_ascii_case(&self.text).then_some(Equal),
            (_, Some(wanted)) => {
                float(value).zip(float(wanted)).and_then(|(a, b)| a.partial_cmp(&b))
            }
            (_, None) => None,
        };
        // Values that have no order are only unequal.
        order.map_or(self.accepts == NOT_EQUAL, |order| self.accepts.contains(&order))
    }
}

/// An event's name, followed by the fields by which it is grouped: `copy (bytes = 8)`.
pub fn with_fields(name: &str, fields: &[(Arc<str>, Value)]) -> String {
    let mut fields = fields.iter().map(|(field, value)| format!("{field} = {value}"));
    format!("{name} ({})", fields.join(", "))
}
