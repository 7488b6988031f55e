//! Runs a processor plugin, or a function as one.

mod nested_keys;
mod state;

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::changes::{DIFF, MOST_COPIES};
use millrace_data::time::TimeZone;
use millrace_data::{Batch, Caster, Column, Field, FieldType, KeyList, Origins, Problem, Table, Time, Value};
use millrace_plugin::{Configured, Function, Needs, Output, Processor, Role, Transform};
use millrace_state::Storage;
use nested_keys::NestedKeys;
use state::KeyedState;
pub use state::groups_of;

use super::{Context, Data, Operator, Port, coerce};

/// The most that the host copies of input rows for one batch's output.
const MOST_CARRIED: usize = 256 << 20;

pub struct ProcessSpec {
    pub plugin: Configured,
    pub needs: Needs,
    /// The fields of the rows that reach it.
    pub input: Vec<Field>,
    /// The columns that cross into the plugin, and their fields as it sees them.
    pub reads: Vec<usize>,
    pub fields: Vec<Field>,
    pub keys: Vec<usize>,
    /// Those of them that it takes as text.
    pub spelled: Vec<usize>,
    /// The fields that it gives.
    pub written: Vec<Field>,
    /// If it extends rows, the column that each added field goes to.
    pub places: Vec<usize>,
    /// It reads each row's weight, as the column after those of `input`.
    pub takes_changes: bool,
    /// The column of the new rows that it gives that has their weights.
    pub gives_changes: Option<usize>,
    pub zone: TimeZone,
}

impl ProcessSpec {
    pub fn open(plugin: &Configured, needs: &Needs, fields: &[Field]) -> Result<Box<dyn Transform>> {
        Ok(match plugin.role {
            Role::Function => Box::new(Function::open(plugin, needs)?),
            _ => Box::new(Processor::open(plugin, needs, fields)?),
        })
    }
}

pub struct Process {
    spec: Arc<ProcessSpec>,
    processor: Box<dyn Transform>,
    /// The last watermark that the plugin was given.
    watermark: Time,
    /// It is empty unless the processor is keyed.
    state: KeyedState,
    /// Some timers that are due are still on disk.
    has_backlog: bool,
    /// For each column that the plugin reads.
    nested_keys: Vec<NestedKeys>,
}

impl Process {
    pub fn new(spec: &Arc<ProcessSpec>, storage: &Arc<Storage>) -> Result<Self> {
        let processor = ProcessSpec::open(&spec.plugin, &spec.needs, &spec.fields)?;
        Ok(Self {
            spec: spec.clone(),
            processor,
            watermark: Time::START,
            state: KeyedState::new(storage),
            has_backlog: false,
            nested_keys: vec![NestedKeys::default(); spec.reads.len()],
        })
    }

    /// The columns that the plugin reads, in the types that it asks for.
    fn input(&mut self, batch: &Batch, problems: &mut Vec<Problem>) -> Result<Table> {
        let (table, mut caster) = (&batch.table, Caster::new(self.spec.zone.clone()));
        let weighed = if self.spec.takes_changes { table.len() } else { 0 };
        let weights = Column::of_wholes((0..weighed).map(|row| batch.weight(row)).collect());
        let mut input = Table { times: table.times.clone(), columns: Vec::new() };
        for (index, column) in self.spec.reads.iter().enumerate() {
            let values = table.columns.get(*column).unwrap_or(&weights);
            let asked = self.spec.needs.reads.fields.get(index).filter(|_| !self.spec.keys.contains(column));
            input.columns.push(match asked {
                None if self.spec.needs.keyed && self.spec.keys.contains(column) => {
                    self.nested_keys[index].for_plugin(values, &self.spec.input[*column])?
                }
                None => values.clone(),

                Some(Field { name, ty: FieldType::Whole | FieldType::Float | FieldType::Number, .. }) => {
                    coerce::numbers(values, name, false, problems).into_owned()
                }
                Some(Field { name, ty, .. }) => coerce::cast(values, name, ty, &mut caster, problems).into_owned(),
            });
        }
        Ok(input)
    }

    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let mut problems = Vec::new();
        let (input, spec) = (self.input(&batch, &mut problems)?, &self.spec);
        if !problems.is_empty() {
            let good = context.without_bad(batch, &spec.input, problems)?;
            return self.process(good, context);
        }
        if input.is_empty() {
            return Ok(());
        }
        let mut groups = Vec::new();
        if let Some(processor) = self.processor.keyed() {
            groups = groups_of(&KeyList::of_table(&batch.table, &spec.keys));
            self.state.load(&groups, processor)?;
        }
        let outputs = self.processor.process(input, groups, &spec.zone);
        let mut carried = 0;
        let mut outputs = outputs.map_err(|error| with_records(error, &batch, context))?;
        if let Some(processor) = self.processor.keyed() {
            self.state.note_growth(processor)?;
        }
        if let Some(output) = outputs.pop_if(|output| self.extends_every_row(output, &batch)) {
            if outputs.is_empty() {
                context.emit(self.extend(batch, output.table));
                return Ok(());
            }
            outputs.push(output);
        }
        for output in outputs {
            context.reject(&batch, &spec.input, &output.problems)?;
            if let (Some(rows), Some(_)) = (&output.origins, &spec.needs.adds) {
                carried += size_of_copies(&batch.table, rows);
                ensure!(
                    carried <= MOST_CARRIED,
                    "plugin `{}` makes over 256 MiB of rows from one batch",
                    spec.plugin.name
                );
            }
            context.emit(self.with_own_weights(self.assemble(&batch, output))?);
        }
        Ok(())
    }

    /// If so, the batch need not be copied.
    fn extends_every_row(&self, Output { origins, problems, .. }: &Output, batch: &Batch) -> bool {
        let is_each_once =
            |rows: &Vec<u32>| rows.len() == batch.table.len() && rows.iter().copied().eq(0..rows.len() as u32);
        self.spec.needs.adds.is_some() && problems.is_empty() && origins.as_ref().is_some_and(is_each_once)
    }

    fn extend(&self, mut batch: Batch, added: Table) -> Batch {
        for (column, &place) in added.columns.into_iter().zip(&self.spec.places) {
            match batch.table.columns.get_mut(place) {
                Some(replaced) => *replaced = column,
                None => batch.table.columns.push(column),
            }
        }
        batch
    }

    fn with_own_weights(&self, mut batch: Batch) -> Result<Batch> {
        let Some(column) = self.spec.gives_changes.filter(|_| !batch.table.is_empty()) else { return Ok(batch) };
        let weight = |value: Value| match value {
            Value::Whole(weight) if (1..=MOST_COPIES.into()).contains(&weight.unsigned_abs()) => Ok(weight as i64),
            _ => bail!(
                "plugin `{}` gave a `{DIFF}` that does not say how many copies come or go, as 1 and -1 do",
                self.spec.plugin.name
            ),
        };
        batch.weights = batch.table.columns.remove(column).iter().map(weight).collect::<Result<_>>()?;
        Ok(batch)
    }

    fn assemble(&self, input: &Batch, Output { table, origins, .. }: Output) -> Batch {
        match origins {
            Some(rows) if self.spec.needs.adds.is_some() => self.extend(input.take(&rows), table),
            rows => {
                let origins = rows.map_or(Origins::None, |rows| input.origins.take(&rows));
                let weight = input.weights.first().filter(|_| !self.spec.takes_changes);
                let weights = weight.map_or(Vec::new(), |&weight| vec![weight; table.len()]);
                Batch { origins, weights, is_late: input.is_late, ..Batch::of(table) }
            }
        }
    }
}

