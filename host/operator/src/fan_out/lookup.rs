//! Joins rows to a table at rest. The workers of a node share one copy, so the rows stay where they are.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Result, bail};
use millrace_arithmetic::join::{JoinKind, LEFT, LookupTable, Overlap, RIGHT};
use millrace_data::time::TimeZone;
use millrace_data::{Batch, Column, FieldType, Kind, Table, Value, fits};
use millrace_sdk::bulk;
use parking_lot::RwLock;

use super::Expansion;
use crate::unique::different_rows;
use crate::{ConditionSpec, Context, Meeting, SideColumn, TableSource, conform};

pub struct LookupSpec {
    /// Inner, left, semi or anti.
    pub kind: JoinKind,
    pub keys: [Vec<usize>; 2],
    pub nulls_meet: bool,
    /// What the condition implies.
    pub overlap: Overlap<usize>,
    /// Those of the table's columns, as they are given and as they are held.
    pub types: Vec<FieldType>,
    pub held_types: Vec<FieldType>,
    pub zone: TimeZone,
    pub condition: Option<ConditionSpec>,
    /// The table's columns that are added to each row.
    pub added: Vec<usize>,
    /// Whether a key must have only one row.
    pub is_unique: bool,
    /// The table's files, for messages.
    pub name: String,
    /// On the submitter of a live job, which reads it again when it changes.
    pub source: Option<TableSource>,
    pub table: RwLock<Option<Arc<Installed>>>,
}

/// A version of the table, without the rows that the condition rules out whatever they meet.
pub struct Installed {
    table: LookupTable,
    has_lost_rows: bool,
    /// Whether the condition has more to say of the others.
    needs_condition: bool,
}

impl LookupSpec {
    /// Puts a version of the table in use on this node, unless it is bad.
    pub fn install(&self, mut rows: Arc<Table>) -> Result<()> {
        // A key of dates may have to meet times.
        if rows.columns.iter().zip(&self.held_types).any(|(column, ty)| !fits(column, ty)) {
            conform(Arc::make_mut(&mut rows), &self.held_types, &self.zone)?;
        }
        let condition = self.condition.as_ref();
        let candidates = condition
            .filter(|_| !self.is_unique)
            .and_then(|condition| condition.candidates(&rows, &self.held_types, &self.zone));
        let needs_condition = condition.is_some() && candidates.as_ref().is_none_or(|candidates| !candidates.all_pass);
        let kept = candidates.and_then(|candidates| candidates.rows);
        let mut table = LookupTable::new(rows, kept.as_deref(), &self.keys[RIGHT], self.required(RIGHT));
        if self.overlap.pairs().next().is_some() {
            table.index_ranges(self.overlap.clone());
        }
        if self.is_unique
            && let Err(row) = table.drop_repeats()
        {
            return Err(different_rows(&self.name, &table.rows, &self.keys[RIGHT], row as usize));
        }
        *self.table.write() = Some(Installed { table, has_lost_rows: kept.is_some(), needs_condition }.into());
        Ok(())
    }

    /// The key columns in which a null keeps its row from meeting any.
    fn required(&self, side: usize) -> &[usize] {
        if self.nulls_meet { &[] } else { &self.keys[side] }
    }

    /// Whether the index of ranges serves for rows of these types. Unlike types meet by rules that it does not know.
    fn can_search(&self, left: &[FieldType]) -> bool {
        let is_alike = |pair: &[usize; 2]| match (&left[pair[LEFT]], &self.held_types[pair[RIGHT]]) {
            (FieldType::Any, _) => false,
            (one, other) => one == other || one.is_number() && other.is_number(),
        };
        self.overlap.pairs().next().is_some() && self.overlap.pairs().all(is_alike)
    }
}

pub struct Lookup {
    spec: Arc<LookupSpec>,

    /// This worker answers for the table's size.
    counts_table: bool,
    meeting: Meeting,
}

