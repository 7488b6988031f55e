//! Writes the files that are due, from a spool's runs.

use std::io::Write;
use std::panic::resume_unwind;
use std::thread;

use anyhow::{Context, Result};
use millrace_checkpoint::BlobStore;
use millrace_checkpoint::stored::spool::{Kinds, Spool};
use millrace_console as console;
use millrace_data::{KeyList, Table, Time, select};
use parking_lot::Mutex;

use super::folder::{OpenFile, Owner, Unsynced, require_within_folder};
use super::names::has_whole_values;
use super::packing::Packer;
use super::run::{DueFile, Merge};
use super::sink::{Files, MOST_THREADS};
use crate::column_type::{ColumnType, loses_nanos};
use crate::typed::{COLUMNAR, Columns, Framing};
use crate::{Format, Share};

#[derive(Clone, Copy, PartialEq)]
pub enum Publishing {
    /// The job has no checkpoints.
    Plain,
    Durable,
    /// It has been done, and the spool only has to show that. The files may since have been taken away.
    Done,
}

impl Files {
    /// The files that close by this time are due.
    pub(super) fn due_until(&self, spool: &Spool) -> Time {
        if self.appends { Time::END } else { Time(spool.watermark) }
    }

    /// Passes over the due files of other shares.
    pub(super) fn publish(
        &self,
        spool: &mut Spool,
        store: &dyn BlobStore,
        publishing: Publishing,
        share: Share,
    ) -> Result<()> {
        let until = self.due_until(spool);
        let (types, starts) = (self.types(&spool.kinds), std::mem::take(&mut spool.starts));
        self.warn_of_lost_digits(&spool.kinds);
        let mut merge = Merge::new(&mut spool.runs, until, store)?;
        // With no rows at all, a file that the job names is there all the same.
        let is_last_chance = spool.watermark == Time::END.0 && spool.published_kinds.is_none();
        let first = merge.next_file()?.or(self.fixed_name.clone().filter(|_| is_last_chance).map(DueFile::empty));
        let unsynced = Mutex::new(Unsynced::default());
        if let Some(first) = first {
            if let Some(before) = spool.published_kinds.replace(spool.kinds.clone()) {
                self.warn_of_new_types(&self.types(&before), &types);
            }
            share_out(first, merge, self.threads, |file, thread| {
                if publishing == Publishing::Done || !share.has_hash(KeyList::hash_of_encoded(file.name.as_bytes())) {
                    return Ok(());
                }
                let start = starts.binary_search_by(|(name, _)| name.cmp(&file.name)).ok().map(|at| starts[at].1);
                let address = self.folder.address_of(&file.name);
                let owner = Owner { lease: store.lease(), thread: share.member * MOST_THREADS + thread };
                self.write_file(&file.name, start, owner, &types, file.rows(store))
                    .with_context(|| cannot_write(&address, publishing))?;
                unsynced.lock().add(&address);
                Ok(())
            })?;
        }
        spool.runs.retain(|run| run.offset < run.blob.length);
        if publishing == Publishing::Durable && self.folder.is_local() {
            unsynced.into_inner().sync().with_context(|| cannot_write(&self.address, publishing))?;
        }
        Ok(())
    }

    fn types(&self, kinds: &[Kinds]) -> Vec<ColumnType> {
        let fields = self.format.schema().iter().enumerate();
        fields
            .map(|(column, field)| ColumnType::of(kinds.get(column).unwrap_or(&Kinds::default()), &field.ty))
            .collect()
    }

    fn warn_of_new_types(&self, before: &[ColumnType], now: &[ColumnType]) {
        let changed =
            self.format.schema().iter().zip(before.iter().zip(now)).filter(|(_, (before, now))| before != now);
        for (field, (before, now)) in changed.filter(|_| self.is_typed()) {
            console::warn_once(&format!(
                "`{}` is {now} in new files of {}, and {before} in earlier ones; a CAST gives it one type in all",
                field.name, self.address
            ));
        }
    }

    fn warn_of_lost_digits(&self, kinds: &[Kinds]) {
        for (field, _) in self.format.schema().iter().zip(kinds).filter(|(_, kinds)| loses_nanos(kinds)) {
            console::warn_once(&format!(
                "`{}` is rounded down to microseconds in {}, since 64 bits have nanoseconds only for the years \
                 1678 to 2261; CAST it AS TEXT to keep every digit",
                field.name, self.address
            ));
        }
    }

