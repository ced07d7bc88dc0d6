//! Makes a trace show no user's name in a path, as every export does.
//!
//! What describes the trace is changed in place. Events keep their text until a filter has tested
//! it, and the filter then asks for [`Trace::hidden_site`].

use super::details::Details;
use super::paths::has_separator;
use super::shortening::{Hiding, counting, shortening};
use super::site::Site;
use super::stand_ins::{Census, StandIns};
use super::trace::Trace;
use super::user_names::{Shortener, UserNames};
use super::{Mark, Operation, Range, Resource, Visitor};
use crate::json::Raw;
use nvtx_protocol::payload::Value;
use nvtx_protocol::sampling::Function;
use parking_lot::Mutex;
use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

/// Notes the paths in the events that it sees.
struct PathCounter<'a> {
    users: &'a UserNames,
    census: &'a Mutex<Census>,
}

impl PathCounter<'_> {
    fn see(&self, site: &Site, is_seen: &mut bool) {
        if !std::mem::replace(is_seen, true) && may_have_path(site) {
            counting(self.users, self.census, |shortener| drop(shortener.hidden_site(site)));
        }
    }
}

impl Visitor for PathCounter<'_> {
    type Memo = bool;

    fn range(&mut self, site: &Site, is_seen: &mut bool, _: &Range) {
        self.see(site, is_seen);
    }

    fn mark(&mut self, site: &Site, is_seen: &mut bool, _: &Mark) {
        self.see(site, is_seen);
    }

    fn sample(&mut self, site: &Site, is_seen: &mut bool, _: &Mark) {
        self.see(site, is_seen);
    }

    fn operation(&mut self, site: &Site, is_seen: &mut bool, _: &Operation) {
        self.see(site, is_seen);
    }

    fn resource(&mut self, resource: &Resource) {
        counting(self.users, self.census, |shortener| drop(shortener.hide_in_name(&resource.name)));
    }
}

/// An imported process may be named by its whole command line, and options often hold tokens.
fn without_options(program: &str) -> &str {
    let is_option = |at: &usize| {
        program[at + 2..].starts_with(|next: char| next == '-' || next.is_alphabetic())
    };
    let first = program.match_indices(" -").map(|(at, _)| at).find(is_option);
    &program[..first.unwrap_or(program.len())]
}

impl Shortener<'_> {
    pub(super) fn hide_in_program(&self, program: &str) -> String {
        self.hide_in_message(without_options(program)).into()
    }

    pub(super) fn hide_in_function(&self, function: &mut Function) {
        for text in
            [&mut function.name, &mut function.module].into_iter().chain(&mut function.scope)
        {
            *text = self.hide_in_name(text).into();
        }
        function.file = function.file.as_ref().map(|file| self.hide_in_path(file).into());
    }

    fn hide_in_shared(&self, text: &mut Arc<str>) {
        if let Cow::Owned(shown) = self.hide_in_name(text) {
            *text = shown.into();
        }
    }

    fn hide_in_value(&self, value: &mut Value) {
        match value {
            Value::Text(text) => *text = self.hide_in_name(text).into(),
            Value::List(items) => items.iter_mut().for_each(|item| self.hide_in_value(item)),
            Value::Fields(fields) => {
                for (name, value) in fields {
                    self.hide_in_shared(name);
                    self.hide_in_value(value);
                }
            }
            _ => {}
        }
    }

    fn hide_in_details(&self, details: &mut Details) {
        details.data.iter_mut().for_each(|data| self.hide_in_value(data));
        details.group.iter_mut().for_each(|group| self.hide_in_value(group));
        details.symbol.iter_mut().for_each(|symbol| self.hide_in_shared(symbol));
        if let Some(gauge) = &mut details.gauge {
            gauge.description = self.hide_in_name(&gauge.description).into();
        }
        for kernel in details.measurement.iter_mut().flat_map(|measured| &mut measured.kernels) {
            self.hide_in_shared(&mut kernel.name);
        }
    }

    fn hidden_site(&self, site: &Site) -> Site {
        let mut site = site.clone();
        self.hide_in_shared(&mut site.name);
        site.category_name.iter_mut().for_each(|name| self.hide_in_shared(name));
        site.details.iter_mut().for_each(|details| self.hide_in_details(Arc::make_mut(details)));
        site
    }
}

fn value_may_have_path(value: &Value) -> bool {
    match value {
        Value::Text(text) => has_separator(text.as_bytes()),
        Value::List(items) => items.iter().any(value_may_have_path),
        Value::Fields(fields) => fields
            .iter()
            .any(|(name, value)| has_separator(name.as_bytes()) || value_may_have_path(value)),
        _ => false,
    }
}

/// A quick test, which spares nearly all sites a copy.
fn may_have_path(site: &Site) -> bool {
    let mut names = [&site.name, site.symbol()].into_iter().chain(&site.category_name);
    let mut values = site.details.iter().flat_map(|own| own.data.iter().chain(&own.group));
    names.any(|name| has_separator(name.as_bytes()))
        || values.any(value_may_have_path)
        || site.gauge().is_some()
        || site.measurement().is_some_and(|measured| !measured.kernels.is_empty())
}

