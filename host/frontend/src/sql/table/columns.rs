//! The columns of a table that its records do not simply hold, and its `WATERMARK`.

use anyhow::Result;
use millrace_data::time::Duration;
use millrace_plan::logical::{Lag, NewWatermark, Operation, Rename, Retime};
use sqlparser::ast::{BinaryOperator as Binary, DataType, Expr, Ident};

use crate::sql::Planner;
use crate::sql::bind::Names;
use crate::sql::expression::{as_count, as_string, bare, call, call_of, cast, field, number, string};
use crate::sql::facts::{TimeLink, fixed_interval};
use crate::sql::from::scope_of;
use crate::sql::relation::{Output, Relation};
use crate::sql::scope::is_named;
use crate::sql::source::start;
use crate::sql::statement::{ColumnDefinition, ColumnKind, TableDefinition};
use crate::step::Step;

const ARRIVAL_TIME: &str = "arrival_time";

/// The value of a column, which makes a bad record of a null if the column is `NOT NULL`.
pub(super) fn required(column: &ColumnDefinition, value: Expr) -> Expr {
    let error = call("error", [string(&format!("`{}` is null, but was declared NOT NULL", column.name.value))]);
    if column.is_required { call("coalesce", [value, error]) } else { value }
}

fn is_clock(column: &ColumnDefinition) -> bool {
    matches!(&column.kind, ColumnKind::Computed(value) if call_of("proctime", value).is_some())
}

/// What a metadata column reads, by Flink's name for that.
fn metadata(key: &str) -> Option<Expr> {
    Some(match key {
        "timestamp" => field("kafka_time"),
        "topic" | "partition" | "offset" | "headers" => field(&format!("kafka_{key}")),
        "file.path" => field("filename"),
        "file.name" => call("split_part", [field("filename"), string("/"), number(-1)]),
        _ => return None,
    })
}

/// The column that a time is plainly read from, and the format that it is in, if that is not found by itself.
fn source_of_time(value: &Expr) -> Option<(&Ident, Option<String>)> {
    let column = |value| if let Expr::Identifier(name) = bare(value) { Some(name) } else { None };
    let unit = |digits| {
        Some(
            ["unix", "unix-ms", "unix-us", "unix-ns"].get(digits as usize / 3).filter(|_| digits % 3 == 0)?.to_string(),
        )
    };
    if let Expr::Cast { expr, data_type: DataType::Timestamp(..), .. } = bare(value) {
        return column(expr).map(|name| (name, None)).or_else(|| source_of_time(expr));
    }
    match (call_of("to_timestamp_ltz", value).as_deref(), call_of("to_timestamp", value).as_deref()) {
        (Some(&[count]), _) => Some((column(count)?, unit(3))),
        (Some(&[count, digits]), _) => Some((column(count)?, Some(unit(as_count(digits)?)?))),
        (_, Some(&[text])) if let Some(&[count]) = call_of("from_unixtime", text).as_deref() => {
            Some((column(count)?, unit(0)))
        }
        (_, Some(&[text])) => Some((column(text)?, None)),
        (_, Some(&[text, pattern])) => {
            Some((column(text)?, Some(millrace_expression::reading_pattern(as_string(pattern)?).ok()?)))
        }
        _ => Some((column(value)?, None)),
    }
}

