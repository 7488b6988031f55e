//! The actions in a Delta table's log: those of its last checkpoint, and then those of each commit since.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use millrace_data::time::TimeZone;
use millrace_data::{Batch, Value};
use plugin_shared::datum::json::write_value;
use serde::Deserialize;

use crate::file::{Contents, Cursor, Location};
use crate::typed::guarded;

/// The members of an action that are read from a checkpoint.
const WANTED: [&str; 9] = [
    "add.path",
    "add.partitionValues",
    "add.deletionVector",
    "metaData.schemaString",
    "metaData.partitionColumns",
    "metaData.configuration",
    "protocol.minReaderVersion",
    "protocol.readerFeatures",
    "sidecar.path",
];

/// It has one of these, or something that readers need not know.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    pub add: Option<DataFile>,
    pub remove: Option<DataFile>,
    pub meta_data: Option<Metadata>,
    pub protocol: Option<Protocol>,
    pub sidecar: Option<DataFile>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataFile {
    /// As in a URL.
    pub path: String,
    pub partition_values: Option<BTreeMap<String, Option<String>>>,
    pub deletion_vector: Option<DeletionVector>,
}

/// With its path, this tells one version of a file from another.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeletionVector {
    path_or_inline_dv: String,
    offset: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub schema_string: String,
    pub partition_columns: Option<Vec<String>>,
    pub configuration: Option<BTreeMap<String, Option<String>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Protocol {
    pub min_reader_version: u32,
    pub reader_features: Option<Vec<String>>,
}

/// The files of a log, by version.
#[derive(Default)]
pub struct Log {
    commits: BTreeMap<u64, Location>,
    /// By version, and by the number of parts that it should have.
    checkpoints: BTreeMap<(u64, usize), Vec<Location>>,
    has_v2_checkpoint: bool,
}

impl Log {
    pub fn of_files(files: Vec<Location>) -> Self {
        let mut log = Self::default();
        for file in files {
            let name = file.spelling().file_name().unwrap_or_default().to_string_lossy().into_owned();
            let parts = Vec::from_iter(name.split('.'));
            let Ok(version) = parts[0].parse() else { continue };
            match parts[1..] {
                ["json"] => _ = log.commits.insert(version, file),
                ["checkpoint", "parquet"] => log.checkpoints.entry((version, 1)).or_default().push(file),
                ["checkpoint", _, count, "parquet"] if let Ok(count) = count.parse() => {
                    log.checkpoints.entry((version, count)).or_default().push(file)
                }
                ["checkpoint", _, _] => log.has_v2_checkpoint = true,
                _ => {}
            }
        }
        log
    }

    pub fn replay(&self, mut apply: impl FnMut(Action)) -> Result<()> {
        ensure!(!self.has_v2_checkpoint, "it needs the feature `v2Checkpoint`, which Millrace does not read");
        let mut next = 0;
        if let Some((&(version, _), parts)) = self.checkpoints.iter().rfind(|((_, count), parts)| parts.len() == *count)
        {
            for part in parts {
                guarded(|| read_checkpoint(part, &mut apply)).with_context(|| part.name())?;
            }
            next = version.saturating_add(1);
        }
        for (expected, (&version, commit)) in (next..).zip(self.commits.range(next..)) {
            ensure!(version == expected, "its log lacks version {expected}");
            read_commit(commit, &mut apply).with_context(|| commit.name())?;
        }
        Ok(())
    }
}

fn read_commit(file: &Location, apply: &mut impl FnMut(Action)) -> Result<()> {
    let input = BufReader::new(Cursor::new(Contents::open(file)?.into(), 0));
    serde_json::Deserializer::from_reader(input).into_iter().try_for_each(|action| action.map(&mut *apply))?;
    Ok(())
}

fn read_checkpoint(file: &Location, apply: &mut impl FnMut(Action)) -> Result<()> {
    let contents = Arc::new(Contents::open(file)?);
    let parquet = crate::typed::COLUMNAR.driver()?.open_parquet(&contents)?;
    let fields = parquet.fields();
    let wanted = Vec::from_iter((0..fields.len()).filter(|&field| WANTED.contains(&fields[field].name.as_str())));
    let paths = Vec::from_iter(wanted.iter().filter_map(|&field| fields[field].name.split_once('.')));
    for group in 0..parquet.row_groups().len() as u32 {
        let mut reader = parquet.read(&contents, Some(group), &wanted, &TimeZone::UTC)?;
        while let (rows @ 1.., columns) = reader.read(Batch::ROWS)? {
            for row in 0..rows {
                apply(action(paths.iter().copied().zip(columns.iter().map(|column| column.get(row))))?);
            }
        }
    }
    Ok(())
}

/// Takes a row's values, each with its action's name and its own.
fn action<'a>(members: impl Iterator<Item = ((&'a str, &'a str), Value<'a>)>) -> Result<Action> {
    let mut action = serde_json::json!({});
    for ((kind, name), value) in members.filter(|(_, value)| !value.is_null()) {
        let mut json = String::new();
        write_value(value, &mut json);
        action[kind][name] = serde_json::from_str(&json)?;
    }
    Ok(serde_json::from_value(action)?)
}
