//! Files as an output. Staged rows are appended at a recorded length, so doing that twice changes nothing.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use millrace_checkpoint::stored::{Committable, Output, OutputFile, Tail};
use millrace_checkpoint::{BlobStore, Lease, private, read_blob};
use serde::{Deserialize, Serialize};

use super::emptying::Emptying;
use super::ownership::{is_marked_as_output, mark_as_output, require_none_in_the_way};
use super::writer::{DirectWriter, StagedTail, StagingWriter, cannot_write, warn_of_new_start};
use super::{NOWHERE, make_room};
use crate::{Distribution, Recovery, Share, Sink, SinkWriter, WriterContext};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FileSink {
    File(PathBuf),
    /// One that only its owner may read.
    Private(PathBuf),
    /// A file for each worker, named by its index in the job.
    Folder(PathBuf),
}

impl FileSink {
    pub fn at(address: &str) -> Self {
        if address.ends_with('/') { Self::Folder(address.into()) } else { Self::File(address.into()) }
    }

    pub fn path(&self) -> &Path {
        let (Self::File(path) | Self::Private(path) | Self::Folder(path)) = self;
        path
    }

    /// The file that a worker writes.
    pub fn part(&self, worker: usize) -> PathBuf {
        match self {
            Self::File(path) | Self::Private(path) => path.clone(),
            Self::Folder(folder) => folder.join(worker.to_string()),
        }
    }

    /// Opens one of its files for writing, and makes it if need be.
    pub(super) fn open(&self, path: &Path, appends: bool) -> io::Result<File> {
        make_room(path)?;
        let mut options = if let Self::Private(_) = self { private::file_options() } else { File::options() };
        let file = options.create(true).write(true).append(appends).truncate(false).open(path)?;
        match self {
            Self::Folder(_) => mark_as_output(&file, path),
            // It may have been there already. One that is not ours to change stays as its owner has it.
            Self::Private(_) if file.metadata()?.is_file() => _ = file.set_permissions(Permissions::from_mode(0o600)),
            Self::Private(_) | Self::File(_) => {}
        }
        Ok(file)
    }

    /// The files that are there from another run.
    pub fn existing(&self) -> Vec<PathBuf> {
        let mut paths = match self {
            Self::File(path) | Self::Private(path) => vec![path.clone()],
            Self::Folder(folder) => (fs::read_dir(folder).into_iter().flatten().flatten())
                .filter(|entry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit))
                .map(|entry| entry.path())
                .collect(),
        };
        paths.retain(|path| path.is_file());
        paths
    }
}

impl Sink for FileSink {
    fn writer(&self, context: WriterContext) -> Result<Box<dyn SinkWriter>> {
        let WriterContext { format, worker, workers, staging, .. } = context;
        Ok(match staging {
            Some(staging) if self.path() != NOWHERE => Box::new(StagingWriter::open(format, worker, workers, staging)?),
            _ => Box::new(DirectWriter::create(self.clone(), worker, format)?),
        })
    }

    fn distribution(&self) -> Distribution {
        if let Self::Folder(_) = self { Distribution::EveryWorker } else { Distribution::One }
    }

    fn require_resumable(&self, state: &Output) -> Result<()> {
        ensure!(state.spool.is_none(), "{} was begun as Parquet; give the output another name", self.path().display());
        Ok(())
    }

    fn require_replaceable(&self) -> Result<()> {
        let Self::Folder(folder) = self else { return Ok(()) };
        let others = self.existing().into_iter().filter(|path| length_of(path) > 0 && !is_marked_as_output(path));
        require_none_in_the_way(
            &Vec::from_iter(others.map(|path| path.display().to_string())),
            &folder.to_string_lossy(),
        )
    }

    fn require_unused(&self) -> Result<()> {
        for path in self.existing() {
            ensure!(length_of(&path) == 0, "{} already holds results; add --overwrite to replace them", path.display());
        }
        Ok(())
    }

    fn begin(&self, staging_writers: usize, lease: Option<&Lease>) -> Result<()> {
        let parts = (0..staging_writers).map(|worker| self.part(worker));
        if let Some(lease) = lease
            && self.path() != NOWHERE
        {
            let emptying = Emptying::begin(self, lease).with_context(|| cannot_write(self.path()))?;
            let mut paths = BTreeSet::from_iter(parts.chain(self.existing())).into_iter();
            return paths.try_for_each(|path| emptying.empty(&path).with_context(|| cannot_write(&path)));
        }
        // The last run may have had more workers.
        if let Self::Folder(_) = self {
            for path in self.existing() {
                fs::remove_file(&path).with_context(|| format!("cannot replace {}", path.display()))?;
            }
        }
        for path in parts {
            let file = self.open(&path, false).with_context(|| cannot_write(&path))?;
            if file.metadata()?.is_file() {
                file.set_len(0).with_context(|| cannot_write(&path))?;
            }
        }
        Ok(())
    }