impl Planner<'_, '_> {
    /// The column that a table's `WATERMARK` is for, and its lag.
    fn watermark<'d>(&self, table: &'d TableDefinition) -> Result<Option<(&'d ColumnDefinition, Duration)>> {
        let Some((name, value)) = &table.watermark else { return Ok(None) };
        let column = table.columns.iter().find(|column| is_named(name, &column.name.value));
        let column = column.ok_or_else(|| {
            self.source.error(name.span.start, format!("the table declares no column `{}`", name.value))
        })?;
        let is_column =
            |value: &Expr| matches!(bare(value), Expr::Identifier(own) if is_named(own, &column.name.value));
        let lag = match bare(value) {
            Expr::BinaryOp { left, op: Binary::Minus, right } if is_column(left) => {
                fixed_interval(right).filter(|&lag| lag >= 0)
            }
            other => is_column(other).then_some(0),
        };
        let advice = format!("a WATERMARK is its column less an interval, as in {name} - INTERVAL '5' SECOND");
        Ok(Some((column, Duration(lag.ok_or_else(|| self.source.error(start(value), advice))?))))
    }

    /// Has a table's step read the time, where it can. Answers whether the column that it reads must keep its own type.
    pub(super) fn add_time_keys(&self, table: &TableDefinition, step: &mut Step) -> Result<bool> {
        let is_topic = step.input.iter().any(|input| millrace_connector::kafka::is_address(input));
        for column in &table.columns {
            let ColumnKind::Metadata { key, .. } = &column.kind else { continue };
            if metadata(key).is_none() || key.starts_with("file.") == is_topic {
                return Err(self.source.error(column.name.span.start, format!("this table has no METADATA `{key}`")));
            }
            step.kafka_fields |= is_topic;
        }
        let has_own_time = step.time.is_some() || step.kafka_time || step.arrival_time;
        let Some((column, lag)) = self.watermark(table)? else {
            step.arrival_time |= !has_own_time && table.columns.iter().any(is_clock);
            return Ok(false);
        };
        if has_own_time || step.lag.is_some() {
            return Err(self
                .source
                .error(column.name.span.start, "a table with a WATERMARK has no `time` or `lag` among its options"));
        }
        let stored = |name: &Ident| table.stored().find(|(own, _)| is_named(name, &own.name.value));
        let is_timestamp = |ty| sql_syntax::types::field_type(ty).is_ok_and(|ty| super::is_time(&ty));
        let mut keeps_type = false;
        match &column.kind {
            ColumnKind::Stored(ty) if is_timestamp(ty) => step.time = Some(column.name.value.clone()),
            ColumnKind::Metadata { key, .. } if key == "timestamp" => step.kafka_time = true,
            ColumnKind::Computed(value) => {
                let Some(((source, ty), format)) =
                    source_of_time(value).and_then(|(name, format)| Some((stored(name)?, format)))
                else {
                    return Ok(false);
                };
                step.time = Some(source.name.value.clone());
                step.time_format.extend(format);
                keeps_type = !is_timestamp(ty);
            }
            _ => {
                return Err(self.source.error(
                    column.name.span.start,
                    format!("`{}` has a WATERMARK, so it must be a TIMESTAMP", column.name.value),
                ));
            }
        }
        step.lag = Some(lag.to_string());
        Ok(keeps_type)
    }

    /// Takes a table as its step gives it.
    pub(super) fn add_derived_columns(&mut self, table: &str, output: &mut Output) -> Result<()> {
        let Some(definition) = self.declared.get(table).map(|declared| declared.definition.clone()) else {
            return Ok(());
        };
        let watermark = self.watermark(&definition)?;
        self.used.extend(output.columns.iter().chain(&output.relation.unlisted).map(|column| column.source.clone()));
        let is_by_clock = output.relation.facts.of_field(ARRIVAL_TIME).is_some();
        if is_by_clock && definition.columns.iter().any(is_clock) {
            output
                .relation
                .facts
                .0
                .insert(ARRIVAL_TIME.into(), Some(TimeLink { is_clock: true, ..TimeLink::exact(0) }));
        }
        let mut read = Output { relation: output.relation.clone(), columns: output.columns.clone() };
        let relation = &mut output.relation;
        let mut columns = if definition.stored().next().is_none() { output.columns.clone() } else { Vec::new() };
        for column in &definition.columns {
            let ColumnKind::Metadata { data_type, key, .. } = &column.kind else { continue };
            let Some(value) = metadata(key) else { continue };
            let value = if key == "timestamp" || key == "headers" { value } else { cast(value, data_type.clone()) };
            read.columns.push(Rename {
                source: self.compute(relation, &value, Some(&column.name.value))?,
                name: column.name.value.clone(),
            });
        }
        let scope = scope_of(&read, None);
        for column in &definition.columns {
            let name = &column.name.value;
            let value = match &column.kind {
                _ if is_by_clock && is_clock(column) => field(ARRIVAL_TIME),
                ColumnKind::Computed(value) => self.bind_plain(value, Names::of(&scope), "a computed column")?,
                _ => self.bind(&Expr::Identifier(Ident::with_quote('"', name)), Names::of(&scope))?,
            };
            // A record without its time is bad already.
            let value = if relation.facts.link(&value).is_some() { value } else { required(column, value) };
            let source = self.compute(relation, &value, Some(name))?;
            if let Some((_, lag)) = watermark.filter(|(own, _)| own.name == column.name) {
                self.follow_time(relation, &source, lag)?;
            }
            columns.push(Rename { source, name: name.clone() });
        }
        output.columns = columns;
        // Others may come to use it.
        output.relation = output.relation.branch();
        Ok(())
    }

    /// Makes a field the rows' time, unless the step has read that from the field's own source.
    fn follow_time(&mut self, relation: &mut Relation, time: &str, lag: Duration) -> Result<()> {
        if !relation.is_timed {
            let watermark =
                if relation.is_live { NewWatermark::Lagging(Lag::Fixed(lag)) } else { NewWatermark::Shifted(None) };
            let retime =
                Retime { field: time.into(), keeps_type: false, formats: Vec::new(), drops_nulls: false, watermark };
            self.append(relation, "sql", Operation::Retime(retime))?;
            relation.is_timed = true;
        }
        relation.facts.0.insert(time.into(), Some(TimeLink::exact(0)));
        Ok(())
    }
}
