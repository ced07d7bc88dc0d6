//! Where each version of CPython keeps what we read. The numbers are offsets in its structs.

use super::super::memory::{Memory, word_in};

#[derive(Clone, Copy)]
pub struct Layout {
    pub minor: u8,
    pub is_free_threaded: bool,
    /// In the runtime, and in an interpreter.
    pub first_interpreter: u64,
    pub first_thread: u64,
    /// In a thread's state. From 3.11 to 3.12, `frame` leads to a struct on the C stack.
    pub next_thread: u64,
    pub frame: u64,
    pub pthread: u64,
    /// In a frame.
    pub caller: u64,
    pub code: u64,
    pub instruction: u64,
    pub variables: u64,
    pub owner: u64,
    /// In a code object.
    pub file: u64,
    pub qualified_name: u64,
    pub line_table: u64,
    pub first_line: u64,
    pub instructions: u64,
    /// The size of every object's header, and of that of a string in ASCII.
    pub object_bytes: u64,
    pub ascii_bytes: u64,
    /// In an interpreter.
    pub next_interpreter: u64,
    /// Without the GIL, from 3.14, each thread runs its own copy of the instructions. These are the
    /// copy's number in a frame, and the list of copies in a code object. Elsewhere both are zero.
    pub copy_number: u64,
    pub copies: u64,
}

/// The fields of [`Layout`] in their order. From 3.13 on, they are instead the places of those offsets
/// in the table that the runtime begins with, since they vary by build, or zero if it has none.
#[rustfmt::skip]
const VERSIONS: [(u8, [u64; 20]); 7] = [
    (9,  [32, 8,  8,   24,  176, 24,  32,  104, 360, 0,   104, 112, 120, 40,  0,   16,  48,  0,  0,   0]),
    (10, [32, 8,  8,   24,  176, 24,  32,  96,  352, 0,   104, 112, 120, 40,  0,   16,  48,  0,  0,   0]),
    (11, [40, 16, 8,   56,  152, 48,  32,  56,  72,  68,  112, 128, 136, 72,  184, 16,  48,  0,  0,   0]),
    (12, [40, 72, 8,   56,  136, 8,   0,   56,  72,  70,  112, 128, 136, 68,  192, 16,  40,  0,  0,   0]),
    (13, [40, 72, 168, 184, 192, 232, 240, 248, 256, 264, 280, 296, 304, 312, 344, 352, 560, 64, 0,   0]),
    (14, [40, 72, 192, 208, 216, 256, 264, 272, 280, 288, 320, 336, 344, 352, 384, 400, 640, 64, 304, 392]),
    (15, [40, 72, 192, 208, 240, 320, 328, 336, 344, 352, 384, 400, 408, 416, 448, 464, 736, 64, 368, 456]),
];
const LARGEST_OFFSET: u64 = 1 << 20;

impl Layout {
    /// `None` for a version that is not known.
    pub fn of(minor: u8, memory: &Memory, runtime: u64) -> Option<Self> {
        let (mut offsets, mut is_free_threaded) =
            (VERSIONS.iter().find(|(own, _)| *own == minor)?.1, false);
        if minor >= 13 {
            let table =
                memory.bytes(runtime, 1024).filter(|table| table.starts_with(b"xdebugpy"))?;
            is_free_threaded = word_in(&table, 16)? != 0;
            for offset in offsets.iter_mut().filter(|place| **place != 0) {
                *offset = word_in(&table, *offset).filter(|offset| *offset < LARGEST_OFFSET)?;
            }
        }
        let [first_interpreter, first_thread, next_thread, frame, pthread, rest @ ..] = offsets;
        let [caller, code, instruction, variables, owner, rest @ ..] = rest;
        let [file, qualified_name, line_table, first_line, instructions, rest @ ..] = rest;
        let [object_bytes, ascii_bytes, next_interpreter, copy_number, copies] = rest;
        Some(Self {
            minor,
            is_free_threaded,
            first_interpreter,
            first_thread,
            next_thread,
            frame,
            pthread,
            caller,
            code,
            instruction,
            variables,
            owner,
            file,
            qualified_name,
            line_table,
            first_line,
            instructions,
            object_bytes,
            ascii_bytes,
            next_interpreter,
            copy_number,
            copies,
        })
    }
}
