//! Our subscription to CUPTI's callbacks, of which a process can have only one.

use super::Libraries;
use super::cupti_calls::*;
use super::library::{Library, as_own, cupti_result, invoke, is_in_own_call};
use super::params::{Handle, Text, string};
use crate::MetricsError;
use crate::activity::{ApiCall, GRAPH_NAME};
use crate::held_work::Scope;
use std::ffi::CStr;
use std::sync::OnceLock;

const KERNEL_LAUNCHES: [u32; 6] =
    [LAUNCH, LAUNCH_PTSZ, LAUNCH_COOPERATIVE, LAUNCH_COOPERATIVE_PTSZ, LAUNCH_EX, LAUNCH_EX_PTSZ];
const GRAPH_LAUNCHES: [u32; 2] = [LAUNCH_GRAPH, LAUNCH_GRAPH_PTSZ];
const CAPTURE_BEGINS: [u32; 4] =
    [BEGIN_CAPTURE, BEGIN_CAPTURE_PTSZ, BEGIN_CAPTURE_TO_GRAPH, BEGIN_CAPTURE_TO_GRAPH_PTSZ];
const CAPTURE_ENDS: [u32; 2] = [END_CAPTURE, END_CAPTURE_PTSZ];
const RESETS: [u32; 3] = [DESTROY, RESET, OLDER_RESET];
const SWITCHES: [u32; 3] = [PROFILER_START, PROFILER_STOP, ALLOCATE_MANAGED];

/// A traced function has one of these in its name, and none of the second list: it launches, waits
/// or may take long. Going by names also covers the functions of later versions.
const TRACED: &[&str] = &[
    "Launch",
    "Memcpy",
    "Memset",
    "Prefetch",
    "Synchronize",
    "StreamWait",
    "EventRecord",
    "Malloc",
    "Alloc",
    "Free",
    "HostRegister",
    "HostUnregister",
    "MemCreate",
    "MemRelease",
    "MemMap",
    "MemUnmap",
    "SetAccess",
    "PoolTrim",
    "ShareableHandle",
    "IpcOpen",
    "IpcClose",
    "EnablePeerAccess",
    "MulticastBind",
    "GraphInstantiate",
    "GraphUpload",
    "GraphExecUpdate",
    "ModuleLoad",
    "ModuleUnload",
    "LibraryLoad",
    "LibraryUnload",
    "FuncLoad",
    "LinkAdd",
    "LinkComplete",
    "CtxCreate",
    "PrimaryCtxRetain",
    "InitDevice",
];
const NOT_TRACED: [&str; 2] = ["Get", "Node"];
/// No version has more functions in a domain.
const MOST_FUNCTIONS: u32 = 2048;

/// What the program or CUPTI is doing. It is reported on the thread that does it.
pub enum DriverEvent<'a> {
    /// `kernel` is `None` for a graph.
    Launch {
        context: u64,
        kernel: Option<&'a [u8]>,
    },
    Call(ApiCall<'a>),
    /// The capture of a CUDA graph.
    CaptureBegins,
    /// Also sent if the capture failed to begin.
    CaptureEnds,
    /// A call that destroys a context begins. Unlike in the next, CUPTI may be flushed.
    Resetting(Scope),
    ContextDestroyed(u64),
    AllocatingManaged,
    /// `cudaProfilerStart`, or with `false`, `cudaProfilerStop`.
    Profiling(bool),
    /// CUPTI has given up, and frees all that it holds.
    Fatal(MetricsError),
}

type Listener = fn(DriverEvent);
#[allow(improper_ctypes_definitions, reason = "C only hands the listener back")]
type Callback = unsafe extern "C" fn(Listener, u32, u32, Handle);

type ContextId = unsafe extern "C" fn(Handle, *mut u32) -> u32;

/// `cuptiGetContextId`, for the callback, which has no way to the library.
static CONTEXT_ID: OnceLock<ContextId> = OnceLock::new();

/// A callback's domain and id.
type Id = (u32, u32);

pub struct Subscription {
    handle: usize,
    /// Those that stay on, whether or not calls are traced.
    kept: Vec<Id>,
}

