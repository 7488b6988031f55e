//! Finds the files that appear while inputs are followed.

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::{Location, locate};
use crate::console;

/// An archive that has not changed for this long is taken to be whole.
const SETTLED: Duration = Duration::from_secs(2);

/// Device, inode and birth, since a deleted file's inode goes to the next new one.
type Identity = (u64, u64, Option<SystemTime>);

pub struct Watcher {
    inputs: Vec<String>,
    /// The paths that are splits, and those passed over.
    known: BTreeSet<PathBuf>,
    /// The files there at the last look.
    present: HashSet<Identity>,
}

fn identity(path: &Path) -> Option<Identity> {
    path.metadata().ok().map(|about| (about.dev(), about.ino(), about.created().ok()))
}

fn is_being_packed(location: &Location) -> bool {
    let age = || location.path()?.metadata().ok()?.modified().ok()?.elapsed().ok();
    location.compression().is_some() && age().is_some_and(|age| age < SETTLED)
}

impl Watcher {
    pub fn new<'a>(inputs: Vec<String>, splits: impl Iterator<Item = &'a Location>) -> Self {
        let known: BTreeSet<PathBuf> = splits.filter_map(Location::path).map(Into::into).collect();
        Self { inputs, present: known.iter().filter_map(|path| identity(path)).collect(), known }
    }

    /// The new files, except those that rotation makes of a file that is already read.
    pub fn look(&mut self) -> Vec<Location> {
        // An input may be gone for a moment while it is rotated.
        let found = self.inputs.iter().flat_map(|input| locate(input, true)).flatten();
        let found: Vec<Location> = found.filter(|location| !is_being_packed(location)).collect();
        let before =
            std::mem::replace(&mut self.present, found.iter().filter_map(|file| identity(file.path()?)).collect());
        let mut new = Vec::new();
        for location in found {
            let Location::File(path) = &location else { continue };
            if self.known.contains(path) {
                continue;
            }
            let is_renamed = identity(path).is_some_and(|identity| before.contains(&identity));
            if is_renamed || location.originals().iter().any(|original| self.known.contains(original)) {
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
}
