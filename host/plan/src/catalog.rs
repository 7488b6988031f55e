//! What planning must learn from the inputs. In a cluster the submitter looks, and the nodes plan from its catalog.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use millrace_checkpoint::{format2, stored};
use millrace_connector::file::Location;
use millrace_connector::{Peek, Split, SplitKind, Start};
use millrace_console as console;
use millrace_data::{Field, FieldType, SplitId, Table, Wanted};
use millrace_operator::{TypeSource, Widening};
use millrace_plugin::Extractor;
use serde::{Deserialize, Serialize};

use super::physical::Input;

const PEEK_EVERY: Duration = Duration::from_millis(100);

static AWAITS_FIRST_RECORD: AtomicBool = AtomicBool::new(false);

/// Whether this process's planning waits for an input's first record, to learn its fields.
pub fn awaits_first_record() -> bool {
    AWAITS_FIRST_RECORD.load(Relaxed)
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct InputCatalog {
    /// By reading step.
    pub reads: BTreeMap<String, ReadSchema>,
    /// By logical node.
    pub tables: BTreeMap<usize, TableCopy>,
}

/// A table at rest, as it was when the job began.
#[derive(Clone, Serialize, Deserialize)]
pub struct TableCopy {
    pub step: String,
    pub extractor: String,
    pub fields: Vec<Field>,
    /// The fields whose types were inferred from text.
    pub inferred: Vec<String>,
    pub path_fields: Vec<String>,
    pub rows: Arc<Table>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ReadSchema {
    /// The plugin, what it is asked for, and the fields that it answers with.
    pub extractor: String,
    pub wanted: Wanted,
    pub fields: Vec<Field>,
    /// How many of the wanted fields the job itself names.
    pub named: usize,
    /// The fields that come from the files' paths.
    pub path_fields: Vec<String>,
    /// The names that `*` stands for, if the job has had to know them.
    pub listed: Option<Vec<String>>,
    /// The fields that the input has come to have since the job began.
    pub newer_fields: Vec<String>,
    /// Those of the events.
    pub columns: Vec<InputColumn>,
    /// The first messages, if every field of a topic is wanted.
    pub sample: Vec<u8>,
    /// Whether the fields are those of some input, and not the extractor's answer to none.
    pub has_start: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct InputColumn {
    pub name: String,
    pub widening: Widening,
    pub source: TypeSource,
    /// The type that the job gives it.
    pub declared: Option<FieldType>,
}

impl InputColumn {
    /// `widening` is what it has come to.
    pub fn store(&self, widening: &Widening) -> stored::Column {
        stored::Column {
            name: self.name.clone(),
            ty: (&widening.ty).into(),
            is_inferred: self.source == TypeSource::Input,
            has_long_wholes: widening.has_long_wholes,
            declared: self.declared.as_ref().map(Into::into),
        }
    }

    pub fn load(saved: &stored::Column) -> Self {
        Self {
            name: saved.name.clone(),
            widening: Widening { ty: (&saved.ty).into(), has_long_wholes: saved.has_long_wholes },
            source: if saved.is_inferred { TypeSource::Input } else { TypeSource::Fixed },
            declared: saved.declared.as_ref().map(Into::into),
        }
    }
}

impl InputCatalog {
    pub fn stored_tables(&self) -> Vec<stored::Table> {
        let column = |field: &Field| stored::Column {
            name: field.name.clone(),
            ty: (&field.ty).into(),
            is_inferred: true,
            has_long_wholes: false,
            declared: None,
        };
        let table = |copy: &TableCopy| stored::Table {
            step: copy.step.clone(),
            columns: copy.fields.iter().map(column).collect(),
        };
        self.tables.values().map(table).collect()
    }
}

/// What an earlier run learned of its inputs. A job that resumes keeps that, and so its columns and their types.
#[derive(Clone, Default)]
pub struct SavedInputs {
    pub reads: Vec<stored::Read>,
    pub tables: Vec<stored::Table>,
    pub streamed_tables: Vec<String>,
    /// Those of the plugins that were fetched, each under the digest of its address.
    pub digests: BTreeMap<String, String>,
    /// Those that have been read to their ends.
    pub finished_files: Vec<Location>,
    /// They are of format 2 or earlier, which recorded no declarations.
    pub is_untyped: bool,
}

impl SavedInputs {
    pub const NONE: &Self = &Self {
        reads: Vec::new(),
        tables: Vec::new(),
        streamed_tables: Vec::new(),
        digests: BTreeMap::new(),
        finished_files: Vec::new(),
        is_untyped: false,
    };

    pub fn of(manifest: &stored::Manifest) -> Self {
        let is_untyped = manifest.format <= format2::VERSION;
        let mut reads = manifest.reads.clone();
        if is_untyped {
            reads.iter_mut().for_each(|read| read.columns = format2::columns(read));
        }
        let finished = manifest.splits.iter().filter(|split| split.is_done).map(|split| SplitKind::load(&split.kind).0);
        Self {
            finished_files: finished.filter_map(|kind| kind.location().cloned()).collect(),
            reads,
            tables: manifest.tables.clone(),
            streamed_tables: manifest.job.streamed_tables.clone(),
            digests: manifest.job.digests.clone(),
            is_untyped,
        }
    }
}

impl ReadSchema {
    /// What the job itself asks for.
    pub fn stored_wanted(&self) -> stored::Wanted {
        stored::Wanted {
            fields: self.wanted.fields[..self.named].iter().map(Into::into).collect(),
            all: self.wanted.all,
        }
    }
}

/// Where planning gets its catalog from.
#[derive(Clone, Copy)]
pub enum Inputs<'a> {
    Inspect {
        /// In the whole job.
        workers: usize,
        /// Whether to wait for input that has yet to come.
        may_wait: bool,
        saved: &'a SavedInputs,
    },
    Known(&'a InputCatalog),
}

/// One reading step's inputs, each with the splits that it has now.
pub(super) struct Listing<'a>(Vec<(&'a Input, Vec<SplitKind>)>);

impl<'a> Listing<'a> {
    pub fn new(inputs: &'a [Input], workers: usize, finished: Option<&[Location]>) -> Result<Self> {
        let list = |input: &'a Input| Ok((input, input.source.list(workers, finished)?));
        let listing = Self(inputs.iter().map(list).collect::<Result<_>>()?);
        listing.warn_of_unpacked_copies();
        Ok(listing)
    }

    fn kinds(&self) -> impl Iterator<Item = &SplitKind> {
        self.0.iter().flat_map(|(_, kinds)| kinds)
    }

    /// Numbers the splits after those of the job's earlier steps.
    pub fn append_to(&self, splits: &mut Vec<Split>, read: usize) -> Result<()> {
        for (source, (_, kinds)) in self.0.iter().enumerate() {
            for kind in kinds {
                let is_read_before = || splits.iter().any(|split| split.kind == *kind);
                let is_spent = kind.location().is_some_and(Location::is_pipe) && is_read_before();
                ensure!(!is_spent, "{} can be read only once, by one extractor", kind.name());
                ensure!(splits.len() < SplitId::LIMIT as usize, "the job has over {} files", SplitId::LIMIT);
                splits.push(Split { id: SplitId(splits.len() as u32), read, source, kind: kind.clone() });
            }
        }
        self.require_each_once()
    }

    fn require_each_once(&self) -> Result<()> {
        let mut seen = BTreeSet::new();
        for kind in self.kinds() {
            let (identity, name) = match kind {
                SplitKind::Plugin { .. } | SplitKind::Database(_) => continue,
                SplitKind::Kafka(partition) => (kind.name().into(), partition.topic.to_string()),
                SplitKind::Typed(part) => {
                    (part.location.resolved().join(format!("{:?}", part.row_group)), part.location.name())
                }
                SplitKind::File(location) => {
                    let real = location.path().and_then(|path| path.canonicalize().ok());
                    (real.unwrap_or(kind.name().into()), kind.name())
                }
            };
            ensure!(seen.insert(identity), "{name} is among the inputs twice, so its events would count twice");
        }
        Ok(())
    }

    fn warn_of_unpacked_copies(&self) {
        // Followed files are known by their content, so a copy among them does no harm.
        let at_rest = self.0.iter().filter(|(input, _)| !input.source.is_open_ended()).flat_map(|(_, kinds)| kinds);
        let files = BTreeSet::from_iter(at_rest.filter_map(SplitKind::location));
        let has_twin = |file: &&&Location| {
            file.compression().is_some() && file.unpacked().is_some_and(|path| files.contains(&Location::File(path)))
        };
        if let Some(archive) = files.iter().find(has_twin) {
            console::warn_once(&format!("{} is read beside a file that may be its unpacked copy", archive.name()));
        }
    }

    /// The plugin to extract with, if none is named.
    pub fn default_extractor(&self) -> Result<String> {
        let mut choices =
            Vec::from_iter(self.0.iter().flat_map(|(input, kinds)| input.source.default_extractors(kinds)));
        if let Some((name, _)) = choices.iter().find(|(_, choice)| choice.is_none()) {
            bail!(
                "{name} gives records, and nothing says how to make a table of them; \
                 add --plugin csv, json, regex or your own extractor (in SQL, as `plugin` in a CREATE TABLE's WITH)"
            );
        }
        if let Some((other, _)) = choices.iter().find(|(_, choice)| *choice != choices[0].1) {
            bail!(
                "{} and {other} need different extractors; narrow the input with a pattern such as 'logs/*.csv'",
                choices[0].0
            );
        }
        choices.pop().and_then(|(_, choice)| choice).context("there is no input")
    }

    pub fn sample(&self, may_wait: bool) -> Result<Vec<u8>> {
        let mut sample = Vec::new();
        for (input, kinds) in &self.0 {
            sample.extend(input.source.sample(kinds, may_wait && sample.is_empty())?);
        }
        Ok(sample)
    }

    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.kinds().filter_map(SplitKind::location).map(Location::name)
    }

    /// Whether it has several files, or may come to.
    pub fn may_vary(&self) -> bool {
        let mut files = self.kinds().filter_map(SplitKind::location);
        files.next().is_some_and(|first| files.any(|other| other != first)) || self.is_open_ended()
    }

    pub fn is_open_ended(&self) -> bool {
        self.0.iter().any(|(input, _)| input.source.is_open_ended())
    }

    pub fn has_pipe(&self) -> bool {
        self.kinds().filter_map(SplitKind::location).any(Location::is_pipe)
    }

    /// The starts of some files. With `may_wait`, it waits for one if any may come.
    pub fn starts(&self, extractor: &mut Extractor, records: usize, may_wait: bool) -> Result<Vec<Start>> {
        let mut found = self.peek(extractor, records, false)?;
        if may_wait && !matches!(found, Peek::Starts(_)) {
            found = self.peek(extractor, records, true)?;
            if let Peek::NotYet = found {
                console::detail("waiting for the input's first record, to learn its fields");
                AWAITS_FIRST_RECORD.store(true, Relaxed);
            }
            while let Peek::NotYet = found {
                std::thread::sleep(PEEK_EVERY);
                found = self.peek(extractor, records, true)?;
            }
            AWAITS_FIRST_RECORD.store(false, Relaxed);
        }
        Ok(if let Peek::Starts(starts) = found { starts } else { Vec::new() })
    }

    fn peek(&self, extractor: &mut Extractor, records: usize, may_block: bool) -> Result<Peek> {
        let mut starts = Vec::new();
        let mut otherwise = Peek::Nothing;
        for (input, kinds) in &self.0 {
            match input.source.peek(kinds, extractor, records, may_block && starts.is_empty())? {
                Peek::Starts(more) => starts.extend(more),
                Peek::NotYet => otherwise = Peek::NotYet,
                Peek::Nothing => {}
            }
        }
        Ok(if starts.is_empty() { otherwise } else { Peek::Starts(starts) })
    }
}
