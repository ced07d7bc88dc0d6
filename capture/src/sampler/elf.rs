//! The parts of a program or library that sampling needs.
//!
//! They are read and not mapped, since a build may rewrite the file meanwhile.

use super::loaded_image::{Section, copy_sections};
use super::memory::Memory;
use gimli::UnwindSection;
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{CompressedData, CompressionFormat, LittleEndian as Le, ReadCache};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

/// The start of a file, which is loaded as it is and holds its headers.
pub const HEAD_BYTES: usize = 4096;
/// A larger section is left unread, and its lines unknown.
const LARGEST_SECTION: u64 = 1 << 30;
const SYSTEM_FILES: [&str; 11] = [
    "libc.so",
    "libc-2",
    "libpthread",
    "libm.so",
    "librt",
    "ld-linux",
    "libstdc++",
    "libgcc_s",
    "[vdso]",
    "libpython3",
    "python3",
];

pub struct Elf {
    pub name: String,
    /// It is the C runtime, or a part of Python itself.
    pub is_system: bool,
    sections: Sections,
    /// Each loaded segment's span in the file, and its address.
    segments: Vec<(Range<u64>, u64)>,
    /// `.eh_frame` and `.eh_frame_hdr`.
    unwind_tables: OnceLock<[Option<Section>; 2]>,
}

enum Sections {
    InFile(File, Vec<(Vec<u8>, SectionHeader64<Le>)>),
    /// From the memory of a process.
    Copied(Vec<(&'static str, Section)>),
}

pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub addresses: Range<u64>,
    pub is_function: bool,
}

fn read_section(file: &File, header: &SectionHeader64<Le>) -> Option<Section> {
    let (offset, size) = header.file_range(Le).filter(|(_, size)| *size <= LARGEST_SECTION)?;
    let mut bytes = Arc::from_iter(std::iter::repeat_n(0, size as usize));
    file.read_exact_at(Arc::get_mut(&mut bytes)?, offset).ok()?;
    if header.sh_flags(Le) & u64::from(elf::SHF_COMPRESSED) != 0 {
        let (how, data) = object::from_bytes::<elf::CompressionHeader64<Le>>(&bytes).ok()?;
        let is_zlib = how.ch_type.get(Le) == elf::ELFCOMPRESS_ZLIB;
        let format = if is_zlib { CompressionFormat::Zlib } else { CompressionFormat::Zstandard };
        let uncompressed_size =
            Some(how.ch_size.get(Le)).filter(|size| *size <= LARGEST_SECTION)?;
        bytes = CompressedData { format, data, uncompressed_size }.decompress().ok()?.into();
    }
    Some(Section { addresses: header.sh_addr(Le)..header.sh_addr(Le).saturating_add(size), bytes })
}

impl Elf {
    fn new(path: &str, headers: &[ProgramHeader64<Le>], sections: Sections) -> Self {
        let name = path.rsplit('/').next().unwrap_or(path).to_owned();
        let is_system = SYSTEM_FILES.iter().any(|prefix| name.starts_with(prefix))
            || path.contains("/lib-dynload/");
        let segment = |one: &ProgramHeader64<Le>| {
            (one.p_offset(Le)..one.p_offset(Le).saturating_add(one.p_filesz(Le)), one.p_vaddr(Le))
        };
        let loaded = headers.iter().filter(|one| one.p_type(Le) == elf::PT_LOAD);
        let segments = loaded.map(segment).collect();
        Self { name, is_system, sections, segments, unwind_tables: OnceLock::new() }
    }

    pub fn parse(path: &str, file: File) -> Option<Self> {
        let data = &ReadCache::new(&file);
        let header = FileHeader64::<Le>::parse(data).ok()?;
        let headers = header.program_headers(Le, data).ok()?.to_vec();
        let table = header.sections(Le, data).ok()?;
        let named = |section: &SectionHeader64<Le>| {
            Some((table.section_name(Le, section).ok()?.to_vec(), *section))
        };
        let sections = table.iter().filter_map(named).collect();
        Some(Self::new(path, &headers, Sections::InFile(file, sections)))
    }

    /// It has only what a loader needs, so of the symbols only the exported ones. `head` is what lies
    /// at `base`.
    pub fn from_memory(path: &str, memory: &Memory, base: u64, head: &[u8]) -> Option<Self> {
        let headers = FileHeader64::<Le>::parse(head).ok()?.program_headers(Le, head).ok()?;
        Some(Self::new(path, headers, Sections::Copied(copy_sections(memory, base, headers)?)))
    }

