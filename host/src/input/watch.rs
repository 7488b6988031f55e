//! Finds the files that appear while inputs are followed.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::{Location, Place, locate, rotation};
use crate::console;

/// An archive that has not changed for this long is taken to be whole.
const SETTLED: Duration = Duration::from_secs(2);

/// Device, inode and birth, since a deleted file's inode goes to the next new one.
type Identity = (u64, u64, Option<SystemTime>);

pub struct Watcher {
    inputs: Vec<String>,
    /// The paths that are splits, and those passed over.
    known: BTreeSet<PathBuf>,
    /// The known paths that nobody follows, each with its file. Another file there is a new one.
    spent: BTreeMap<PathBuf, Option<Identity>>,
    /// The files there at the last look.
    present: HashSet<Identity>,
}

fn identity(path: &Path) -> Option<Identity> {
    path.metadata().ok().map(identity_of)
}

fn identity_of(about: std::fs::Metadata) -> Identity {
    (about.dev(), about.ino(), about.created().ok())
}

fn is_being_packed(location: &Location) -> bool {
    let age = || location.path()?.metadata().ok()?.modified().ok()?.elapsed().ok();
    location.compression().is_some() && age().is_some_and(|age| age < SETTLED)
}

impl Watcher {
    /// Takes each split's path, and if the job resumes, the place in it and whether it is done.
    pub fn new<'a>(inputs: Vec<String>, splits: impl Iterator<Item = (&'a Path, Option<&'a Place>, bool)>) -> Self {
        let (mut known, mut spent, mut present) = (BTreeSet::new(), BTreeMap::new(), HashSet::new());
        for (path, place, is_done) in splits {
            let displaced = place.filter(|place| !File::open(path).is_ok_and(|file| place.is_in(&file)));
            let renamed = displaced.and_then(|place| rotation::holder(path, place)?.metadata().ok());
            let own = identity(path).filter(|_| !(is_done && displaced.is_some()));
            present.extend(own.into_iter().chain(renamed.map(identity_of)));
            known.insert(path.into());
            spent.remove(path);
            spent.extend(is_done.then(|| (path.into(), own)));
        }
        Self { inputs, known, spent, present }
    }

    /// The new files, except those whose names show them to be rotated copies. One that was only
    /// renamed comes with a place by which to know it again, and is not to be read.
    pub fn look(&mut self) -> Vec<(Location, Option<Place>)> {
        // An input may be gone for a moment while it is rotated.
        let found = self.inputs.iter().flat_map(|input| locate(input, true)).flatten();
        let found: Vec<Location> = found.filter(|location| !is_being_packed(location)).collect();
        let before =
            std::mem::replace(&mut self.present, found.iter().filter_map(|file| identity(file.path()?)).collect());
        let mut new = Vec::new();
        for location in found {
            let Location::File(path) = &location else { continue };
            let is_replaced = self.spent.get(path).is_some_and(|&file| file != identity(path));
            if !self.known.insert(path.clone()) && !is_replaced {
                continue;
            }
            self.spent.remove(path);
            let is_renamed = identity(path).is_some_and(|identity| before.contains(&identity));
            let is_copy = location.originals().iter().any(|original| self.known.contains(original));
            if is_copy || is_renamed {
                console::line(&format!(
                    "passing over {}, as a rotated copy of a file that is being read",
                    path.display()
                ));
            }
            if !is_copy {
                self.spent.extend(is_renamed.then(|| (path.clone(), identity(path))));
                let place = is_renamed.then(|| Place::start_of(path));
                new.push((location, place));
            }
        }
        new
    }
}
