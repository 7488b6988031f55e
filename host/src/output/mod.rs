//! Where results go.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::console;
use crate::kafka::Topic;

pub const NOWHERE: &str = "/dev/null";

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Stdout,
    File(PathBuf),
    /// A file for each worker, named by its index in the job.
    Folder(PathBuf),
    Topic(Topic),
}

impl Target {
    pub fn parse(text: &str) -> Self {
        match text {
            "-" => Self::Stdout,
            _ if let Ok(topic) = Topic::parse(text) => Self::Topic(topic),
            _ if text.ends_with('/') => Self::Folder(text.into()),
            _ => Self::File(text.into()),
        }
    }

    /// The bundled format that suits its name.
    pub fn format(&self) -> &'static str {
        let Self::File(path) = self else { return if matches!(self, Self::Topic(_)) { "json" } else { "table" } };
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "csv" => "csv",
            "json" | "jsonl" | "ndjson" => "json",
            _ => "table",
        }
    }

    /// The file or the folder.
    pub fn place(&self) -> Option<&Path> {
        match self {
            Self::Stdout | Self::Topic(_) => None,
            Self::File(path) | Self::Folder(path) => Some(path),
        }
    }

    /// The file that a worker writes.
    pub fn path(&self, worker: usize) -> Option<PathBuf> {
        match self {
            Self::Stdout | Self::Topic(_) => None,
            Self::File(path) => Some(path.clone()),
            Self::Folder(folder) => Some(folder.join(worker.to_string())),
        }
    }

    /// The files that are there from another run.
    pub fn existing(&self) -> Vec<PathBuf> {
        let mut paths = match self {
            Self::Folder(folder) => (fs::read_dir(folder).into_iter().flatten().flatten())
                .filter(|entry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit))
                .map(|entry| entry.path())
                .collect(),
            _ => Vec::from_iter(self.path(0)),
        };
        paths.retain(|path| path.is_file());
        paths
    }

    pub fn require_unused(&self) -> Result<()> {
        for path in self.existing() {
            ensure!(
                path.metadata()?.len() == 0,
                "{} already holds results; add --overwrite to replace them",
                path.display()
            );
        }
        Ok(())
    }

    /// Removes a folder's results, since the last run may have had more workers.
    pub fn clear(&self) -> Result<()> {
        let stale = if matches!(self, Self::Folder(_)) { self.existing() } else { Vec::new() };
        stale
            .iter()
            .try_for_each(|path| fs::remove_file(path).with_context(|| format!("cannot replace {}", path.display())))
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Stdout => f.write_str("standard output"),
            Self::File(path) | Self::Folder(path) => path.display().fmt(f),
            Self::Topic(topic) => topic.fmt(f),
        }
    }
}

/// Whoever read standard output has stopped, as `head` does. It ends the job, but is no failure.
#[derive(Debug)]
pub struct Closed;

impl std::fmt::Display for Closed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("standard output was closed")
    }
}

impl std::error::Error for Closed {}

/// Makes a file's folder if it has none yet.
pub fn make_room(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// A file, or standard output. It is not buffered, since it is given whole batches.
pub struct Writer {
    file: File,
    path: Option<PathBuf>,
    is_terminal: bool,
}

impl Writer {
    pub fn create(path: Option<PathBuf>) -> Result<Self> {
        let file = match &path {
            Some(path) => make_room(path)
                .and_then(|()| File::create(path))
                .with_context(|| format!("cannot write to {}", path.display()))?,
            None => io::stdout().as_fd().try_clone_to_owned()?.into(),
        };
        Ok(Self { is_terminal: file.is_terminal(), file, path })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let written = if self.is_terminal {
            console::above_bars(|| self.file.write_all(bytes))
        } else {
            self.file.write_all(bytes)
        };
        match (written, &self.path) {
            (Err(error), None) if error.kind() == ErrorKind::BrokenPipe => Err(Closed.into()),
            (written, None) => written.context("cannot write to standard output"),
            (written, Some(path)) => written.with_context(|| format!("cannot write to {}", path.display())),
        }
    }
}
