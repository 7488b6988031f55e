//! From `--input` to files.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use millrace_checkpoint::is_checkpoint_folder;
use millrace_remote::s3;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::objects;
use super::paths::require_within_root;
use crate::ARROW;
use crate::lake;
use crate::typed::Framing;

pub(super) const WILDCARDS: [char; 3] = ['*', '?', '['];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Location {
    Stdin,
    /// A named pipe or a device, which can be read only once and may block.
    Pipe(PathBuf),
    File(PathBuf),
    /// In S3.
    Object(String),
}

impl Location {
    /// The file or the object that has this [`spelling`](Self::spelling).
    pub fn at_rest(spelling: PathBuf) -> Self {
        spelling
            .to_str()
            .filter(|text| s3::is_address(text))
            .map(|text| Self::Object(text.into()))
            .unwrap_or(Self::File(spelling))
    }

    /// Its path or its address.
    pub fn spelling(&self) -> &Path {
        if let Self::Object(address) = self { address.as_ref() } else { self.path().unwrap_or("".as_ref()) }
    }

    /// One spelling for all of the same file.
    pub fn resolved(&self) -> PathBuf {
        self.path().map_or_else(|| self.spelling().into(), super::resolve)
    }

    /// On this machine.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::Stdin | Self::Object(_) => None,
            Self::Pipe(path) | Self::File(path) => Some(path),
        }
    }

    /// Whether it can be read only once, and may block.
    pub fn is_pipe(&self) -> bool {
        matches!(self, Self::Stdin | Self::Pipe(_))
    }

    pub fn name(&self) -> String {
        if *self == Self::Stdin { "standard input".into() } else { self.spelling().display().to_string() }
    }

    pub fn compression(&self) -> Option<String> {
        extension(self.spelling()).filter(|last| ["gz", "zst"].contains(&&**last))
    }

    /// The path without the extension of its compression.
    pub fn unpacked(&self) -> Option<PathBuf> {
        let path = self.spelling();
        (*self != Self::Stdin).then(|| if self.compression().is_some() { path.with_extension("") } else { path.into() })
    }

    /// The paths that this one may be a rotated copy of, as `app.log.2.gz` and `app.log-20240301` are of `app.log`.
    pub fn originals(&self) -> Vec<PathBuf> {
        let path = self.unpacked().unwrap_or_default();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || ".-_".contains(letter)).len();
        let ends = name.match_indices(['.', '-']).map(|(at, _)| at).filter(|&at| at >= stem.max(1));
        let packed_from = self.compression().map(|_| path.clone());
        ends.map(|end| path.with_file_name(&name[..end])).chain(packed_from).collect()
    }

    /// Whether `--follow` may wait for more. The next rotation fills a rotated copy with what was already read.
    pub fn may_grow(&self) -> bool {
        matches!(self, Self::File(_))
            && self.compression().is_none()
            && !self.originals().iter().any(|original| original.is_file())
    }

    /// The bundled extractor for a file of this name, or its format if that needs none.
    pub fn extractor(&self) -> Option<&'static str> {
        self.unpacked().into_iter().chain(self.originals()).find_map(|path| match extension(&path)?.as_str() {
            "csv" | "tsv" => Some("csv"),
            "json" | "jsonl" | "ndjson" => Some("json"),
            "parquet" | "parq" => Some("parquet"),
            "avro" => Some("avro-file"),
            other if Framing::of_extension(other).is_some() => Some(ARROW),
            _ => None,
        })
    }
}

fn extension(path: &Path) -> Option<String> {
    Some(path.extension()?.to_string_lossy().to_lowercase())
}

/// `input` as seen from outside the folder that it is relative to, whose name is never a pattern.
pub fn input_in(folder: &Path, input: &str) -> String {
    let joined = folder.join(input);
    let is_pattern = input.contains(WILDCARDS) && !joined.exists();
    let path =
        if is_pattern { Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(input) } else { joined };
    path.to_string_lossy().into()
}

/// The files that an input stands for, in order of name. Those that are not data are left out.
/// A folder or a pattern may have none if `may_be_empty`.
pub fn locate(input: &str, may_be_empty: bool) -> Result<Vec<Location>> {
    let found: Vec<Location> = search(input)?.into_iter().collect::<Result<_>>()?;
    ensure!(may_be_empty || !found.is_empty(), "there are no files in `{input}`");
    // A file that is named in full is the user's to read.
    if !Path::new(input).is_file() {
        lake::require_outside_tables(&found)?;
    }
    Ok(found)
}

