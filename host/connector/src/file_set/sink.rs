//! A file set as an output. A checkpoint keeps its spool, and a commit publishes what is due.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use millrace_checkpoint::stored::spool::{self, Spool};
use millrace_checkpoint::stored::{Committable, Output};
use millrace_checkpoint::{BlobStore, Lease};
use millrace_console::{self as console, count};
use millrace_data::time::TimeZone;
use millrace_data::{Time, field_index};
use millrace_plugin::Code;
use parking_lot::Mutex;

use super::FileSet;
use super::closing::TimeColumn;
use super::folder::Folder;
use super::names::Names;
use super::packing::Packing;
use super::publish::Publishing;
use super::template::Template;
use super::writer::{SpoolWriter, SpooledRows};
use crate::file::ownership::require_none_in_the_way;
use crate::format::Encoder;
use crate::{Format, Recovery, Share, Sink, SinkWriter, WriterContext, column_type};

/// Each may hold a row group of Parquet, and a part of an upload.
pub(super) const MOST_THREADS: usize = 8;

/// What the planner knows of an output's rows.
pub struct Rows {
    /// Without a formatter, it is Parquet or Arrow.
    pub format: Format,
    pub formatter: Option<spool::Formatter>,
    pub time_columns: Vec<(String, TimeColumn)>,
    pub zone: TimeZone,
    pub is_live: bool,
    /// How many files may be written at once, and how many blocks of one packed.
    pub threads: usize,
}

pub(super) struct Files {
    pub address: String,
    pub folder: Folder,
    pub fixed_name: Option<String>,
    pub names: Names,
    /// The columns that folders such as `k={k}` give to readers, which would find them twice if the files had them too.
    pub partition_columns: Vec<usize>,
    pub packing: Option<Packing>,
    pub threads: usize,
    pub format: Format,
    pub zone: TimeZone,
    /// An instance of the formatter serves file after file.
    pub idle_encoders: Mutex<Vec<Encoder>>,
    /// Whether rows are added to files as they come. Otherwise each file is written whole.
    pub appends: bool,
    pub is_live: bool,
    /// As it is before the first row.
    pub empty_spool: Spool,
}

pub struct FileSetSink(Arc<Files>);

impl FileSetSink {
    pub fn new(set: &FileSet, Rows { format, formatter, time_columns, zone, is_live, threads }: Rows) -> Result<Self> {
        let (template, packing) = (Template::parse(&set.address)?, set.packing());
        if formatter.is_none() {
            crate::typed::COLUMNAR.driver()?;
            ensure!(packing.is_none(), "Parquet packs its own columns; end the name {} in .parquet", set.address);
        }
        let names = Names::new(&template, format.schema(), &time_columns, &zone)?;
        let partition_columns =
            template.partition_columns().filter_map(|name| field_index(format.schema(), name).ok()).collect();
        let (fixed_name, folder) = (template.fixed_name().map(Into::into), Folder::new(template)?);
        // Another formatter may end a file with a footer.
        let appends =
            folder.is_local() && formatter.as_ref().is_some_and(|formatter| Code::is_bundled(&formatter.origin));
        let empty_spool = Spool {
            fields: format.schema().iter().map(Into::into).collect(),
            formatter,
            rule: if appends { String::new() } else { names.rule() },
            watermark: Time::START.0,
            ..Spool::default()
        };

        let files = Files {
            address: set.address.clone(),
            folder,
            fixed_name,
            names,
            partition_columns,
            packing,
            format,
            zone,
            threads: threads.min(MOST_THREADS),
            idle_encoders: Mutex::default(),
            appends,
            is_live,
            empty_spool,
        };
        Ok(Self(files.into()))
    }
}

impl Files {
    /// Whether the rows of a saved spool wait for the end of the input. Later rows of their files must then wait too.
    pub fn was_never_closing(&self, saved: &Spool) -> bool {
        !self.appends && saved.rule == self.names.never_closing().rule()
    }

    /// Adds to a spool what a writer has prepared.
    pub fn record(&self, spool: &mut Spool, prepared: Vec<Committable>) -> Result<()> {
        let mut names = BTreeSet::new();
        for committable in prepared {
            let SpooledRows { runs, kinds, files, watermark } = committable.read()?;
            spool.runs.extend(runs);
            spool.kinds.resize(kinds.len(), Default::default());
            spool.kinds.iter_mut().zip(kinds).for_each(|(known, more)| column_type::merge(known, more));
            spool.watermark = spool.watermark.max(watermark.0);
            names.extend(files);
        }
        spool.starts = names.into_iter().map(|name| (name.clone(), self.folder.length_of(&name))).collect();
        Ok(())
    }
}

