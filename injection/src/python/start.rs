//! Starts the annotator as the interpreter starts.

use super::api::{self, api};
use super::object::Object;
use super::{asgi, calls, collector, evaluator, generation, greenlets, imports, jax, lookup};
use super::{monitoring, object, patterns, torch, twin};
use nvtx_settings::{ANNOTATE_VARIABLE, is_pattern};
use nvtx_store::launcher::{self, Annotation};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

static HAS_STARTED: AtomicBool = AtomicBool::new(false);

/// `capture/preload/python.c` calls this as each interpreter starts, before the program or `site` has run.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn nvtx_python_start() {
    let setting = std::env::var(ANNOTATE_VARIABLE).unwrap_or_default();
    let problem = match HAS_STARTED.swap(true, Relaxed) {
        false if api::load().and_then(|()| start(&setting)).is_none() => {
            "a Python is not annotated, since this build of it is not understood"
        }
        true if setting.split(',').any(is_pattern) => {
            "calls in subinterpreters have no range: only a process's first interpreter is annotated"
        }
        _ => return,
    };
    launcher::tell(Annotation::Problem(problem.into()));
}

fn start(setting: &str) -> Option<()> {
    let (functions, levels): (Vec<_>, Vec<_>) =
        setting.split(',').partition(|item| is_pattern(item));
    let torch = torch::Levels::from_items(&levels);
    let wants_asgi = levels.contains(&"asgi");
    let wants_jax = levels.contains(&"jax");
    // SAFETY: the library is never unloaded, so the handler stays valid.
    unsafe { libc::pthread_atfork(None, None, Some(in_forked_child)) };
    collector::watch()?;
    if !functions.is_empty() {
        watch_functions(&functions)?;
    }
    let on_import = move |name: &str, module: &Object| {
        match name {
            "copyreg" => _ = twin::teach_pickle(module),
            "greenlet" => greenlets::on_import(module),
            _ => {}
        }
        if let Some(levels) = torch {
            torch::on_import(name, module, levels);
            generation::on_import(name, module);
        }
        if wants_asgi {
            asgi::on_import(name, module);
        }
        if wants_jax {
            jax::on_import(name, module);
        }
        patterns::on_import(name, module);
    };
    imports::watch(on_import)?;
    // These are built in, and there before any import.
    for name in object::modules()?.items()?.iter().filter_map(|name| name.as_text()) {
        on_import(&name, &*lookup::module(&name)?);
    }
    Some(())
}

fn watch_functions(items: &[&str]) -> Option<()> {
    items.iter().try_for_each(|item| patterns::add(item))?;
    if api().minor_version >= 12 { monitoring::watch() } else { evaluator::watch() }
}

extern "C" fn in_forked_child() {
    calls::forget_coroutines();
    asgi::forget_requests();
    generation::forget_generation();
    torch::forget_step();
}
