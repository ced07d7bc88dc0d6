//! One event as the file has it.

use super::unread::UnreadFields;
use crate::json::{Cursor, Error, Raw};

/// Keeps sums and differences of times far from overflow.
const LATEST_NS: i128 = 1 << 62;

#[derive(Clone, Copy, Default)]
pub struct Event<'a> {
    /// Zero if it has none.
    pub phase: u8,
    pub name: Raw<'a>,
    pub category: Raw<'a>,
    pub pid: Raw<'a>,
    pub tid: Raw<'a>,
    /// Its `id`, or its `id2`.
    pub id: Raw<'a>,
    /// Keeps equal ids apart.
    pub scope: Raw<'a>,
    /// The flow that comes into it, leaves it, or both.
    pub bind_id: Raw<'a>,
    pub flows_in: bool,
    pub flows_out: bool,
    pub arguments: Raw<'a>,
    pub start_ns: Option<i64>,
    pub length_ns: Option<i64>,
    pub unread: UnreadFields,
}

impl<'a> Event<'a> {
    #[inline]
    pub fn read(cursor: &mut Cursor<'a>) -> Result<Self, Error> {
        let mut event = Self::default();
        cursor.expect(b'{')?;
        while let Some(key) = cursor.key()? {
            let value = cursor.value()?;
            match key.bare() {
                b"ph" => event.phase = value.bare().first().copied().unwrap_or(0),
                b"name" => event.name = value,
                b"cat" => event.category = value,
                b"pid" => event.pid = value,
                b"tid" => event.tid = value,
                b"id" | b"id2" => event.id = value,
                b"scope" => event.scope = value,
                b"bind_id" => event.bind_id = value,
                b"flow_in" => event.flows_in = value.bare() == b"true",
                b"flow_out" => event.flows_out = value.bare() == b"true",
                b"args" if value.has_fields() => event.arguments = value,
                b"ts" => event.start_ns = nanoseconds(value.bare()),
                b"dur" => event.length_ns = nanoseconds(value.bare()).filter(|ns| *ns >= 0),
                other => event.unread.note(other, value),
            }
        }
        Ok(event)
    }
}

/// Converts microseconds digit by digit. At today's Unix time, a float has only quarters of one.
pub fn nanoseconds(text: &[u8]) -> Option<i64> {
    let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let (mut digits, mut exponent, mut is_fraction) = (0_u64, 3_i32, false);
    text.first().filter(|first| first.is_ascii_digit())?;
    for (at, byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' if digits < u64::MAX / 10 => {
                digits = digits * 10 + u64::from(byte - b'0');
                exponent -= i32::from(is_fraction);
            }
            b'0'..=b'9' => exponent += i32::from(!is_fraction),
            b'.' if !is_fraction => is_fraction = true,
            b'e' | b'E' => {
                exponent = exponent.checked_add(Raw(&text[at + 1..]).number()?)?;
                break;
            }
            _ => return None,
        }
    }
    // Nearly every time has at most three decimals, and needs no wide arithmetic.
    if let Some(scale) = usize::try_from(exponent).ok().and_then(|at| [1, 10, 100, 1000].get(at)) {
        let ns = digits.checked_mul(*scale).filter(|ns| i128::from(*ns) < LATEST_NS)?;
        return Some(sign * ns as i64);
    }
    let (digits, scale) = (i128::from(digits), 10_i128.pow(exponent.unsigned_abs().min(30)));
    let ns = if exponent < 0 { (digits + scale / 2) / scale } else { digits.checked_mul(scale)? };
    (ns < LATEST_NS).then_some(sign * ns as i64)
}

#[cfg(test)]
mod tests {
    #[test]
    fn microseconds_convert_exactly() {
        for (text, ns) in [
            ("1712195495896244.123", Some(1_712_195_495_896_244_123)),
            ("1.712195495896244123e15", Some(1_712_195_495_896_244_123)),
            ("0.0385", Some(39)),
            ("12.300000000000000000000001", Some(12_300)),
            ("-5", Some(-5000)),
            ("1E-3", Some(1)),
            ("1e99", None),
            ("", None),
            ("NaN", None),
        ] {
            assert_eq!(super::nanoseconds(text.as_bytes()), ns, "{text}");
        }
    }
}
