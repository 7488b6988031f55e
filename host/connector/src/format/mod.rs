//! How an output's rows become bytes.

mod sharing;

use std::mem::take;
use std::sync::Arc;

use anyhow::{Error, Result, bail};
use millrace_data::time::TimeZone;
use millrace_data::{Column, Field, Kind, Packed, Table};
use millrace_plugin::{Configured, Formatted, Formatter};
use millrace_sdk::ColumnParts;
use sharing::Helpers;

/// The bundled plugins that both read and write messages by a schema.
pub const SCHEMA_FORMATS: [&str; 2] = ["avro", "protobuf"];

#[derive(Clone)]
pub enum Format {
    Plugin {
        formatter: Configured,
        schema: Vec<Field>,
        zone: TimeZone,
        helpers: Option<Arc<Helpers>>,
    },
    /// The rows have been formatted, and have one column, of bytes that are written as they are.
    Encoded {
        header: Vec<u8>,
        /// The fields that they had.
        schema: Vec<Field>,
    },
    /// The sink takes rows of these fields, and has a format of its own.
    Rows(Vec<Field>),
}

impl Format {
    /// For lines that the job makes itself.
    pub const RAW: Self = Self::Encoded { header: Vec::new(), schema: Vec::new() };

    /// If the formatter is stateless, so many threads may share a large table.
    pub fn plugin(formatter: Configured, schema: Vec<Field>, zone: TimeZone, threads: usize) -> Self {
        let is_shared = threads > 1 && formatter.is_stateless();
        let helpers = is_shared.then(|| Helpers::new(formatter.clone(), schema.clone(), threads).into());
        Self::Plugin { formatter, schema, zone, helpers }
    }

    /// The format of the rows that a [`RowEncoder`] gives, if any worker may format any row.
    pub fn after_encoding(&self) -> Result<Option<Self>> {
        match self {
            Self::Plugin { formatter, schema, .. } if formatter.is_stateless() => {
                Ok(Some(Self::Encoded { header: self.open(false)?.finish()?, schema: schema.clone() }))
            }
            _ => Ok(None),
        }
    }

    /// `continues` says that the output already has its beginning.
    pub fn open(&self, continues: bool) -> Result<Encoder> {
        Ok(match self {
            Self::Plugin { formatter, schema, zone, helpers } => Encoder::Plugin {
                formatter: Formatter::open(formatter, schema, continues)?.into(),
                zone: zone.clone(),
                helpers: helpers.clone(),
            },
            Self::Encoded { header, .. } => {
                Encoder::Raw { header: if continues { Vec::new() } else { header.clone() } }
            }
            Self::Rows(_) => bail!("this output has no formatter"),
        })
    }

    /// The same, on the instance of an encoder that has finished, if there is one.
    pub fn reopen(&self, finished: Option<Encoder>, continues: bool) -> Result<Encoder> {
        match (self, finished) {
            (
                Self::Plugin { formatter: configured, schema, .. },
                Some(Encoder::Plugin { mut formatter, zone, helpers }),
            ) => {
                formatter.reopen(configured, schema, continues)?;
                Ok(Encoder::Plugin { formatter, zone, helpers })
            }
            _ => self.open(continues),
        }
    }

    /// All the bytes of an output that has just these rows.
    pub fn encode_whole(&self, table: Table) -> Result<Vec<u8>> {
        let mut encoder = self.open(false)?;
        Ok([encoder.encode(table)?.into_bytes(), encoder.finish()?].concat())
    }

    /// Whether it is not one of the bundled formats that have a schema, in which a last line break is data.
    pub fn writes_lines(&self) -> bool {
        !matches!(self, Self::Plugin { formatter, .. } if SCHEMA_FORMATS.contains(&formatter.plugin.origin.as_str()))
    }

    /// Whether any instance of its formatter may be given any row.
    pub fn has_independent_rows(&self) -> bool {
        !matches!(self, Self::Plugin { formatter, .. } if !formatter.is_stateless() && self.writes_lines())
    }

    /// That in which its formatter shows times.
    pub fn zone(&self) -> TimeZone {
        if let Self::Plugin { zone, .. } = self { zone.clone() } else { TimeZone::UTC }
    }

    pub fn schema(&self) -> &[Field] {
        match self {
            Self::Plugin { schema, .. } | Self::Rows(schema) | Self::Encoded { schema, .. } => schema,
        }
    }
}

/// Formats one stream of rows.
pub enum Encoder {
    Plugin {
        formatter: Box<Formatter>,
        zone: TimeZone,
        helpers: Option<Arc<Helpers>>,
    },
    /// The header is empty once it has been given.
    Raw {
        header: Vec<u8>,
    },
}

impl Encoder {
    pub fn encode(&mut self, table: Table) -> Result<Formatted> {
        match self {
            Self::Plugin { formatter, zone, helpers: Some(helpers) } => helpers.share(formatter, table, zone),
            Self::Plugin { formatter, zone, helpers: None } => formatter.write(table, zone),
            Self::Raw { header } if header.is_empty() => Ok(raw_rows(table)),
            Self::Raw { header } => {
                let mut formatted = Formatted::of_header(take(header));
                formatted.append(&raw_rows(table))?;
                Ok(formatted)
            }
        }
    }

    pub fn finish(&mut self) -> Result<Vec<u8>> {
        match self {
            Self::Plugin { formatter, .. } => formatter.finish(),
            Self::Raw { header } => Ok(take(header)),
        }
    }
}

fn raw_rows(mut table: Table) -> Formatted {
    let ColumnParts { data, ends, .. } = table.columns.swap_remove(0).into();
    Formatted::of_rows(Packed::from_own_parts(data, ends))
}

/// Formats rows apart from the rest of their output.
pub struct RowEncoder(Encoder);

impl RowEncoder {
    pub fn open(format: &Format) -> Result<Self> {
        let mut encoder = format.open(true)?;
        // Every worker has one of these already.
        if let Encoder::Plugin { helpers, .. } = &mut encoder {
            *helpers = None;
        }
        Ok(Self(encoder))
    }

    /// Gives each row's bytes.
    pub fn encode(&mut self, table: Table) -> Result<Column> {
        let (data, ends) = self.0.encode(table)?.into_rows().1.into_parts();
        Column::try_from(ColumnParts { kinds: vec![Kind::Bytes as u8], data, ends, ..ColumnParts::default() })
            .map_err(Error::msg)
    }
}