impl Sink for FileSetSink {
    fn writer(&self, context: WriterContext) -> Result<Box<dyn SinkWriter>> {
        let files = &self.0;
        if files.is_live && !files.appends && !files.names.closes_by_time() {
            console::warn(&format!(
                "{} is written only when the input ends; to have files sooner, put a date and a time in the name, \
                 as in {{window_end:%F-%H}}",
                files.address
            ));
        }
        Ok(Box::new(SpoolWriter::new(files.clone(), context.staging)?))
    }

    fn require_usable(&self) -> Result<()> {
        self.0.folder.require_bucket()
    }

    fn require_replaceable(&self) -> Result<()> {
        let mut others = Vec::new();
        // A file that the job names in full is the user's to replace.
        if self.0.fixed_name.is_none() {
            for (address, length) in self.0.folder.existing()? {
                if length > 0 && !self.0.folder.is_output(&address)? {
                    others.push(address);
                }
            }
        }
        require_none_in_the_way(&others, &self.0.address)
    }

    fn require_unused(&self) -> Result<()> {
        let existing = self.0.folder.existing()?;
        match (existing.iter().find(|(_, length)| *length > 0), existing.len()) {
            (None, _) => Ok(()),
            (Some((address, _)), 1) => bail!("{address} already holds results; add --overwrite to replace them"),
            (Some((address, _)), all) => bail!(
                "{address} already holds results; add --overwrite to delete all {} that {} could name",
                count(all as u64, "file"),
                self.0.address
            ),
        }
    }

    fn begin(&self, _: usize, lease: Option<&Lease>) -> Result<()> {
        let (folder, existing) = (&self.0.folder, self.0.folder.existing()?);
        // If it still has the lease after listing them, none is a successor's.
        lease.map_or(Ok(()), Lease::require_held)?;
        for (address, _) in &existing {
            if self.0.fixed_name.is_some() || folder.is_output(address)? {
                folder.remove(address)?;
            }
        }
        folder.clear_up()
    }

    fn record(&self, state: &mut Output, prepared: Vec<Committable>) -> Result<()> {
        let spool = state.spool.get_or_insert_with(|| self.0.empty_spool.clone());
        spool.formatter.clone_from(&self.0.empty_spool.formatter);
        self.0.record(spool, prepared)
    }

    fn follow_destination(&self, state: &mut Output) -> bool {
        let mut has_moved = false;
        for (name, start) in state.spool.iter_mut().flat_map(|spool| &mut spool.starts) {
            let found = self.0.folder.length_of(name);
            has_moved |= found != *start;
            *start = found;
        }
        has_moved
    }

    fn shares_commit(&self, state: &Output) -> bool {
        let has_due_rows = |spool: &Spool| spool.runs.iter().any(|run| run.closes <= self.0.due_until(spool).0);
        self.0.fixed_name.is_none() && state.spool.as_ref().is_some_and(has_due_rows)
    }

    fn commit(&self, state: &mut Output, share: Share, store: &Arc<dyn BlobStore>) -> Result<()> {
        state.spool.iter_mut().try_for_each(|spool| self.0.publish(spool, &**store, Publishing::Durable, share))
    }

    fn require_resumable(&self, state: &Output) -> Result<()> {
        let (Files { address, empty_spool: now, .. }, advice) = (&*self.0, "give the output another name");
        let Some(saved) = &state.spool else {
            ensure!(state.files.iter().all(|file| file.length == 0), "{address} was begun as plain text; {advice}");
            return Ok(());
        };
        let names = |spool: &Spool| Vec::from_iter(spool.fields.iter().map(|field| field.name.clone())).join(", ");
        ensure!(
            names(saved) == names(now),
            "{address} has the columns {}, and would get {}; {advice}",
            names(saved),
            names(now)
        );
        let origin = |spool: &Spool| spool.formatter.as_ref().map(|formatter| Code::is_bundled(&formatter.origin));
        ensure!(origin(saved) == origin(now), "{address} was begun in another kind of format; {advice}");
        ensure!(
            saved.rule == now.rule || self.0.was_never_closing(saved),
            "the files of {address} would be named or closed at other times than before; {advice}"
        );
        Ok(())
    }

    fn recover(&self, state: &mut Output, recovery: Recovery, store: &Arc<dyn BlobStore>) -> Result<()> {
        let Some(spool) = &mut state.spool else { return Ok(()) };
        self.0.folder.clear_up()?;
        if recovery.is_upgrade && !recovery.is_published {
            spool.starts.iter().try_for_each(|(name, start)| self.0.folder.cut_back(name, *start))?;
        }
        let publishing = if recovery.is_published { Publishing::Done } else { Publishing::Durable };
        self.0.publish(spool, &**store, publishing, Share::WHOLE)
    }

    fn retire(&self, state: &mut Output, store: &Arc<dyn BlobStore>) -> Result<()> {
        let Some(mut spool) = state.spool.take() else { return Ok(()) };
        spool.watermark = Time::END.0;
        self.0.publish(&mut spool, &**store, Publishing::Durable, Share::WHOLE)
    }
}
