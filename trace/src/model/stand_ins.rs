//! What stands for the folders that a path has lost.
//!
//! That is `...`, unless two paths of a trace would then be the same. Those get letters, as
//! `...A/util.py` and `...B/util.py`, in the alphabetical order of their folders. A hash of the
//! folders would let anyone test a guess at them, and a number would be taken for a counter.

use super::paths::{ELLIPSIS, first_word, is_stand_in};
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use nvtx_protocol::fingerprint;

const LETTERS: usize = 26;

/// A path in two parts.
#[derive(Clone, Copy)]
pub struct Split<'a> {
    pub left_out: &'a str,
    pub kept: &'a str,
}

impl Split<'_> {
    /// Equal for two paths that may look the same without their folders.
    fn likeness(self) -> u64 {
        fingerprint(first_word(self.kept))
    }
}

/// `...A` to `...Z`, and then `...AA`.
fn lettered(index: usize) -> String {
    let before = (index / LETTERS).checked_sub(1).map_or(ELLIPSIS.into(), lettered);
    format!("{before}{}", char::from(b'A' + (index % LETTERS) as u8))
}

/// The paths that lose folders. A job may name millions of files, so only their folders are kept.
#[derive(Default)]
pub struct Census {
    folders: IndexSet<String>,
    /// Each path's likeness, and the index of its folders.
    paths: HashSet<(u64, usize)>,
}

impl Census {
    pub fn add(&mut self, path: Split) {
        let known = self.folders.get_index_of(path.left_out);
        let index = known.unwrap_or_else(|| self.folders.insert_full(path.left_out.into()).0);
        self.paths.insert((path.likeness(), index));
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }
}

#[derive(Clone, Default)]
pub struct StandIns {
    folders: IndexSet<String>,
    /// For the paths that need letters, by their key in [`Census::paths`].
    lettered: HashMap<(u64, usize), usize>,
}

impl From<Census> for StandIns {
    fn from(Census { folders, paths }: Census) -> Self {
        let mut paths = Vec::from_iter(paths);
        paths.sort_unstable_by_key(|(likeness, index)| (*likeness, &folders[*index]));
        let mut all = HashMap::default();
        for alike in paths.chunk_by(|a, b| a.0 == b.0).filter(|alike| alike.len() > 1) {
            // A path from an earlier export keeps what it has.
            let own = alike.iter().map(|(_, index)| folders[*index].as_str());
            let taken = HashSet::from_iter(own.filter(|own| is_stand_in(own)));
            let free = (0..).filter(|index| !taken.contains(lettered(*index).as_str()));
            let new = alike.iter().filter(|(_, index)| !is_stand_in(&folders[*index]));
            all.extend(new.copied().zip(free));
        }
        Self { folders, lettered: all }
    }
}

impl StandIns {
    pub fn of(&self, path: Split) -> String {
        let folders = self.folders.get_index_of(path.left_out);
        let index = folders.and_then(|folders| self.lettered.get(&(path.likeness(), folders)));
        index.map_or(ELLIPSIS.into(), |index| lettered(*index))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_that_would_be_alike_get_letters_that_no_other_has() {
        let folders = Vec::from_iter((0..30).map(|number| format!("/src/{number:02}")));
        let path = |left_out| Split { left_out, kept: "/util.py" };
        let alone = Split { left_out: "/src/00", kept: "/main.py" };
        let mut census = Census::default();
        folders.iter().rev().for_each(|folder| census.add(path(folder)));
        census.add(path("...B"));
        census.add(alone);
        let stand_ins = StandIns::from(census);
        let shown = [0, 1, 24, 25].map(|index| stand_ins.of(path(&folders[index])));
        assert_eq!(shown, ["...A", "...C", "...Z", "...AA"]);
        assert_eq!(stand_ins.of(alone), "...");
    }
}
