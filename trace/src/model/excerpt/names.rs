//! The names and definitions of one process of an excerpt. It has only those that were asked for.

use super::super::{DomainId, Process, Trace};
use foldhash::{HashMap, HashSet};
use nvtx_protocol::definition::{Defined, Definition};
use nvtx_protocol::headers::FIRST_CHOSEN_ID;
use nvtx_protocol::record::Record;

pub struct Names<'a> {
    pub trace: &'a Trace,
    pub process: &'a Process,
    /// The process's own number for each of the trace's domains that it has.
    domain_numbers: HashMap<DomainId, u32>,
    domains: HashSet<u32>,
    categories: HashSet<(u32, u32)>,
    /// The number of each shared definition, by its domain and its encoding.
    shared: HashMap<(u32, Vec<u8>), u32>,
    defined: u32,
    /// Whether a copied event has the name of the process's declared step.
    pub has_step: bool,
    pub records: Vec<Record>,
}

/// The id by which payloads and other definitions refer to the one with this number.
pub fn id_of(number: u32) -> u64 {
    FIRST_CHOSEN_ID + u64::from(number)
}

impl<'a> Names<'a> {
    pub fn new(trace: &'a Trace, process: &'a Process) -> Self {
        Self {
            trace,
            process,
            domain_numbers: process.domains.iter().map(|(number, id)| (*id, *number)).collect(),
            domains: HashSet::default(),
            categories: HashSet::default(),
            shared: HashMap::default(),
            defined: 0,
            has_step: false,
            records: Vec::new(),
        }
    }

    /// Names the domain that the process knows by `number`.
    pub fn use_domain(&mut self, number: u32) {
        if number != 0 && self.domains.insert(number) {
            let name = self.trace.domain_name(self.process.domain(number)).to_string();
            self.records.push(Record::Domain { id: number, name });
        }
    }

    /// Names one of the trace's domains, and returns the process's number for it.
    pub fn domain(&mut self, id: DomainId) -> u32 {
        let number = self.domain_numbers.get(&id).copied().filter(|_| id != 0).unwrap_or(0);
        self.use_domain(number);
        number
    }

    pub fn use_category(&mut self, domain: u32, id: u32) {
        if id != 0
            && self.categories.insert((domain, id))
            && let Some(name) = self.process.categories.get(&(domain, id))
        {
            let name = self.trace.shown_name(name).into();
            self.records.push(Record::Category { domain, id, name, ticks: 0 });
        }
    }

    /// Returns the new definition's number.
    pub fn define(&mut self, domain: u32, what: Definition) -> u32 {
        let number = self.defined;
        self.defined += 1;
        self.records.push(Record::Define(Defined { number, domain, id: id_of(number), what }));
        number
    }

    /// The same, but equal definitions get one number.
    pub fn share(&mut self, domain: u32, what: Definition) -> u32 {
        let key = (domain, rmp_serde::to_vec_named(&what).expect("plain data always encodes"));
        if let Some(number) = self.shared.get(&key) {
            return *number;
        }
        let number = self.define(domain, what);
        self.shared.insert(key, number);
        number
    }

    /// The number of the name of a lock, a kernel or an API function.
    pub fn object(&mut self, domain: u32, name: &str) -> u32 {
        self.share(domain, Definition::Object(self.trace.shown_name(name).into()))
    }

    /// The id of a scope whose track group has this name.
    pub fn scope(&mut self, domain: u32, name: &str) -> u64 {
        id_of(self.share(domain, Definition::Scope { path: name.into(), parent: 0 }))
    }
}
