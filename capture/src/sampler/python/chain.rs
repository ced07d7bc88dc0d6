//! Follows the chain of a thread's frames, which may change as it is read. So it is read twice, and
//! only what both readings share counts.

use super::super::memory::{Memory, int_in, word_in};
use super::layout::Layout;

/// Of a deeper stack, the innermost are kept.
const MOST_FRAMES: usize = 2048;
const MOST_READINGS: usize = 24;
/// So many times in a row, a reading must agree with the one before for a new root to be believed.
const NEW_ROOT_AGREEMENTS: usize = 3;
const PAGE_BYTES: u64 = 4096;
/// From 3.12, a frame with this owner or a later one only marks a call from C.
const ENTRY_OWNER: u8 = 3;

#[derive(Clone, Copy)]
pub struct RawFrame {
    address: u64,
    pub code: u64,
    pub instruction: u64,
    /// Which copy of the code's instructions it runs. Zero is the one inside the code object.
    pub copy_number: u32,
    /// Set on the outermost frame of an activation.
    pub entry: Option<Option<u64>>,
}

pub struct Chain {
    /// The outermost first.
    pub frames: Vec<RawFrame>,
    /// There are more frames outside the first.
    pub is_cut: bool,
}

/// A thread's state in one interpreter.
pub struct ThreadState {
    pub address: u64,
    /// The address of the outermost frame, in the last stack that was whole.
    pub root: u64,
}

/// Before 3.11, a frame that has just returned has no caller, and so looks like a root. This gives the
/// place of the byte that tells them apart, and its value in a frame that is being run.
fn executing_mark(layout: &Layout) -> Option<(u64, u8)> {
    match layout.minor {
        9 => Some((116, 1)),
        10 => Some((108, 0)),
        _ => None,
    }
}

impl Chain {
    /// `None` if the stack is torn.
    fn read(layout: &Layout, memory: &Memory, state: u64) -> Option<Self> {
        // From 3.10 to 3.12, each activation has a struct on the C stack that leads to the one before.
        let mut on_c_stack = match layout.minor {
            10 => memory.field(state, 48),
            11 | 12 => memory.field(state, layout.frame),
            _ => None,
        };
        let mut address = match layout.minor {
            11 => memory.field(on_c_stack?, 8),
            12 => memory.field(on_c_stack?, 0),
            _ => memory.field(state, layout.frame),
        }?;
        let mut frames = Vec::<RawFrame>::new();
        let mut page = (0, Vec::new());
        let mark = executing_mark(layout);
        let last_field = layout.instruction.max(layout.owner).max(layout.copy_number);
        let length = last_field.max(mark.map_or(0, |(offset, _)| offset)) + 8;
        for _ in 0..MOST_FRAMES {
            if address == 0 {
                break;
            }
            // From 3.11 on, a frame's callers mostly lie just before it.
            if !(page.0..=(page.0 + page.1.len() as u64).saturating_sub(length)).contains(&address)
                || page.1.is_empty()
            {
                let start = address - if layout.minor >= 11 { address % PAGE_BYTES } else { 0 };
                page = (start, memory.bytes(start, (address - start + length) as usize)?);
            }
            let bytes = &page.1[(address - page.0) as usize..];
            let code = word_in(bytes, layout.code)? & !3;
            let owner = bytes[layout.owner as usize];
            let instruction = word_in(bytes, layout.instruction)?;
            if layout.minor >= 12 && owner >= ENTRY_OWNER {
                frames
                    .last_mut()
                    .into_iter()
                    .for_each(|inner| _ = inner.entry.get_or_insert(Some(address)));
            } else {
                let is_entry = layout.minor <= 10 || layout.minor == 11 && owner != 0;
                frames.push(RawFrame {
                    address,
                    code,
                    instruction,
                    copy_number: match layout.copy_number {
                        0 => 0,
                        offset => int_in(bytes, offset)? as u32,
                    },
                    entry: is_entry.then_some(on_c_stack),
                });
                if is_entry && let Some(inner) = on_c_stack {
                    on_c_stack =
                        Some(memory.field(inner, if layout.minor == 10 { 8 } else { 16 })?);
                }
            }
            address = word_in(bytes, layout.caller)?;
            if address == 0 && mark.is_some_and(|(offset, value)| bytes[offset as usize] != value) {
                return None;
            }
        }
        frames.reverse();
        let is_cut = address != 0;
        let has_root = frames.first().is_none_or(|root| root.entry.is_some());
        (is_cut || has_root).then_some(Self { frames, is_cut })
    }

    fn root(&self) -> u64 {
        self.frames.first().map_or(0, |root| root.address)
    }

    /// Two cut readings of different depths begin at different frames. This drops what lies outside
    /// the first frame of `other`.
    fn align_to(&mut self, other: &Self) {
        let start = self.frames.iter().position(|frame| frame.address == other.root());
        self.frames.drain(..start.unwrap_or(0));
    }

    /// How many of the outer frames are the same in both.
    fn shared_with(&mut self, other: &mut Self) -> usize {
        if self.is_cut || other.is_cut {
            self.align_to(other);
            other.align_to(self);
            self.is_cut = true;
        }
        let is_same = |(a, b): &(&RawFrame, &RawFrame)| a.address == b.address && a.code == b.code;
        self.frames.iter().zip(&other.frames).take_while(is_same).count()
    }
}

impl ThreadState {
    /// `None` if no two readings agree.
    pub fn steady_chain(&mut self, layout: &Layout, memory: &Memory) -> Option<Chain> {
        // A torn reading may end at a false root. So those that end at the known one are compared
        // with each other, whatever comes between them.
        let mut at_known_root = None::<Chain>;
        let mut elsewhere = None::<Chain>;
        let mut agreements = 0;
        for _ in 0..MOST_READINGS {
            let Some(mut chain) = Chain::read(layout, memory, self.address) else { continue };
            let has_known_root = chain.root() == self.root && !chain.is_cut;
            let earlier = if has_known_root { &mut at_known_root } else { &mut elsewhere };
            let shared = earlier.as_mut().map(|earlier| chain.shared_with(earlier));
            match shared.filter(|shared| *shared > 0 || chain.frames.is_empty()) {
                Some(shared) => {
                    agreements += 1;
                    if has_known_root || chain.is_cut || agreements == NEW_ROOT_AGREEMENTS {
                        self.root = if chain.is_cut { self.root } else { chain.root() };
                        chain.frames.truncate(shared);
                        return Some(chain);
                    }
                }
                None => agreements = 0,
            }
            *earlier = Some(chain);
        }
        None
    }
}
