//! Names the code of one file: its function, and where there is debug information, its line and what was
//! inlined there.

use super::elf::Elf;
use super::os::thread_cpu_ns;
use super::unwind::Code;
use crossbeam_channel::{Receiver, TryRecvError};
use nvtx_trace::protocol::sampling::Function;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// A function and its line.
pub type NamedFrame = (Arc<Function>, u32);

/// A function's name if it has one, its file and its line.
type SourceFrame = (Option<String>, Option<String>, u32);

const LONGEST_NAME: usize = 400;

type Reader = gimli::EndianReader<gimli::LittleEndian, Arc<[u8]>>;

type Lines = addr2line::Context<Reader>;

pub struct SymbolTable {
    file: Arc<Elf>,
    /// By start: each function's addresses, and its name's place in `names`.
    functions: Vec<(Range<u64>, Range<usize>)>,
    names: Vec<u8>,
    lines: Option<Lines>,
    /// From the thread that reads them, while it does.
    coming_lines: Option<Receiver<Lines>>,
}

/// Without its parameters, and without the marks of a compiler's copies, such as `.cold`.
fn bare_name(symbol: &str) -> String {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let plain = symbol.split(['.', '@']).next().unwrap_or(symbol);
    // A short symbol can name a very long type, so only what fits is written.
    struct Bounded(String);
    impl std::fmt::Write for Bounded {
        fn write_str(&mut self, text: &str) -> std::fmt::Result {
            self.0.extend(text.chars().take(LONGEST_NAME.saturating_sub(self.0.len())));
            if self.0.len() < LONGEST_NAME { Ok(()) } else { Err(std::fmt::Error) }
        }
    }
    let mut name = Bounded(String::new());
    let is_rust = |_: &_| symbol.starts_with("_R") || symbol.contains("17h");
    if let Some(demangled) = rustc_demangle::try_demangle(symbol).ok().filter(is_rust) {
        let _ = std::fmt::write(&mut name, format_args!("{demangled:#}"));
    } else if let Some(Ok(parsed)) =
        plain.starts_with("_Z").then(|| cpp_demangle::Symbol::new(plain))
    {
        let _ = parsed.structured_demangle(&mut name, &options);
    }
    if name.0.is_empty() { plain.chars().take(LONGEST_NAME).collect() } else { name.0 }
}

/// Reads debug information on a thread of its own, since a large program's takes seconds.
fn start_reading_lines(file: Arc<Elf>, cpu_ns: Arc<AtomicU64>) -> Option<Receiver<Lines>> {
    if !file.has_section(".debug_info") {
        return None;
    }
    let (sender, receiver) = crossbeam_channel::bounded(1);
    let read = move || {
        let section = |id: gimli::SectionId| {
            let bytes = file.section(id.name()).map(|section| section.bytes);
            Ok::<_, gimli::Error>(Reader::new(bytes.unwrap_or_default(), gimli::LittleEndian))
        };
        if let Ok(lines) = gimli::Dwarf::load(section).and_then(Lines::from_dwarf) {
            let _ = sender.send(lines);
        }
        cpu_ns.fetch_add(thread_cpu_ns(), Relaxed);
    };
    std::thread::Builder::new().spawn(read).ok().map(|_| receiver)
}

impl SymbolTable {
    /// It waits for the file's debug information until `deadline`, if there is one. The CPU time of
    /// reading that is added to `cpu_ns`.
    pub fn read(file: &Arc<Elf>, deadline: Option<Instant>, cpu_ns: Arc<AtomicU64>) -> Self {
        let fullest = file.debug_file().map_or_else(|| file.clone(), Arc::new);
        let coming_lines = start_reading_lines(fullest.clone(), cpu_ns);
        let mut functions = Vec::new();
        let mut names = Vec::new();
        for (elf, table) in [(file, ".dynsym"), (&fullest, ".symtab")] {
            elf.each_symbol(table, |symbol| {
                if symbol.is_function && !symbol.addresses.is_empty() {
                    functions
                        .push((symbol.addresses, names.len()..names.len() + symbol.name.len()));
                    names.extend(symbol.name);
                }
            });
        }
        // Of a function's aliases, the shortest is the one that people know.
        functions.sort_by_key(|(addresses, name)| (addresses.start, name.len()));
        functions.dedup_by_key(|(addresses, _)| addresses.start);
        let lines = coming_lines.as_ref().and_then(|coming| match deadline {
            Some(deadline) => coming.recv_deadline(deadline).ok(),
            None => coming.recv().ok(),
        });
        let coming_lines = coming_lines.filter(|_| lines.is_none());
        Self { file: file.clone(), functions, names, lines, coming_lines }
    }

    /// Whether it has all that the file says. Until then it knows only the functions' own symbols.
    pub fn is_complete(&mut self) -> bool {
        match self.coming_lines.as_ref().map(Receiver::try_recv) {
            Some(Err(TryRecvError::Empty)) => return false,
            Some(Ok(lines)) => self.lines = Some(lines),
            Some(Err(TryRecvError::Disconnected)) | None => {}
        }
        self.coming_lines = None;
        true
    }

    /// Whether no process has the file loaded, and no sample waits for its names.
    pub fn is_unloaded(&self) -> bool {
        Arc::strong_count(&self.file) == 1
    }

    fn symbol(&self, address: u64) -> Option<String> {
        let after = self.functions.partition_point(|(addresses, _)| addresses.start <= address);
        let (_, name) =
            self.functions[..after].last().filter(|(addresses, _)| addresses.contains(&address))?;
        Some(bare_name(&String::from_utf8_lossy(&self.names[name.clone()])))
    }

    /// The innermost first.
    fn inlined(&self, address: u64) -> Option<Vec<SourceFrame>> {
        let (mut frames, mut all) =
            (self.lines.as_ref()?.find_frames(address).skip_all_loads().ok()?, Vec::new());
        while let Ok(Some(frame)) = frames.next() {
            let name =
                frame.function.and_then(|function| Some(bare_name(&function.raw_name().ok()?)));
            let (file, line) = frame
                .location
                .map_or((None, None), |place| (place.file.map(String::from), place.line));
            all.push((name, file, line.unwrap_or(0)));
        }
        Some(all).filter(|all| !all.is_empty())
    }

    /// The outermost first.
    pub fn resolve(&self, code: &Code) -> Vec<NamedFrame> {
        let Elf { name: module, is_system, .. } = &*self.file;
        let mut frames = self.inlined(code.address).unwrap_or(vec![(None, None, 0)]);
        frames.reverse();
        frames[0].0 = self.symbol(code.address).or(frames[0].0.take());
        let named = |(name, file, line): SourceFrame| {
            let name = name.unwrap_or_else(|| {
                format!("{module}+{:#x}", code.function_start.unwrap_or(code.address))
            });
            let module = module.clone();
            (Arc::new(Function { name, module, file, scope: None, is_system: *is_system }), line)
        };
        frames.into_iter().map(named).collect()
    }
}
