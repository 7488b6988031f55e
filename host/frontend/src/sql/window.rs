//! `TUMBLE`, `HOP`, `CUMULATE` and `SESSION`.

use anyhow::Result;
use millrace_arithmetic::join::Bounds;
use millrace_arithmetic::window::ShapeSpec;
use millrace_data::time::{Duration, Period, TimeZone};
use millrace_plan::logical::{Assign, Operation, Rename};
use sql_syntax::interval::Interval;
use sqlparser::ast::{self, BinaryOperator, Expr, FunctionArg, Ident};
use sqlparser::tokenizer::Location;

use super::Planner;
use super::bind::{Names, as_names};
use super::expression::{as_argument, as_string, bare, binary, call_of, field, string};
use super::facts::TimeLink;
use super::from::scope_of;
use super::relation::{Output, Relation};
use super::source::start;

const DAY: i64 = 86_400_000;

/// Windows that rows are in, but have not yet been put in. Grouping by them needs no row for each.
#[derive(Clone)]
pub struct Window {
    pub shape: ShapeSpec,
    /// The fields of its start and end.
    pub bounds: [String; 2],
    /// The fields of Flink's `PARTITION BY`.
    pub partition: Option<Vec<String>>,
    pub place: Location,
}

impl Window {
    /// Cumulative windows share their start.
    pub fn bounds_that_tell_each_other(&self) -> Option<&[String; 2]> {
        (!matches!(self.shape, ShapeSpec::Cumulative { .. })).then_some(&self.bounds)
    }
}

/// Flink's `window_time`, of the field of a window's end.
pub fn last_millisecond(end: &str) -> Expr {
    let interval = ast::Interval {
        value: string("1 ms").into(),
        leading_field: None,
        leading_precision: None,
        last_field: None,
        fractional_seconds_precision: None,
    };
    binary(field(end), BinaryOperator::Minus, Expr::Interval(interval))
}

/// The windows in a `FROM`.
#[derive(Clone, Default)]
pub struct Windows {
    pub pending: Option<Window>,
    /// The conditions of `WHERE` that read its bounds.
    pub conditions: Vec<Expr>,
    /// The bounds of those that the rows have been put in.
    pub assigned: Vec<[String; 2]>,
}

/// How the start and the end of a window lie to its results' time, which is its last millisecond.
pub fn links(shape: ShapeSpec, zone: &TimeZone) -> [Option<TimeLink>; 2] {
    let start = match (shape, shape.fixed_length(zone)) {
        (_, Some(length)) => TimeLink::exact(1 - length),
        (ShapeSpec::Sliding { size, .. }, None) => {
            let longest =
                if let Period::Months(months) = size { 31 * months * DAY } else { size.fixed().unwrap_or(0) } + DAY;
            TimeLink { marks_time: true, ..TimeLink::within(Bounds { lowest: Some(-longest), highest: Some(0) }) }
        }
        (ShapeSpec::Cumulative { .. }, None) => {
            TimeLink::within(Bounds { lowest: Some(-shape.longest_length()), highest: Some(0) })
        }
        _ => TimeLink::within(Bounds { lowest: None, highest: Some(0) }),
    };
    [start, TimeLink::exact(1)].map(Some)
}

impl Planner<'_, '_> {
    /// Also returns the name of the table that it is of, if that has one.
    pub fn window_table(
        &mut self,
        function: &Ident,
        written: &[FunctionArg],
    ) -> Result<(Output, Window, Option<String>)> {
        let (place, name) = (function.span.start, function.value.to_uppercase());
        let lengths = match name.as_str() {
            "TUMBLE" => "size[, offset]",
            "HOP" => "slide, size[, offset]",
            "CUMULATE" => "step, size[, offset]",
            "SESSION" => "gap",
            _ => {
                return Err(self.source.error(
                    place,
                    format!(
                        "`{}` is not supported; a table is a quoted path, or TUMBLE, HOP, CUMULATE or SESSION of one",
                        function.value
                    ),
                ));
            }
        };
        let usage =
            self.source.error(place, format!("{name} takes (table, time, {lengths}), with each length an INTERVAL"));
        let Some(mut given) =
            written.iter().map(as_argument).collect::<Option<Vec<_>>>().filter(|given| given.len() > 2)
        else {
            return Err(usage);
        };
        let table = given.remove(0);
        let table_name =
            as_string(table).map(|path| Ident::with_quote_and_span('\'', sqlparser::ast::Spanned::span(table), path));
        let table_name = table_name.or_else(|| as_names(table).filter(|names| names.len() == 1)?.pop());
        let mut output = match (&table_name, table) {
            (Some(name), _) => self.table(name)?,
            (None, Expr::Subquery(query)) => self.query(query, false)?,
            _ => return Err(usage),
        };
        let table_name = table_name.map(|name| super::from::default_alias(&name));
        let scope = scope_of(&output, table_name.as_deref());
        let mut partition = None;
        if name == "SESSION"
            && let Some(keys) = call_of("partition_by", given[0])
        {
            let mut fields = Vec::new();
            for key in keys {
                let key = self.bind_plain(key, Names::of(&scope), "PARTITION BY")?;
                fields.push(self.compute(&mut output.relation, &key, None)?);
            }
            partition = Some(fields);
            given.remove(0);
        }
        let time = given.remove(0);
        let time = if let Some(&[time]) = call_of("descriptor", time).as_deref() { time } else { time };
        let shape = self.shape_of(&name, &given, place)?.ok_or(usage)?;

        let time = self.bind_plain(time, Names::of(&scope), "a window")?;
        self.take_time_from(&mut output.relation, &time, &name, true)?;
        // The bounds of an earlier window give way.
        let names = ["window_start", "window_end"];
        output.columns.retain(|column| !names.contains(&column.name.as_str()));
        let bounds = names.map(|name| self.fresh(name));
        output.columns.extend(
            bounds.iter().zip(names).map(|(source, name)| Rename { source: source.clone(), name: name.into() }),
        );
        Ok((output, Window { shape, bounds, partition, place }, table_name))
    }

