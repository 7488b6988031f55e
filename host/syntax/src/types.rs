//! The types that a cast or a column may name.

use millrace_sdk::{Field, FieldType};
use sqlparser::ast::{ArrayElemTypeDef, DataType, ExactNumberInfo, StructField};

use crate::parse::{self, MOST_LEVELS};
use crate::place::shortened;

pub const KNOWN: &str = "BIGINT, DOUBLE, DECIMAL(digits, scale), TEXT, BOOLEAN, TIMESTAMP, DATE, TIME, INTERVAL, \
    BYTES, JSON, an array such as TEXT[], STRUCT(name TYPE, …) or MAP(TEXT, TYPE)";

/// Reads a type such as `DECIMAL(12, 2)` or `TEXT[]`. An error is a message.
pub fn parse(text: &str) -> Result<FieldType, String> {
    let data_type = parse::tokens(text)
        .and_then(|tokens| parse::parse(&tokens, "the type", "use JSON", |parser| parser.parse_data_type()));
    field_type(&data_type.map_err(|mistake| format!("`{}` is not a type: {}", shortened(text), mistake.message))?)
}

/// An error is a message.
pub fn field_type(data_type: &DataType) -> Result<FieldType, String> {
    within(data_type, MOST_LEVELS)
}

fn within(data_type: &DataType, levels: usize) -> Result<FieldType, String> {
    let levels =
        levels.checked_sub(1).ok_or_else(|| format!("the type is nested over {MOST_LEVELS} levels deep; use JSON"))?;
    match data_type {
        DataType::Decimal(digits) | DataType::Numeric(digits) | DataType::Dec(digits) => match *digits {
            // Without a scale, there is nothing to be exact to.
            ExactNumberInfo::None => Ok(FieldType::Float),
            ExactNumberInfo::Precision(precision) => decimal(precision, 0),
            ExactNumberInfo::PrecisionAndScale(precision, scale) => decimal(precision, scale),
        },
        DataType::Array(
            ArrayElemTypeDef::AngleBracket(element)
            | ArrayElemTypeDef::SquareBracket(element, _)
            | ArrayElemTypeDef::Qualified(element, _),
        ) => Ok(FieldType::Array(within(element, levels)?.into())),
        DataType::Map(key, value, _) => match within(key, levels)? {
            FieldType::Text => Ok(FieldType::Map(within(value, levels)?.into())),
            other => Err(format!("the keys of a MAP are TEXT, not {other}")),
        },
        DataType::Struct(members, _) => structure(members, levels),
        _ => scalar(data_type),
    }
}

fn structure(members: &[StructField], levels: usize) -> Result<FieldType, String> {
    let mut fields: Vec<Field> = Vec::new();
    for member in members {
        let name = &member.field_name.as_ref().ok_or("each member of a STRUCT needs a name")?.value;
        if fields.iter().any(|field| field.name == *name) {
            return Err(format!("the STRUCT has two members named `{name}`"));
        }
        fields.push(Field::new(name, within(&member.field_type, levels)?));
    }
    Ok(FieldType::Struct(fields))
}

fn scalar(data_type: &DataType) -> Result<FieldType, String> {
    let written = data_type.to_string();
    Ok(match written.to_lowercase().split('(').next().unwrap_or_default() {
        "tinyint" | "smallint" | "int" | "integer" | "bigint" | "hugeint" | "int2" | "int4" | "int8" => {
            FieldType::Whole
        }
        "float" | "double" | "double precision" | "real" | "float4" | "float8" => FieldType::Float,
        "text" | "varchar" | "string" | "char" | "character" | "character varying" => FieldType::Text,
        "bytes" | "bytea" | "blob" | "varbinary" | "binary" => FieldType::Bytes,
        "bool" | "boolean" => FieldType::Boolean,
        "timestamp" | "timestamptz" | "timestamp_ltz" | "datetime" => FieldType::Time,
        "timestamp with time zone" | "timestamp without time zone" => FieldType::Time,
        "date" => FieldType::Date,
        "time" | "time without time zone" => FieldType::TimeOfDay,
        "interval" => FieldType::Interval,
        "json" | "jsonb" => FieldType::Any,
        _ => return Err(format!("the type `{}` is not supported; use {KNOWN}", shortened(&written))),
    })
}

fn decimal(precision: u64, scale: i64) -> Result<FieldType, String> {
    if !(1..=38).contains(&precision) || !(0..=precision as i64).contains(&scale) {
        return Err("a DECIMAL has 1 to 38 digits, and from none to all of them after the point".into());
    }
    Ok(FieldType::Decimal { precision: precision as u8, scale: scale as u8 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_read_as_it_is_printed() {
        for text in [
            "BOOLEAN",
            "DECIMAL(12, 2)",
            "BYTES",
            "TIME",
            "INTERVAL",
            "JSON",
            "BIGINT[][]",
            "MAP(TEXT, DATE[])",
            "STRUCT(at TIMESTAMP, place STRUCT(x DOUBLE))[]",
        ] {
            assert_eq!(parse(text).unwrap().to_string(), text);
        }
    }

    #[test]
    fn other_dialects_names_are_known() {
        for (text, printed) in [
            ("numeric", "DOUBLE"),
            ("bytea", "BYTES"),
            ("ARRAY<varchar(3)>", "TEXT[]"),
            ("MAP<STRING, ARRAY<ROW<at TIMESTAMP(3) WITH LOCAL TIME ZONE>>>", "MAP(TEXT, STRUCT(at TIMESTAMP)[])"),
        ] {
            assert_eq!(parse(text).unwrap().to_string(), printed);
        }
    }

    #[test]
    fn a_type_that_no_column_can_have_is_refused() {
        for (text, cause) in [
            ("UUID".to_owned(), "not supported"),
            ("DECIMAL(39, 0)".into(), "1 to 38 digits"),
            ("MAP(INT, INT)".into(), "keys"),
            ("STRUCT(a INT, a INT)".into(), "two members"),
            (format!("INT{}", "[]".repeat(50_000)), "brackets in a row"),
            (format!("{}INT{}", "STRUCT(a ".repeat(5000), ")".repeat(5000)), "over 50 levels"),
        ] {
            assert!(parse(&text).unwrap_err().contains(cause), "{text:.40}");
        }
    }
}
