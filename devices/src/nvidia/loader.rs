//! Looks at the process's shared libraries, and redirects their calls of a function.

use libc::{Elf64_Phdr, Elf64_Sym, dl_phdr_info};
use std::ffi::{CStr, c_int, c_void};
use std::sync::Once;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

const RTLD_DL_SYMENT: c_int = 1;
/// The dynamic section's tags for the address and the size of each table of relocations.
const RELOCATION_TABLES: [(usize, usize); 2] = [(7, 8), (23, 2)];
/// The relocations that put a function's address into a library's table: `GLOB_DAT` and `JUMP_SLOT`.
const SLOT_KINDS: [u32; 2] = if cfg!(target_arch = "aarch64") { [1025, 1026] } else { [6, 7] };
const LONGEST_SCAN: Duration = Duration::from_millis(200);

/// A child that is forked during a scan inherits the loader's lock, and hangs at its next `dlopen`.
/// So a scan and a fork wait for each other.
static SCANS: AtomicU32 = AtomicU32::new(0);
static FORKS: AtomicU32 = AtomicU32::new(0);

fn wait_for_none(count: &AtomicU32) {
    let began = Instant::now();
    while count.load(SeqCst) > 0 && began.elapsed() < LONGEST_SCAN {
        std::thread::yield_now();
    }
}

extern "C" fn before_fork() {
    FORKS.fetch_add(1, SeqCst);
    wait_for_none(&SCANS);
}

extern "C" fn after_fork() {
    FORKS.fetch_sub(1, SeqCst);
}

fn each_library(mut visit: &mut dyn FnMut(&dl_phdr_info)) {
    unsafe extern "C" fn forward(
        library: *mut dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes its description, and our pointer back.
        unsafe { (*visit.cast::<&mut dyn FnMut(&dl_phdr_info)>())(&*library) };
        0
    }
    static HANDLERS: Once = Once::new();
    HANDLERS.call_once(|| {
        // SAFETY: the handlers only count, and this library is never unloaded.
        _ = unsafe { libc::pthread_atfork(Some(before_fork), Some(after_fork), Some(after_fork)) }
    });
    wait_for_none(&FORKS);
    SCANS.fetch_add(1, SeqCst);
    if FORKS.load(SeqCst) == 0 {
        // SAFETY: `forward` gets the type that it expects.
        unsafe { libc::dl_iterate_phdr(Some(forward), (&raw mut visit).cast()) };
    }
    SCANS.fetch_sub(1, SeqCst);
}

/// Whether a library with this file name is loaded.
pub fn is_loaded(file: &str) -> bool {
    let mut is_found = false;
    each_library(&mut |library| {
        // SAFETY: the loader's names are C strings.
        let path = unsafe { CStr::from_ptr(library.dlpi_name) }.to_bytes();
        is_found |= path.ends_with(file.as_bytes());
    });
    is_found
}

/// Keeps the library that holds some code from being unloaded. False if no library holds it.
pub fn keep_loaded(code: usize) -> bool {
    // SAFETY: `dladdr` fills the struct with the loader's own name. With these flags nothing is
    // loaded, and the program itself, which cannot be opened by name, stays anyway.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(code as *const c_void, &raw mut found) == 0 {
            return false;
        }
        libc::dlopen(found.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE);
        libc::dlerror();
    }
    true
}

fn segments(library: &dl_phdr_info) -> &[Elf64_Phdr] {
    // SAFETY: the loader gives a list of that length.
    unsafe { super::params::list(library.dlpi_phdr, library.dlpi_phnum.into()) }
}