fn of_driver(lists: &[&[u32]]) -> Vec<Id> {
    lists.concat().into_iter().map(|id| (DRIVER_DOMAIN, id)).collect()
}

fn traced_functions(cupti: &Library) -> impl Iterator<Item = Id> {
    let all = [DRIVER_DOMAIN, RUNTIME_DOMAIN]
        .map(|domain| (1..MOST_FUNCTIONS).map(move |id| (domain, id)));
    all.into_iter().flatten().filter(move |&(domain, id)| {
        let mut name: Text = std::ptr::null();
        // SAFETY: the types are those of `cupti_callbacks.h`, and the name is null or CUPTI's.
        let name = unsafe {
            let _ = invoke!(cupti, cuptiGetCallbackName(domain => u32, id => u32, &raw mut name => *mut Text));
            string(name)
        };
        let has = |part: &&str| name.contains(part);
        TRACED.iter().any(has) && !NOT_TRACED.iter().any(has)
    })
}

impl Subscription {
    /// It gets only rare events, until it asks for more.
    pub fn new(libraries: &Libraries, listener: Listener) -> Result<Self, MetricsError> {
        let (cupti, mut handle) = (libraries.cupti()?, 0);
        // SAFETY: the types are those of `cupti_callbacks.h`, with the listener as the user's pointer.
        cupti_result(unsafe {
            invoke!(cupti, cuptiSubscribe(
                &raw mut handle => *mut usize, on_callback => Callback, listener => Listener
            ))
        }?)?;
        // SAFETY: the type is that of `cupti_activity.h`.
        if let Ok(function) = unsafe { cupti.function("cuptiGetContextId") } {
            let _ = CONTEXT_ID.set(function);
        }
        let mut kept = of_driver(&[&CAPTURE_BEGINS, &CAPTURE_ENDS, &RESETS, &SWITCHES]);
        kept.extend([
            (RUNTIME_DOMAIN, RUNTIME_RESET),
            (RESOURCE_DOMAIN, CONTEXT_DESTROY),
            (STATE_DOMAIN, FATAL_ERROR),
        ]);
        let subscription = Self { handle, kept };
        subscription.switch(cupti, subscription.kept.iter().copied(), true).map(|()| subscription)
    }

    fn switch(
        &self,
        cupti: &Library,
        ids: impl Iterator<Item = Id>,
        is_on: bool,
    ) -> Result<(), MetricsError> {
        for (domain, id) in ids {
            // SAFETY: the types are those of `cupti_callbacks.h`. An older CUPTI refuses the ids
            // that its CUDA does not have.
            unsafe {
                invoke!(cupti, cuptiEnableCallback(is_on.into() => u32, self.handle => usize, domain => u32, id => u32))?
            };
        }
        Ok(())
    }

    /// From now on it gets [`DriverEvent::Launch`].
    pub fn watch_launches(&mut self, libraries: &Libraries) -> Result<(), MetricsError> {
        let mut launches = of_driver(&[&KERNEL_LAUNCHES, &GRAPH_LAUNCHES]);
        launches.retain(|id| !self.kept.contains(id));
        self.kept.extend(&launches);
        self.switch(libraries.cupti()?, launches.into_iter(), true)
    }

    pub fn trace_calls(&self, libraries: &Libraries, is_on: bool) -> Result<(), MetricsError> {
        let cupti = libraries.cupti()?;
        self.switch(cupti, traced_functions(cupti).filter(|id| !self.kept.contains(id)), is_on)
    }

    pub fn end(self, libraries: &Libraries) -> Result<(), MetricsError> {
        // SAFETY: the type is that of `cupti_callbacks.h`, and the handle is not used again.
        cupti_result(unsafe {
            invoke!(libraries.cupti()?, cuptiUnsubscribe(self.handle => usize))
        }?)
    }
}

