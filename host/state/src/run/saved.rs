//! Runs in checkpoints. Each is copied to the store once, and is named by every manifest while it is in use.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use millrace_checkpoint::stored::state::{RunIndex, RunSection, State};
use millrace_checkpoint::stored::{Blob, BlobRef, RunPart};
use millrace_checkpoint::{StateReader, StateWriter, Upload};
use millrace_data::Time;

use super::file::Section;
use super::{Run, RunFile};
use crate::task::Task;
use crate::{Position, Storage};

const DOWNLOADED_AT_ONCE: u64 = 4 << 20;

impl Run {
    /// `name` tells the runs of one structure from the operator's others. They are restored in the same order.
    pub fn save(&self, name: &'static str, state: &mut StateWriter) {
        let run = self.clone();
        state.write_later(Box::new(move |upload| run.upload(name, upload).map(Some)));
    }

    /// The same for one that is still being written.
    pub(crate) fn save_when_written(task: Task, floor: Time, name: &'static str, state: &mut StateWriter) {
        state.write_later(Box::new(move |upload| {
            task.wait()?.map(|file| Self { floor, ..Self::of(file) }.upload(name, upload)).transpose()
        }));
    }

    fn upload(&self, name: &str, upload: &mut Upload) -> Result<Blob> {
        let saved = self.file.saved.lock().clone();
        let at = match saved {
            Some(at) => at,
            None => upload.copy(self.file.contents(), self.bytes(), &self.file.index())?,
        };
        *self.file.saved.lock() = Some(at.clone());
        Ok(Blob {
            kind: RunIndex::KIND.into(),
            version: RunIndex::VERSION,
            partitions: Some(self.partitions.clone()),
            at,
            run: Some(RunPart { name: name.into(), floor: self.floor.0 }),
        })
    }

    /// This worker's parts of the runs that were saved under a name.
    pub fn restore(name: &str, state: &StateReader, storage: &Arc<Storage>) -> Result<Vec<Self>> {
        let mut runs = Vec::new();
        for blob in state.blobs {
            let (Some(part), Some(saved)) = (&blob.run, &blob.partitions) else { continue };
            let partitions = saved.start.max(state.partitions.start)..saved.end.min(state.partitions.end);
            if part.name == name && !partitions.is_empty() {
                runs.push(Self { file: open(blob, state, storage)?, partitions, floor: Time(part.floor) });
            }
        }
        Ok(runs)
    }
}

/// A file that this machine can open is read where it lies, as it is needed. Any other is copied here first.
fn open(blob: &Blob, state: &StateReader, storage: &Arc<Storage>) -> Result<Arc<RunFile>> {
    let mut restored = storage.restored.lock();
    let BlobRef { file: name, offset: length, .. } = &blob.at;
    if let Some(file) = restored.get(name).and_then(|file| file.upgrade()) {
        return Ok(file);
    }
    let index: RunIndex = state.fetch(blob)?;
    let mut file = match state.store.open(name)? {
        Some(file) => RunFile::new(storage, file, index.has_filters),
        None => {
            let mut copy = RunFile::new(storage, storage.create_file()?, index.has_filters);
            for start in (0..*length).step_by(DOWNLOADED_AT_ONCE as usize) {
                copy.append(&state.store.read(name, start, DOWNLOADED_AT_ONCE.min(length - start))?)?;
            }
            copy
        }
    };
    file.adopt(index);
    *file.saved.get_mut() = Some(blob.at.clone());
    let file = Arc::new(file);
    restored.insert(name.clone(), Arc::downgrade(&file));
    Ok(file)
}

impl RunFile {
    fn index(&self) -> RunIndex {
        let store = |section: &Section| RunSection {
            first: (section.first.time.0, section.first.hash),
            last: (section.last.time.0, section.last.hash),
            header_start: section.header.start,
            end: section.header.end,
        };
        RunIndex {
            has_filters: self.has_filters,
            latest_expiry: self.latest_expiry.0,
            sections: self.sections.iter().map(store).collect(),
        }
    }

    fn adopt(&mut self, index: RunIndex) {
        let position = |(time, hash)| Position { time: Time(time), hash };
        self.latest_expiry = Time(index.latest_expiry);
        for RunSection { first, last, header_start, end } in index.sections {
            self.sections.push(Section {
                first: position(first),
                last: position(last),
                start: self.length(),
                header: header_start..end,
                cached: OnceLock::new(),
            });
        }
    }
}
