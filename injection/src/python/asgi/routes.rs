//! Reads the routes of a Starlette or FastAPI app, without running its code.

use super::names::{self, ANY_PATH, NO_ROUTE, Route};
use crate::python::lookup::in_instance;
use crate::python::object::{Object, Owned};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// More layers of middleware, or of routers, are a circle.
const MOST_LAYERS: usize = 32;
const MOST_ROUTERS: usize = 8;
/// An app may add a route while it runs. A request that finds none has them read again, at most so often.
const READ_AGAIN_AFTER: Duration = Duration::from_secs(1);
/// Tests make an app each.
const MOST_APPS: usize = 64;

struct Table {
    /// Empty for an app of another kind.
    routes: Vec<Route>,
    read_at: Instant,
}

/// By the app's address. Never locked while Python is called.
static TABLES: Mutex<BTreeMap<usize, Table>> = Mutex::new(BTreeMap::new());

fn text_of(owner: &Object, name: &str) -> Option<String> {
    in_instance(owner, name)?.as_text()
}

/// Only Python's own collections, since a class of the program's would run its `__iter__`.
fn collection(owner: &Object, name: &str) -> Option<Vec<Owned>> {
    let value = in_instance(owner, name)?;
    [c"list", c"tuple", c"set"].contains(&value.class_name()).then(|| value.items())?
}

/// The routes of the router beneath an app's middleware.
fn entries(app: &Object) -> Option<Vec<Owned>> {
    let inner = |layer: &Owned| in_instance(layer, "router").or_else(|| in_instance(layer, "app"));
    let layers = std::iter::successors(Some(app.retained()), inner);
    layers.take(MOST_LAYERS).find_map(|layer| collection(&layer, "routes"))
}

fn add_routes(app: &Object, prefix: &str, depth: usize, routes: &mut Vec<Route>) {
    for entry in entries(app).filter(|_| depth < MOST_ROUTERS).unwrap_or_default() {
        add_entry(&entry, prefix, depth + 1, routes);
    }
}

fn add_entry(entry: &Object, prefix: &str, depth: usize, routes: &mut Vec<Route>) -> Option<()> {
    // FastAPI keeps a router that was included as one entry.
    if let Some(router) = in_instance(entry, "original_router") {
        let own_prefix = text_of(&*in_instance(entry, "include_context")?, "prefix")?;
        add_routes(&router, &format!("{prefix}{own_prefix}"), depth, routes);
        return Some(());
    }
    let template = format!("{prefix}{}", text_of(entry, "path").unwrap_or_default());
    if in_instance(entry, "endpoint").is_none() {
        // What is mounted takes every path below it, whether or not it has routes.
        add_routes(&*in_instance(entry, "app")?, &template, depth, routes);
        in_instance(entry, "path")?;
        routes.push(Route { template: template + "/{path:path}", methods: Vec::new() });
        return Some(());
    }
    // A WebSocket's route has no such attribute.
    in_instance(entry, "methods")?;
    let methods = collection(entry, "methods").unwrap_or_default();
    let methods = methods.iter().filter_map(|method| method.as_text()).collect();
    routes.push(Route { template, methods });
    Some(())
}

/// `None` if the app's routes must be read first.
fn from_table(app: usize, method: &str, path: &str) -> Option<String> {
    let tables = TABLES.lock().ok()?;
    let table = tables.get(&app)?;
    if let Some(template) = names::template_of(&table.routes, method, path) {
        return Some(template.into());
    }
    if table.read_at.elapsed() > READ_AGAIN_AFTER {
        None
    } else if table.routes.is_empty() {
        Some(ANY_PATH.into())
    } else {
        Some(NO_ROUTE.into())
    }
}

fn read_table(app: &Object) -> Option<()> {
    let mut routes = Vec::new();
    add_routes(app, "", 0, &mut routes);
    let mut tables = TABLES.lock().ok()?;
    if tables.len() >= MOST_APPS {
        tables.clear();
    }
    tables.insert(app.address(), Table { routes, read_at: Instant::now() });
    Some(())
}

/// Such as `GET /users/{id}`. `scope` is a dictionary.
pub fn request_name(app: &Object, scope: &Object) -> Option<String> {
    let text = |name| scope.entry(name)?.as_text();
    let method = text("method")?;
    let whole_path = text("path").unwrap_or_default();
    let root = text("root_path").unwrap_or_default();
    let below_root = whole_path.strip_prefix(&root).filter(|path| path.starts_with('/'));
    let path = below_root.unwrap_or(&whole_path);
    let look_up = || from_table(app.address(), &method, path);
    let template = look_up().or_else(|| read_table(app).and_then(|()| look_up()))?;
    Some(format!("{} {template}", names::method_name(&method)))
}
