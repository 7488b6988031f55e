//! What a reading step asks of its records, and where a split has each field.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};
use millrace_connector::kafka;
use millrace_data::time::{FormatAdvice, TimeFormat, TimeZone, Year};
use millrace_data::{Field, FieldType, Wanted};
use millrace_plugin::{Configured, Extractor};

use super::changes::ChangesSpec;
use super::inference::Widening;
use crate::ElementSpec;

/// A time that is not in the record.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Stamp {
    Message,
    /// The clock's, when the job takes the event in.
    Arrival,
}

impl Stamp {
    /// The field that holds it.
    pub fn field(self) -> &'static str {
        match self {
            Self::Message => kafka::fields::TIME,
            Self::Arrival => "arrival_time",
        }
    }
}

/// What decides a column's type.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum TypeSource {
    /// The job or the extractor has fixed it, and a value that does not fit is bad.
    Fixed,
    /// The input's own schema or else its values, so it may widen.
    Input,
}

pub struct ExtractSpec {
    /// `None` for files that hold typed columns.
    pub extractor: Option<Configured>,
    /// Whether that reads text.
    pub is_text: bool,
    pub wanted: Wanted,
    /// How many of those the job itself names. The others are wanted only because all are.
    pub named: usize,
    /// Whether that can be told what marks a missing value.
    pub knows_marks: bool,
    /// The fields of its tables, with the types that they start with, and what decides each.
    pub schema: Vec<Field>,
    pub sources: Vec<TypeSource>,
    /// If every field is wanted: the names that the job knows of, in lower case.
    pub known_names: Option<HashSet<String>>,
    /// How a type is declared in this step, with `{}` for the column and the type.
    pub declaration: String,
    /// The fields that come from a file's path.
    pub path_fields: Vec<String>,
    /// The fields that come from a message, and not from its value.
    pub message_fields: Vec<Field>,
    /// If each element of an array is an event.
    pub unnest: Option<ElementSpec>,
    pub time: Option<String>,
    /// Where that field comes from, if not from the extractor.
    pub stamp: Option<Stamp>,
    pub time_formats: Vec<TimeFormat>,
    /// The year of each split's first time that has none.
    pub advice: FormatAdvice,
    pub year: Option<Year>,
    pub zone: TimeZone,
    /// Whether anything asks for the order of events within a millisecond.
    pub keeps_nanos: bool,
    pub changes: Option<ChangesSpec>,
}

impl ExtractSpec {
    pub fn new_extractor(&self) -> Extractor {
        Extractor::new(self.extractor.as_ref(), &self.wanted)
    }

    /// The columns that must be extracted as they are written, while the others are of these types.
    fn texts<'a>(&'a self, types: &'a [Widening]) -> HashSet<&'a str> {
        let texts = self.schema.iter().zip(types).filter(|(_, widening)| widening.ty == FieldType::Text);
        texts.map(|(field, _)| field.name.as_str()).collect()
    }

    /// What the extractor is asked for while the columns have these types.
    pub(super) fn wanted_for(&self, types: &[Widening]) -> Wanted {
        Wanted { fields: as_written(&self.wanted.fields, &self.texts(types)), ..self.wanted }
    }

    pub(super) fn elements_for(&self, elements: &ElementSpec, types: &[Widening]) -> ElementSpec {
        ElementSpec { fields: as_written(&elements.fields, &self.texts(types)), ..elements.clone() }
    }

    /// Refuses a field that the job's columns were fixed without, since it would be left out in silence.
    pub(super) fn require_known(&self, fields: &[Field]) -> Result<()> {
        let Some(known) = &self.known_names else { return Ok(()) };
        match fields.iter().find(|field| !known.contains(&field.name.to_lowercase())) {
            None => Ok(()),
            Some(Field { name, .. }) => bail!(
                "the field `{name}` is new, and the job's columns were fixed without it; add it with {}, or select the others by name",
                self.declaration.replace("{}", &format!("{name}=TYPE"))
            ),
        }
    }

    /// The index among a split's fields of each of the job's. There may be thousands.
    pub(super) fn places_in<'a>(&'a self, fields: &'a [Field]) -> impl Iterator<Item = Option<usize>> + 'a {
        let exact: HashMap<&str, usize> = fields.iter().map(|field| field.name.as_str()).zip(0..).collect();
        self.schema.iter().map(move |own| exact.get(own.name.as_str()).copied().or_else(|| find(fields, &own.name)))
    }

    /// The field of the records that holds the time, unless the time comes from elsewhere.
    pub(super) fn extracted_time(&self) -> Option<&String> {
        if self.stamp.is_none() { self.time.as_ref() } else { None }
    }

    /// Whether a field comes from a path or an element, and not from the split's own fields.
    pub fn is_added(&self, name: &str) -> bool {
        self.path_fields.iter().any(|own| own == name) || self.element_fields().iter().any(|own| own.name == name)
    }

    fn element_fields(&self) -> &[Field] {
        self.unnest.as_ref().map_or(&[], |unnest| &unnest.fields)
    }

    /// The fields that the job names, and that some record must therefore mention.
    pub fn named_fields(&self) -> impl Iterator<Item = &String> {
        let element = self.unnest.as_ref().map(|unnest| &unnest.element);
        let in_elements = self.element_fields().iter().filter(move |field| Some(&field.name) != element);
        self.wanted.fields[..self.named].iter().chain(in_elements).map(|field| &field.name)
    }
}

fn as_written(fields: &[Field], texts: &HashSet<&str>) -> Vec<Field> {
    let asked = |field: &Field| match field.ty {
        FieldType::Any if texts.contains(field.name.as_str()) => Field { ty: FieldType::Text, ..field.clone() },
        _ => field.clone(),
    };
    fields.iter().map(asked).collect()
}

/// The index of the field with this name, or else with this name in another letter case.
pub(super) fn find(fields: &[Field], name: &str) -> Option<usize> {
    let exact = fields.iter().position(|field| field.name == name);
    exact.or_else(|| fields.iter().position(|field| field.name.eq_ignore_ascii_case(name)))
}
