//! The calls that name categories, threads and resources, and those that destroy resources and
//! domains.

use super::state::Recorder;
use crate::event::{Message, ResourceName};
use crate::registry::{self, NameKey};
use crate::{os, validate};
use nvtx_headers::{DomainHandle, ResourceHandle, StringHandle, resource_type};
use nvtx_protocol::diagnostic::Diagnostic;
use nvtx_protocol::record::{Record, Resource};
use std::sync::atomic::{AtomicUsize, Ordering};

static RESOURCES: AtomicUsize = AtomicUsize::new(0);

impl Recorder {
    pub fn name_category(&mut self, domain: DomainHandle, id: u32, name: Message) {
        let (domain, name) = (self.domain_id(domain), self.text(name));
        NameKey::Category { domain, id }.set(self.register_name(&name));
        self.write_event_record(
            &Record::Category { domain, id, name, ticks: self.clock.now() },
            domain,
            0,
        );
    }

    pub fn name_thread(&mut self, tid: u32, name: Message) {
        let (name, ticks) = (self.text(name), self.clock.now());
        // Some callers pass what `pthread_self` gave them, cut to 32 bits.
        let tid = if tid == os::posix_thread() as u32 { self.thread.tid } else { tid };
        if tid == self.thread.tid {
            NameKey::Thread { tid }.take();
            self.thread.name = Some((name.clone(), ticks));
        } else {
            NameKey::Thread { tid }.set(self.register_name(&name));
        }
        self.write_event_record(&Record::ThreadName { tid, name, ticks }, 0, 0);
    }

    /// Devices and streams belong to no domain, so no filter leaves their names out.
    pub fn name_object(&mut self, given: ResourceName) {
        self.write_resource(0, given, true);
    }

    pub fn create_resource(&mut self, domain: DomainHandle, given: ResourceName) -> ResourceHandle {
        self.write_resource(domain, given, !registry::is_excluded(domain))
    }

    fn write_resource(
        &mut self,
        domain: DomainHandle,
        given: ResourceName,
        is_recorded: bool,
    ) -> ResourceHandle {
        let ResourceName { identifier_type, identifier, message } = given;
        let (domain, name) = (self.domain_id(domain), self.text(message));
        let tid = match identifier_type {
            resource_type::THREAD_NATIVE => Some(identifier as u32),
            resource_type::THREAD_POSIX if identifier == os::posix_thread() => {
                Some(self.thread.tid)
            }
            _ => None,
        };
        if let Some(tid) = tid {
            self.name_thread(tid, Message::Narrow(name.as_bytes()));
        }
        let (handle, ticks) = (RESOURCES.fetch_add(1, Ordering::Relaxed) + 1, self.clock.now());
        let resource =
            Resource { id: handle as u64, ticks, domain, name, identifier_type, identifier };
        if is_recorded {
            self.write_event_record(&Record::Resource(resource), domain, 0);
        }
        handle
    }

    pub fn destroy_resource(&mut self, handle: ResourceHandle) {
        if (1..=RESOURCES.load(Ordering::Relaxed)).contains(&handle) {
            self.write_event_record(
                &Record::ResourceDestroyed { id: handle as u64, ticks: self.clock.now() },
                0,
                0,
            );
        } else {
            self.process.sink.count(Diagnostic::UnknownHandle, 1);
        }
    }

    /// The handle stays valid, since another module may have created the same domain.
    pub fn destroy_domain(&mut self, domain: DomainHandle) {
        let id = self.domain_id(domain);
        self.write_event_record(&Record::DomainDestroyed { id, ticks: self.clock.now() }, id, 0);
    }

    /// Writes the thread's name if it has changed. Threads are often named only after their first
    /// call.
    pub(super) fn write_os_name(&mut self) {
        let name = os::thread_name();
        if name != self.thread.os_name {
            self.thread.os_name.clone_from(&name);
            self.write_metadata(&Record::OsName(name));
        }
    }

    /// Writes a record that the program asked for, or counts it as dropped.
    fn write_event_record(&mut self, record: &Record, domain: u32, category: u32) -> bool {
        let bytes = record.encoded();
        self.make_room_in_context(bytes.len(), domain, category) && self.write_records(&bytes)
    }

    pub fn text(&self, message: Message) -> String {
        validate::name(message, self.process.limits.name_bytes, self.process.counter())
    }

    fn register_name(&self, name: &str) -> StringHandle {
        validate::register_string(Message::Narrow(name.as_bytes()), self.process.counter())
    }
}
