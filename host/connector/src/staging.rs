//! Where rows wait for a checkpoint.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use millrace_checkpoint::stored::{BlobRef, Output};
use millrace_checkpoint::{BlobStore, BlobWriter, staged_file_name, try_read_blob};
use millrace_remote::Failure;
use serde::Serialize;

#[derive(Clone)]
pub struct Staging {
    pub store: Arc<dyn BlobStore>,
    /// These make the names of its files its own.
    pub run: u64,
    pub output: usize,
    /// The output as the run found it.
    pub state: Output,
}

impl Staging {
    /// No two writers of an output may have the same `part`.
    pub fn stager(&self, part: usize) -> Stager {
        Stager { store: self.store.clone(), run: self.run, output: self.output, part, files: 0, open: None }
    }
}

/// Writes one blob after another, each to a file of its own.
pub struct Stager {
    pub store: Arc<dyn BlobStore>,
    run: u64,
    output: usize,
    part: usize,
    /// How many it has begun.
    files: u64,
    open: Option<Box<BlobWriter>>,
}

impl Stager {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let blob = self.open.get_or_insert_with(|| {
            let name = staged_file_name(self.run, self.output, self.part, self.files);
            self.files += 1;
            BlobWriter::new(self.store.clone(), name).into()
        });
        blob.write(bytes)
    }

    /// Writes a value after its length as eight bytes, for [`read_frames`].
    pub fn write_frame(&mut self, value: &(impl Serialize + ?Sized)) -> Result<()> {
        let frame = bincode::serialize(value)?;
        self.write(&(frame.len() as u64).to_le_bytes())?;
        self.write(&frame)
    }

    /// Ends the blob. `None` if it has no bytes.
    pub fn seal(&mut self) -> Result<Option<BlobRef>> {
        let Some(mut blob) = self.open.take() else { return Ok(None) };
        blob.flush()?;
        Ok(Some(blob.end_blob()).filter(|blob| blob.length > 0))
    }
}

/// Gives `take` each frame of some blobs, without its length.
pub fn read_frames(
    store: &dyn BlobStore,
    blobs: &[BlobRef],
    mut take: impl FnMut(&[u8]) -> Result<(), Failure>,
) -> Result<(), Failure> {
    for blob in blobs {
        let mut unread = Vec::new();
        try_read_blob(store, blob, |block| {
            unread.extend_from_slice(block);
            let mut rest = &unread[..];
            while let Some((length, after)) = rest.split_first_chunk()
                && let Some((frame, after)) = after.split_at_checked(u64::from_le_bytes(*length) as usize)
            {
                take(frame)?;
                rest = after;
            }
            unread.drain(..unread.len() - rest.len());
            Ok::<_, Failure>(())
        })?;
        if !unread.is_empty() {
            return Err(anyhow!("the rows in {} are damaged", blob.file).into());
        }
    }
    Ok(())
}
