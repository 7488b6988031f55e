//! From `--input` to files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Location {
    Stdin,
    /// A named pipe or a device, which can be read only once and may block.
    Pipe(PathBuf),
    File(PathBuf),
}

impl Location {
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Stdin => None,
            Self::Pipe(path) | Self::File(path) => Some(path),
        }
    }

    pub fn name(&self) -> String {
        self.path().map_or("standard input".into(), |path| path.display().to_string())
    }

    /// The extension that names a compression, if any, and the one before it.
    fn extensions(&self) -> (Option<String>, Option<String>) {
        let extension = |path: &Path| Some(path.extension()?.to_string_lossy().to_lowercase());
        match self.path().map(|path| (path, extension(path))) {
            Some((path, Some(last))) if ["gz", "zst"].contains(&&*last) => {
                (Some(last), extension(&path.with_extension("")))
            }
            other => (None, other.and_then(|(_, last)| last)),
        }
    }

    pub fn compression(&self) -> Option<String> {
        self.extensions().0
    }

    /// The bundled extractor for a file of this name.
    pub fn extractor(&self) -> Option<&'static str> {
        match self.extensions().1?.as_str() {
            "csv" | "tsv" => Some("csv"),
            "json" | "jsonl" | "ndjson" => Some("json"),
            _ => None,
        }
    }
}

/// The files that an input stands for, in order of name. Hidden ones in a folder are left out.
/// A folder or a pattern may have none if `may_be_empty`.
pub fn locate(input: &str, may_be_empty: bool) -> Result<Vec<Location>> {
    if input == "-" {
        return Ok(vec![Location::Stdin]);
    }
    let mut found = Vec::new();
    if Path::new(input).exists() || !input.contains(['*', '?', '[']) {
        walk(Path::new(input), &mut found)?;
    } else {
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        for path in glob::glob_with(input, options).with_context(|| format!("`{input}` is not a valid pattern"))? {
            walk(&path?, &mut found)?;
        }
    }
    ensure!(may_be_empty || !found.is_empty(), "there are no files in `{input}`");
    Ok(found)
}

fn walk(root: &Path, found: &mut Vec<Location>) -> Result<()> {
    let entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    for entry in
        entries.filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        let entry = entry.map_err(|error| {
            let cause = error.io_error().map_or(error.to_string(), ToString::to_string);
            anyhow::anyhow!("cannot read {}: {cause}", error.path().unwrap_or(root).display())
        })?;
        match entry.file_type() {
            kind if kind.is_dir() => {}
            kind if kind.is_file() => found.push(Location::File(entry.into_path())),
            _ => found.push(Location::Pipe(entry.into_path())),
        }
    }
    Ok(())
}
