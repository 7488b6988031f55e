//! The checkpoint file: a mark, a version, the snapshot and a checksum.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Snapshot;

pub const VERSION: u32 = 1;
const MARK: &[u8; 8] = b"MILLRACE";
const NAME: &str = "checkpoint";

pub fn read(folder: &Path) -> Result<Option<Snapshot>> {
    let path = folder.join(NAME);
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let damaged = || {
        format!("the checkpoint {} is damaged; restore it from a copy, or start again in a new folder", path.display())
    };
    let (checked, _) =
        bytes.split_last_chunk::<32>().filter(|(checked, sum)| blake3::hash(checked) == **sum).with_context(damaged)?;
    let (version, body) = checked.strip_prefix(MARK).and_then(<[u8]>::split_first_chunk).with_context(damaged)?;
    let version = u32::from_le_bytes(*version);
    ensure!(
        version == VERSION,
        "the checkpoint {} has format {version}, and this Millrace reads {VERSION}; upgrade it",
        path.display()
    );
    bincode::deserialize(body).with_context(damaged).map(Some)
}

/// The rename is the commit: before it the old checkpoint stands, and after it the new.
pub fn write(folder: &Path, snapshot: &Snapshot) -> Result<()> {
    let mut bytes = [&MARK[..], &VERSION.to_le_bytes()].concat();
    bincode::serialize_into(&mut bytes, snapshot)?;
    bytes.extend(*blake3::hash(&bytes).as_bytes());
    let draft = folder.join("draft");
    let mut file = File::create(&draft)?;
    file.write_all(&bytes)?;
    file.sync_all()?;
    // The staged files that it names must be sure to outlast it.
    File::open(folder)?.sync_all()?;
    fs::rename(draft, folder.join(NAME))?;
    Ok(File::open(folder)?.sync_all()?)
}
