//! Finds the values in JSON text, and decodes only those that are asked for.
//!
//! It takes what strict parsers refuse and the PyTorch profiler writes: control characters and
//! broken UTF-8 in strings, and bare words such as `N/A` and `inf`.

use nvtx_protocol::payload::Value;
use std::borrow::Cow;

/// How deep lists and objects may nest inside one value.
pub const DEPTH_LIMIT: u32 = u64::BITS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Error {
    /// The text ends inside the value.
    Incomplete,
    Malformed,
    TooDeep,
}

/// The text of one value. It is empty for one that is absent.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Raw<'a>(pub &'a [u8]);

pub struct Cursor<'a> {
    pub text: &'a [u8],
    pub at: usize,
}

/// The bytes that end a number or a bare word.
const ENDS_WORD: [bool; 256] = {
    let (mut table, ends, mut at) = ([false; 256], b" \t\r\n,:[]{}\"", 0);
    while at < ends.len() {
        table[ends[at] as usize] = true;
        at += 1;
    }
    table
};

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, at: 0 }
    }

    /// Moves past white space, and returns the byte there.
    #[inline(always)]
    pub fn peek(&mut self) -> Result<u8, Error> {
        loop {
            match *self.text.get(self.at).ok_or(Error::Incomplete)? {
                ..=b' ' => self.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    /// Moves past `byte` if it comes next.
    #[inline(always)]
    pub fn take(&mut self, byte: u8) -> Result<bool, Error> {
        let is_next = self.peek()? == byte;
        self.at += usize::from(is_next);
        Ok(is_next)
    }

    #[inline(always)]
    pub fn expect(&mut self, byte: u8) -> Result<(), Error> {
        self.take(byte)?.then_some(()).ok_or(Error::Malformed)
    }

    /// Moves past the rest of a string. Most are short, so it tests eight bytes at a time inline.
    #[inline(always)]
    fn finish_string(&mut self) -> Result<(), Error> {
        const ONES: u64 = u64::MAX / 255;
        let zeros = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
        loop {
            while let Some(bytes) = self.text.get(self.at..).and_then(<[u8]>::first_chunk) {
                let word = u64::from_le_bytes(*bytes);
                let found =
                    zeros(word ^ (ONES * b'"' as u64)) | zeros(word ^ (ONES * b'\\' as u64));
                if found != 0 {
                    self.at += found.trailing_zeros() as usize / 8;
                    break;
                }
                self.at += 8;
            }
            let byte = *self.text.get(self.at).ok_or(Error::Incomplete)?;
            self.at += 1 + usize::from(byte == b'\\');
            if byte == b'"' {
                return Ok(());
            }
        }
    }

    /// Moves past the rest of a list or an object. A damaged bracket must be noticed at once, or
    /// the value would swallow the rest of the file.
    fn finish_brackets(&mut self, first: u8) -> Result<(), Error> {
        let mut depth = 1;
        // A bit for each open bracket, set for an object. The innermost is the lowest.
        let mut objects = u64::from(first == b'{');
        while depth > 0 {
            let byte = *self.text.get(self.at).ok_or(Error::Incomplete)?;
            self.at += 1;
            match byte {
                b'"' => {
                    self.finish_string()?;
                    // Otherwise one stray quote would turn the rest of the file inside out.
                    if !matches!(self.peek()?, b':' | b',' | b']' | b'}') {
                        return Err(Error::Malformed);
                    }
                }
                b'[' | b'{' if depth == DEPTH_LIMIT => return Err(Error::TooDeep),
                b'{' if objects & 1 == 1 && self.follows_comma() => return Err(Error::Malformed),
                b'[' | b'{' => {
                    depth += 1;
                    objects = objects << 1 | u64::from(byte == b'{');
                }
                b']' | b'}' if objects & 1 != u64::from(byte == b'}') => {
                    return Err(Error::Malformed);
                }
                b']' | b'}' => {
                    depth -= 1;
                    objects >>= 1;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Whether a comma comes before the byte that was just read.
    fn follows_comma(&self) -> bool {
        self.text[..self.at - 1].trim_ascii_end().ends_with(b",")
    }

    #[inline(always)]
    pub fn value(&mut self) -> Result<Raw<'a>, Error> {
        let (first, start) = (self.peek()?, self.at);
        self.at += 1;
        match first {
            b'"' => self.finish_string()?,
            b'[' | b'{' => self.finish_brackets(first)?,
            _ => {
                let length = self.text[start..].iter().position(|byte| ENDS_WORD[*byte as usize]);
                self.at = start + length.ok_or(Error::Incomplete)?;
            }
        }
        Ok(Raw(&self.text[start..self.at]))
    }

    /// The next key of an object, with the cursor left at its value. `None` at the object's end.
    #[inline(always)]
    pub fn key(&mut self) -> Result<Option<Raw<'a>>, Error> {
        self.take(b',')?;
        if self.take(b'}')? {
            return Ok(None);
        }
        self.expect(b'"')?;
        let start = self.at - 1;
        self.finish_string()?;
        let key = Raw(&self.text[start..self.at]);
        self.expect(b':').map(|()| Some(key))
    }
}

impl<'a> Raw<'a> {
    /// Without the quotes of a string, whose escapes stay as they are.
    #[inline(always)]
    pub fn bare(self) -> &'a [u8] {
        match self.0 {
            [b'"', inside @ .., b'"'] => inside,
            b"null" => &[],
            other => other,
        }
    }

    /// What a string says, or any other value as it is written.
    #[inline]
    pub fn bytes(self) -> Cow<'a, [u8]> {
        let unescaped = memchr::memchr(b'\\', self.0)
            .and_then(|_| serde_json::from_slice::<String>(self.0).ok());
        unescaped.map_or(self.bare().into(), |text| text.into_bytes().into())
    }

    pub fn text(self) -> String {
        String::from_utf8_lossy(&self.bytes()).into()
    }

    /// A number, in quotes or not. An integer may end in `.0`, as one does that went through pandas.
    pub fn number<T: std::str::FromStr>(self) -> Option<T> {
        self.as_written().or_else(|| Self(self.bare().strip_suffix(b".0")?).as_written())
    }

    /// Like [`Self::number`], but `3.0` is no integer.
    pub fn as_written<T: std::str::FromStr>(self) -> Option<T> {
        str::from_utf8(self.bare()).ok()?.parse().ok()
    }

    /// Whether it is an object with something in it.
    #[inline]
    pub fn has_fields(self) -> bool {
        let mut cursor = Cursor::new(self.0);
        cursor.expect(b'{').is_ok() && cursor.peek() == Ok(b'"')
    }

    /// An object's keys and values. Several objects in a row count as one.
    pub fn fields(self) -> impl Iterator<Item = (Raw<'a>, Raw<'a>)> {
        let mut cursor = Cursor::new(self.0);
        let mut is_open = cursor.expect(b'{').is_ok();
        std::iter::from_fn(move || {
            while is_open {
                match cursor.key().ok()? {
                    Some(key) => return Some((key, cursor.value().ok()?)),
                    None => is_open = cursor.expect(b'{').is_ok(),
                }
            }
            None
        })
    }

    pub fn field(self, name: &str) -> Self {
        let found = self.fields().find(|(key, _)| key.bare() == name.as_bytes());
        found.map_or(Self::default(), |(_, value)| value)
    }

    /// The values of a list.
    pub fn items(self) -> impl Iterator<Item = Raw<'a>> {
        let mut cursor = Cursor::new(self.0);
        let is_list = cursor.expect(b'[').is_ok();
        std::iter::from_fn(move || {
            cursor.take(b',').ok()?;
            cursor.value().ok().filter(|value| is_list && !value.0.is_empty())
        })
    }

    pub fn decoded(self) -> Value {
        self.decoded_to(DEPTH_LIMIT)
    }

    fn decoded_to(self, depth: u32) -> Value {
        let inner = |value: Self| value.decoded_to(depth - 1);
        match self.0 {
            _ if depth == 0 => Value::Text(self.text()),
            [] | b"null" => Value::Null,
            [b'{', ..] => Value::Fields(
                self.fields().map(|(key, value)| (key.text().into(), inner(value))).collect(),
            ),
            [b'[', ..] => Value::List(self.items().map(inner).collect()),
            [b'"', ..] => Value::Text(self.text()),
            _ => (self.as_written().map(Value::Integer))
                .or_else(|| self.number().map(Value::Float))
                .unwrap_or_else(|| Value::Text(self.text())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_pytorch_profiler_writes_is_read() {
        let text = b"{\"a\": N/A, \"b\\n\": \"x\ty\xff\", \"c\": [1, inf, {\"d\": \"\\\"\"}], \"e\": ,} {\"f\": -2.5}";
        let expected = "{a: N/A, b\n: x\ty\u{fffd}, c: [1, inf, {d: \"}], e: null, f: -2.5}";
        assert_eq!(Raw(text).decoded().to_string(), expected);
    }

    #[test]
    fn a_value_that_is_cut_anywhere_is_incomplete() {
        let text = br#"{"name": "a long name with \\ and \" in it", "list": [1, [2]], "n": 12}"#;
        for length in 0..text.len() {
            assert_eq!(Cursor::new(&text[..length]).value().err(), Some(Error::Incomplete));
        }
        assert!(Cursor::new(text).value().is_ok_and(|value| value.0 == text));
    }
}
