//! Remembers which site a call's raw arguments led to, so that a repeat needs no hashing of
//! text and no checking of handles. The text itself is still compared on every call.

use super::sites::Found;
use crate::event::{Call, Form, Identity, Message};
use crate::os::text_blocks::{Block, blocks_of};
use nvtx_headers::WideChar;
use nvtx_protocol::site::Kind;

const FEWEST_ENTRIES: usize = 16;
const MOST_ENTRIES: usize = 4096;
/// Also ends the refilling for callers that put ever-changing names in one buffer.
const MOST_BLOCKS: usize = 4096;
const MANY_ENTRIES: usize = 100;
const UNUSED: u8 = 0;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Entry {
    identity: Identity,
    site: Found,
    first_block: u16,
    end_block: u16,
    /// The kind of event and the form of call.
    tag: u8,
}

impl Entry {
    #[inline(always)]
    fn is_for(&self, tag: u8, form: Form, identity: &Identity) -> bool {
        self.tag == tag
            && match form {
                Form::Attributes | Form::Extended => self.identity == *identity,
                Form::Narrow | Form::Wide => self.identity.message == identity.message,
            }
    }
}

#[derive(Default)]
pub struct Memo {
    /// A call is in its slot or the one beside it. The length is a power of two, or zero.
    entries: Vec<Entry>,
    mask: usize,
    blocks: Vec<Block>,
    filled: usize,
}

#[inline(always)]
fn tag(kind: Kind, form: Form) -> u8 {
    1 + kind as u8 + 3 * form as u8
}

impl Memo {
    #[inline(always)]
    fn slot(&self, tag: u8, identity: &Identity) -> usize {
        let mixed = (identity.message as u64 ^ u64::from(identity.color) << 32)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
        ((mixed >> 48) as usize + usize::from(tag)) & self.mask
    }

    #[inline(always)]
    pub fn recall<'a, C: Call<'a>>(
        &self,
        kind: Kind,
        call: C,
        identity: &Identity,
    ) -> Option<&Found> {
        let tag = tag(kind, C::FORM);
        let slot = self.slot(tag, identity);
        let mut entry = self.entries.get(slot)?;
        if !entry.is_for(tag, C::FORM, identity) {
            entry = self.entries.get(slot ^ 1)?;
            if !entry.is_for(tag, C::FORM, identity) {
                return None;
            }
        }
        if matches!(C::FORM, Form::Attributes | Form::Extended) && entry.end_block == 0 {
            return Some(&entry.site);
        }
        let blocks = self.blocks.get(entry.first_block.into()..entry.end_block.into())?;
        call.still_has_text(identity, blocks).then_some(&entry.site)
    }

    #[inline(never)]
    pub fn remember(
        &mut self,
        kind: Kind,
        form: Form,
        identity: Identity,
        message: Message,
        site: Found,
    ) {
        let (text, terminator) = match message {
            Message::Narrow(text) => (text, 1),
            Message::Wide(text) => (text, size_of::<WideChar>()),
            Message::None | Message::Registered(_) => (&[][..], 0),
        };
        if self.filled * 4 >= self.entries.len() && self.entries.len() < MOST_ENTRIES {
            self.grow();
        }
        let (mut first_block, mut end_block) = (0, 0);
        if terminator > 0 {
            let blocks = blocks_of(text, terminator);
            if self.blocks.len() + blocks.len() > MOST_BLOCKS
                || self.blocks.try_reserve(blocks.len()).is_err()
            {
                return;
            }
            first_block = self.blocks.len() as u16;
            self.blocks.extend(blocks);
            end_block = self.blocks.len() as u16;
        }
        let (tag, slot) = (tag(kind, form), self.slot(tag(kind, form), &identity));
        let is_taken = |entry: &Entry| entry.tag != UNUSED && !entry.is_for(tag, form, &identity);
        let slot = slot ^ usize::from(self.entries.get(slot).is_some_and(is_taken));
        if let Some(entry) = self.entries.get_mut(slot) {
            self.filled +=
                usize::from(entry.tag == UNUSED || entry.identity.message != identity.message);
            *entry = Entry { identity, site, first_block, end_block, tag };
        }
    }

    fn grow(&mut self) {
        let length = (self.entries.len() * 4).clamp(FEWEST_ENTRIES, MOST_ENTRIES);
        if self.entries.try_reserve_exact(length - self.entries.len()).is_ok() {
            self.clear();
            self.entries.resize(length, Entry::default());
            self.mask = length - 1;
        }
    }

    pub fn holds_many(&self) -> bool {
        self.filled >= MANY_ENTRIES
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.filled) > 0 {
            self.entries.iter_mut().for_each(|entry| entry.tag = UNUSED);
        }
        self.blocks.clear();
    }
}
