//! How an operator saves its state and reads it back.

use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::stored::Blob;
use super::stored::state::State;
use super::{BlobStore, BlobWriter, Deferred, format2, read_blob};

/// Takes one operator's state on one worker, a blob at a time.
pub struct StateWriter<'a> {
    file: &'a mut BlobWriter,
    blobs: Vec<Blob>,
    deferred: Vec<Deferred>,
}

impl<'a> StateWriter<'a> {
    pub fn new(file: &'a mut BlobWriter) -> Self {
        Self { file, blobs: Vec::new(), deferred: Vec::new() }
    }

    /// Saves what every worker will read.
    pub fn write_shared(&mut self, state: &impl State) -> Result<()> {
        self.write(state, None)
    }

    /// Saves what only the owners of these partitions will read. With none, there is nothing to save.
    pub fn write_keyed(&mut self, state: &impl State, partitions: impl Iterator<Item = u32>) -> Result<()> {
        let ranges = partitions.map(|partition| partition..partition + 1);
        match ranges.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)) {
            Some(range) => self.write(state, Some(range)),
            None => Ok(()),
        }
    }

    fn write<S: State>(&mut self, state: &S, partitions: Option<Range<u32>>) -> Result<()> {
        self.file.write(&bincode::serialize(state)?)?;
        self.blobs.push(Blob {
            kind: S::KIND.into(),
            version: S::VERSION,
            partitions,
            at: self.file.end_blob(),
            run: None,
        });
        Ok(())
    }

    /// Saves something that no longer changes, once the input has been let go on.
    pub fn write_later(&mut self, write: Deferred) {
        self.deferred.push(write);
    }

    /// What has been written, and what is still to be.
    pub fn finish(self) -> (Vec<Blob>, Vec<Deferred>) {
        (self.blobs, self.deferred)
    }
}

/// One operator's state as all the workers saved it, for one of those that now run it.
pub struct StateReader<'a> {
    pub store: &'a dyn BlobStore,
    pub blobs: &'a [Blob],
    /// This worker's. A blob may hold others too, which the operator must leave.
    pub partitions: Range<u32>,
    /// It is of [format 2](format2) or earlier, so its values must be given their types, and its keys filed anew.
    pub is_untyped: bool,
}

impl StateReader<'_> {
    /// The place among some saved names of the field or the call that has this name now.
    pub fn position_of<'n>(&self, name: &str, mut saved: impl Iterator<Item = &'n str> + Clone) -> Option<usize> {
        let exact = saved.clone().position(|saved| saved == name);
        if self.is_untyped {
            exact.or_else(|| saved.position(|saved| format2::is_same_name(saved, name)))
        } else {
            exact
        }
    }

    /// Fetches the blobs of a kind one at a time, except those that hold nothing for this worker.
    pub fn read<S: State>(&self) -> impl Iterator<Item = Result<S>> {
        let overlaps = |range: &Range<u32>| {
            self.is_untyped || range.start < self.partitions.end && self.partitions.start < range.end
        };
        let own =
            self.blobs.iter().filter(move |blob| blob.kind == S::KIND && blob.partitions.as_ref().is_none_or(overlaps));
        own.map(|blob| self.fetch(blob))
    }

    pub fn fetch<S: State>(&self, blob: &Blob) -> Result<S> {
        ensure!(
            blob.version == S::VERSION,
            "the checkpoint has `{}` of version {}; upgrade Millrace",
            S::KIND,
            blob.version
        );
        let mut bytes = Vec::new();
        read_blob(self.store, &blob.at, |block| {
            bytes.extend_from_slice(block);
            Ok(())
        })?;
        bincode::deserialize(&bytes).with_context(|| format!("the checkpoint's `{}` cannot be read", S::KIND))
    }
}