pub struct Rest {
    batch: Batch,
    installed: Arc<Installed>,
    /// For each row, the number of its key and whether it has had a match.
    keys: Vec<u32>,
    is_matched: Vec<bool>,
    /// Which of its partners each row tries in this pass. Where one match is enough, each pass has more, and is only
    /// for the rows that have had none.
    pass: Range<usize>,
    /// Some row has partners beyond those.
    needs_next_pass: bool,
    /// The next row, and how many of those it has had.
    row: usize,
    tried: usize,
    /// Those of them that its range overlaps, if they are searched by that.
    overlapping: Option<Vec<u32>>,
}

/// The text of a small table is not copied for each row that finds it.
fn rows_of(column: &Column, rows: &[u32]) -> Column {
    if 4 * column.len() > rows.len() || !column.has(|kind| kind == Kind::Text) || !column.suits_dictionary() {
        return column.take(rows);
    }
    Column::of_codes(&column.clone().into(), rows.iter().map(|&row| row.into()).collect())
}

impl Lookup {
    pub fn new(spec: &Arc<LookupSpec>, counts_table: bool) -> Self {
        Self { spec: spec.clone(), counts_table, meeting: Meeting::default() }
    }

    fn emit(&self, mut batch: Batch, table: &Table, column_for: impl Fn(&Column) -> Column, context: &mut Context) {
        batch.table.columns.extend(self.spec.added.iter().map(|&column| column_for(&table.columns[column])));
        context.emit(batch);
    }

    /// With at most one match for each row, the batch is extended where it is. `found` has each row's in the table,
    /// or else a number past the last.
    fn extend(&mut self, mut batch: Batch, table: &Table, mut found: Vec<u32>, context: &mut Context) {
        let is_found = |row: &u32| (*row as usize) < table.len();
        let misses = found.iter().filter(|row| !is_found(row)).count();
        self.meeting.unmatched += misses as u64;
        if misses < found.len() {
            self.meeting.note_match(context);
        }
        if misses > 0 && self.spec.kind == JoinKind::Left {
            let value =
                |column, row: &u32| if is_found(row) { Column::get(column, *row as usize) } else { Value::Null };
            let columns = self
                .spec
                .added
                .iter()
                .map(|&added| found.iter().map(|row| value(&table.columns[added], row)).collect());
            batch.table.columns.extend(columns);
            return context.emit(batch);
        }
        let keeps_found = self.spec.kind != JoinKind::Anti;
        if misses > 0 || !keeps_found {
            let kept = bulk::positions(&found, |row| is_found(row) == keeps_found);
            batch = batch.take(&kept);
            found = if keeps_found { bulk::gather(&found, &kept) } else { Vec::new() };
        }
        self.emit(batch, table, |column| rows_of(column, &found), context);
    }

    /// About one batch of the pairs that have the same key: their rows in the batch, and those in the table.
    fn pairs(&self, rest: &mut Rest) -> [Vec<u32>; 2] {
        let Installed { table, needs_condition, .. } = &*rest.installed;
        let room = Batch::rows_that_fit(rest.batch.widest_row() + table.widest);
        let [mut lefts, mut rights] = [Vec::new(), Vec::new()];
        while rest.row < rest.keys.len() && lefts.len() < room {
            let key = rest.keys[rest.row];
            if self.spec.kind.only_filters() && rest.is_matched[rest.row] {
                (rest.row, rest.tried) = (rest.row + 1, 0);
                continue;
            }
            if let (Some(found), 0) = (&mut rest.overlapping, rest.tried) {
                table.find_overlapping(key, &rest.batch.table, rest.row, rest.pass.end.saturating_add(1), found);
            }
            let all = rest.overlapping.as_deref().unwrap_or(table.rows_of(key));
            rest.needs_next_pass |= *needs_condition && all.len() > rest.pass.end;
            let untried = all.get(rest.pass.start + rest.tried..all.len().min(rest.pass.end)).unwrap_or_default();
            let count = untried.len().min(room - lefts.len());
            lefts.extend(std::iter::repeat_n(rest.row as u32, count));
            rights.extend(&untried[..count]);
            (rest.row, rest.tried) =
                if count == untried.len() { (rest.row + 1, 0) } else { (rest.row, rest.tried + count) };
        }
        [lefts, rights]
    }

