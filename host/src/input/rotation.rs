//! Finds the files that a followed path has been rotated to.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Location, Place};

fn neighbours(path: &Path) -> impl Iterator<Item = PathBuf> {
    let folder = std::path::absolute(path).ok().and_then(|path| fs::read_dir(path.parent()?).ok());
    let files =
        folder.into_iter().flatten().flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    files.map(|entry| path.with_file_name(entry.file_name()))
}

/// The file beside `path` that a place is in.
pub fn holder(path: &Path, place: &Place) -> Option<File> {
    neighbours(path).flat_map(File::open).find(|file| place.is_in(file))
}

/// The file that had the path after `file`, if it has been rotated away too. `place` is the end of
/// `file`, and `known_at` a time when it still had the path.
pub fn successor(path: &Path, file: &File, place: &Place, known_at: Option<SystemTime>) -> Option<File> {
    let (held, named) = (file.metadata().ok()?, path.metadata().ok()?);
    let (since, is_replaced) = (known_at.max(held.modified().ok())?, held.ino() != named.ino());
    let copies = neighbours(path).map(Location::File).filter(|_| is_replaced);
    let copies = copies.filter(|copy| copy.compression().is_none() && copy.originals().iter().any(|of| of == path));
    let dated = copies.filter_map(|copy| {
        let file = File::open(copy.path()?).ok().filter(|file| !place.is_in(file))?;
        let about = file.metadata().ok().filter(|about| about.len() >= 3 && about.ino() != named.ino())?;
        Some((about.modified().ok().filter(|&changed| changed > since)?, file))
    });
    dated.min_by_key(|&(changed, _)| changed).map(|(_, file)| file)
}
