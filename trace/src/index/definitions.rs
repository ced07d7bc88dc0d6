//! A process's schemas, scopes, clocks and counters, and the payloads that they explain.

use crate::json::Raw;
use foldhash::HashMap;
use nvtx_protocol::aux_events::{JSON_COPY, PayloadCopy};
use nvtx_protocol::definition::{Defined, Definition, Space};
use nvtx_protocol::headers::scope;
use nvtx_protocol::limits;
use nvtx_protocol::payload::{self, Blob, Decoded};

#[derive(Default)]
pub struct Definitions {
    by_number: HashMap<u32, Defined>,
    by_id: HashMap<(u32, Space, u64), u32>,
    /// The first domain that has each id of a type.
    domain_of_type: HashMap<u64, u32>,
    /// Each scope's clock id, by domain and scope.
    clock_of_scope: HashMap<(u32, u64), u64>,
}

impl Definitions {
    pub fn add(&mut self, defined: Defined) {
        self.by_id
            .entry((defined.domain, defined.what.space(), defined.id))
            .or_insert(defined.number);
        match defined.what {
            Definition::Schema(_) | Definition::Enum(_) => {
                _ = self.domain_of_type.entry(defined.id).or_insert(defined.domain)
            }
            Definition::TimeDomain { scope: scope @ 1.., .. } => {
                _ = self.clock_of_scope.entry((defined.domain, scope)).or_insert(defined.id)
            }
            _ => {}
        }
        self.by_number.entry(defined.number).or_insert(defined);
    }

    pub fn all(&self) -> impl Iterator<Item = &Defined> {
        self.by_number.values()
    }

    pub fn numbered(&self, number: u32) -> Option<&Defined> {
        self.by_number.get(&number)
    }

    pub fn find(&self, domain: u32, space: Space, id: u64) -> Option<&Definition> {
        Some(&self.numbered(*self.by_id.get(&(domain, space, id))?)?.what)
    }

    /// The domain and the name of a lock, a heap, a kernel or an API function.
    pub fn object(&self, handle: u64) -> (u32, &str) {
        match self.numbered(nvtx_protocol::aux_events::definition_of(handle)) {
            Some(Defined { domain, what: Definition::Object(name), .. }) => (*domain, name),
            _ => (0, ""),
        }
    }

    /// The id of a scope's clock. Zero if no time domain names the scope.
    pub fn clock_of(&self, domain: u32, scope: u64) -> u64 {
        self.clock_of_scope.get(&(domain, scope)).copied().unwrap_or(0)
    }

    fn type_of(&self, PayloadCopy { kind, .. }: &PayloadCopy) -> Option<&Defined> {
        self.numbered((!kind).try_into().ok()?)
    }

    /// An end does not say its domain, so the payloads' own types must.
    pub fn domain_of(&self, copies: &[PayloadCopy]) -> u32 {
        let domain = |copy: &PayloadCopy| {
            self.type_of(copy)
                .map(|defined| defined.domain)
                .or_else(|| self.domain_of_type.get(&(copy.kind as u64)).copied())
        };
        copies.iter().find_map(domain).unwrap_or(0)
    }

    pub fn decode(&self, domain: u32, copies: &[PayloadCopy], base: Option<u64>) -> Decoded {
        // An excerpt gives the value as JSON, after the copies that describe the event.
        if let [described @ .., PayloadCopy { kind: JSON_COPY, bytes, .. }] = copies {
            let mut found = self.decode_by_schemas(domain, described, base);
            found.value = Some(Raw(bytes).decoded());
            return found;
        }
        self.decode_by_schemas(domain, copies, base)
    }

    fn decode_by_schemas(&self, domain: u32, copies: &[PayloadCopy], base: Option<u64>) -> Decoded {
        let blob = |copy| Blob {
            kind: self.type_of(copy).map_or(copy.kind as u64, |defined| defined.id),
            // Without an address, nothing points into it.
            address: copy.address.unwrap_or(u64::MAX),
            bytes: &copy.bytes,
        };
        payload::decode(&copies.iter().map(blob).collect::<Vec<_>>(), base, &mut |id| {
            self.find(domain, Space::Type, id)
        })
    }

    /// A scope's name. `None` for no scope, and for the scope of the calling thread.
    pub fn scope_name(&self, domain: u32, mut id: u64) -> Option<String> {
        let mut parts = Vec::new();
        while let Some(Definition::Scope { path, parent }) =
            self.find(domain, Space::Scope, id).filter(|_| parts.len() < limits::SCHEMA_DEPTH)
        {
            parts.insert(0, path.trim_matches('/'));
            id = *parent;
        }
        parts.retain(|part| !part.is_empty());
        Some(match id {
            _ if !parts.is_empty() => parts.join("/"),
            scope::NONE | scope::THREAD | scope::INNERMOST_SOFTWARE => return None,
            scope::ROOT => "everywhere".into(),
            scope::MACHINE => "machine".into(),
            scope::SOCKET => "socket".into(),
            scope::CORE => "core".into(),
            scope::CPU | scope::INNERMOST_HARDWARE => "CPU".into(),
            scope::HYPERVISOR => "hypervisor".into(),
            scope::VM => "virtual machine".into(),
            scope::KERNEL | scope::OS => "operating system".into(),
            scope::CONTAINER => "container".into(),
            scope::PROCESS => "process".into(),
            unknown => format!("scope {unknown}"),
        })
    }
}