/// The same for an input that is followed, whose files may go at any moment.
pub fn locate_readable(input: &str) -> Vec<Location> {
    let warn_unless_gone = |error: &anyhow::Error| {
        if error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() != io::ErrorKind::NotFound) {
            millrace_console::warn_once(&format!("{error:#}; it is tried again"));
        }
    };
    search(input).into_iter().flatten().filter_map(|found| found.inspect_err(warn_unless_gone).ok()).collect()
}

pub fn confined(location: Location) -> Result<Location> {
    location.path().map_or(Ok(()), require_within_root)?;
    Ok(location)
}

fn search(input: &str) -> Result<Vec<Result<Location>>> {
    if input == "-" {
        return Ok(vec![Ok(Location::Stdin)]);
    }
    if s3::is_address(input) {
        return Ok(objects::locate(input)?.into_iter().map(Ok).collect());
    }
    if Path::new(input).exists() || !input.contains(WILDCARDS) {
        return Ok(walk(Path::new(input)).collect());
    }
    // A pattern that spells out the underscore asks for such names.
    let asked_for = Vec::from_iter(
        Path::new(input)
            .iter()
            .filter(|part| part.as_encoded_bytes().starts_with(b"_"))
            .flat_map(|part| glob::Pattern::new(&part.to_string_lossy())),
    );
    let fixed_parts = Path::new(input)
        .iter()
        .take_while(|part| !part.to_string_lossy().contains(WILDCARDS))
        .filter(|part| *part != ".")
        .count();
    let is_passed_over =
        |name: &OsStr| is_bookkeeping(name) && !asked_for.iter().any(|part| part.matches(&name.to_string_lossy()));
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let mut found = Vec::new();
    for path in glob::glob_with(input, options).with_context(|| format!("`{input}` is not a valid pattern"))? {
        match path {
            Ok(path) if !path.iter().filter(|part| *part != ".").skip(fixed_parts).any(is_passed_over) => {
                found.extend(walk(&path))
            }
            Ok(_) => {}
            Err(error) => found.push(Err(error.into())),
        }
    }
    Ok(found)
}

/// Whether a file or a folder is one that Hadoop, Spark and their kin keep beside their output. Other names with
/// an underscore may well be data, and are read.
fn is_bookkeeping(name: &OsStr) -> bool {
    const NAMES: [&str; 7] =
        ["_SUCCESS", "_FAILURE", "_temporary", "_logs", "_metadata", "_common_metadata", "_spark_metadata"];
    const STARTS: [&str; 4] = ["_SUCCESS.", "_started_", "_committed_", "_temporary_"];
    const ENDS: [&str; 2] = ["._COPYING_", "_$folder$"];
    let name = name.to_string_lossy();
    NAMES.contains(&&*name)
        || STARTS.iter().any(|start| name.starts_with(start))
        || ENDS.iter().any(|end| name.ends_with(end))
}

pub(super) fn is_data(name: &OsStr) -> bool {
    !name.as_encoded_bytes().starts_with(b".") && !is_bookkeeping(name)
}

fn walk(root: &Path) -> impl Iterator<Item = Result<Location>> {
    let entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let entries = entries.filter_entry(|entry| {
        let is_checkpoint = entry.file_type().is_dir() && is_checkpoint_folder(entry.path());
        !is_checkpoint && (entry.depth() == 0 || is_data(entry.file_name()))
    });
    entries.filter_map(|entry| match entry {
        Ok(entry) if entry.file_type().is_dir() => None,
        Ok(entry) if entry.file_type().is_file() => Some(confined(Location::File(entry.into_path()))),
        Ok(entry) => Some(confined(Location::Pipe(entry.into_path()))),
        Err(error) => {
            let what = format!("cannot read {}", error.path().unwrap_or(root).display());
            let cause =
                if error.io_error().is_some() { error.into_io_error().map(Into::into) } else { Some(anyhow!(error)) };
            cause.map(|cause: anyhow::Error| Err(cause.context(what)))
        }
    })
}
