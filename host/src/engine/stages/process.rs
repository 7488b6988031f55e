//! Runs a processor plugin.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{Context, Data, Stage, coerce, misfit};
use crate::checkpoint::Piece;
use crate::job::Process;
use crate::plugin::{Output, Processor};
use crate::table::{Batch, FieldType, Origins, Table, Time};
use crate::window::KeyList;

/// The most that the host copies of input rows for one piece of output.
const MOST_CARRIED: usize = 256 << 20;

pub struct Processing {
    process: Arc<Process>,
    processor: Processor,
    told: Time,
}

impl Processing {
    pub fn new(process: &Arc<Process>) -> Result<Self> {
        Ok(Self {
            process: process.clone(),
            processor: Processor::open(&process.plugin, &process.needs, &process.fields)?,
            told: Time::START,
        })
    }

    fn take(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let (process, mut problems) = (&self.process, Vec::new());
        let mut input = Table { times: batch.table.times.clone(), columns: Vec::new() };
        for (index, &column) in process.reads.iter().enumerate() {
            let column = &batch.table.columns[column];
            input.columns.push(match process.needs.reads.fields.get(index) {
                Some(field)
                    if matches!(field.ty, FieldType::Whole | FieldType::Float | FieldType::Number)
                        && !process.keys.contains(&process.reads[index]) =>
                {
                    coerce::numbers(column, &field.name, false, &mut problems).into_owned()
                }
                _ => column.clone(),
            });
        }
        if !problems.is_empty() {
            coerce::tidy(&mut problems);
            context.reject(&batch, &process.input, &problems)?;
            return self.take(batch.without(problems.iter().map(|problem| problem.index)), context);
        }
        if input.is_empty() {
            return Ok(());
        }
        let partitions = if process.needs.keyed {
            KeyList::of_table(&batch.table, &process.keys).partitions().collect()
        } else {
            Vec::new()
        };
        let outputs = self.processor.process(input, partitions, &context.board.plan.zone).map_err(|error| {
            let Some((first, last)) = batch.origins.get(0).zip(batch.origins.get(batch.table.len() - 1)) else {
                return error;
            };
            let (split, from, to) = (context.board.name(first.split()), first.record() + 1, last.record() + 1);
            error.context(format!("{split}, records {from} to {to}"))
        })?;
        let mut carried = 0;
        for output in outputs {
            context.reject(&batch, &self.process.input, &output.problems)?;
            // A row that is passed on many times is copied as often.
            if let Some(origins) = output
                .origins
                .as_ref()
                .filter(|origins| self.process.needs.adds.is_some() && !origins.is_sorted_by(|a, b| a < b))
            {
                let size = |value: crate::table::Value| {
                    16 + value.as_text().map_or(0, str::len)
                        + if let crate::table::Value::Bytes(bytes) = value { bytes.len() } else { 0 }
                };
                carried +=
                    origins.iter().flat_map(|&row| batch.table.row(row as usize).values()).map(size).sum::<usize>();
                ensure!(
                    carried <= MOST_CARRIED,
                    "plugin `{}` makes over 256 MiB of rows from one batch",
                    self.process.plugin.name
                );
            }
            context.give(self.assemble(&batch, output));
        }
        Ok(())
    }

    fn assemble(&self, input: &Batch, Output { table, origins, .. }: Output) -> Batch {
        match origins {
            Some(rows) if self.process.needs.adds.is_some() => {
                let mut batch = input.take(&rows);
                for (column, &place) in table.columns.into_iter().zip(&self.process.places) {
                    match batch.table.columns.get_mut(place) {
                        Some(replaced) => *replaced = column,
                        None => batch.table.columns.push(column),
                    }
                }
                batch
            }
            rows => Batch {
                table,
                origins: rows.map_or(Origins::None, |rows| input.origins.take(&rows)),
                early: input.early,
            },
        }
    }
}

impl Stage for Processing {
    fn accept(&mut self, data: Data, context: &mut Context) -> Result<()> {
        match data {
            // State would count an early result and then the final one.
            Data::Rows(batch) if !(batch.early && self.process.needs.keyed) => {
                batch.pieces().into_iter().try_for_each(|piece| self.take(piece, context))
            }
            _ => Ok(()),
        }
    }

    fn advance(&mut self, watermark: Time, _: Time, context: &mut Context) -> Result<Time> {
        if watermark > self.told {
            self.told = watermark;
            self.processor.advance(watermark)?.into_iter().for_each(|output| context.give(Batch::of(output.table)));
        }
        Ok(self.processor.watermark)
    }

    fn save(&mut self) -> Result<Vec<Piece>> {
        Ok(self.processor.save()?.into_iter().map(|(partition, data)| Piece::Keyed { partition, data }).collect())
    }

    fn restore(&mut self, piece: Piece) -> Result<()> {
        let Piece::Keyed { partition, data } = piece else { return misfit() };
        self.processor.restore(partition, data)
    }
}
