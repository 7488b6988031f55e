//! The contract of a processor or a function: how its rows are dealt to it makes no difference.

use std::collections::BTreeMap;

use anyhow::Result;
use millrace_console::count;
use millrace_data::KeyList;
use millrace_data::time::TimeZone;
use millrace_data::{Field, Table, Time, select};
use millrace_operator::{ProcessSpec, groups_of};
use millrace_plugin::{Output, Role};

use super::rows::{Trial, texts};
use super::{SHOWN, check, say};

/// What happens after each batch.
#[derive(Clone, Copy, PartialEq)]
enum Between {
    Nothing,
    /// The watermark moves up to the earliest row still to come.
    Watermark,
    /// A new instance takes over, with the saved state.
    Restart,
}

struct Outcome {
    schema: Vec<Field>,
    rows: Table,
    problems: Vec<String>,
    extends: bool,
}

impl Outcome {
    fn of(process: &ProcessSpec, table: &Table, zone: &TimeZone, batch_size: usize, between: Between) -> Result<Self> {
        let open = || ProcessSpec::open(&process.plugin, &process.needs, &process.fields);
        let (mut processor, extends) = (open()?, process.needs.adds.is_some());
        let schema = [if extends { &process.fields[..] } else { &[] }, processor.schema()].concat();
        let mut outcome = Self { rows: Table::new(schema.len()), schema, problems: Vec::new(), extends };
        let (nothing, mut told) = (Table::new(process.reads.len()), Time::START);
        let mut saved = BTreeMap::new();
        for rows in Vec::from_iter(0..table.len() as u32).chunks(batch_size) {
            let (batch, to_come) = (table.take(rows), &table.times[rows[0] as usize + rows.len()..]);
            let keys = KeyList::of_table(&batch, &process.keys);
            let input = select(batch, &process.reads);
            let groups = if process.needs.keyed { groups_of(&keys) } else { Vec::new() };
            outcome.keep(&input, processor.process(input.clone(), groups, zone)?);
            match (between, to_come.iter().min()) {
                (Between::Watermark, Some(&earliest)) if earliest > told => {
                    told = earliest;
                    outcome.keep(&nothing, processor.advance(earliest)?);
                }
                (Between::Restart, _) => {
                    let mut retiring = std::mem::replace(&mut processor, open()?);
                    if let Some((retiring, successor)) = retiring.keyed().zip(processor.keyed()) {
                        retiring.save(|piece| _ = saved.insert(piece.group, piece.data))?;
                        saved.retain(|_, data| !data.is_empty());
                        successor.restore(saved.clone())?;
                    }
                }
                _ => {}
            }
        }
        outcome.keep(&nothing, processor.advance(Time::END)?);
        Ok(outcome)
    }

    fn keep(&mut self, input: &Table, outputs: Vec<Output>) {
        for Output { mut table, origins, problems } in outputs {
            if self.extends {
                let added = std::mem::replace(&mut table, input.take(&origins.unwrap_or_default()));
                table.columns.extend(added.columns);
            }
            self.rows.append(&table);
            self.problems.extend(problems.into_iter().map(|problem| problem.message));
        }
    }

    /// Timers may fire between rows or after them, so the order is no part of the contract.
    fn sorted(&self) -> Vec<(Time, Vec<String>)> {
        let mut rows = Vec::from_iter(self.rows.rows().map(|row| (row.time(), texts(&self.rows.columns, row.index()))));
        rows.sort();
        rows
    }
}

pub fn test(trial: &Trial, process: &ProcessSpec, table: &Table) -> Result<()> {
    let mut order = Vec::from_iter(0..table.len() as u32);
    if process.needs.in_time_order {
        order.sort_by_key(|&row| table.times[row as usize]);
    }
    let table = &table.take(&order);
    let outcome = |batch_size, between| Outcome::of(process, table, &trial.plan.zone, batch_size, between);
    let whole = outcome(table.len(), Between::Nothing)?;
    let (taken, given, bad) = (count(table.len() as u64, "row"), whole.rows.len(), whole.problems.len());
    say(&format!("{} `{}`: {taken} in, {given} out, {bad} bad", process.plugin.role, process.plugin.name))?;
    trial.show(&whole.schema, &whole.rows)?;
    whole.problems.iter().take(SHOWN).try_for_each(|problem| say(&format!("  bad: {problem}")))?;
    anyhow::ensure!(bad < table.len(), "every row of the sample is bad");
    if process.plugin.role == Role::Function {
        let singly = outcome(1, Between::Restart)?;
        return check(
            singly.sorted() == whole.sorted(),
            "the same arguments give the same value, in any batch and instance",
        );
    }
    for (batch_size, between, promise) in [
        (1, Between::Nothing, "any batch size gives the same rows"),
        (1, Between::Watermark, "watermarks between the batches give the same rows"),
        (table.len().div_ceil(4), Between::Restart, "a new instance, given the saved state, gives the same rows"),
    ] {
        check(outcome(batch_size, between)?.sorted() == whole.sorted(), promise)?;
    }
    Ok(())
}
