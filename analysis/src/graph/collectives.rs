//! Tells the transfer of each kind of communication from the waiting for its last peer.

use super::exchanges::Exchange;
use super::joined::Graph;
use super::member::Extent;
use crate::job::Spans;
use crate::keyed::Keyed;
use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// One kind of communication, as a mean over the ranks that have it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Collective {
    pub name: String,
    pub ranks: usize,
    pub count: u64,
    /// From the arrival of the last peer on, and before that.
    pub transfer_ns: u64,
    pub waiting_ns: u64,
}

impl Graph<'_> {
    /// The kinds of communication in the steps whose peers were found, the longest first.
    pub fn collectives(&self) -> Vec<Collective> {
        let exchanges = &self.exchanges;
        let is_joined = |(index, one): &(usize, &Exchange)| {
            one.meeting.is_some() || exchanges.peers_of(*index as u32).next().is_some()
        };
        let joined = HashSet::from_iter(
            exchanges.all.iter().enumerate().filter(is_joined).map(|(_, one)| one.label),
        );
        let times: Vec<Spans> =
            self.members.iter().map(|member| member.time(Extent::Working)).collect();
        let mut sums = Keyed::<&str, (HashSet<u32>, [u64; 3])>::default();
        for one in exchanges.all.iter().filter(|one| joined.contains(&one.label)) {
            if times[one.member as usize].contains(one.span.0) {
                let label = exchanges.label_of(one);
                let (members, [count, transfer_ns, waiting_ns]) =
                    sums.entry(&label.title).or_default();
                members.insert(one.member);
                *count += 1;
                *transfer_ns += if label.is_work { 0 } else { one.span.1 - one.release_ns };
                *waiting_ns += one.release_ns - one.span.0;
            }
        }
        let row = |(name, (members, sums)): (&str, (HashSet<u32>, [u64; 3]))| {
            let [count, transfer_ns, waiting_ns] =
                sums.map(|sum| sum.div_ceil(members.len() as u64));
            Collective { name: name.into(), ranks: members.len(), count, transfer_ns, waiting_ns }
        };
        let mut rows = Vec::from_iter(sums.into_iter().map(row));
        rows.sort_by_key(|row| Reverse(row.transfer_ns + row.waiting_ns));
        rows
    }
}