impl Trace {
    /// From now on, paths lack the folders that may name a user.
    pub fn hide_users(&mut self) {
        let mut users = UserNames::local();
        let words = self.processes.iter().flat_map(|process| &process.command);
        let files = self.tables.samples.functions.iter().flat_map(|function| &function.file);
        words.chain(files).for_each(|path| users.learn_from(path));

        let census = Mutex::default();
        counting(&users, &census, |shortener| {
            let threads = self.track_groups.iter().flat_map(|group| &group.name);
            threads.chain(&self.domains).for_each(|name| drop(shortener.hide_in_name(name)));
            for function in &self.tables.samples.functions {
                shortener.hide_in_function(&mut function.clone());
            }
        });
        let of_description = census.into_inner().into();
        self.hide(Hiding { users, of_description, of_events: OnceLock::new() });
    }

    /// The same for an excerpt, which gets the names that they have in `whole`.
    pub fn hide_users_as_in(&mut self, whole: &Self) {
        let Some(hiding) = &whole.hiding else { return };
        let has_paths = !self.paths_in_events(&hiding.users).is_empty();
        let of_events = has_paths.then(|| whole.event_stand_ins(hiding).clone());
        self.hide(Hiding {
            users: hiding.users.clone(),
            of_description: hiding.of_description.clone(),
            of_events: of_events.unwrap_or_default().into(),
        });
    }

    fn hide(&mut self, hiding: Hiding) {
        hiding.in_description(|shortener| self.hide_in_description(shortener));
        self.hiding = Some(hiding);
    }

    fn hide_in_description(&mut self, shortener: &Shortener) {
        for process in &mut self.processes {
            process.program = shortener.hide_in_program(&process.program);
            process.command.iter_mut().for_each(|word| *word = shortener.hide_in_path(word).into());
        }
        for name in self.track_groups.iter_mut().flat_map(|group| &mut group.name) {
            shortener.hide_in_shared(name);
        }
        self.shown_domains.iter_mut().for_each(|name| shortener.hide_in_shared(name));
        for function in &mut self.tables.samples.functions {
            shortener.hide_in_function(function);
        }
        for warning in self.warnings.iter_mut().chain(&mut self.recorded_warnings) {
            warning.subject = shortener.hide_in_message(&warning.subject).into();
        }
        let filters = std::mem::take(&mut self.filters).into_iter();
        let shown =
            |(setting, value): (_, String)| (setting, shortener.hide_in_name(&value).into());
        self.filters = filters.map(shown).collect();
    }

    fn paths_in_events(&self, users: &UserNames) -> Census {
        let census = Mutex::default();
        self.walk(|| PathCounter { users, census: &census }, &());
        census.into_inner()
    }

    fn event_stand_ins<'a>(&self, hiding: &'a Hiding) -> &'a StandIns {
        // The workers of another walk wait here for the answer, so this one needs workers of its
        // own. A worker that waited for those directly would take up the other walk meanwhile.
        let count = || {
            let workers = rayon::ThreadPoolBuilder::new().build().expect("threads can be started");
            workers.install(|| self.paths_in_events(&hiding.users).into())
        };
        hiding.of_events.get_or_init(|| {
            let counted = std::thread::scope(|scope| scope.spawn(count).join());
            counted.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// `None` unless users are hidden.
    fn in_events<T>(&self, work: impl FnOnce(&Shortener) -> T) -> Option<T> {
        let hiding = self.hiding.as_ref()?;
        Some(shortening(&hiding.users, || self.event_stand_ins(hiding), work))
    }

    /// The site as it is to be shown. `None` if it needs no change.
    pub fn hidden_site(&self, site: &Site) -> Option<Site> {
        self.in_events(|shortener| may_have_path(site).then(|| shortener.hidden_site(site)))?
    }

    /// A name as it is to be shown.
    pub fn shown_name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        self.in_events(|shortener| shortener.hide_in_name(name)).unwrap_or(name.into())
    }

    /// The same for a name that need not be UTF-8.
    pub(super) fn shown_bytes<'a>(&self, name: &'a [u8]) -> Cow<'a, [u8]> {
        if has_separator(name)
            && let Cow::Owned(shown) = self.shown_name(&String::from_utf8_lossy(name))
        {
            return shown.into_bytes().into();
        }
        name.into()
    }

    /// JSON with each of its strings as it is to be shown.
    pub fn shown_json<'a>(&self, json: &'a [u8]) -> Cow<'a, [u8]> {
        if self.hiding.is_none() || !has_separator(json) {
            return json.into();
        }
        let mut shown = Vec::with_capacity(json.len());
        let mut rest = json;
        while let Some(start) = memchr::memchr(b'"', rest) {
            shown.extend(&rest[..start]);
            let string = crate::json::Cursor::new(&rest[start..]).value();
            let string = string.unwrap_or(Raw(&rest[start..]));
            match self.shown_bytes(&string.bytes()) {
                Cow::Owned(text) => {
                    serde_json::to_writer(&mut shown, &String::from_utf8_lossy(&text))
                        .expect("text always encodes into a Vec")
                }
                Cow::Borrowed(_) => shown.extend(string.0),
            }
            rest = &rest[start + string.0.len()..];
        }
        shown.extend(rest);
        shown.into()
    }
}
