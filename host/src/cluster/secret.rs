//! The secret that members share.

use std::fs::{self, DirBuilder, File};
use std::io::{Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const SHORTEST: usize = 32;

#[derive(Clone)]
pub struct Secret {
    pub(super) key: [u8; 32],
    pub(super) path: PathBuf,
}

pub(super) fn random() -> Result<[u8; 32]> {
    let mut bytes = [0; 32];
    File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(bytes)
}

impl Secret {
    /// Without a file, the user's own secret, which is made on first use.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let path = file.map_or_else(own_file, |file| Ok(file.into()))?;
        let bytes = fs::read(&path).with_context(|| format!("cannot read the secret {}", path.display()))?;
        // Whoever records a handshake can try guesses at leisure.
        ensure!(
            bytes.trim_ascii().len() >= SHORTEST,
            "the secret in {} is under {SHORTEST} bytes; make one with `openssl rand -hex 32`",
            path.display()
        );
        Ok(Self { key: blake3::derive_key("millrace cluster secret 1", bytes.trim_ascii()), path })
    }
}

fn own_file() -> Result<PathBuf> {
    let folder = dirs::config_dir()
        .context("there is no configuration folder for a secret; give --secret-file")?
        .join("millrace");
    let path = folder.join("secret");
    if !path.exists() {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        writeln!(file, "{}", blake3::Hash::from(random()?))?;
        // If another member on this machine got there first, its secret stands.
        _ = file.persist_noclobber(&path);
    }
    Ok(path)
}
