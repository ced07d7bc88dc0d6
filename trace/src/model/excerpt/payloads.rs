//! Writes payloads anew from what they decode to.
//!
//! The program's own bytes may hold more than the event shows, such as the end of an earlier text in
//! a buffer that it reuses. Its schemas name all that other events could have had. So values are
//! written as JSON, and each attribute of the event through a schema of one entry.

use super::names::Names;
use nvtx_protocol::aux_events::{JSON_COPY, PayloadCopy};
use nvtx_protocol::definition::{Definition, Entry, Schema};
use nvtx_protocol::diagnostic::Diagnostic;
use nvtx_protocol::headers::{entry_flag, entry_type, schema_type};
use nvtx_protocol::payload::Value;
use nvtx_protocol::record::Record;
use nvtx_protocol::{decode, encode, limits};

/// A value must fit into a chunk, beside what that has already.
const MOST_JSON_BYTES: usize = limits::CHUNK_BYTES - (1 << 20);

/// The payloads of one event.
pub struct Copies<'a, 'b> {
    names: &'a mut Names<'b>,
    domain: u32,
    pub all: Vec<PayloadCopy>,
}

impl<'a, 'b> Copies<'a, 'b> {
    pub fn new(names: &'a mut Names<'b>, domain: u32) -> Self {
        Self { names, domain, all: Vec::new() }
    }

    /// `role` is the kind of event that it makes, by NVTX's flag, or zero.
    fn add(&mut self, role: u64, kind: u64, flags: u64, bytes: &[u8]) {
        let entry = Entry { kind, flags: flags | entry_flag::HIDE, ..Entry::default() };
        let schema = Schema {
            kind: schema_type::DYNAMIC,
            flags: role,
            entries: vec![entry],
            ..Schema::default()
        };
        let number = self.names.share(self.domain, Definition::Schema(schema));
        self.all.push(PayloadCopy {
            kind: !i64::from(number),
            bytes: bytes.to_vec().into(),
            address: None,
        });
    }

    /// `purpose` says which of the event's times it is, by NVTX's flag.
    pub fn time(&mut self, role: u64, purpose: u64, monotonic_ns: i64) {
        let flags = purpose | entry_flag::TIMESTAMP;
        self.add(role, entry_type::INT64, flags, &monotonic_ns.to_le_bytes());
    }

    pub fn tid(&mut self, tid: u32) {
        self.add(0, entry_type::TID_UINT32, 0, &tid.to_le_bytes());
    }

    pub fn attributes(&mut self, name: Option<&str>, color: Option<u32>, category: Option<u32>) {
        if let Some(name) = name {
            let text = [self.names.trace.shown_name(name).as_bytes(), &[0]].concat();
            let flags = entry_flag::EVENT_MESSAGE | entry_flag::ARRAY_ZERO_TERMINATED;
            self.add(0, entry_type::CSTRING, flags, &text);
        }
        if let Some(color) = color {
            self.add(0, entry_type::COLOR_ARGB, 0, &color.to_le_bytes());
        }
        if let Some(category) = category {
            self.names.use_category(self.domain, category);
            self.add(0, entry_type::CATEGORY, 0, &category.to_le_bytes());
        }
    }

    pub fn value(&mut self, value: Option<&Value>) {
        let Some(value) = value else { return };
        let json = serde_json::to_vec(value).expect("a value's keys are text");
        if json.len() > MOST_JSON_BYTES {
            let code = Diagnostic::DroppedPayload.code().into();
            return self.names.records.push(Record::Warning { code, message: String::new() });
        }
        let bytes = self.names.trace.shown_json(&json).into_owned().into();
        self.all.push(PayloadCopy { kind: JSON_COPY, bytes, address: None });
    }
}

/// Appends the item that says what the [`decode::Item::Payloads`] in `encoded` does.
pub fn append_rewritten(item: &mut Vec<u8>, encoded: &[u8], names: &mut Names) {
    if let Some(json) = decode::arguments(encoded) {
        return encode::append_arguments(item, &names.trace.shown_json(json));
    }
    let Ok(given) = decode::payloads(encoded) else { return };
    let definitions = &names.process.definitions;
    let domain = definitions.domain_of(&given);
    let found = definitions.decode(domain, &given, None);
    let mut copies = Copies::new(names, domain);
    copies.attributes(found.message.as_deref(), found.color, found.category);
    copies.value(found.value.as_ref());
    item.extend(encode::payloads(&copies.all));
}
