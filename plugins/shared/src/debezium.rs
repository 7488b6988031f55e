//! Debezium's envelope, as the rows that come and go.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use millrace_sdk::{Date, OptionSpec, OptionType, Result, Value};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::datum::json::{members, write_text, write_value};
use crate::logical::{Unit, decimal_of_bytes};

/// The field that has each row's weight, where zero says that all rows are gone.
pub const WEIGHT: &str = "__diff";

/// The option by which the host tells an extractor of the envelope.
pub const OPTION: &str = "envelope";
pub const OPTION_SPEC: OptionSpec =
    OptionSpec::new(OPTION, OptionType::Text, "What the host sets for changes in Debezium's form");

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Envelope {
    /// The table has a primary key, so an update needs no old row.
    DebeziumByKey,
    DebeziumByRow,
}

impl Envelope {
    pub fn name(self) -> &'static str {
        if self == Self::DebeziumByKey { "debezium-by-key" } else { "debezium-by-row" }
    }

    /// The rows of a change, each with its weight. One that empties the table is `None`.
    pub fn rows<R>(self, op: &str, before: Option<R>, after: Option<R>) -> Result<Vec<(Option<R>, i64)>> {
        Ok(match (op, before, after) {
            ("c" | "r", _, after @ Some(_)) => vec![(after, 1)],
            ("u", before @ Some(_), after @ Some(_)) => vec![(before, -1), (after, 1)],
            ("u", None, after @ Some(_)) if self == Self::DebeziumByKey => vec![(after, 1)],
            ("u", None, Some(_)) => return Err("the update lacks its old row; declare the table's PRIMARY KEY".into()),
            ("d", before @ Some(_), _) => vec![(before, -1)],
            ("t", ..) => vec![(None, 0)],
            // A message that an application has written to the log.
            ("m", ..) => Vec::new(),
            ("c" | "r" | "u" | "d", ..) => return Err(format!("the change `{op}` lacks its row").into()),
            _ => return Err(format!("`{op:.20}` is not one of Debezium's changes: c, r, u, d or t").into()),
        })
    }
}

pub const NO_ENVELOPE: &str = "it has no `op`, so it is not in Debezium's envelope";

#[derive(Deserialize)]
struct Change<'a> {
    #[serde(borrow)]
    schema: Option<&'a RawValue>,
    #[serde(borrow)]
    payload: Option<Box<Change<'a>>>,
    op: Option<String>,
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    #[serde(borrow)]
    after: Option<&'a RawValue>,
}

/// One of Kafka Connect's.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Schema {
    field: String,
    name: String,
    fields: Vec<Schema>,
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    scale: String,
}

/// What a number or a string stands for, where a schema says.
#[derive(Clone, Copy)]
enum Meaning {
    Days,
    Clock(Unit),
    TimeOfDay(Unit),
    Decimal(i32),
    DecimalWithScale,
}

impl Meaning {
    fn of(schema: &Schema) -> Option<Self> {
        let name =
            schema.name.strip_prefix("io.debezium.").or(schema.name.strip_prefix("org.apache.kafka.connect."))?;
        Some(match name.split_once('.')?.1 {
            "Date" => Self::Days,
            "Timestamp" => Self::Clock(Unit::Millis),
            "MicroTimestamp" => Self::Clock(Unit::Micros),
            "NanoTimestamp" => Self::Clock(Unit::Nanos),
            "Time" => Self::TimeOfDay(Unit::Millis),
            "MicroTime" => Self::TimeOfDay(Unit::Micros),
            "NanoTime" => Self::TimeOfDay(Unit::Nanos),
            "Decimal" => Self::Decimal(schema.parameters.scale.parse().ok()?),
            "VariableScaleDecimal" => Self::DecimalWithScale,
            _ => return None,
        })
    }

    /// `None` if the value is not as the schema says, and so stays as it is.
    fn write(self, value: &str, json: &mut String) -> Option<()> {
        let decimal = |units: &str, scale| decimal_of_bytes(&STANDARD.decode(units).ok()?, scale).ok();
        let plain = match self {
            Self::Days => Value::Date(Some(Date(value.parse().ok()?)).filter(|date| date.is_in_range())?),
            Self::TimeOfDay(unit) => Value::TimeOfDay(unit.time_of_day(value.parse().ok()?)),
            Self::Decimal(scale) => decimal(&serde_json::from_str::<String>(value).ok()?, scale)?,
            Self::DecimalWithScale => {
                let parts: serde_json::Value = serde_json::from_str(value).ok()?;
                decimal(parts["value"].as_str()?, parts["scale"].as_i64()?.try_into().ok()?)?
            }
            // It is what a clock showed, which the host reads in the job's zone.
            Self::Clock(unit) => {
                let time = Some(unit.time(value.parse().ok()?)).filter(|time| time.time.is_in_range())?;
                write_text(Value::from(time).to_string().trim_end_matches('Z'), json);
                return Some(());
            }
        };
        write_value(plain, json);
        Some(())
    }
}

/// Reads envelopes in JSON, with or without their schemas.
pub struct JsonChanges {
    envelope: Envelope,
    /// The last schema, which the next record is likely to repeat, and what it says of the columns.
    schema: String,
    meanings: Vec<(String, Meaning)>,
}

impl JsonChanges {
    pub fn new(envelope: Envelope) -> Self {
        Self { envelope, schema: String::new(), meanings: Vec::new() }
    }

    /// Each row as an object that has its [weight](WEIGHT). A tombstone, which follows a deletion, has none.
    pub fn rows(&mut self, record: &str) -> Result<Vec<String>> {
        let Some(outer) = serde_json::from_str::<Option<Change>>(record)? else { return Ok(Vec::new()) };
        self.learn(outer.schema.map_or("", RawValue::get))?;
        let Change { op, before, after, .. } = outer.payload.as_deref().unwrap_or(&outer);
        let rows = self.envelope.rows(op.as_ref().ok_or(NO_ENVELOPE)?, *before, *after)?;
        rows.into_iter().map(|(row, weight)| self.with_weight(row.map_or("{}", RawValue::get), weight)).collect()
    }

    fn learn(&mut self, schema: &str) -> Result<()> {
        if schema != self.schema {
            let parsed: Schema = if schema.is_empty() { Schema::default() } else { serde_json::from_str(schema)? };
            let columns = parsed.fields.iter().filter(|part| part.field == "after").flat_map(|row| &row.fields);
            self.meanings = columns.filter_map(|column| Some((column.field.clone(), Meaning::of(column)?))).collect();
            self.schema = schema.into();
        }
        Ok(())
    }

    fn with_weight(&self, row: &str, weight: i64) -> Result<String> {
        const NO_OBJECT: &str = "its `before` or its `after` is no object";
        let mut json = format!("{{\"{WEIGHT}\":{weight}");
        if self.meanings.is_empty() {
            let rest = row.strip_prefix('{').ok_or(NO_OBJECT)?;
            json.extend((!rest.trim_start().starts_with('}')).then_some(','));
            return Ok(json + rest);
        }
        for (name, value) in members(row).ok_or(NO_OBJECT)? {
            json.push(',');
            write_text(&name, &mut json);
            json.push(':');
            let meaning = self.meanings.iter().find(|(own, _)| *own == name);
            meaning
                .and_then(|(_, meaning)| meaning.write(value.get(), &mut json))
                .unwrap_or_else(|| json.push_str(value.get()));
        }
        Ok(json + "}")
    }
}