#[allow(improper_ctypes_definitions, reason = "C only hands the listener back")]
unsafe extern "C" fn on_callback(listener: Listener, domain: u32, id: u32, data: Handle) {
    // SAFETY: the domain says what `data` points to.
    let _ = std::panic::catch_unwind(|| unsafe {
        match (domain, id) {
            (RESOURCE_DOMAIN, CONTEXT_DESTROY) => listener(DriverEvent::ContextDestroyed(
                (*data.cast::<ResourceData>()).context as u64,
            )),
            (STATE_DOMAIN, FATAL_ERROR) => {
                let StateData { _result: code, _message: message } = *data.cast();
                listener(DriverEvent::Fatal(MetricsError::Fatal { code, message: string(message) }))
            }
            (DRIVER_DOMAIN | RUNTIME_DOMAIN, _) => on_call(listener, (domain, id), &*data.cast()),
            _ => {}
        }
    });
}

/// The work that a call ends with its context. All of it, if the call does not tell.
///
/// # Safety
/// `data` is what CUPTI gave for this call.
unsafe fn scope_of_reset(call: Id, data: &CallbackData) -> Scope {
    // SAFETY: the caller's promise, and the arguments are read as those of that function.
    let scope = unsafe {
        match call {
            (DRIVER_DOMAIN, DESTROY) => {
                let arguments = data.functionParams.cast::<DestroyArguments>().as_ref();
                arguments.and_then(|arguments| context_id(arguments.ctx)).map(Scope::Context)
            }
            (DRIVER_DOMAIN, _) => {
                let arguments = data.functionParams.cast::<ResetArguments>().as_ref();
                arguments.map(|arguments| Scope::Device(arguments.dev))
            }
            _ => context_id(data.context).map(Scope::Context),
        }
    };
    scope.unwrap_or(Scope::All)
}

/// The number that activity records give to a context.
///
/// # Safety
/// `context` is null or the driver's.
unsafe fn context_id(context: Handle) -> Option<u32> {
    let function = CONTEXT_ID.get().filter(|_| !context.is_null())?;
    let mut id = 0;
    // SAFETY: the caller's promise, and it writes one number.
    let status = as_own(|| unsafe { function(context, &raw mut id) });
    (status == 0).then_some(id)
}

/// # Safety
/// `data` is what CUPTI gave for this call.
unsafe fn on_call(listener: Listener, (domain, id): Id, data: &CallbackData) {
    let is_in = |ids: &[u32]| domain == DRIVER_DOMAIN && ids.contains(&id);
    // SAFETY: the caller's promise. A name is null or a C string, and only a launch has a symbol.
    let text = |text: Text| unsafe {
        text.as_ref().map_or(&[][..], |text| CStr::from_ptr(text).to_bytes())
    };
    // SAFETY: at its return, a call of the driver has a status.
    let succeeded = || unsafe { data.functionReturnValue.as_ref() == Some(&0) };
    let (is_return, is_graph) = (data.callbackSite != API_ENTER, is_in(&GRAPH_LAUNCHES));
    let kernel = is_in(&KERNEL_LAUNCHES).then(|| text(data.symbolName));
    let event = match is_return {
        false if is_graph || kernel.is_some() => {
            Some(DriverEvent::Launch { context: data.context as u64, kernel })
        }
        false if is_in(&[PROFILER_START, PROFILER_STOP]) => {
            Some(DriverEvent::Profiling(id == PROFILER_START))
        }
        false if is_in(&RESETS) || (domain, id) == (RUNTIME_DOMAIN, RUNTIME_RESET) => {
            // SAFETY: the caller's promise.
            Some(DriverEvent::Resetting(unsafe { scope_of_reset((domain, id), data) }))
        }
        false if is_in(&[ALLOCATE_MANAGED]) => Some(DriverEvent::AllocatingManaged),
        false => is_in(&CAPTURE_BEGINS).then_some(DriverEvent::CaptureBegins),
        true => (is_in(&CAPTURE_ENDS) || is_in(&CAPTURE_BEGINS) && !succeeded())
            .then_some(DriverEvent::CaptureEnds),
    };
    event.into_iter().for_each(listener);
    if !is_in_own_call() && !is_in(&[PROFILER_START, PROFILER_STOP]) {
        listener(DriverEvent::Call(ApiCall {
            function: text(data.functionName),
            correlation: data.correlationId,
            is_runtime: domain == RUNTIME_DOMAIN,
            is_return,
            launched: kernel
                .or(is_graph.then_some(GRAPH_NAME.as_bytes()))
                .filter(|_| is_return && succeeded()),
        }));
    }
}
