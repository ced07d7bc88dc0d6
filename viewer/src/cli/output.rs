//! Where a command's data goes: stdout, or a file that is not a trace.

use anyhow::{Context, ensure};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

const BUFFER_BYTES: usize = 256 << 10;

pub fn write_to<T>(
    path: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<T>,
) -> anyhow::Result<T> {
    let flushed = |out: &mut dyn Write| {
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
        write(&mut out).and_then(|result| out.flush().map(|()| result))
    };
    let Some(path) = path.filter(|path| *path != Path::new("-")) else {
        return Ok(flushed(&mut io::stdout().lock())?);
    };
    let is_trace = path.is_file() && nvtx_viewer::read::open_all(&[path.into()]).is_ok();
    ensure!(!is_trace, "{} is a trace, and was left alone; choose another output", path.display());
    File::create(path)
        .and_then(|mut file| flushed(&mut file))
        .with_context(|| format!("cannot write {}", path.display()))
}