    /// Whether the files are Parquet or Arrow.
    pub(super) fn is_typed(&self) -> bool {
        matches!(self.format, Format::Rows(_))
    }

    fn write_file(
        &self,
        name: &str,
        start: Option<u64>,
        owner: Owner,
        types: &[ColumnType],
        rows: impl Iterator<Item = Result<Table>> + Send,
    ) -> Result<()> {
        require_within_folder(name)?;
        let continues = self.appends && start.unwrap_or(u64::MAX).min(self.folder.length_of(name)) > 0;
        let mut file = if self.appends {
            self.folder.append_to(name, start, owner.lease)?
        } else {
            self.folder.create(name, owner)?
        };
        if self.is_typed() {
            self.write_typed(&mut file, name, types, rows)?;
        } else {
            self.write_packed(&mut file, continues, rows)?;
        }
        file.finish()
    }

    fn write_typed(
        &self,
        file: &mut OpenFile,
        name: &str,
        types: &[ColumnType],
        rows: impl Iterator<Item = Result<Table>> + Send,
    ) -> Result<()> {
        let schema = self.format.schema();
        let mut columns = Vec::from_iter(0..schema.len());
        if has_whole_values(name) && columns.iter().any(|column| !self.partition_columns.contains(column)) {
            columns.retain(|column| !self.partition_columns.contains(column));
        }
        let fields = Vec::from_iter(columns.iter().map(|&column| schema[column].clone()));
        let types = Vec::from_iter(columns.iter().map(|&column| types[column].clone()));
        let mut rows = rows.map(|table| Ok(select(table?, &columns)));
        let columns = Columns { fields: &fields, types: &types, zone: &self.zone };
        match Framing::of_name(&self.address) {
            Some(framing) => COLUMNAR.driver()?.write_arrow(file, framing, columns, &mut rows),
            None => COLUMNAR.driver()?.write_parquet(file, columns, &mut rows),
        }
    }

    fn write_packed(
        &self,
        file: &mut OpenFile,
        continues: bool,
        rows: impl Iterator<Item = Result<Table>>,
    ) -> Result<()> {
        let Some(packing) = self.packing else { return self.write_text(file, continues, rows) };
        let mut packer = Packer::new(file, packing, self.threads);
        self.write_text(&mut packer, continues, rows)?;
        Ok(packer.finish()?)
    }

    fn write_text(
        &self,
        file: &mut dyn Write,
        continues: bool,
        rows: impl Iterator<Item = Result<Table>>,
    ) -> Result<()> {
        let idle = self.idle_encoders.lock().pop();
        let mut encoder = self.format.reopen(idle, continues)?;
        for table in rows {
            file.write_all(&encoder.encode(table?)?.into_bytes())?;
        }
        file.write_all(&encoder.finish()?)?;
        self.idle_encoders.lock().push(encoder);
        Ok(())
    }
}

/// Has some threads each take the next file until none is left, or one has failed. `write` is told the index of its thread.
fn share_out(
    first: DueFile,
    rest: Merge,
    threads: usize,
    write: impl Fn(&DueFile, usize) -> Result<()> + Sync,
) -> Result<()> {
    let threads = if rest.is_done() { 1 } else { threads };
    let rest = Mutex::new(Some(rest));
    let next = || rest.lock().as_mut().map_or(Ok(None), Merge::next_file).transpose();
    let work = |first: Option<DueFile>, thread| {
        let mut files = first.map(Ok).into_iter().chain(std::iter::from_fn(next));
        files.try_for_each(|file| write(&file?, thread)).inspect_err(|_| *rest.lock() = None)
    };
    thread::scope(|scope| {
        let start =
            |thread| thread::Builder::new().name("files".into()).spawn_scoped(scope, move || work(None, thread));
        let others: Vec<_> = (1..threads).map(start).collect::<Result<_, _>>()?;
        work(Some(first), 0)?;
        others.into_iter().try_for_each(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

fn cannot_write(address: &str, publishing: Publishing) -> String {
    let comfort = "; the rows are safe in the checkpoint, and the same command resumes";
    format!("cannot write to {address}{}", if publishing == Publishing::Plain { "" } else { comfort })
}
