//! A table that is there, and whether it fits the rows.

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use millrace_arithmetic::window::Spacing;
use millrace_connector::postgres::{Identity, TableSpec};
use millrace_data::time::TimeZone;
use millrace_data::{Field, FieldType};
use millrace_remote::Failure;
use tokio_postgres::Row;
use tokio_postgres::types::Type;

use super::connect::Connection;

/// The server would cut a longer name short, without an error.
const LONGEST_NAME: usize = 63;

/// The comment on a table that a job has made, and so may alter.
pub const OWN_TABLE: &str = "Made by Millrace";

/// A domain is followed down to its base type, in an array too.
const COLUMNS: &str = "
    SELECT a.attname::text, base.name, t.typcategory::text, a.attnotnull,
           a.attnotnull AND NOT a.atthasdef AND a.attidentity = '',
           coalesce(obj_description(a.attrelid, 'pg_class') = $2, false), base.modifier, base.full_name
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid, LATERAL (
        WITH RECURSIVE chain (oid, suffix, modifier, depth) AS (
            SELECT a.atttypid, '', a.atttypmod, 0
            UNION ALL
            SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
                   CASE typtype WHEN 'd' THEN suffix ELSE '[]' END, greatest(modifier, typtypmod), depth + 1
            FROM chain JOIN pg_type USING (oid) WHERE typtype = 'd' OR typcategory = 'A' AND typelem <> 0)
        SELECT format_type(oid, -1) || suffix AS name, format_type(oid, modifier) || suffix AS full_name, modifier
        FROM chain ORDER BY depth DESC LIMIT 1) base
    WHERE a.attrelid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";

/// Those that `ON CONFLICT` can name by their columns, the primary key first. Before version 15, nulls always differ.
const UNIQUE_INDEXES: &str = "
    SELECT array(SELECT attname::text FROM pg_attribute
                 WHERE attrelid = indrelid AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1]) ORDER BY attnum),
           coalesce((to_jsonb(pg_index) ->> 'indnullsnotdistinct')::boolean, false),
           (SELECT conname::text FROM pg_constraint WHERE conindid = indexrelid AND contype = 'p')
    FROM pg_index
    WHERE indrelid = to_regclass($1) AND indisunique AND indisvalid AND indimmediate
      AND indpred IS NULL AND indexprs IS NULL
    ORDER BY indisprimary DESC, indexrelid";

/// The only way in which a name gets into a statement. Values go as parameters.
pub fn quoted(name: &str) -> Result<String> {
    ensure!(
        (1..=LONGEST_NAME).contains(&name.len()) && !name.contains('\0'),
        "`{name:.80}` cannot be a name in PostgreSQL, which allows 1 to {LONGEST_NAME} bytes"
    );
    Ok(format!("\"{}\"", name.replace('"', "\"\"")))
}

/// Of `TABLE` or `SCHEMA.TABLE`.
pub fn quoted_table(name: &str) -> Result<String> {
    Ok(name.splitn(2, '.').map(quoted).collect::<Result<Vec<_>>>()?.join("."))
}

pub struct Column {
    pub name: String,
    /// As the server spells it in a cast, with no length and no domain, since a cast would cut a value to fit those.
    pub ty: String,
    /// The same with its precision or its scale, to which the server rounds.
    pub full_type: String,
    /// For a time, its digits below the second.
    pub modifier: Option<u32>,
    category: String,
    pub is_not_null: bool,
    is_required: bool,
}

impl Column {
    pub fn is_array(&self) -> bool {
        self.category == "A"
    }

    pub fn is_json(&self) -> bool {
        self.ty == "json" || self.ty == "jsonb"
    }

    pub fn is_interval(&self) -> bool {
        self.category == "T"
    }

    pub fn is_text(&self) -> bool {
        self.category == "S"
    }

    pub fn is_whole(&self) -> bool {
        ["smallint", "integer", "bigint"].contains(&self.element_type())
    }

    /// Its type, or that of its elements.
    pub fn element_type(&self) -> &str {
        self.ty.trim_end_matches("[]")
    }

    /// Whether it keeps only what a clock or a calendar shows of a time.
    pub fn is_civil(&self) -> bool {
        self.element_type() == "date" || self.element_type().ends_with("without time zone")
    }

    /// Any value can also be text, or JSON.
    fn takes(&self, ty: &FieldType) -> bool {
        let is_time_of_day = self.ty.starts_with("time ");
        let is_of_its_kind = match ty {
            FieldType::Whole | FieldType::Number | FieldType::Decimal { .. } => self.category == "N",
            FieldType::Float => self.category == "N" && !self.is_whole(),
            FieldType::Interval => self.category == "N" || self.is_interval(),
            FieldType::Time => self.category == "D",
            FieldType::Date => self.category == "D" && !is_time_of_day,
            FieldType::TimeOfDay => is_time_of_day,
            FieldType::Boolean => self.category == "B",
            FieldType::Bytes => self.ty == "bytea",
            FieldType::Array(_) => self.is_array(),
            FieldType::Struct(_) | FieldType::Map(_) => false,
            // The server reads text as any type, and refuses what is not one.
            FieldType::Text | FieldType::Any | FieldType::Null => true,
        };
        is_of_its_kind || self.is_text() || self.is_json()
    }
}

/// A unique index whose columns the rows all have.
pub struct Key {
    pub fields: Vec<usize>,
    /// Whether a row with a null in it conflicts with another such.
    pub are_nulls_equal: bool,
    /// The name of its constraint, if it is the primary key.
    pub primary: Option<String>,
}

