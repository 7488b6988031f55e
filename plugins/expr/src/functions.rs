//! The scalar functions.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::RangeInclusive;

use millrace_sdk::FieldType::{self, Any, Number, Text, Time};
use millrace_sdk::{LocalTime, OwnedValue, Value, Zone};

use crate::operators::{Outcome, finite, number, order, order_fields};

type Body = fn(Arguments) -> Outcome<OwnedValue>;

pub struct Function {
    pub name: &'static str,
    /// The type of each argument; the last stands for any more.
    pub takes: &'static [FieldType],
    pub arity: RangeInclusive<usize>,
    /// Whether it is called with nulls. If not, a null argument makes the result null.
    sees_null: bool,
    body: Body,
}

impl Function {
    const fn new(name: &'static str, takes: &'static [FieldType], body: Body) -> Self {
        Self { name, takes, arity: takes.len()..=takes.len(), sees_null: false, body }
    }

    const fn last_optional(self) -> Self {
        Self { arity: self.takes.len() - 1..=self.takes.len(), ..self }
    }

    const fn of_many(name: &'static str, takes: &'static [FieldType], body: Body) -> Self {
        Self { name, takes, arity: 1..=usize::MAX, sees_null: true, body }
    }

    pub fn call(&self, values: &[Value], zone: &Zone) -> Outcome<OwnedValue> {
        if !self.sees_null && values.contains(&Value::Null) {
            return Ok(OwnedValue::Null);
        }
        (self.body)(Arguments { values, zone })
    }
}

/// The `||` operator.
pub static JOIN: Function = Function::new("||", &[Text, Text], |a| give(&format!("{}{}", a.text(0), a.text(1))));

pub static ALL: &[Function] = &[
    Function::new("abs", &[Number], |a| match number(a.values[0])? {
        Value::Whole(whole) => give(whole.saturating_abs()),
        other => give(other.as_f64().map(f64::abs)),
    }),
    Function::new("sign", &[Number], |a| give(a.float(0)?.partial_cmp(&0.0).map(|ordering| ordering as i8))),
    Function::new("ceil", &[Number], |a| a.rounded(f64::ceil)),
    Function::new("floor", &[Number], |a| a.rounded(f64::floor)),
    Function::new("trunc", &[Number], |a| a.rounded(f64::trunc)),
    Function::new("round", &[Number, Number], round).last_optional(),
    Function::new("sqrt", &[Number], |a| give(finite(a.float(0)?.sqrt()))),
    Function::new("exp", &[Number], |a| give(finite(a.float(0)?.exp()))),
    Function::new("ln", &[Number], |a| give(finite(a.float(0)?.ln()))),
    Function::new("log10", &[Number], |a| give(finite(a.float(0)?.log10()))),
    Function::new("log2", &[Number], |a| give(finite(a.float(0)?.log2()))),
    Function::new("power", &[Number, Number], |a| give(finite(a.float(0)?.powf(a.float(1)?)))),
    Function::of_many("least", &[Any], |a| a.extreme(Ordering::Less)),
    Function::of_many("greatest", &[Any], |a| a.extreme(Ordering::Greater)),
    Function::of_many("coalesce", &[Any], |a| give(a.values.iter().copied().find(|value| !value.is_null()))),
    Function { sees_null: true, ..Function::new("nullif", &[Any, Any], null_if) },
    Function::of_many("concat", &[Text], |a| give(&(0..a.values.len()).map(|index| a.text(index)).collect::<String>())),
    Function::new("length", &[Text], |a| give(a.text(0).chars().count() as u64)),
    Function::new("lower", &[Text], |a| give(&a.text(0).to_lowercase())),
    Function::new("upper", &[Text], |a| give(&a.text(0).to_uppercase())),
    Function::new("trim", &[Text], |a| give(a.text(0).trim())),
    Function::new("ltrim", &[Text], |a| give(a.text(0).trim_start())),
    Function::new("rtrim", &[Text], |a| give(a.text(0).trim_end())),
    Function::new("replace", &[Text, Text, Text], |a| match a.text(1) {
        old if old.is_empty() => give(&*a.text(0)),
        old => give(&a.text(0).replace(&*old, &a.text(2))),
    }),
    Function::new("substr", &[Text, Number, Number], |a| {
        let start = a.whole(1)?.saturating_sub(1);
        a.letters(start, if a.values.len() > 2 { start.saturating_add(a.whole(2)?) } else { i64::MAX })
    })
    .last_optional(),
    Function::new("left", &[Text, Number], |a| a.letters(0, a.whole(1)?)),
    Function::new("right", &[Text, Number], |a| {
        a.letters((a.text(0).chars().count() as i64).saturating_sub(a.whole(1)?), i64::MAX)
    }),
    Function::new("strpos", &[Text, Text], |a| {
        give(a.text(0).find(&*a.text(1)).map_or(0, |at| a.text(0)[..at].chars().count() as u64 + 1))
    }),
    Function::new("split_part", &[Text, Text, Number], |a| {
        let index = usize::try_from(a.whole(2)?.saturating_sub(1)).map_err(|_| "parts are counted from 1")?;
        give(a.text(0).split(&*a.text(1)).nth(index).unwrap_or(""))
    }),
    Function::new("starts_with", &[Text, Text], |a| give(a.text(0).starts_with(&*a.text(1)))),
    Function::new("ends_with", &[Text, Text], |a| give(a.text(0).ends_with(&*a.text(1)))),
    Function::new("contains", &[Text, Text], |a| give(a.text(0).contains(&*a.text(1)))),
    Function::new("year", &[Time], |a| give(a.time()?.civil().year)),
    Function::new("month", &[Time], |a| give(a.time()?.civil().month)),
    Function::new("day", &[Time], |a| give(a.time()?.civil().day)),
    Function::new("hour", &[Time], |a| give(a.time()?.civil().hour)),
    Function::new("minute", &[Time], |a| give(a.time()?.civil().minute)),
    Function::new("second", &[Time], |a| give(a.time()?.civil().second)),
    // 1970 began on a Thursday.
    Function::new("isodow", &[Time], |a| give((a.time()?.clock_millis().div_euclid(86_400_000) + 3).rem_euclid(7) + 1)),
    Function::new("epoch_ms", &[Time], |a| give(a.time()?.time.0)),
];

