//! Makes a trace show no user's name in a path, as every export does.
//!
//! What describes the trace is changed in place. Events keep their text until a filter has tested
//! it, and the filter then asks for [`Trace::hidden_site`].

use super::details::Details;
use super::site::Site;
use super::trace::Trace;
use super::user_names::{UserNames, has_separator};
use crate::json::Raw;
use nvtx_protocol::payload::Value;
use nvtx_protocol::sampling::Function;
use std::borrow::Cow;
use std::sync::Arc;

/// An imported process may be named by its whole command line, and options often hold tokens.
fn without_options(program: &str) -> &str {
    let is_option = |at: &usize| {
        program[at + 2..].starts_with(|next: char| next == '-' || next.is_alphabetic())
    };
    let first = program.match_indices(" -").map(|(at, _)| at).find(is_option);
    &program[..first.unwrap_or(program.len())]
}

impl UserNames {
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
    names.any(|name| has_separator(name.as_bytes()))
        || site.data().is_some_and(value_may_have_path)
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

        for process in &mut self.processes {
            process.program = users.hide_in_program(&process.program);
            process.command.iter_mut().for_each(|word| *word = users.hide_in_path(word).into());
        }
        for name in self.track_groups.iter_mut().flat_map(|group| &mut group.name) {
            users.hide_in_shared(name);
        }
        self.shown_domains.iter_mut().for_each(|name| users.hide_in_shared(name));
        for function in &mut self.tables.samples.functions {
            users.hide_in_function(function);
        }
        for warning in self.warnings.iter_mut().chain(&mut self.recorded_warnings) {
            warning.subject = users.hide_in_message(&warning.subject).into();
        }
        let filters = std::mem::take(&mut self.filters).into_iter();
        self.filters =
            filters.map(|(setting, value)| (setting, users.hide_in_name(&value).into())).collect();
        self.hidden_users = Some(users);
    }

    /// The site as it is to be shown. `None` if it needs no change.
    pub fn hidden_site(&self, site: &Site) -> Option<Site> {
        let users = self.hidden_users.as_ref().filter(|_| may_have_path(site))?;
        let mut site = site.clone();
        users.hide_in_shared(&mut site.name);
        site.category_name.iter_mut().for_each(|name| users.hide_in_shared(name));
        site.details.iter_mut().for_each(|details| users.hide_in_details(Arc::make_mut(details)));
        Some(site)
    }

    /// A name as it is to be shown.
    pub fn shown_name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        self.hidden_users.as_ref().map_or(name.into(), |users| users.hide_in_name(name))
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
        if self.hidden_users.is_none() || !has_separator(json) {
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
