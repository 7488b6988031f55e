//! Gives rows the time that one of their fields holds.

use std::sync::Arc;

use anyhow::Result;
use millrace_data::time::{FormatAdvice, TimeFormat, TimeParser, TimeZone};
use millrace_data::{Batch, Caster, Field, FieldType, Problem, Time};

use super::{Context, Data, Operator, Port, coerce};

pub struct RetimeSpec {
    /// The fields of the rows that reach it.
    pub input: Vec<Field>,
    pub column: usize,
    /// The column stays as it is. Otherwise it becomes the new times.
    pub keeps_type: bool,
    pub formats: Vec<TimeFormat>,
    pub advice: FormatAdvice,
    pub zone: TimeZone,
    /// A row with no time there is left out. Otherwise it is bad.
    pub drops_nulls: bool,
    /// The least that a new time minus its row's old one can be. Without it, there is no watermark until the end.
    pub least_shift: Option<i64>,
}

pub struct Retime {
    spec: Arc<RetimeSpec>,
    caster: Caster,
}

impl Retime {
    pub fn new(spec: &Arc<RetimeSpec>) -> Self {
        Self {
            spec: spec.clone(),
            caster: Caster {
                parser: TimeParser::new(spec.formats.clone(), spec.zone.clone()).advising(spec.advice.clone()),
            },
        }
    }

    pub fn apply(&mut self, mut batch: Batch, context: &mut Context) -> Result<Batch> {
        let (column, name, mut problems) = (self.spec.column, &self.spec.input[self.spec.column].name, Vec::new());
        let times = coerce::cast(&batch.table.columns[column], name, &FieldType::Time, &mut self.caster, &mut problems)
            .into_owned();
        let timeless = Vec::from_iter((0..).zip(times.iter()).filter(|(_, time)| time.is_null()).map(|(row, _)| row));
        if !self.spec.drops_nulls {
            problems.extend(
                timeless.iter().map(|&index| Problem { index, message: format!("field `{name}` has no time") }),
            );
        }
        if !problems.is_empty() {
            let good = context.without_bad(batch, &self.spec.input, problems)?;
            return self.apply(good, context);
        }
        let precise = Vec::from_iter(times.iter().map(|time| time.as_time().unwrap_or_default()));
        batch.table.times = precise.iter().map(|precise| precise.time).collect();
        batch.nanos.clear();
        if precise.iter().any(|precise| precise.nanos != 0) {
            batch.nanos.extend(precise.iter().map(|precise| precise.nanos));
        }
        if !self.spec.keeps_type {
            batch.table.columns[column] = times;
        }
        Ok(batch.without(timeless))
    }
}

impl Operator for Retime {
    fn accept(&mut self, _: Port, data: Data, context: &mut Context) -> Result<()> {
        if let Data::Rows(batch) = data {
            let batch = self.apply(batch, context)?;
            context.emit(batch);
        }
        Ok(())
    }

    fn advance(&mut self, watermarks: &[Time], _: Time, _: &mut Context) -> Result<Time> {
        Ok(match (watermarks[0], self.spec.least_shift) {
            (Time::END, _) => Time::END,
            (Time::START, _) | (_, None) => Time::START,
            (watermark, Some(shift)) => watermark.plus(shift),
        })
    }
}
