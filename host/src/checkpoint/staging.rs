//! Output that waits for a checkpoint, and is then appended at a recorded length: doing that twice changes nothing.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub const PREFIX: &str = "staged-";

/// What a checkpoint says of one output file.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Written {
    pub length: u64,
    /// Its last bytes, which may not have reached it yet.
    pub tail: Option<Tail>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tail {
    /// A file in the checkpoint's folder.
    pub name: String,
    start: u64,
    checksum: [u8; 32],
}

pub struct Staged {
    pub file: File,
    name: String,
    length: u64,
    hasher: blake3::Hasher,
}

impl Staged {
    pub fn create(folder: &Path, checkpoint: u64, index: usize) -> io::Result<Self> {
        let name = format!("{PREFIX}{checkpoint}-{index}");
        Ok(Self { file: File::create(folder.join(&name))?, name, length: 0, hasher: blake3::Hasher::new() })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.length += bytes.len() as u64;
        self.hasher.update(bytes);
        self.file.write_all(bytes)
    }

    /// The output as it will be with these bytes after its first `start`.
    pub fn after(&self, start: u64) -> Written {
        Written {
            length: start + self.length,
            tail: Some(Tail { name: self.name.clone(), start, checksum: self.hasher.finalize().into() }),
        }
    }
}

impl Written {
    /// Checks that the output is as the job left it, and that what it lacks is at hand.
    pub fn verify(&self, folder: &Path, output: &Path) -> Result<()> {
        let found = output.metadata().map_or(0, |about| about.len());
        let (shortest, length) = (self.tail.as_ref().map_or(self.length, |tail| tail.start), self.length);
        ensure!(
            (shortest..=length).contains(&found),
            "{} has {found} bytes, and the checkpoint left it with {length}; put it back, or start again in a new folder",
            output.display()
        );
        if let Some(tail) = &self.tail {
            let (path, mut hasher) = (folder.join(&tail.name), blake3::Hasher::new());
            let is_whole = File::open(&path)
                .and_then(|file| hasher.update_reader(file))
                .is_ok_and(|sum| sum.finalize() == tail.checksum);
            ensure!(is_whole, "the checkpoint's file {} is damaged or missing", path.display());
        }
        Ok(())
    }

    pub fn apply(&self, folder: &Path, output: &Path) -> Result<()> {
        let Some(tail) = &self.tail else { return Ok(()) };
        let append = || {
            crate::output::make_room(output)?;
            let mut file = File::options().create(true).write(true).truncate(false).open(output)?;
            file.seek(SeekFrom::Start(tail.start))?;
            io::copy(&mut File::open(folder.join(&tail.name))?, &mut file)?;
            file.sync_all()?;
            File::open(std::path::absolute(output)?.with_file_name(""))?.sync_all()
        };
        append().with_context(|| {
            format!(
                "cannot write to {}; the rows are safe in the checkpoint, and the same command resumes",
                output.display()
            )
        })
    }
}
