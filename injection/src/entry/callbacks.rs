//! One function for each slot of the CORE and CORE2 modules.
//!
//! Those that are unsafe are so for one reason: NVTX's caller must pass pointers that are null or
//! valid for the length of the call. That is "the caller's promise" below.

use super::arguments::{self, AttributesCall, Narrow, Text, TextCall, Wide};
use super::payloads;
use super::slots::slots;
use crate::thread_state::{self, catch_panic, count, with_recorder};
use crate::validate;
use nvtx_headers::{
    DomainHandle, EventAttributes, NO_PUSH_POP_TRACKING, RangeId, ResourceAttributes,
    ResourceHandle, StringHandle, core_slot, core2_slot,
};
use std::ffi::c_void;

type Attributes = *const EventAttributes;
const DEFAULT: DomainHandle = 0;
const UNTRACKED: i32 = NO_PUSH_POP_TRACKING;

pub fn core() -> [(usize, *const c_void); 15] {
    slots!(core_slot {
        MARK_EX => mark_ex,
        MARK_A => mark::<Narrow>,
        MARK_W => mark::<Wide>,
        RANGE_START_EX => start_ex,
        RANGE_START_A => start::<Narrow>,
        RANGE_START_W => start::<Wide>,
        RANGE_END => end,
        RANGE_PUSH_EX => push_ex,
        RANGE_PUSH_A => push::<Narrow>,
        RANGE_PUSH_W => push::<Wide>,
        RANGE_POP => pop,
        NAME_CATEGORY_A => name_category::<Narrow>,
        NAME_CATEGORY_W => name_category::<Wide>,
        NAME_OS_THREAD_A => name_thread::<Narrow>,
        NAME_OS_THREAD_W => name_thread::<Wide>,
    })
}

pub fn core2() -> [(usize, *const c_void); 15] {
    slots!(core2_slot {
        DOMAIN_MARK_EX => domain_mark,
        DOMAIN_RANGE_START_EX => domain_start,
        DOMAIN_RANGE_END => domain_end,
        DOMAIN_RANGE_PUSH_EX => domain_push,
        DOMAIN_RANGE_POP => domain_pop,
        DOMAIN_RESOURCE_CREATE => create_resource,
        DOMAIN_RESOURCE_DESTROY => destroy_resource,
        DOMAIN_NAME_CATEGORY_A => domain_name_category::<Narrow>,
        DOMAIN_NAME_CATEGORY_W => domain_name_category::<Wide>,
        DOMAIN_REGISTER_STRING_A => register_string::<Narrow>,
        DOMAIN_REGISTER_STRING_W => register_string::<Wide>,
        DOMAIN_CREATE_A => create_domain::<Narrow>,
        DOMAIN_CREATE_W => create_domain::<Wide>,
        DOMAIN_DESTROY => destroy_domain,
        INITIALIZE => initialize,
    })
}

/// Tries each of the recorder's `$fast` methods, and else `$slow`. Each is in a function of its own,
/// so that the first needs no stack frame. A call with extended payloads goes to `$extended`.
macro_rules! record {
    ([$($fast:ident),+], $slow:ident, $dropped:expr, $argument:expr $(, $extended:path)?) => {{
        let argument = $argument;
        $(if argument.payloads().is_some() {
            return $extended(argument);
        })?
        record!(@ [$($fast)+], $slow, $dropped, argument)
    }};
    (@ [$fast:ident $($others:ident)*], $slow:ident, $dropped:expr, $argument:ident) => {
        match thread_state::try_fast_path(
            #[inline(always)]
            move |recorder| recorder.$fast($argument),
        ) {
            Some(result) => result,
            None => out_of_line(
                #[inline(always)]
                move || record!(@ [$($others)*], $slow, $dropped, $argument),
            ),
        }
    };
    (@ [], $slow:ident, $dropped:expr, $argument:ident) => {
        with_recorder(
            $dropped,
            #[inline(always)]
            move |recorder| recorder.$slow($argument),
        )
    };
}

/// `extern "C"` tells the compiler that this cannot unwind, which allows a tail call to it.
#[inline(never)]
extern "C" fn out_of_line<T>(call: impl FnOnce() -> T) -> T {
    call()
}

unsafe extern "C" fn mark<T: Text>(text: T) {
    // SAFETY: the caller's promise.
    record!([fast_mark, fresh_mark, uncached_mark], mark, (), unsafe { TextCall::new(text) })
}

