//! The files that a job is made of, as against those that it reads, and what its command fills in.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use millrace_connector::file;
use millrace_plugin::Code;

use super::{StandIns, Variables};

const LARGEST: u64 = 1 << 20;

#[derive(Default)]
pub struct JobFiles {
    /// By path: its job file and its schemas, once they have been read.
    pub texts: BTreeMap<String, String>,
    /// If its files came with it, its plugins. Then none is read from this machine.
    pub brought: Option<Vec<Code>>,
    pub variables: Variables,
    /// The inputs that its SQL may read by name.
    pub tables: Vec<(String, String)>,
    /// If it is being tested.
    pub stand_ins: Option<StandIns>,
}

impl JobFiles {
    pub(crate) fn text(&mut self, path: &Path) -> Result<String> {
        let (file, mut text) = (path.display().to_string(), String::new());
        if self.brought.is_some() {
            return self.texts.get(&file).cloned().with_context(|| format!("{file} did not come with the job"));
        }
        let is_data = file::Location::File(path.into()).extractor().is_some();
        ensure!(!is_data, "{file} is not a job file; to read data from it, write --input {file}");
        (File::open(path).and_then(|opened| opened.take(LARGEST + 1).read_to_string(&mut text)))
            .with_context(|| format!("cannot read the job file {file}"))?;
        ensure!(text.len() as u64 <= LARGEST, "the job file {file} is over the limit of 1 MiB");
        self.texts.insert(file, text.clone());
        Ok(text)
    }
}
