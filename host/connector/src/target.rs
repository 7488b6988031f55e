//! What `--output` names.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use millrace_remote::s3;
use serde::{Deserialize, Serialize};

use super::file::{FileSink, Location, resolve, resolved_folder};
use super::file_set::FileSet;
use super::kafka::{self, Topic};
use super::name_pattern::{NamePattern, Part};
use super::postgres::Database;
use super::typed::Framing;
use super::webhook::Webhook;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Target {
    Stdout,
    Nowhere,
    Files(FileSink),
    FileSet(FileSet),
    Topic(Topic),
    Database(Database),
    Webhook(Webhook),
    /// A sink, which is known by its name and its step's.
    Plugin {
        step: String,
        name: String,
    },
}

/// The formats that the host writes itself, with no formatter.
pub const PARQUET: &str = "parquet";
pub const ARROW: &str = "arrow";
/// The address of an output that keeps nothing.
pub const NOWHERE: &str = "blackhole://";
const PLUGIN_SCHEME: &str = "plugin://";

/// Only an address's scheme is shown in a refusal, since the rest may hold a password.
fn scheme_of(address: &str) -> Option<&str> {
    let is_scheme = |text: &&str| {
        text.starts_with(|first: char| first.is_ascii_alphabetic())
            && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "+-.:".contains(letter))
    };
    Some(address.split_once("://")?.0).filter(is_scheme)
}

/// As a path, it would be shown with its password.
fn require_no_misspelled_address(text: &str) -> Result<()> {
    const SCHEMES: [&str; 6] = ["postgres", "postgresql", "kafka", "s3", "http", "https"];
    if let Some((scheme, rest)) = text.split_once(':').filter(|(scheme, _)| SCHEMES.contains(scheme)) {
        ensure!(
            rest.starts_with("//"),
            "an address starts with {scheme}://, with two slashes; a file of this name with ./"
        );
    }
    Ok(())
}

/// Refuses an address that would otherwise be taken for a path.
pub fn require_known_input(address: &str) -> Result<()> {
    require_no_misspelled_address(address)?;
    match scheme_of(address) {
        _ if s3::is_address(address) => s3::Address::parse(address).map(drop),
        _ if Database::is_address(address) => Database::parse(address).map(drop),
        Some(scheme) if !kafka::is_address(address) => bail!(
            "`{scheme}://` is not a kind of address that Millrace reads; \
             give a path, `-`, s3://BUCKET/PATH, kafka://BROKERS/TOPIC or postgres://HOST/DATABASE?table=NAME"
        ),
        _ => Ok(()),
    }
}

pub fn require_known_store(address: &str) -> Result<()> {
    match scheme_of(address) {
        _ if s3::is_address(address) => s3::Address::parse(address).map(drop),
        Some(scheme) => bail!("checkpoints cannot be kept in `{scheme}://`; give a folder or s3://BUCKET/PATH"),
        None => Ok(()),
    }
}

impl Target {
    /// The bundled format that suits an address, or [`PARQUET`] or [`ARROW`].
    pub fn format_of(address: &str) -> Result<&'static str> {
        if scheme_of(address).is_some() && !s3::is_address(address) {
            return Ok("json");
        }
        if address.ends_with('/') {
            return Ok("table");
        }
        let path = Location::File(address.into()).unpacked().unwrap_or_default();
        Ok(match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "csv" => "csv",
            "json" | "jsonl" | "ndjson" => "json",
            "parquet" | "parq" => PARQUET,
            other if Framing::of_extension(other).is_some() => ARROW,
            "bz2" | "xz" | "lz4" => {
                millrace_console::warn_once(&format!("{address} is not packed; only .gz and .zst are"));
                "table"
            }
            "avro" => bail!("Avro files are read, but not written; write Parquet, or name a --format"),
            _ => "table",
        })
    }

    /// `own_format` is [`PARQUET`] or [`ARROW`], if it is to be written in one of those.
    pub fn parse(text: &str, own_format: Option<&str>) -> Result<Self> {
        require_no_misspelled_address(text)?;
        let target = match scheme_of(text) {
            _ if text == "-" => Self::Stdout,
            _ if text == NOWHERE => Self::Nowhere,
            _ if kafka::is_address(text) => {
                let topic = Topic::parse(text)?;
                ensure!(!topic.is_pattern(), "an output is one topic, and no pattern");
                Self::Topic(topic)
            }
            _ if Database::is_address(text) => Self::Database(Database::parse(text)?),
            _ if Webhook::is_address(text) => Self::Webhook(Webhook::parse(text)?),
            Some(scheme) if !s3::is_address(text) => bail!(
                "`{scheme}://` is not a kind of address that Millrace knows; \
                 give a path, `-`, or an address that starts with s3://, kafka://, postgres://, http:// or https://"
            ),
            _ => FileSet::at(text, own_format)?.map_or_else(|| Self::Files(FileSink::at(text)), Self::FileSet),
        };
        match (own_format, &target) {
            (None, _) | (Some(ARROW), Self::Stdout) => {}
            // A checkpoint knows the format of the rows that wait for a file only by its name.
            (Some(format), Self::FileSet(set)) => ensure!(
                (format == ARROW) == set.is_arrow(),
                "the name of a file must end in .arrow, .arrows or .feather just if it is Arrow"
            ),
            (Some(ARROW), _) => bail!("Arrow is written only to standard output, to files and to S3"),
            (Some(_), _) => bail!("Parquet is written only to files and to S3"),
        }
        Ok(target)
    }

    /// Whether a stored address is a sink's. No path can start as those do.
    pub fn is_plugin(address: &str) -> bool {
        address.starts_with(PLUGIN_SCHEME)
    }

    /// Whether a stored address is that of local files.
    pub fn is_path(address: &str) -> bool {
        scheme_of(address).is_none()
    }

    pub fn files(&self) -> Option<&FileSink> {
        if let Self::Files(files) = self { Some(files) } else { None }
    }

    /// The local file or folder, or the name with braces that stands for many.
    pub fn path(&self) -> Option<&Path> {
        if let Self::FileSet(set) = self { set.path() } else { self.files().map(FileSink::path) }
    }

    /// The local files that are there from another run.
    pub fn existing(&self) -> Vec<PathBuf> {
        if let Self::FileSet(set) = self { set.existing() } else { self.files().map_or(Vec::new(), FileSink::existing) }
    }

    /// Those that its files could have, each in one spelling.
    pub fn names(&self) -> Option<NamePattern> {
        match self {
            Self::FileSet(set) => set.names(),
            Self::Files(FileSink::Folder(folder)) => {
                Some(NamePattern::from_iter([Part::Digit, Part::Any]).within(&resolved_folder(folder)))
            }
            Self::Files(file) => Some(NamePattern::only(&resolve(file.path()).to_string_lossy())),
            _ => None,
        }
    }

    /// Whether its rows must be gathered and put in order. The plan of an input depends on that, and precedes the sink.
    pub fn needs_order(&self) -> bool {
        !matches!(self, Self::Files(FileSink::Folder(_)) | Self::Nowhere)
    }
}

/// It shows no secret.
impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Stdout => f.write_str("standard output"),
            Self::Nowhere => f.write_str(NOWHERE),
            Self::Files(files) => files.path().display().fmt(f),
            Self::FileSet(set) => f.write_str(&set.address),
            Self::Topic(topic) => topic.fmt(f),
            Self::Database(database) => database.fmt(f),
            Self::Webhook(webhook) => webhook.fmt(f),
            Self::Plugin { step, name } => write!(f, "{PLUGIN_SCHEME}{step}/{name}"),
        }
    }
}
