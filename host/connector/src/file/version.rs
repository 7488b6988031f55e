//! The versions of a table's files, and when one is whole.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::writers::is_being_written;
use crate::Source;

/// Its writer may never close it, as one that only appends does not.
const OPEN_FILE_SETTLES: Duration = Duration::from_secs(10);
/// Its writer may open it again for the next lines.
const REWRITTEN_FILE_SETTLES: Duration = Duration::from_secs(2);

/// Changes when any of a table's files does.
#[derive(Clone, Default, PartialEq)]
pub struct Version(Vec<FileVersion>);

#[derive(Clone, PartialEq)]
struct FileVersion {
    path: PathBuf,
    inode: u64,
    length: u64,
    modified: SystemTime,
}

impl Version {
    pub const LOOK_EVERY: Duration = Duration::from_millis(250);

    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|file| file.length).sum()
    }

    /// How long its files must have stood still to be taken for whole, when they follow an earlier version.
    pub fn settling_time(&self, earlier: &Self) -> Duration {
        let is_rewritten = |file: &FileVersion| earlier.0.iter().any(|old| old.inode == file.inode && old != file);
        if self.is_being_written() {
            OPEN_FILE_SETTLES
        } else if self.0.iter().any(is_rewritten) {
            REWRITTEN_FILE_SETTLES
        } else {
            Duration::ZERO
        }
    }

    fn is_being_written(&self) -> bool {
        self.0.iter().any(|file| is_being_written(&file.path))
    }

    /// The version that a job begins with, once no program seems to be in the middle of writing it.
    pub fn await_whole(files: &dyn Source) -> Self {
        loop {
            let version = Self::of(files);
            let is_fresh = |file: &FileVersion| {
                SystemTime::now().duration_since(file.modified).is_ok_and(|age| age < OPEN_FILE_SETTLES)
            };
            if !version.0.iter().any(is_fresh) || !version.is_being_written() {
                return version;
            }
            millrace_console::warn_once(&format!("waiting for {}, which a program is still writing", files.name()));
            std::thread::sleep(Self::LOOK_EVERY);
        }
    }

    pub fn of(files: &dyn Source) -> Self {
        let splits = files.list(1, None).unwrap_or_default();
        let version = |path: &Path| {
            let about = path.metadata().ok()?;
            Some(FileVersion {
                path: path.into(),
                inode: about.ino(),
                length: about.len(),
                modified: about.modified().ok()?,
            })
        };
        Self(splits.iter().filter_map(|split| version(split.location()?.path()?)).collect())
    }
}
