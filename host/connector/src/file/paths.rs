//! Paths that may be spelled in several ways, and may not exist yet.

use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use anyhow::{Result, ensure};

pub const NOWHERE: &str = "/dev/null";

/// The one spelling of a path: absolute, and with the links in the part that exists followed.
pub fn resolve(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let existing = |ancestor: &Path| Some((ancestor.canonicalize().ok()?, absolute.strip_prefix(ancestor).ok()?));
    let Some((mut resolved, rest)) = absolute.ancestors().find_map(existing) else { return absolute };
    for component in rest.components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
        }
    }
    resolved
}

/// The folder outside which this process finds no input and writes no set's file, whatever links or patterns lead there.
static ROOT: OnceLock<PathBuf> = OnceLock::new();

pub fn confine_to(root: &Path) {
    ROOT.get_or_init(|| resolve(root));
}

pub(crate) fn require_within_root(path: &Path) -> Result<()> {
    let Some(root) = ROOT.get() else { return Ok(()) };
    // To write to a link that leads to nothing is to make the file that it names, wherever that is.
    let is_dangling = path.is_symlink() && !path.exists();
    ensure!(!is_dangling && resolve(path).starts_with(root), "{} is outside the node's --root", path.display());
    Ok(())
}

/// The one spelling of a folder, with a slash at its end.
pub(crate) fn resolved_folder(folder: &Path) -> String {
    resolve(&Path::new(".").join(folder)).join("").to_string_lossy().into()
}

/// Whether a file is, or would be, among those of an input: a file, a folder or a pattern.
pub fn covers(input: &str, file: &Path) -> bool {
    let is_covered = |input: &Path, file: &Path| {
        let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        let matches = |pattern: glob::Pattern| file.ancestors().any(|part| pattern.matches_path_with(part, options));
        file.starts_with(input) || glob::Pattern::new(&input.to_string_lossy()).is_ok_and(matches)
    };
    // A link in a folder is among its files wherever it leads.
    let in_folder =
        file.parent().zip(file.file_name()).map(|(folder, name)| resolve(&Path::new(".").join(folder)).join(name));
    let resolved = resolve(input.as_ref());
    is_covered(input.as_ref(), file)
        || in_folder.is_some_and(|file| is_covered(&resolved, &file))
        || is_covered(&resolved, &resolve(file))
}

/// Makes a file's folder if it has none yet.
pub fn make_room(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}
