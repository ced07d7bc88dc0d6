//! Sorts more entries than fit in memory, by merging sorted runs from temporary files.

use crate::input::scratch::ScratchFile;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::thread::{self, JoinHandle};

const RUN_BYTES: usize = if cfg!(test) { 1 << 10 } else { 24 << 20 };
const FILE_BUFFER_BYTES: usize = 128 << 10;

pub type Key = [i64; 3];
/// In a file, an entry is its key, the length of its bytes, and those bytes.
const PREFIX_BYTES: usize = size_of::<Key>() + 8;

/// Entries with equal keys keep their order.
#[derive(Default)]
pub struct Sorter {
    run: Run,
    files: Vec<File>,
    /// The run before, which is written while this one fills.
    writing: Option<JoinHandle<io::Result<(File, Run)>>>,
}

#[derive(Default)]
struct Run {
    /// Each key, and where its bytes begin and end.
    entries: Vec<(Key, u32, u32)>,
    bytes: Vec<u8>,
}

impl Run {
    fn sorted(&mut self) -> impl Iterator<Item = (Key, &[u8])> {
        // Entries come in long sorted stretches, which the stable sort exploits.
        self.entries.sort_by_key(|entry| entry.0);
        self.entries.iter().map(|(key, from, to)| (*key, &self.bytes[*from as usize..*to as usize]))
    }

    /// Also returns the emptied run, to be filled again.
    fn write(mut self) -> io::Result<(File, Self)> {
        let mut out = ScratchFile::new()?;
        for ([a, b, c], bytes) in self.sorted() {
            out.write_all([a, b, c, bytes.len() as i64].map(i64::to_le_bytes).as_flattened())?;
            out.write_all(bytes)?;
        }
        self.entries.clear();
        self.bytes.clear();
        Ok((out.finish()?, self))
    }
}

/// Reads the next entry of a file into `bytes`.
fn next_entry(file: &mut BufReader<File>, bytes: &mut Vec<u8>) -> io::Result<Option<Key>> {
    if file.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut prefix = [[0; 8]; PREFIX_BYTES / 8];
    file.read_exact(prefix.as_flattened_mut())?;
    let [a, b, c, length] = prefix.map(i64::from_le_bytes);
    bytes.resize(length as usize, 0);
    file.read_exact(bytes).map(|()| Some([a, b, c]))
}

impl Sorter {
    /// The entry's bytes are its `parts` in a row.
    #[inline]
    pub fn push(&mut self, key: Key, parts: [&[u8]; 3]) -> io::Result<()> {
        let Run { entries, bytes } = &mut self.run;
        let from = bytes.len() as u32;
        parts.into_iter().for_each(|part| bytes.extend_from_slice(part));
        entries.push((key, from, bytes.len() as u32));
        if bytes.len() + entries.len() * PREFIX_BYTES >= RUN_BYTES {
            let emptied = self.finish_writing()?;
            let full = std::mem::replace(&mut self.run, emptied);
            self.writing = Some(thread::spawn(|| full.write()));
        }
        Ok(())
    }

    fn finish_writing(&mut self) -> io::Result<Run> {
        let Some(writing) = self.writing.take() else { return Ok(Run::default()) };
        let (file, emptied) = writing.join().expect("writing a run does not panic")?;
        self.files.push(file);
        Ok(emptied)
    }

    pub fn for_each(
        mut self,
        mut each: impl FnMut(Key, &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        self.finish_writing()?;
        if self.files.is_empty() {
            return self.run.sorted().try_for_each(|(key, bytes)| each(key, bytes));
        }
        self.files.push(self.run.write()?.0);
        let open = |file| (BufReader::with_capacity(FILE_BUFFER_BYTES, file), Vec::new());
        let (mut files, mut heads) =
            (Vec::from_iter(self.files.into_iter().map(open)), BinaryHeap::new());
        for (index, (file, bytes)) in files.iter_mut().enumerate() {
            heads.extend(next_entry(file, bytes)?.map(|key| Reverse((key, index))));
        }
        while let Some(mut least) = heads.peek_mut() {
            let Reverse((key, index)) = *least;
            let (file, bytes) = &mut files[index];
            each(key, bytes)?;
            match next_entry(file, bytes)? {
                Some(key) => *least = Reverse((key, index)),
                None => _ = PeekMut::pop(least),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn many_runs_merge_as_a_stable_sort() {
        let entry = |index: i64| ([index * 7919 % 5, -(index * 31 % 11), 0], index.to_string());
        let (mut expected, mut sorter) =
            (Vec::from_iter((0..2000).map(entry)), super::Sorter::default());
        for (key, text) in &expected {
            sorter.push(*key, [b"", text.as_bytes(), b""]).unwrap();
        }
        assert!(sorter.files.len() > 20);
        let mut sorted = Vec::new();
        let each = |key, bytes: &[u8]| {
            sorted.push((key, String::from_utf8_lossy(bytes).into_owned()));
            Ok(())
        };
        sorter.for_each(each).unwrap();
        expected.sort_by_key(|(key, _)| *key);
        assert_eq!(sorted, expected);
    }
}
