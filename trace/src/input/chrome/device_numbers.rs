//! Gives each GPU one number. AMD's older tracer counts the CPUs as devices too, so its first GPU is
//! often number 2, while PyTorch calls that one 0.

use std::collections::{BTreeMap, BTreeSet};

/// PyTorch's number for each device that the tracer numbers otherwise.
///
/// `working` are the tracer's numbers. `listed` are those of all devices that PyTorch sees, and
/// `allocating` those on which it took memory. Both count in the same order, so they can be paired
/// where they are equally many.
pub fn renumbering(
    working: &BTreeSet<u32>,
    listed: &BTreeSet<u32>,
    allocating: Option<&BTreeSet<u32>>,
) -> BTreeMap<u32, u32> {
    let known = [Some(listed), allocating].into_iter().flatten();
    let mut paired = known.filter(|numbers| numbers.len() == working.len());
    working.iter().copied().zip(paired.next().into_iter().flatten().copied()).collect()
}
