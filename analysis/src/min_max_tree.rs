//! The minimum and maximum of any slice of a list, in logarithmic time.

const FAN_OUT: usize = 16;

/// Each level holds the minimum and maximum of groups of the level below. The list itself is kept
/// elsewhere.
#[derive(Default)]
pub struct MinMaxTree<T> {
    levels: Vec<Vec<(T, T)>>,
}

fn joined<T: PartialOrd>(a: (T, T), b: (T, T)) -> (T, T) {
    (if b.0 < a.0 { b.0 } else { a.0 }, if b.1 > a.1 { b.1 } else { a.1 })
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
        indices: std::ops::Range<usize>,
        mut item: impl FnMut(usize) -> (T, T),
    ) -> Option<(T, T)> {
        let (mut from, mut to, mut found) = (indices.start, indices.end, None);
        for level in 0.. {
            let at =
                |index: usize| if level == 0 { item(index) } else { self.levels[level - 1][index] };
            let (first, last) = (from.div_ceil(FAN_OUT), to / FAN_OUT);
            if first >= last {
                return (from..to).map(at).chain(found).reduce(joined);
            }
            found = (from..first * FAN_OUT)
                .chain(last * FAN_OUT..to)
                .map(at)
                .chain(found)
                .reduce(joined);
            (from, to) = (first, last);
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
