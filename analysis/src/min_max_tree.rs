//! The minimum and maximum of any slice of a list, in logarithmic time.

use std::ops::Range;

const FAN_OUT: usize = 16;

/// Each level holds the minimum and maximum of groups of the level below. The list itself is kept
/// elsewhere.
#[derive(Default)]
pub struct MinMaxTree<T> {
    levels: Vec<Vec<(T, T)>>,
}

/// The interval that covers both.
pub(crate) fn joined<T: PartialOrd>((min, max): (T, T), (low, high): (T, T)) -> (T, T) {
    (if low < min { low } else { min }, if high > max { high } else { max })
}

impl<T: Copy + PartialOrd> MinMaxTree<T> {
    /// `item` gives the low and the high value at an index.
    pub fn new(length: usize, mut item: impl FnMut(usize) -> (T, T)) -> Self {
        let groups = |length: usize, item: &mut dyn FnMut(usize) -> (T, T)| {
            let group =
                |index| (index * FAN_OUT..(index + 1) * FAN_OUT).map(&mut *item).reduce(joined);
            (0..length / FAN_OUT).filter_map(group).collect::<Vec<_>>()
        };
        let mut levels = vec![groups(length, &mut item)];
        while let Some(top) = levels.last().filter(|top| top.len() >= FAN_OUT) {
            levels.push(groups(top.len(), &mut |index| top[index]));
        }
        Self { levels }
    }

    /// The minimum and maximum at `indices`. `None` if that range is empty.
    pub fn of(
        &self,
        indices: Range<usize>,
        mut item: impl FnMut(usize) -> (T, T),
    ) -> Option<(T, T)> {
        let Range { start: mut from, end: mut to } = indices;
        let mut found = None;
        // Each level gives the entries at the slice's ends, and leaves whole groups to the next.
        for level in 0.. {
            let at =
                |index: usize| if level == 0 { item(index) } else { self.levels[level - 1][index] };
            let groups = from.div_ceil(FAN_OUT)..to / FAN_OUT;
            if groups.is_empty() {
                return (from..to).map(at).chain(found).reduce(joined);
            }
            let ends = (from..groups.start * FAN_OUT).chain(groups.end * FAN_OUT..to);
            found = ends.map(at).chain(found).reduce(joined);
            from = groups.start;
            to = groups.end;
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_slice_agrees_with_a_scan() {
        let values: Vec<u64> =
            (0..5000_u64).map(|index| index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20).collect();
        let item = |index: usize| (values[index], values[index]);
        let extremes = MinMaxTree::new(values.len(), item);
        for from in (0..values.len()).step_by(61) {
            for to in (from..values.len()).step_by(97).chain([values.len()]) {
                let part = values[from..to].iter().copied();
                assert_eq!(extremes.of(from..to, item), part.clone().min().zip(part.max()));
            }
        }
    }
}