/// Changes a word of the library, though its page be read-only. It does nothing if the library does
/// not hold that address, or the system refuses.
///
/// # Safety
/// The word is aligned, and the library works with `value` in it.
unsafe fn overwrite(library: &dl_phdr_info, address: usize, value: usize) {
    let offset = (address as u64).wrapping_sub(library.dlpi_addr);
    let holding = |kind| {
        let holds = |one: &&Elf64_Phdr| (one.p_vaddr..one.p_vaddr + one.p_memsz).contains(&offset);
        segments(library).iter().filter(|one| one.p_type == kind).find(holds)
    };
    let Some(segment) = holding(libc::PT_LOAD) else { return };
    // SAFETY: the caller's promise. The page stays as readable and executable as it was.
    unsafe {
        let page_bytes = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let page = address - address % page_bytes;
        // The loader protects only the whole pages of the part that is read-only once relocated.
        let is_sealed = holding(libc::PT_GNU_RELRO).is_some_and(|part| {
            page + page_bytes <= (library.dlpi_addr + part.p_vaddr + part.p_memsz) as usize
        });
        let is_writable = segment.p_flags & libc::PF_W != 0 && !is_sealed;
        let own =
            libc::PROT_READ | if segment.p_flags & libc::PF_X != 0 { libc::PROT_EXEC } else { 0 };
        let protect =
            |flags| is_writable || libc::mprotect(page as *mut c_void, page_bytes, flags) == 0;
        if protect(own | libc::PROT_WRITE) {
            AtomicUsize::from_ptr(address as *mut usize).store(value, Relaxed);
            protect(own);
        }
    }
}

/// The addresses of the slots through which a library calls other libraries' functions.
///
/// # Safety
/// The library stays loaded while this is iterated.
unsafe fn slots(library: &dl_phdr_info) -> impl Iterator<Item = usize> {
    let base = library.dlpi_addr as usize;
    let dynamic = segments(library).iter().find(|one| one.p_type == libc::PT_DYNAMIC);
    // SAFETY: the caller's promise. The section is pairs of a tag and a value.
    let entries = dynamic.map_or(&[][..], |section| unsafe {
        super::params::list(
            (base + section.p_vaddr as usize) as *const [usize; 2],
            section.p_memsz as usize / 16,
        )
    });
    let value = move |tag| {
        entries
            .iter()
            .take_while(|[own, _]| *own != 0)
            .find(|[own, _]| *own == tag)
            .map(|[_, value]| *value)
    };
    let tables = RELOCATION_TABLES
        .into_iter()
        .filter_map(move |(address, size)| value(address).zip(value(size)));
    // SAFETY: the same. The loader has made the address absolute, unless the section is read-only.
    let relocations = tables.flat_map(move |(address, bytes)| unsafe {
        let address = if address < base { address + base } else { address };
        super::params::list(address as *const [usize; 3], bytes / 24)
    });
    relocations
        .filter(|[_, kind, _]| SLOT_KINDS.contains(&(*kind as u32)))
        .map(move |[offset, ..]| base + offset)
}

/// For each pair of an exported function and its stand-in, sends the process's calls to the stand-in:
/// those that are bound already, and through the function's symbol all that are bound later.
///
/// # Safety
/// Each stand-in takes its function's arguments, and is never unloaded.
pub unsafe fn redirect(pairs: &[(usize, usize)]) {
    let symbol_of = |&(function, stand_in): &(usize, usize)| {
        let mut symbol = std::ptr::null_mut();
        // SAFETY: the call fills both. It gives the symbol table's own entry.
        unsafe {
            let mut found = std::mem::zeroed();
            libc::dladdr1(
                function as *const c_void,
                &raw mut found,
                &raw mut symbol,
                RTLD_DL_SYMENT,
            );
            let value = &symbol.cast::<Elf64_Sym>().as_ref()?.st_value;
            let moved = (*value as usize).wrapping_add(stand_in.wrapping_sub(function));
            Some((std::ptr::from_ref(value).addr(), moved))
        }
    };
    let symbols: Vec<_> = pairs.iter().filter_map(symbol_of).collect();
    // SAFETY: the caller's promise, and the loader keeps each library for as long as it is visited.
    each_library(&mut |library| unsafe {
        symbols.iter().for_each(|(address, value)| overwrite(library, *address, *value));
        for slot in slots(library) {
            let bound = (slot as *const usize).read_volatile();
            if let Some((_, stand_in)) = pairs.iter().find(|(function, _)| *function == bound) {
                overwrite(library, slot, *stand_in);
            }
        }
    });
}