/// A table that fits.
pub struct Layout {
    /// Quoted.
    pub table: String,
    /// For each field.
    pub columns: Vec<Column>,
    /// What rows are upserted on. With none, they are inserted.
    pub key: Option<Key>,
    pub is_own: bool,
    pub has_other_columns: bool,
}

impl Layout {
    /// `None` if there is no such table.
    pub fn find(connection: &Connection, table: &str, spec: &TableSpec) -> Result<Option<Self>, Failure> {
        let found = connection.query(COLUMNS, &[(&table, Type::TEXT), (&OWN_TABLE, Type::TEXT)])?;
        let Some(first) = found.first() else { return Ok(None) };
        let column = |row: &Row| Column {
            name: row.get(0),
            ty: row.get(1),
            category: row.get(2),
            is_not_null: row.get(3),
            is_required: row.get(4),
            modifier: row.get::<_, i32>(6).try_into().ok(),
            full_type: row.get(7),
        };
        let columns = match_columns(found.iter().map(column).collect(), &spec.fields).context(DOES_NOT_FIT)?;
        let field_of = |name: &String| columns.iter().position(|column| column.name == *name);
        let key = |row: Row| {
            let fields = row.get::<_, Vec<String>>(0).iter().map(field_of).collect::<Option<_>>()?;
            Some(Key { fields, are_nulls_equal: row.get(1), primary: row.get(2) })
        };
        let keys = connection.query(UNIQUE_INDEXES, &[(&table, Type::TEXT)])?.into_iter().filter_map(key);
        let key = choose_key(keys, &columns, spec).context(DOES_NOT_FIT)?;
        Ok(Some(Self {
            table: table.into(),
            has_other_columns: found.len() > columns.len(),
            columns,
            key,
            is_own: first.get(5),
        }))
    }

    pub fn key_fields(&self) -> &[usize] {
        self.key.as_ref().map_or(&[], |key| &key.fields)
    }

    /// Whether to write any row again changes nothing.
    pub fn is_idempotent(&self, spec: &TableSpec) -> bool {
        let is_never_null = |key: &Key| key.fields.iter().all(|&field| self.columns[field].is_not_null);
        spec.is_keyed() || self.key.as_ref().is_some_and(|key| key.are_nulls_equal || is_never_null(key))
    }
}

const DOES_NOT_FIT: &str = "the table does not fit";

/// The column of each field.
fn match_columns(mut unused: Vec<Column>, fields: &[Field]) -> Result<Vec<Column>> {
    let all = Vec::from_iter(unused.iter().map(|column| column.name.clone())).join(", ");
    let mut columns = Vec::new();
    for Field { name, ty, .. } in fields {
        let exact = unused.iter().position(|column| column.name == *name);
        let found = exact.or_else(|| unused.iter().position(|column| column.name == name.to_lowercase()));
        let column = unused.remove(found.ok_or_else(|| anyhow!("it has no column `{name}`; its columns are: {all}"))?);
        ensure!(column.takes(ty), "its column `{name}` is of type {}, and would get {ty}", column.ty);
        columns.push(column);
    }
    if let Some(column) = unused.iter().find(|column| column.is_required) {
        bail!("its column `{}` is NOT NULL with no default, and the rows have no such field", column.name);
    }
    Ok(columns)
}

fn choose_key(mut keys: impl Iterator<Item = Key>, columns: &[Column], spec: &TableSpec) -> Result<Option<Key>> {
    let wanted = spec.key();
    if wanted.is_empty() {
        return Ok(keys.next());
    }
    // Either bound tells a window. On fewer columns, one result would replace another. On more, one that changes would stand twice.
    let identity = spec.identity.as_ref().filter(|_| spec.primary_key.is_empty());
    let bounds = identity.map_or(&[][..], |identity| &identity.bounds);
    let is_suitable = |Key { fields, .. }: &Key| {
        wanted.iter().all(|field| fields.contains(field) || bounds.contains(field))
            && (bounds.is_empty() || bounds.iter().any(|bound| fields.contains(bound)))
            && fields.iter().all(|field| wanted.contains(field))
    };
    let names = Vec::from_iter(wanted.iter().map(|&field| columns[field].name.as_str())).join(", ");
    let key =
        keys.find(is_suitable).with_context(|| format!("it needs a primary key or a unique index on ({names})"))?;
    if let Some(identity) = identity {
        let keyed_bounds =
            Vec::from_iter(bounds.iter().filter(|bound| key.fields.contains(bound)).map(|&bound| &columns[bound]));
        if let Some(Column { name, full_type, .. }) = keyed_bounds.first()
            && !keyed_bounds.iter().any(|column| tells_windows_apart(column, identity, &spec.zone))
        {
            bail!("its key has `{name}` as {full_type}, in which two windows would be one; make it a timestamptz");
        }
    }
    Ok(Some(key))
}

fn tells_windows_apart(column: &Column, identity: &Identity, zone: &TimeZone) -> bool {
    match column.ty.as_str() {
        _ if identity.spacing == Spacing::Millis
            && column.modifier.is_some_and(|digits| digits < 3)
            && !column.is_text() =>
        {
            false
        }
        "date" => identity.spacing == Spacing::Days,
        "timestamp without time zone" => identity.spacing == Spacing::Days || !sets_clocks_back(zone),
        other => !other.starts_with("time "),
    }
}

/// Most zones did so once, long ago, so only this century counts.
fn sets_clocks_back(zone: &TimeZone) -> bool {
    const YEAR_2000: Timestamp = Timestamp::constant(946_684_800, 0);
    let mut before = zone.to_offset(YEAR_2000);
    zone.following(YEAR_2000).any(|change| change.offset() < std::mem::replace(&mut before, change.offset()))
}
