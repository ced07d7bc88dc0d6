//! The token and the port of a trace's link. Both follow from the trace's path and a secret of the
//! user's, so a link outlives the server, and tells nothing of another trace's or user's.

use sha2::{Digest, Sha256};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// Below those that Linux gives to outgoing connections.
const PORTS: Range<u16> = 20_000..32_000;

type Secret = [u8; 32];

pub struct Link {
    pub token: String,
    pub port: u16,
}

fn read_secret(path: &Path) -> Option<Secret> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        // One that others can read is no secret.
        (path.metadata().ok()?.permissions().mode() & 0o077 == 0).then_some(())?;
    }
    std::fs::read(path).ok()?.try_into().ok()
}

fn kept_secret(fresh: Secret) -> io::Result<Secret> {
    let folder = nvtx_trace::cache_folder().ok_or(io::ErrorKind::NotFound)?;
    let path = folder.join("link-secret");
    if read_secret(&path).is_none() {
        std::fs::create_dir_all(&folder)?;
        // Only its owner can read a temporary file.
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(&fresh)?;
        _ = if path.exists() { file.persist(&path) } else { file.persist_noclobber(&path) };
    }
    read_secret(&path).ok_or(io::ErrorKind::NotFound.into())
}

impl Link {
    /// Where the secret cannot be kept, the link lasts as long as the server.
    pub fn to(traces: &[PathBuf]) -> anyhow::Result<Self> {
        let mut fresh = Secret::default();
        getrandom::fill(&mut fresh)
            .map_err(|error| anyhow::anyhow!("cannot make a token: {error}"))?;
        let mut hash = Sha256::new_with_prefix(kept_secret(fresh).unwrap_or(fresh));
        for path in traces {
            hash.update(std::path::absolute(path)?.as_os_str().as_encoded_bytes());
            hash.update([0]);
        }
        let digest = hash.finalize();
        let port = PORTS.start + u16::from_le_bytes([digest[16], digest[17]]) % PORTS.len() as u16;
        Ok(Self { token: digest[..16].iter().map(|byte| format!("{byte:02x}")).collect(), port })
    }
}