    /// Gives the rows that are kept for having a match, or for having none.
    fn finish(&mut self, Rest { batch, installed, is_matched, .. }: Rest, context: &mut Context) {
        self.meeting.unmatched += is_matched.iter().filter(|is_matched| !**is_matched).count() as u64;
        if self.spec.kind != JoinKind::Inner {
            let keeps_matched = self.spec.kind == JoinKind::Semi;
            let dropped = (0..).zip(is_matched).filter(|&(_, is_matched)| is_matched != keeps_matched);
            let kept = batch.without(dropped.map(|(row, _)| row));
            let rows = kept.table.len();
            self.emit(kept, &installed.table.rows, |_| Column::of_nulls(rows), context);
        }
    }
}

impl Expansion for Lookup {
    type Rest = Rest;

    fn begin(&mut self, batch: Batch, context: &mut Context) -> Result<Option<Rest>> {
        let Some(installed) = self.spec.table.read().clone() else { bail!("{} has not been read", self.spec.name) };
        let table = &installed.table;
        if installed.has_lost_rows {
            // Its keys may have met those of rows that are no longer there.
            self.meeting.note_match(context);
        }
        self.meeting.note_rows(LEFT, &batch.table, self.spec.required(LEFT), context);
        self.meeting.note_rows(RIGHT, &table.rows, self.spec.required(RIGHT), context);
        let mut keys = table.find(&batch.table, &self.spec.keys[LEFT]);
        let stays_small = !Batch::is_full(0, keys.len() * table.widest / 4);
        if stays_small
            && !installed.needs_condition
            && self.spec.overlap.pairs().next().is_none()
            && let Some(rows) = table.only_rows()
        {
            // Keys are numbered in the order of their rows, so unless some rows were left out, the two are the same.
            if rows.len() < table.rows.len() {
                keys.iter_mut().for_each(|key| *key = rows.get(*key as usize).copied().unwrap_or(u32::MAX));
            }
            self.extend(batch, &table.rows, keys, context);
            return Ok(None);
        }
        let overlapping = self.spec.can_search(&context.types.inputs[LEFT]).then(Vec::new);
        let (is_matched, pass) =
            (vec![false; keys.len()], 0..if self.spec.kind.only_filters() { 1 } else { usize::MAX });
        let rest =
            Rest { is_matched, batch, installed, keys, pass, needs_next_pass: false, row: 0, tried: 0, overlapping };
        self.resume(rest, context)
    }

    fn resume(&mut self, mut rest: Rest, context: &mut Context) -> Result<Option<Rest>> {
        let mut pairs = self.pairs(&mut rest);
        if !pairs[LEFT].is_empty() {
            self.meeting.note_match(context);
            if let Some(condition) = self.spec.condition.as_ref().filter(|_| rest.installed.needs_condition) {
                let tables = [&rest.batch.table, &*rest.installed.table.rows];
                let gather =
                    |&SideColumn { side, column }: &SideColumn| tables[side].columns[column].take(&pairs[side]);
                let mut candidates = rest.batch.outline(&pairs[LEFT]);
                candidates.table.columns = condition.columns.iter().map(gather).collect();
                let passing = condition.passing_rows(candidates, context)?;
                pairs = pairs.map(|rows| passing.iter().map(|&pair| rows[pair as usize]).collect());
            }
        }
        pairs[LEFT].iter().for_each(|&row| rest.is_matched[row as usize] = true);
        if !self.spec.kind.only_filters() {
            self.emit(
                rest.batch.take(&pairs[LEFT]),
                &rest.installed.table.rows,
                |column| column.take(&pairs[RIGHT]),
                context,
            );
        }
        if rest.row == rest.keys.len() && std::mem::take(&mut rest.needs_next_pass) {
            (rest.row, rest.pass) = (0, rest.pass.end..4 * rest.pass.end);
        }
        if rest.row < rest.keys.len() {
            return Ok(Some(rest));
        }
        self.finish(rest, context);
        Ok(None)
    }

    fn size(&self) -> usize {
        if self.counts_table {
            self.spec.table.read().as_ref().map_or(0, |installed| installed.table.size())
        } else {
            0
        }
    }

    fn unmatched(&self) -> Option<u64> {
        Some(self.meeting.unmatched)
    }
}