    pub fn head_of(file: &File) -> Option<Vec<u8>> {
        let mut head = vec![0; HEAD_BYTES];
        let length = file.read_at(&mut head, 0).ok()?;
        head.truncate(length);
        Some(head)
    }

    /// What the loader added to the file's addresses, given one of its mappings.
    pub fn bias(&self, mapped: &Range<u64>, offset: u64) -> Option<u64> {
        let end = offset.saturating_add(mapped.end - mapped.start);
        let overlap = |(span, _): &&(Range<u64>, u64)| {
            span.end.min(end).saturating_sub(span.start.max(offset))
        };
        let (span, address) = self.segments.iter().max_by_key(overlap)?;
        Some(mapped.start.wrapping_sub(offset).wrapping_add(span.start).wrapping_sub(*address))
    }

    pub fn has_section(&self, name: &str) -> bool {
        match &self.sections {
            Sections::InFile(_, all) => all.iter().any(|(own, _)| own == name.as_bytes()),
            Sections::Copied(all) => all.iter().any(|(own, _)| *own == name),
        }
    }

    pub fn section(&self, name: &str) -> Option<Section> {
        match &self.sections {
            Sections::InFile(file, all) => {
                read_section(file, &all.iter().find(|(own, _)| own == name.as_bytes())?.1)
            }
            Sections::Copied(all) => Some(all.iter().find(|(own, _)| *own == name)?.1.clone()),
        }
    }

    /// `table` is `.symtab` or `.dynsym`.
    pub fn each_symbol(&self, table: &str, mut visit: impl FnMut(Symbol)) -> Option<()> {
        let (symbols, names) = (
            self.section(table)?,
            self.section(if table == ".dynsym" { ".dynstr" } else { ".strtab" })?,
        );
        for symbol in object::slice_from_all_bytes::<Sym64<Le>>(&symbols.bytes).ok()? {
            let name =
                names.bytes.get(symbol.st_name(Le) as usize..)?.split(|byte| *byte == 0).next()?;
            let addresses =
                symbol.st_value(Le)..symbol.st_value(Le).saturating_add(symbol.st_size(Le));
            if !symbol.is_undefined(Le) {
                visit(Symbol { name, addresses, is_function: symbol.st_type() == elf::STT_FUNC });
            }
        }
        Some(())
    }

    pub fn exported<const N: usize>(&self, names: [&str; N]) -> [Option<Range<u64>>; N] {
        let mut found = [const { None }; N];
        self.each_symbol(".dynsym", |symbol| {
            if let Some(index) = names.iter().position(|name| name.as_bytes() == symbol.name) {
                found[index] = Some(symbol.addresses);
            }
        });
        found
    }

    pub fn unwind_tables(&self) -> &[Option<Section>; 2] {
        self.unwind_tables
            .get_or_init(|| [".eh_frame", ".eh_frame_hdr"].map(|name| self.section(name)))
    }

    /// The start of the function around `address`, by the unwind tables. They outlive stripping.
    pub fn function_start(&self, address: u64) -> Option<u64> {
        let [Some(frames), index] = self.unwind_tables() else { return None };
        let bases = gimli::BaseAddresses::default().set_eh_frame(frames.addresses.start);
        let frames = gimli::EhFrame::new(&frames.bytes, gimli::LittleEndian);
        let entry = match index {
            Some(index) => {
                let bases = bases.set_eh_frame_hdr(index.addresses.start);
                let index = gimli::EhFrameHdr::new(&index.bytes, gimli::LittleEndian)
                    .parse(&bases, 8)
                    .ok()?;
                index.table()?.fde_for_address(
                    &frames,
                    &bases,
                    address,
                    gimli::EhFrame::cie_from_offset,
                )
            }
            None => frames.fde_for_address(&bases, address, gimli::EhFrame::cie_from_offset),
        };
        entry.ok().map(|entry| entry.initial_address())
    }

    /// The file in which a distribution keeps this one's symbols and lines, if it is installed.
    pub fn debug_file(&self) -> Option<Self> {
        let note = self.section(".note.gnu.build-id")?;
        let id: String = note.bytes.get(16..)?.iter().map(|byte| format!("{byte:02x}")).collect();
        let (folder, rest) = id.split_at_checked(2)?;
        Self::parse(
            &self.name,
            File::open(format!("/usr/lib/debug/.build-id/{folder}/{rest}.debug")).ok()?,
        )
    }
}
