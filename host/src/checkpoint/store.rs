//! A checkpoint folder in use.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow, bail};

use super::staging::{PREFIX, Staged, Written};
use super::{Snapshot, file};
use crate::table::Time;

pub struct Store {
    folder: PathBuf,
    _lock: File,
    /// That of the last checkpoint.
    number: u64,
    /// Each output's length as of the last checkpoint.
    lengths: BTreeMap<PathBuf, u64>,
    staged: BTreeMap<PathBuf, Staged>,
    writing: Option<JoinHandle<Result<Time>>>,
    /// The number and time of the last checkpoint that is safe on disk.
    pub last: Option<(u64, Time)>,
}

fn cannot_save(folder: &Path) -> String {
    format!(
        "cannot save a checkpoint in {}; the last one stands, and the same command resumes from it",
        folder.display()
    )
}

impl Store {
    /// Takes the folder for this process, and reads the checkpoint in it, if there is one.
    pub fn open(folder: &Path) -> Result<(Self, Option<Snapshot>)> {
        let lock = fs::create_dir_all(folder)
            .and_then(|()| File::options().create(true).append(true).open(folder.join("lock")));
        let lock = lock.with_context(|| format!("cannot use {} for checkpoints", folder.display()))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another job is using the checkpoint folder {}", folder.display()),
            locked => locked.with_context(|| format!("cannot lock {}", folder.display()))?,
        }
        let saved = file::read(folder)?;
        let lengths = saved
            .iter()
            .flat_map(|saved| &saved.outputs)
            .map(|(path, written)| (path.clone(), written.length))
            .collect();
        let number = saved.as_ref().map_or(0, |saved| saved.number);
        let (staged, last) = (BTreeMap::new(), saved.as_ref().map(|saved| (saved.number, saved.taken)));
        Ok((Self { folder: folder.into(), _lock: lock, number, lengths, staged, writing: None, last }, saved))
    }

    /// Finishes what a crash may have cut short after the commit.
    pub fn recover(&self, saved: &Snapshot) -> Result<()> {
        saved.outputs.iter().try_for_each(|(path, written)| written.verify(&self.folder, path))?;
        publish(&self.folder, saved)
    }

    pub fn stage(&mut self, output: &Path, bytes: &[u8]) -> Result<()> {
        if bytes.is_empty() || output == crate::output::NOWHERE {
            return Ok(());
        }
        if !self.staged.contains_key(output) {
            let staged = Staged::create(&self.folder, self.number + 1, self.staged.len())
                .with_context(|| cannot_save(&self.folder))?;
            self.staged.insert(output.into(), staged);
        }
        self.staged
            .get_mut(output)
            .map_or(Ok(()), |staged| staged.write(bytes))
            .with_context(|| cannot_save(&self.folder))
    }

    /// Writes a checkpoint in the background, with all that has been staged.
    pub fn commit(&mut self, mut snapshot: Snapshot) -> Result<()> {
        self.wait()?;
        self.number += 1;
        snapshot.number = self.number;
        snapshot.outputs =
            self.lengths.iter().map(|(path, &length)| (path.clone(), Written { length, tail: None })).collect();
        let (folder, staged) = (self.folder.clone(), std::mem::take(&mut self.staged));
        for (path, staged) in &staged {
            let written = staged.after(self.lengths.get(path).copied().unwrap_or(0));
            self.lengths.insert(path.clone(), written.length);
            snapshot.outputs.insert(path.clone(), written);
        }
        let write = move || {
            let synced = staged.values().try_for_each(|staged| staged.file.sync_all());
            synced
                .map_err(Into::into)
                .and_then(|()| file::write(&folder, &snapshot))
                .with_context(|| cannot_save(&folder))?;
            publish(&folder, &snapshot).map(|()| snapshot.taken)
        };
        self.writing = Some(std::thread::Builder::new().name("checkpoint".into()).spawn(write)?);
        Ok(())
    }

    /// Whether the last checkpoint has been written. An error is its failure.
    pub fn is_free(&mut self) -> Result<bool> {
        if self.writing.as_ref().is_some_and(JoinHandle::is_finished) {
            self.wait()?;
        }
        Ok(self.writing.is_none())
    }

    pub fn wait(&mut self) -> Result<()> {
        if let Some(writing) = self.writing.take() {
            self.last = Some((self.number, writing.join().map_err(|_| anyhow!(cannot_save(&self.folder)))??));
        }
        Ok(())
    }
}

/// Appends a committed checkpoint's output, and removes what earlier ones staged.
fn publish(folder: &Path, snapshot: &Snapshot) -> Result<()> {
    snapshot.outputs.iter().try_for_each(|(path, written)| written.apply(folder, path))?;
    for entry in fs::read_dir(folder)?.flatten() {
        let name = entry.file_name();
        let number = name.to_str().and_then(|name| name.strip_prefix(PREFIX)?.split_once('-')?.0.parse::<u64>().ok());
        if number.is_some_and(|number| number < snapshot.number) {
            fs::remove_file(entry.path()).with_context(|| cannot_save(folder))?;
        }
    }
    Ok(())
}
