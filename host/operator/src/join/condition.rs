//! A join's further condition on both rows of a pair.

use anyhow::Result;
use millrace_arithmetic::join::RIGHT;
use millrace_data::time::TimeZone;
use millrace_data::{Batch, Field, FieldType, Table, Time};
use millrace_expression::{Evaluated, Program, Step};
use millrace_sdk::bulk;
use rayon::prelude::*;

use crate::{Context, conform};

#[derive(Clone, Copy)]
pub struct SideColumn {
    pub side: usize,
    pub column: usize,
}

#[derive(Clone)]
pub struct ConditionSpec {
    /// Those that it reads, and their fields under their joined names.
    pub columns: Vec<SideColumn>,
    pub fields: Vec<Field>,
    pub filter: Step,
}

/// The rows of the right side that may be in a pair for which a condition holds.
pub struct Candidates {
    /// `None` for all.
    pub rows: Option<Vec<u32>>,
    /// It holds for every pair that has one of them.
    pub all_pass: bool,
}

impl ConditionSpec {
    /// Takes all the rows of the right side, and their types. `None` if it says nothing of those alone, or fails for
    /// one, which must count only if that is in a pair.
    pub fn candidates(&self, right: &Table, types: &[FieldType], zone: &TimeZone) -> Option<Candidates> {
        let own = self.columns.iter().zip(&self.fields).filter(|(column, _)| column.side == RIGHT);
        let (columns, fields): (Vec<_>, Vec<_>) = own
            .filter(|(own, field)| field.ty == types[own.column])
            .map(|(own, field)| (own.column, field.clone()))
            .unzip();
        let (implied, all_pass) =
            self.filter.expression().on_columns(|name| fields.iter().any(|field| field.name == name))?;
        let program = Program::compile(&[Step::Filter(implied)], &fields, zone).ok()?;
        let kept_of = |first: usize| {
            let rows = Vec::from_iter(first as u32..right.len().min(first + Batch::ROWS) as u32);
            let columns = columns.iter().map(|&column| right.columns[column].take(&rows)).collect();
            let Evaluated { kept, problems, .. } = program.run(&Table { times: vec![Time(0); rows.len()], columns });
            problems.is_empty().then(|| kept.map(|kept| bulk::gather(&rows, &kept)).unwrap_or(rows))
        };
        let firsts = (0..right.len()).into_par_iter().step_by(Batch::ROWS);
        let kept = firsts.map(kept_of).collect::<Option<Vec<_>>>()?.concat();
        Some(Candidates { rows: (kept.len() < right.len()).then_some(kept), all_pass })
    }

    /// Takes pairs as rows of its columns, and returns the indexes of those for which it holds.
    pub fn passing_rows(&self, mut pairs: Batch, context: &mut Context) -> Result<Vec<u32>> {
        // A date that is a key may have been held as a time.
        let read = context.types.program.iter().flat_map(|program| program.fields());
        let types = Vec::from_iter(read.map(|field| field.ty.clone()));
        conform(&mut pairs.table, &types, context.zone)?;
        let kept = context.evaluate(&pairs, &self.fields)?.kept;
        Ok(kept.unwrap_or_else(|| (0..pairs.table.len() as u32).collect()))
    }
}