/// New rows may not tell which row they came of, so those that are given together must have one weight.
fn by_weight(batch: Batch) -> Vec<Batch> {
    if batch.weights.is_empty() {
        return vec![batch];
    }
    let rows = Vec::from_iter(0..batch.table.len() as u32);
    rows.chunk_by(|&one, &next| batch.weight(one as usize) == batch.weight(next as usize))
        .map(|rows| batch.take(rows))
        .collect()
}

/// Adds to a plugin's failure the records that it was working on.
fn with_records(error: anyhow::Error, batch: &Batch, context: &Context) -> anyhow::Error {
    let Some((first, last)) = batch.origins.get(0).zip(batch.origins.get(batch.table.len() - 1)) else { return error };
    let split = (context.split_name)(first.split());
    error.context(format!("{split}, records {} to {}", first.record() + 1, last.record() + 1))
}

/// The bytes of some rows, if any of them may be passed on more than once.
fn size_of_copies(table: &Table, rows: &[u32]) -> usize {
    if rows.is_sorted_by(|a, b| a < b) {
        return 0;
    }
    let size = |value| match value {
        Value::Text(text) => 16 + text.len(),
        Value::Bytes(bytes) => 16 + bytes.len(),
        _ => 16,
    };
    rows.iter().flat_map(|&row| table.row(row as usize).values()).map(size).sum()
}

impl Operator for Process {
    fn accept(&mut self, _: Port, data: Data, context: &mut Context) -> Result<()> {
        let Data::Rows(batch) = data else { return Ok(()) };
        // State would count an early result and then the final one.
        if !batch.weights.is_empty() && self.spec.needs.keyed && !self.spec.takes_changes {
            return Ok(());
        }
        let batch = if self.spec.needs.keyed {
            context.without_too_late(batch, &self.spec.input, |watermark| watermark)?
        } else {
            batch
        };
        if batch.table.is_empty() {
            return Ok(());
        }
        let parts =
            if self.spec.needs.adds.is_none() && !self.spec.takes_changes { by_weight(batch) } else { vec![batch] };
        parts.into_iter().flat_map(Batch::pieces).try_for_each(|piece| self.process(piece, context))
    }

    fn advance(&mut self, watermarks: &[Time], _: Time, context: &mut Context) -> Result<Time> {
        let watermark = watermarks[0];
        let mut outputs = Vec::new();
        if let Some(processor) = self.processor.keyed() {
            outputs = self.state.wake_some(watermark, processor)?;
        }
        self.has_backlog = self.state.has_due_timers(watermark);
        if watermark > self.watermark && !self.has_backlog {
            self.watermark = watermark;
            outputs.extend(self.processor.advance(watermark)?);
        }
        for output in outputs {
            context.emit(self.with_own_weights(Batch::of(output.table))?);
        }
        Ok(self.processor.watermark())
    }

    fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    fn size(&self) -> usize {
        self.state.size()
    }

    fn can_spill(&self) -> bool {
        self.spec.needs.keyed
    }

    fn spill(&mut self) -> Result<()> {
        self.processor.keyed().map_or(Ok(()), |processor| self.state.spill(processor))
    }

    fn tend(&mut self) -> Result<u64> {
        self.state.tend()
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        self.processor.keyed().map_or(Ok(()), |processor| self.state.save(processor, state))
    }

    fn restore(&mut self, state: &StateReader) -> Result<()> {
        self.processor.keyed().map_or(Ok(()), |processor| self.state.restore(processor, state))
    }
}