unsafe extern "C" fn mark_ex(attributes: Attributes) {
    // SAFETY: the caller's promise.
    unsafe { domain_mark(DEFAULT, attributes) }
}

pub unsafe extern "C" fn domain_mark(domain: DomainHandle, attributes: Attributes) {
    // SAFETY: the caller's promise.
    let call = unsafe { AttributesCall::new(domain, attributes) };
    record!([fast_mark, fresh_mark, uncached_mark], mark, (), call, payloads::mark_ex)
}

unsafe extern "C" fn start<T: Text>(text: T) -> RangeId {
    // SAFETY: the caller's promise.
    record!([fast_start, fresh_start, uncached_start], start, 0, unsafe { TextCall::new(text) })
}

unsafe extern "C" fn start_ex(attributes: Attributes) -> RangeId {
    // SAFETY: the caller's promise.
    unsafe { domain_start(DEFAULT, attributes) }
}

pub unsafe extern "C" fn domain_start(domain: DomainHandle, attributes: Attributes) -> RangeId {
    // SAFETY: the caller's promise.
    let call = unsafe { AttributesCall::new(domain, attributes) };
    record!([fast_start, fresh_start, uncached_start], start, 0, call, payloads::start_ex)
}

pub extern "C" fn end(id: RangeId) {
    record!([fast_end], end, (), id)
}

/// Ignores the domain, which older C++ wrappers do not pass. The id alone names the range.
extern "C" fn domain_end(_: DomainHandle, id: RangeId) {
    end(id);
}

unsafe extern "C" fn push<T: Text>(text: T) -> i32 {
    // SAFETY: the caller's promise.
    record!([fast_push, fresh_push, uncached_push], push, UNTRACKED, unsafe { TextCall::new(text) })
}

unsafe extern "C" fn push_ex(attributes: Attributes) -> i32 {
    // SAFETY: the caller's promise.
    unsafe { domain_push(DEFAULT, attributes) }
}

pub unsafe extern "C" fn domain_push(domain: DomainHandle, attributes: Attributes) -> i32 {
    // SAFETY: the caller's promise.
    let call = unsafe { AttributesCall::new(domain, attributes) };
    record!([fast_push, fresh_push, uncached_push], push, UNTRACKED, call, payloads::push_ex)
}

extern "C" fn pop() -> i32 {
    record!([fast_pop], pop, UNTRACKED, DEFAULT)
}

pub extern "C" fn domain_pop(domain: DomainHandle) -> i32 {
    record!([fast_pop], pop, UNTRACKED, domain)
}

unsafe extern "C" fn name_category<T: Text>(category: u32, text: T) {
    // SAFETY: the caller's promise.
    unsafe { domain_name_category(DEFAULT, category, text) }
}

unsafe extern "C" fn domain_name_category<T: Text>(domain: DomainHandle, category: u32, text: T) {
    // SAFETY: the caller's promise.
    let name = unsafe { arguments::name(text) };
    with_recorder((), |recorder| recorder.name_category(domain, category, name));
}

unsafe extern "C" fn name_thread<T: Text>(tid: u32, text: T) {
    // SAFETY: the caller's promise.
    let name = unsafe { arguments::name(text) };
    with_recorder((), |recorder| recorder.name_thread(tid, name));
}

unsafe extern "C" fn create_resource(
    domain: DomainHandle,
    attributes: *const ResourceAttributes,
) -> ResourceHandle {
    // SAFETY: the caller's promise.
    let resource = unsafe { arguments::resource(attributes) };
    with_recorder(0, |recorder| recorder.create_resource(domain, resource))
}

extern "C" fn destroy_resource(resource: ResourceHandle) {
    with_recorder((), |recorder| recorder.destroy_resource(resource));
}

unsafe extern "C" fn register_string<T: Text>(_: DomainHandle, text: T) -> StringHandle {
    // SAFETY: the caller's promise.
    catch_panic(0, || validate::register_string(unsafe { arguments::name(text) }, count))
}

pub unsafe extern "C" fn create_domain<T: Text>(text: T) -> DomainHandle {
    // SAFETY: the caller's promise.
    catch_panic(0, || validate::create_domain(unsafe { arguments::name(text) }, count))
}

extern "C" fn destroy_domain(domain: DomainHandle) {
    with_recorder((), |recorder| recorder.destroy_domain(domain));
}

/// `nvtxInitialize` only asks for the tool to be loaded, which it is by now.
extern "C" fn initialize(_reserved: *const c_void) {}
