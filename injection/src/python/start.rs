//! Starts the annotator as the interpreter starts.

use super::api::{self, api};
use super::object::Object;
use super::{calls, collector, evaluator, imports, lookup, monitoring};
use super::{object, patterns, torch, twin};
use nvtx_settings::ANNOTATE_VARIABLE;
use nvtx_store::launcher::{self, Annotation};

/// `capture/preload/python.c` calls this once, before the program or `site` has run.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn nvtx_python_start() {
    let setting = std::env::var(ANNOTATE_VARIABLE).unwrap_or_default();
    if api::load().and_then(|()| start(&setting)).is_none() {
        launcher::tell(Annotation::Problem(
            "a Python is not annotated, since this build of it is not understood".into(),
        ));
    }
}

fn start(setting: &str) -> Option<()> {
    let (functions, levels): (Vec<_>, Vec<_>) =
        setting.split(',').partition(|item| item.contains(':'));
    let torch = torch::Levels::from_items(&levels);
    // SAFETY: the library is never unloaded, so the handler stays valid.
    unsafe { libc::pthread_atfork(None, None, Some(in_forked_child)) };
    collector::watch()?;
    if !functions.is_empty() {
        watch_functions(&functions)?;
    }
    let on_import = move |name: &str, module: &Object| {
        if name == "copyreg" {
            twin::teach_pickle(module);
        }
        if let Some(levels) = torch {
            torch::on_import(name, module, levels);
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
    torch::forget_step();
}
