//! Finds the files that appear while inputs are followed.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Location, locate};
use crate::console;

pub struct Watcher {
    inputs: Vec<String>,
    /// The paths that are splits, and those passed over.
    known: BTreeSet<PathBuf>,
    /// The files there at the last look, by device and inode.
    present: HashSet<(u64, u64)>,
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|about| (about.dev(), about.ino()))
}

impl Watcher {
    pub fn new<'a>(inputs: Vec<String>, splits: impl Iterator<Item = &'a Location>) -> Self {
        let known: BTreeSet<PathBuf> = splits.filter_map(Location::path).map(Into::into).collect();
        Self { inputs, present: known.iter().filter_map(|path| identity(path)).collect(), known }
    }

    /// The new files, except those that rotation makes of a file that is already read.
    pub fn look(&mut self) -> Vec<Location> {
        // An input may be gone for a moment while it is rotated.
        let found: Vec<Location> = self.inputs.iter().flat_map(|input| locate(input, true)).flatten().collect();
        let before =
            std::mem::replace(&mut self.present, found.iter().filter_map(|file| identity(file.path()?)).collect());
        let mut new = Vec::new();
        for location in found {
            let Location::File(path) = &location else { continue };
            if self.known.contains(path) {
                continue;
            }
            let is_renamed = identity(path).is_some_and(|identity| before.contains(&identity));
            if is_renamed || self.is_copy(path) {
                console::line(&format!(
                    "passing over {}, as a rotated copy of a file that is being read",
                    path.display()
                ));
            } else {
                new.push(location.clone());
            }
            self.known.insert(path.clone());
        }
        new
    }

    /// Rotation names its copies `app.log.1`, `app.log.2.gz` or `app.log-20240301`.
    fn is_copy(&self, path: &Path) -> bool {
        let name = path.to_string_lossy();
        name.match_indices(['.', '-']).any(|(at, _)| {
            let suffix = name[at..].trim_end_matches(".gz").trim_end_matches(".zst");
            suffix.bytes().all(|byte| byte.is_ascii_digit() || b".-_".contains(&byte))
                && self.known.contains(Path::new(&name[..at]))
        })
    }
}
