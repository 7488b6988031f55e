//! Files that are named by their rows, packed, in Parquet or Arrow, or in an object store.
//!
//! Rows are spooled as runs, each sorted by file. Publishing merges the runs, so each of its threads has one file
//! open at a time, however many there are. Text on a local disk is appended to at each publishing. Any other file is
//! written once, whole, when the watermark has closed it.

mod closing;
mod folder;
mod names;
mod packing;
mod publish;
mod run;
mod sink;
mod template;
mod writer;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
pub use closing::TimeColumn;
use millrace_remote::s3;
use packing::Packing;
use serde::{Deserialize, Serialize};
pub use sink::{FileSetSink, Rows};
use template::Template;

use super::NamePattern;
use super::file::{Location, resolved_folder};
use super::typed::Framing;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileSet {
    /// A path or an S3 address, which may name columns in braces.
    pub address: String,
}

impl FileSet {
    /// `None` if a [`FileSink`](super::file::FileSink) is enough.
    pub fn at(address: &str, own_format: Option<&str>) -> Result<Option<Self>> {
        let name_in_folder = own_format.map_or("0".into(), |extension| format!("0.{extension}"));
        let set = Self { address: [address, if address.ends_with('/') { &name_in_folder } else { "" }].concat() };
        let is_remote = s3::is_address(address);
        if is_remote {
            let key = s3::Address::parse(&set.address)?.key;
            ensure!(!key.is_empty(), "{address} names no object; add a path, as in {address}/results.parquet");
        }
        let is_set =
            is_remote || own_format.is_some() || set.packing().is_some() || !Template::parse(&set.address)?.is_fixed();
        Ok(is_set.then_some(set))
    }

    /// Whether it is Arrow, and not Parquet, if it has no formatter.
    pub fn is_arrow(&self) -> bool {
        Framing::of_name(&self.address).is_some()
    }

    /// Unless it is in an object store.
    pub fn path(&self) -> Option<&Path> {
        (!s3::is_address(&self.address)).then(|| self.address.as_ref())
    }

    /// The local files that are there from another run.
    pub fn existing(&self) -> Vec<PathBuf> {
        let template = self.path().and_then(|_| Template::parse(&self.address).ok());
        template.map_or(Vec::new(), |template| folder::local_matches(&template))
    }

    pub(crate) fn names(&self) -> Option<NamePattern> {
        let template = Template::parse(&self.address).ok()?;
        let folder =
            if self.path().is_some() { resolved_folder(template.folder.as_ref()) } else { template.folder.clone() };
        Some(template.names().within(&folder))
    }

    fn packing(&self) -> Option<Packing> {
        let extension = Location::File(self.address.clone().into()).compression()?;
        Some(if extension == "gz" { Packing::Gzip } else { Packing::Zstandard })
    }
}

/// A folder's name as a part of an address, in which braces would name columns.
pub fn output_in(folder: &Path, output: &str) -> String {
    let folder = folder.to_string_lossy();
    let is_fixed = Template::parse(output).is_ok_and(|template| template.is_fixed());
    let has_braces = folder.contains(['{', '}']);
    let folder = if is_fixed || !has_braces { folder.into() } else { folder.replace('{', "{{").replace('}', "}}") };
    Path::new(&folder).join(output).to_string_lossy().into()
}