    fn record(&self, state: &mut Output, prepared: Vec<Committable>) -> Result<()> {
        for committable in prepared {
            let StagedTail { part, header, is_complete } = committable.read()?;
            if state.files.iter().all(|file| file.part != part) {
                state.files.push(OutputFile { part, ..OutputFile::default() });
            }
            let Some(file) = state.files.iter_mut().find(|file| file.part == part) else { continue };
            let tail = file.tail.get_or_insert(Tail { start: file.length, header: Vec::new(), blobs: Vec::new() });
            tail.blobs.extend(committable.blobs);
            if let Some(header) = header {
                file.has_header = !header.is_empty();
                tail.header = header;
            }
            file.is_complete |= is_complete;
        }
        for file in &mut state.files {
            move_to_end(file, &self.part(file.part));
        }
        Ok(())
    }

    fn follow_destination(&self, state: &mut Output) -> bool {
        let mut has_moved = false;
        for file in &mut state.files {
            let path = self.part(file.part);
            if file.tail.as_ref().is_some_and(|tail| tail.start != length_of(&path)) {
                move_to_end(file, &path);
                has_moved = true;
            }
        }
        has_moved
    }

    fn shares_commit(&self, state: &Output) -> bool {
        state.files.iter().any(|file| file.part > 0 && file.tail.is_some())
    }

    fn commit(&self, state: &mut Output, share: Share, store: &Arc<dyn BlobStore>) -> Result<()> {
        for file in &mut state.files {
            let Some(tail) = file.tail.take().filter(|_| share.has_worker(file.part)) else { continue };
            let path = self.part(file.part);
            // Appending, Linux writes at the end whatever the offset, so a file that is emptied now gets no hole.
            let opened = self.open(&path, store.lease().is_none()).with_context(|| cannot_commit(&path))?;
            write_tail(&tail, &opened, &path, &**store)?;
        }
        Ok(())
    }

    fn verify(&self, state: &Output, recovery: Recovery) -> Result<()> {
        for file in &state.files {
            let path = self.part(file.part);
            let found = length_of(&path);
            let other_way =
                if found == 0 { "add --allow-changes to begin it anew" } else { "start again in a new folder" };
            // Rows that were published are in the file, or went with it.
            let least = if recovery.is_published { file.length } else { start_of_tail(file) };
            let is_cut_short = found > 0 && (start_of_tail(file)..file.length).contains(&found);
            ensure!(
                (least..=file.length).contains(&found) || is_cut_short || found == 0 && recovery.may_begin_anew,
                "{} has {found} bytes, and the checkpoint left it with {}; put it back, or {other_way}",
                path.display(),
                file.length
            );
        }
        Ok(())
    }

    fn recover(&self, state: &mut Output, recovery: Recovery, store: &Arc<dyn BlobStore>) -> Result<()> {
        for file in &mut state.files {
            let path = self.part(file.part);
            if length_of(&path) == 0 && recovery.may_begin_anew {
                // Rows that were published went with the file.
                if recovery.is_published {
                    file.tail = None;
                }
                move_to_end(file, &path);
            }
            if let Some(tail) = file.tail.take() {
                let opened = self.open(&path, false).with_context(|| cannot_commit(&path))?;
                write_tail(&tail, &opened, &path, &**store)?;
            }
        }
        Ok(())
    }
}

fn length_of(path: &Path) -> u64 {
    path.metadata().map_or(0, |about| about.len())
}

fn start_of_tail(file: &OutputFile) -> u64 {
    file.tail.as_ref().map_or(file.length, |tail| tail.start)
}

fn header_of(tail: &Tail) -> &[u8] {
    if tail.start == 0 { &tail.header } else { &[] }
}

/// Has the tail start where the file now ends, which is elsewhere if someone has moved or emptied it.
fn move_to_end(file: &mut OutputFile, path: &Path) {
    let found = length_of(path);
    if found != start_of_tail(file) {
        warn_of_new_start(path, found);
    }
    file.length = found;
    if let Some(tail) = &mut file.tail {
        tail.start = found;
        file.length += header_of(tail).len() as u64 + tail.blobs.iter().map(|blob| blob.length).sum::<u64>();
    }
}

fn cannot_commit(path: &Path) -> String {
    format!("{}; the rows are safe in the checkpoint, and the same command resumes", cannot_write(path))
}

fn write_tail(tail: &Tail, file: &File, path: &Path, store: &dyn BlobStore) -> Result<()> {
    let mut offset = tail.start;
    let mut write = |bytes: &[u8]| {
        file.write_all_at(bytes, offset).with_context(|| cannot_commit(path))?;
        offset += bytes.len() as u64;
        Ok(())
    };
    write(header_of(tail))?;
    tail.blobs.iter().try_for_each(|blob| read_blob(store, blob, &mut write))?;
    let sync_folder = || File::open(std::path::absolute(path)?.with_file_name(""))?.sync_all();
    file.sync_all().and_then(|()| sync_folder()).with_context(|| cannot_commit(path))
}
