//! Checks the values that an aggregate reads, in a window or over rows.

use std::borrow::Cow;

use anyhow::{Result, bail, ensure};
use millrace_arithmetic::aggregate::{AggregateSpec, Events, MOST_COLLECTED, TOO_LONG, Takes};
use millrace_data::{Batch, Caster, Column, Field, FieldType, Kind, LONGEST_RECORD, Problem, Value};
use millrace_sdk::Decimal;

use super::{Compared, Context, coerce};

/// The columns that an aggregate reads.
#[derive(Clone)]
pub struct Arguments {
    /// Of the value, and of the rank.
    pub takes: [Takes; 2],
    pub value: Option<usize>,
    /// Its second field, such as what `arg_min` and `arg_max` choose by.
    pub rank: Option<usize>,
}

/// Their values in one batch.
pub struct Checked<'a> {
    values: Option<Cow<'a, Column>>,
    ranks: Option<Cow<'a, Column>>,
}

impl Checked<'_> {
    pub fn events<'a>(&'a self, batch: &'a Batch) -> Events<'a> {
        let (values, ranks) = (self.values.as_deref(), self.ranks.as_deref());
        Events { values, ranks, times: &batch.table.times, nanos: &batch.nanos, origins: &batch.origins }
    }
}

impl Arguments {
    /// The columns that it reads, each with what it takes of that.
    pub fn columns(&self) -> impl Iterator<Item = (usize, &Takes)> {
        [self.value, self.rank].into_iter().zip(&self.takes).filter_map(|(column, takes)| Some((column?, takes)))
    }

    /// `is_numeric` is kept from batch to batch, and says whether the values that are compared are numbers.
    pub fn check<'a>(
        &self,
        (batch, fields): (&'a Batch, &[Field]),
        is_numeric: &mut Option<bool>,
        problems: &mut Vec<Problem>,
        context: &mut Context,
    ) -> Result<Checked<'a>> {
        let mut check = |index: usize, takes: &Takes| {
            let column = &batch.table.columns[index];
            let name = &fields[index].name;
            let checked = match (takes, &context.types.inputs[0][index]) {
                (Takes::Numbers, _) => coerce::numbers(column, name, true, problems),
                (Takes::Typed(ty), _) => {
                    coerce::cast(column, name, ty, &mut Caster::new(context.zone.clone()), problems)
                }
                (Takes::Comparables, FieldType::Any) => comparables(column, name, is_numeric, problems, context)?,
                (Takes::Comparables, FieldType::Text) if is_numeric.replace(false).is_none() => {
                    warn_of_figures(column, name, context);
                    Cow::Borrowed(column)
                }
                _ => Cow::Borrowed(column),
            };
            anyhow::Ok(coerce::without_nan(checked))
        };
        let values = self.value.map(|column| check(column, &self.takes[0])).transpose()?;
        Ok(Checked { values, ranks: self.rank.map(|column| check(column, &self.takes[1])).transpose()? })
    }
}

/// Fails if a sum of decimals has overflowed, or an array or a text has.
pub fn require_exact(results: &Column, aggregate: &AggregateSpec) -> Result<()> {
    let name = &aggregate.text;
    ensure!(
        !aggregate.function.collects() || results.iter().all(|result| result != TOO_LONG),
        "a result of `{name}` would be over {} MiB, or all of a window's over {} GiB; use smaller groups",
        LONGEST_RECORD >> 20,
        MOST_COLLECTED >> 30
    );
    let has_overflowed = |value| matches!(value, Value::Decimal(sum) if !sum.fits(Decimal::MOST_DIGITS));
    ensure!(
        !results.has(|kind| kind == Kind::Decimal) || !results.iter().any(has_overflowed),
        "`{name}` has over 38 digits, which is too many for a DECIMAL"
    );
    Ok(())
}

/// The values of a JSON column for `min` or `max`. Which kind came first depends on the workers, so a mix fails the job even with
/// `--rejects`. Without that flag it is a problem like any other, which names its record.
fn comparables<'a>(
    column: &'a Column,
    name: &str,
    is_numeric: &mut Option<bool>,
    problems: &mut Vec<Problem>,
    context: &mut Context,
) -> Result<Cow<'a, Column>> {
    let (was_known, mut misfits) = (is_numeric.is_some(), Vec::new());
    let values = coerce::comparables(column, name, is_numeric, &mut misfits);
    let diagnostics = &mut context.diagnostics;
    if diagnostics.policy.keeps_records
        && let Some(misfit) = misfits.first()
    {
        bail!("{}; {}", misfit.message, coerce::mixed_kinds(name));
    }
    problems.append(&mut misfits);
    if !was_known && let Some(is_numeric) = *is_numeric {
        diagnostics.compared.push(Compared { operator: context.title.into(), field: name.into(), is_numeric });
        warn_of_figures(&values, name, context);
    }
    Ok(values)
}

fn warn_of_figures(values: &Column, name: &str, context: &mut Context) {
    if let Some(text) = coerce::figures(values) {
        let warning = format!(
            "an aggregate compares field `{name}` letter by letter, since it is text, such as `{text:.80}`; \
             to compare amounts, CAST it, after dropping any unit with replace"
        );
        context.diagnostics.warn(format!("compared as text {name}"), warning);
    }
}
