//! Copies a library's unwind tables and exported symbols out of a process that has loaded it.
//!
//! This serves where there is no file to read: for the vdso, and for a library that was deleted.

use super::memory::Memory;
use object::LittleEndian as Le;
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Sym64};
use object::read::elf::{Dyn, GnuHashTable, ProgramHeader};
use std::ops::Range;
use std::sync::Arc;

/// No more than this is copied of any one table.
const LARGEST_TABLE: u64 = 64 << 20;

#[derive(Clone)]
pub struct Section {
    pub addresses: Range<u64>,
    pub bytes: Arc<[u8]>,
}

/// Addresses here are those of the file, before the loader added `bias` to them.
struct LoadedImage<'a> {
    memory: &'a Memory,
    headers: &'a [ProgramHeader64<Le>],
    bias: u64,
}

/// The sections that can be had, under the names that they have in a file. The start of the file
/// lies at `base` in the process.
pub fn copy_sections(
    memory: &Memory,
    base: u64,
    headers: &[ProgramHeader64<Le>],
) -> Option<Vec<(&'static str, Section)>> {
    let first = headers.iter().find(|header| header.p_type(Le) == elf::PT_LOAD)?;
    let bias = base.wrapping_add(first.p_offset(Le)).wrapping_sub(first.p_vaddr(Le));
    let image = LoadedImage { memory, headers, bias };
    Some(image.unwind_tables().into_iter().chain(image.symbols()).flatten().collect())
}

impl LoadedImage<'_> {
    /// At most `most` bytes, and none past the end of their segment.
    fn copy(&self, start: u64, most: u64) -> Option<Section> {
        let loaded = self.headers.iter().filter(|header| header.p_type(Le) == elf::PT_LOAD);
        let segment = loaded
            .map(|header| {
                header.p_vaddr(Le)..header.p_vaddr(Le).saturating_add(header.p_filesz(Le))
            })
            .find(|span| span.contains(&start))?;
        let length = most.min(segment.end - start).min(LARGEST_TABLE);
        let bytes = self.memory.bytes(start.wrapping_add(self.bias), length as usize)?;
        Some(Section { addresses: start..start + length, bytes: bytes.into() })
    }

    fn segment(&self, kind: u32) -> Option<Section> {
        let header = self.headers.iter().find(|header| header.p_type(Le) == kind)?;
        self.copy(header.p_vaddr(Le), header.p_filesz(Le))
    }

    fn unwind_tables(&self) -> Option<[(&'static str, Section); 2]> {
        let index = self.segment(elf::PT_GNU_EH_FRAME)?;
        let bases = gimli::BaseAddresses::default().set_eh_frame_hdr(index.addresses.start);
        let parsed = gimli::EhFrameHdr::new(&index.bytes, gimli::LittleEndian).parse(&bases, 8);
        let frames = self.copy(parsed.ok()?.eh_frame_ptr().direct().ok()?, LARGEST_TABLE)?;
        Some([(".eh_frame", frames), (".eh_frame_hdr", index)])
    }

    fn symbols(&self) -> Option<[(&'static str, Section); 2]> {
        let dynamic = self.segment(elf::PT_DYNAMIC)?;
        let entries = object::slice_from_all_bytes::<Dyn64<Le>>(&dynamic.bytes).ok()?;
        let value = |tag| Some(entries.iter().find(|entry| entry.d_tag(Le) == tag)?.d_val(Le));
        // glibc adds the bias to these addresses in place. The kernel and musl do not.
        let address = |tag| value(tag).map(|found| found.checked_sub(self.bias).unwrap_or(found));
        // Only the hash table tells how many symbols there are.
        let count = match address(elf::DT_HASH) {
            Some(table) => u32::from_le_bytes(*self.copy(table, 8)?.bytes.last_chunk()?),
            None => {
                let table = self.copy(address(elf::DT_GNU_HASH)?, LARGEST_TABLE)?;
                let table = GnuHashTable::<FileHeader64<Le>>::parse(Le, &table.bytes).ok()?;
                table.symbol_table_length(Le)?
            }
        };
        let bytes = u64::from(count) * size_of::<Sym64<Le>>() as u64;
        Some([
            (".dynsym", self.copy(address(elf::DT_SYMTAB)?, bytes)?),
            (".dynstr", self.copy(address(elf::DT_STRTAB)?, value(elf::DT_STRSZ)?)?),
        ])
    }
}