    /// `None` for the wrong number of lengths. `name` is in capitals.
    pub fn shape_of(&mut self, name: &str, lengths: &[&Expr], place: Location) -> Result<Option<ShapeSpec>> {
        let lengths = lengths.iter().map(|length| self.period(length)).collect::<Result<Vec<_>>>()?;
        let zone = self.catalog.builder().registry.zone.clone();
        let shape = self.shape(name, &lengths).map(|shape| shape.and_then(|shape| shape.in_zone(&zone).map(|_| shape)));
        shape.transpose().map_err(|error| self.source.error(place, format!("{error:#}")))
    }

    fn period(&self, written: &Expr) -> Result<Period> {
        let error = |message: String| self.source.error(start(written), message);
        let Expr::Interval(interval) = bare(written) else {
            return Err(error("expected a length such as INTERVAL '1' MINUTE".into()));
        };
        let interval = Interval::of(interval).map_err(error)?;
        Ok(match interval {
            Interval { months: 0, weeks, days: 0, millis: 0 } if weeks != 0 => Period::Weeks(weeks),
            Interval { months: 0, weeks, days, millis: 0 } if days != 0 => Period::Days(7 * weeks + days),
            Interval { months: 0, .. } => Period::Millis(interval.fixed_part()),
            Interval { months, .. } if interval.fixed_part() == 0 => Period::Months(months),
            _ => return Err(error("a window's length cannot mix months with shorter units".into())),
        })
    }

    /// `None` for the wrong number of lengths.
    fn shape(&self, name: &str, lengths: &[Period]) -> Option<Result<ShapeSpec>> {
        let (slide, size, offset) = match (name, lengths) {
            ("SESSION", &[gap]) => (gap, gap, None),
            ("TUMBLE", &[size, ref offset @ ..]) if offset.len() <= 1 => (size, size, offset.first()),
            ("HOP" | "CUMULATE", &[slide, size, ref offset @ ..]) if offset.len() <= 1 => (slide, size, offset.first()),
            _ => return None,
        };
        let build = || {
            anyhow::ensure!(slide.is_positive() && size.is_positive(), "a window needs a length above zero");
            if name == "SESSION" {
                return Ok(ShapeSpec::Sessions { gap: Duration(size.fixed()?) });
            }
            let offset = offset.map_or(Ok(0), |offset| offset.fixed())?;
            if name == "CUMULATE" {
                ShapeSpec::cumulative(size, slide, offset)
            } else {
                ShapeSpec::sliding(size, slide, offset)
            }
        };
        Some(build())
    }

    /// Gives each row a row for each of its windows.
    pub fn assign_window(
        &mut self,
        relation: &mut Relation,
        Window { shape, bounds, place, .. }: Window,
    ) -> Result<()> {
        if let ShapeSpec::Sessions { .. } = shape {
            let message = "a SESSION must be grouped by window_start or window_end straight away, and its bounds used only after that";
            return Err(self.source.error(place, message));
        }
        let facts = links(shape, &self.catalog.builder().registry.zone);
        self.append(relation, "sql", Operation::Assign(Assign { shape, bounds: bounds.clone() }))?;
        let inside = Bounds { lowest: facts[0].and_then(|link| link.span.lowest), highest: Some(0) };
        relation.facts.0.values_mut().for_each(|link| *link = link.map(|link| link.shifted(inside)));
        relation.facts.0.extend(bounds.into_iter().zip(facts));
        relation.has_one_row_at_most = false;
        Ok(())
    }

    pub fn assign_windows(&mut self, relation: &mut Relation, windows: Windows) -> Result<()> {
        if let Some(window) = windows.pending {
            self.assign_window(relation, window)?;
        }
        self.filter(relation, windows.conditions)
    }
}