/// Also finds a function by the name that another dialect gives it.
pub fn named(name: &str) -> Option<&'static Function> {
    let name = name.to_lowercase();
    let name = match name.as_str() {
        "ceiling" => "ceil",
        "pow" => "power",
        "ifnull" => "coalesce",
        "char_length" => "length",
        other => other,
    };
    ALL.iter().find(|function| function.name == name)
}

/// Any value as text, a time in the job's zone.
pub fn text<'a>(value: Value<'a>, zone: &Zone) -> Cow<'a, str> {
    match value {
        Value::Text(text) => text.into(),
        Value::Time(time) => zone.local(time).to_string().into(),
        other => other.to_string().into(),
    }
}

fn give<'a>(value: impl Into<Value<'a>>) -> Outcome<OwnedValue> {
    Ok(value.into().into())
}

fn round(a: Arguments) -> Outcome<OwnedValue> {
    if a.values.len() == 1 {
        return a.rounded(f64::round);
    }
    let (float, digits) = (a.float(0)?, a.float(1)?.trunc());
    // A float holds 1000 exactly, but not 0.001.
    let scale = 10f64.powf(digits.abs().min(308.0));
    if digits < 0.0 {
        return give(finite((float / scale).round() * scale).canonical());
    }
    give(finite(if (float * scale).is_finite() { (float * scale).round() / scale } else { float }))
}

fn null_if(a: Arguments) -> Outcome<OwnedValue> {
    let [value, other] = [a.values[0], a.values[1]];
    // Its use is to clear a marker such as 'NA' from numbers, so the two need not be comparable.
    give((order(value, other, a.zone) != Ok(Some(Ordering::Equal))).then_some(value))
}

struct Arguments<'a> {
    values: &'a [Value<'a>],
    zone: &'a Zone,
}

impl Arguments<'_> {
    fn text(&self, index: usize) -> Cow<'_, str> {
        text(self.values[index], self.zone)
    }

    fn float(&self, index: usize) -> Outcome<f64> {
        Ok(number(self.values[index])?.as_f64().unwrap_or(f64::NAN))
    }

    fn whole(&self, index: usize) -> Outcome<i64> {
        Ok(self.float(index)? as i64)
    }

    fn time(&self) -> Outcome<LocalTime> {
        match self.values[0] {
            Value::Time(time) => Ok(self.zone.local(time)),
            other => Err(format!("`{other}` is not a time")),
        }
    }

    fn rounded(&self, round: fn(f64) -> f64) -> Outcome<OwnedValue> {
        match number(self.values[0])? {
            Value::Float(float) => give(Value::Float(round(float)).canonical()),
            whole => give(whole),
        }
    }

    fn letters(&self, start: i64, end: i64) -> Outcome<OwnedValue> {
        let [start, end] = [start, end].map(|place| usize::try_from(place.max(0)).unwrap_or(usize::MAX));
        give(&self.text(0).chars().take(end).skip(start).collect::<String>())
    }

    fn extreme(&self, better: Ordering) -> Outcome<OwnedValue> {
        let mut best = Value::Null;
        for &value in self.values {
            if best.is_null() || order_fields(value, best, self.zone)? == Some(better) {
                best = value;
            }
        }
        give(best)
    }
}
