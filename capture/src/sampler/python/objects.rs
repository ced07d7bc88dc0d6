//! Reads strings, code objects and a thread's name out of a running interpreter.

use super::super::memory::{Memory, int_in, word_in};
use super::layout::Layout;
use nvtx_trace::protocol::sampling::Function;
use std::sync::Arc;

const LONGEST_TEXT: u64 = 1024;
const LONGEST_TABLE: u64 = 1 << 20;
const MOST_ATTRIBUTES: u64 = 64;

pub struct Objects<'a> {
    pub memory: &'a Memory,
    pub layout: &'a Layout,
}

pub struct CodeObject {
    pub function: Arc<Function>,
    pub first_line: i32,
    pub line_table: Vec<u8>,
}

impl CodeObject {
    /// From 3.13, CPython puts a frame of its own under a constructor's, to check what it returns.
    pub fn is_shim(&self) -> bool {
        self.function.name == "__init__" && self.function.file.as_deref() == Some("__init__")
    }
}

/// The dotted name of a file's module, and whether it is one of Python's own.
fn module_of(file: &str) -> (String, bool) {
    if let Some(frozen) = file.strip_prefix("<frozen ") {
        return (frozen.trim_end_matches('>').into(), true);
    }
    let installed = file.rsplit_once("-packages/").map(|(_, path)| path);
    let own = || Some(file.rsplit_once("/lib/python3")?.1.split_once('/')?.1);
    let path = installed.or_else(own).or(file.rsplit('/').next()).unwrap_or(file);
    let dotted = path.trim_end_matches(".py").trim_end_matches("/__init__").replace('/', ".");
    (dotted, installed.is_none() && own().is_some())
}

impl Objects<'_> {
    fn text(&self, address: u64) -> Option<String> {
        let Layout { object_bytes, ascii_bytes, minor, is_free_threaded, .. } = *self.layout;
        let head = self.memory.bytes(address, ascii_bytes as usize)?;
        // The bits after those that say whether it is interned, which without the GIL are a byte.
        let flags = int_in(&head, object_bytes + 16)?
            >> if is_free_threaded && minor >= 14 { 8 } else { 2 };
        let (width, is_compact, is_ascii) = ((flags & 7) as usize, flags & 8 != 0, flags & 16 != 0);
        let length =
            word_in(&head, object_bytes).filter(|_| is_compact && [1, 2, 4].contains(&width))?;
        let start = address
            + ascii_bytes
            + if is_ascii {
                0
            } else if minor < 12 {
                24
            } else {
                16
            };
        let bytes = self.memory.bytes(start, length.min(LONGEST_TEXT) as usize * width)?;
        let letter = |unit: &[u8]| {
            char::from_u32(unit.iter().rev().fold(0, |code, byte| code << 8 | u32::from(*byte)))
        };
        Some(
            bytes
                .chunks(width)
                .map(|unit| letter(unit).unwrap_or(char::REPLACEMENT_CHARACTER))
                .collect(),
        )
    }

    /// `head` is the start of the object, up to its table of lines.
    pub fn code(&self, head: &[u8]) -> Option<CodeObject> {
        let layout = self.layout;
        let (file, qualified) = (
            self.text(word_in(head, layout.file)?)?,
            self.text(word_in(head, layout.qualified_name)?)?,
        );
        let (scope, name) = qualified
            .rsplit_once('.')
            .map_or((None, &*qualified), |(scope, name)| (Some(scope), name));
        let (table, (module, is_system)) = (word_in(head, layout.line_table)?, module_of(&file));
        let length = self
            .memory
            .field(table, layout.object_bytes)
            .filter(|length| *length < LONGEST_TABLE)?;
        let scope = scope.map(|scope| scope.replace(".<locals>", ""));
        Some(CodeObject {
            function: Arc::new(Function {
                name: name.into(),
                module,
                file: Some(file),
                scope,
                is_system,
            }),
            first_line: int_in(head, layout.first_line)?,
            line_table: self.memory.bytes(table + layout.object_bytes + 16, length as usize)?,
        })
    }

    /// An object's table of attribute names, and the array of their values if that lies apart.
    fn attributes(&self, object: u64) -> Option<(u64, u64)> {
        let (memory, minor) = (self.memory, self.layout.minor);
        let (class, before) =
            (memory.field(object, 8)?, |bytes| memory.word(object.checked_sub(bytes)?));
        let values_at = if minor >= 13 { 8 } else { 0 };
        let (dictionary, own_values) = match minor {
            ..=10 => (memory.field(object, memory.field(class, 288)?)?, 0),
            11 => (before(24)?, before(32)?),
            12 => before(24)
                .map(|either| if either & 1 == 1 { (0, either + 1) } else { (either, 0) })?,
            _ => (before(24)?, object + 16),
        };
        if dictionary == 0 {
            let shared_names_at = match minor {
                11 => 872,
                ..=14 => 880,
                _ => 888,
            };
            return Some((memory.field(class, shared_names_at)?, own_values + values_at));
        }
        let values = memory.field(dictionary, 40)?;
        Some((
            memory.field(dictionary, 32)?,
            if values == 0 { 0 } else { values.checked_add(values_at)? },
        ))
    }

    /// The `_name` of a `threading.Thread`.
    pub fn thread_name(&self, object: u64) -> Option<String> {
        let (names, values) = self.attributes(object).filter(|_| !self.layout.is_free_threaded)?;
        let head = self.memory.bytes(names, 40)?;
        // Each entry is a name and a value, and in a general table, first a hash.
        let (count, first, hash_bytes) = match self.layout.minor {
            ..=10 => {
                (word_in(&head, 32)?, 40 + word_in(&head, 8).filter(|slots| *slots <= 128)?, 8)
            }
            _ => (
                word_in(&head, 24)?,
                32 + (1 << head[9].min(16)),
                if head[10] == 0 { 8 } else { 0 },
            ),
        };
        let entry = |index: u64| names + first + index * (16 + hash_bytes) + hash_bytes;
        let is_it = |index: &u64| {
            self.memory.word(entry(*index)).and_then(|name| self.text(name)).as_deref()
                == Some("_name")
        };
        let index = (0..count.min(MOST_ATTRIBUTES)).find(is_it)?;
        self.text(if values == 0 {
            self.memory.field(entry(index), 8)
        } else {
            self.memory.field(values, 8 * index)
        }?)
    }
}
