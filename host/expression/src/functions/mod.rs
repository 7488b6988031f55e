//! What functions, operators and casts make of single values.

mod arithmetic;
mod arrays;
mod calendar;
mod cast;
mod compare;
mod encodings;
mod json;
mod listing;
mod numbers;
mod objects;
mod patterns;
mod sort_key;
mod text;
mod time_parts;
pub mod time_patterns;
mod times;

use std::hash::{Hash, Hasher};

use millrace_data::time::TimeZone;
use millrace_data::{Caster, Column, FieldType, LONGEST_RECORD, Time, Value};

pub use arithmetic::Arithmetic;
pub use arrays::{ARRAY, CONCAT_ARRAYS, SORT, ZIP};
pub use calendar::{CLOCK, check_zone};
pub use cast::{NOT_A_NUMBER_BUT_A_TIME, TIME_IF_ANY, cast, number};
pub use compare::{Comparison, ORDER};
pub use encodings::FROM_HEX;
pub use json::{DOTTED_PATH, IS_ARRAY, MEMBER, MEMBER_AS_TEXT, PARSE_JSON, check_path};
pub use listing::{names, usages};
pub use objects::OBJECT;
pub use patterns::{Action, Pattern, Search, Searcher};
pub use text::JOIN;
pub use time_parts::part_named;
pub use times::{
    ADD_MONTHS, FROM_CLOCK, ON_DATE, START_IN_UTC, check_format, check_unit, is_meant_as_time, read_literal,
};

/// A failure is the message for a bad record.
pub type Outcome<T = ()> = Result<T, String>;

/// What an argument is cast to before the call.
#[derive(Clone, Copy)]
pub enum Takes {
    Any,
    Number,
    Text,
    Time,
    TimeOrDate,
    /// A time, a time of day or an interval.
    Clock,
    /// A time, a date or an interval.
    Calendar,
    Boolean,
    Nested,
    /// The type of the elements of the first argument that is an array.
    Element,
}

#[derive(Clone, Copy)]
pub enum Gives {
    Boolean,
    Whole,
    Float,
    Text,
    Time,
    Date,
    TimeOfDay,
    Bytes,
    Json,
    Null,
    Texts,
    Wholes,
    /// A type that the binder works out from those of the arguments, in words.
    Bound(&'static str),
    /// The type of its first argument.
    Same,
}

impl Gives {
    pub fn field_type(self, first_argument: &FieldType) -> FieldType {
        match self {
            Self::Boolean => FieldType::Boolean,
            Self::Whole => FieldType::Whole,
            Self::Float => FieldType::Float,
            Self::Text => FieldType::Text,
            Self::Time => FieldType::Time,
            Self::Date => FieldType::Date,
            Self::TimeOfDay => FieldType::TimeOfDay,
            Self::Bytes => FieldType::Bytes,
            Self::Json | Self::Bound(_) => FieldType::Any,
            Self::Null => FieldType::Null,
            Self::Texts => FieldType::Array(FieldType::Text.into()),
            Self::Wholes => FieldType::Array(FieldType::Whole.into()),
            Self::Same => first_argument.clone(),
        }
    }
}

type Body = fn(&mut Call) -> Outcome;

pub struct Function {
    /// Unique, also among the functions that only the binder calls.
    pub name: &'static str,
    /// The last stands for any more.
    takes: &'static [Takes],
    fewest: usize,
    most: usize,
    pub gives: Gives,
    /// Whether it is called with nulls. If not, a null argument makes the result null.
    pub sees_null: bool,
    pub body: Body,
    pub kernel: Option<Kernel>,
}

/// A loop over a column that gives the same results as a function's body.
#[derive(Clone, Copy)]
pub enum Kernel {
    OfFloat(fn(f64) -> f64),
    Abs,
    Truncate,
    Length,
    /// Changes ASCII text, and keeps its length.
    OfAscii(fn(&mut [u8])),
}

impl Function {
    const fn new(name: &'static str, takes: &'static [Takes], gives: Gives, body: Body) -> Self {
        Self { name, takes, fewest: takes.len(), most: takes.len(), gives, sees_null: false, body, kernel: None }
    }

    const fn with_kernel(self, kernel: Kernel) -> Self {
        Self { kernel: Some(kernel), ..self }
    }

    const fn last_optional(self) -> Self {
        Self { fewest: self.fewest - 1, ..self }
    }

    /// It must be associative, since a long list is taken a part at a time.
    const fn of_many(self) -> Self {
        Self { most: usize::MAX, ..self }
    }

    /// Its arguments are all in memory at once.
    const fn of_list(self) -> Self {
        Self { most: 1000, ..self }
    }

    pub fn is_associative(&self) -> bool {
        self.most == usize::MAX
    }

    const fn seeing_null(self) -> Self {
        Self { sees_null: true, ..self }
    }

    pub fn takes(&self, index: usize) -> Takes {
        self.takes[index.min(self.takes.len() - 1)]
    }

    pub fn takes_count(&self, count: usize) -> bool {
        (self.fewest..=self.most).contains(&count)
    }

    /// How many arguments it takes, in words.
    pub fn arity(&self) -> String {
        match (self.fewest, self.most) {
            (1, 1) => "1 argument".into(),
            (fewest, usize::MAX) => format!("{fewest} or more arguments"),
            (fewest, most) if fewest < most => {
                format!("{fewest} {} {most} arguments", if most == fewest + 1 { "or" } else { "to" })
            }
            (count, _) => format!("{count} arguments"),
        }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.name.hash(hasher);
    }
}

/// Under the headings that they are listed by.
static GROUPS: [(&str, &[&[Function]]); 7] = [
    ("Numbers", &[numbers::ALL]),
    ("Text", &[text::ALL]),
    ("Digests and encodings", &[encodings::ALL]),
    ("Times", &[times::ALL, time_parts::ALL, calendar::ALL]),
    ("Arrays", &[arrays::ALL]),
    ("Structs, maps and JSON", &[objects::ALL, json::ALL]),
    ("Others", &[compare::ALL, sort_key::ALL]),
];

/// The names that other dialects give a function, after its own.
const ALIASES: &[(&str, &[&str])] = &[
    ("ceil", &["ceiling"]),
    ("power", &["pow"]),
    ("trunc", &["truncate"]),
    ("length", &["char_length", "character_length", "len"]),
    ("lower", &["lcase"]),
    ("upper", &["ucase"]),
    ("trim", &["btrim"]),
    ("strpos", &["instr"]),
    ("starts_with", &["startswith"]),
    ("ends_with", &["endswith"]),
    ("string_split", &["split", "str_split", "string_to_array"]),
    ("to_base64", &["base64"]),
    ("from_hex", &["unhex"]),
    ("day", &["dayofmonth"]),
    ("week", &["weekofyear"]),
    ("date_trunc", &["datetrunc"]),
    ("date_diff", &["datediff"]),
    ("timestampdiff", &["date_sub"]),
    ("time_bucket", &["date_bin"]),
    ("cardinality", &["array_length", "json_array_length", "jsonb_array_length"]),
    ("array_append", &["list_append"]),
    ("array_prepend", &["list_prepend"]),
    ("array_concat", &["array_cat", "list_concat"]),
    ("array_contains", &["array_has", "list_contains"]),
    ("array_distinct", &["list_distinct"]),
    ("array_position", &["list_position"]),
    ("array_reverse", &["list_reverse"]),
    ("array_slice", &["list_slice"]),
    ("array_sort", &["list_sort"]),
    ("array_min", &["list_min"]),
    ("array_max", &["list_max"]),
    ("array_to_string", &["array_join"]),
    ("map_from_arrays", &["map"]),
    ("map_keys", &["json_keys"]),
    ("json_extract", &["json_query"]),
    ("json_extract_string", &["json_value"]),
    ("json_object", &["json_build_object", "jsonb_build_object"]),
    ("json_build_array", &["jsonb_build_array"]),
    ("to_json", &["to_jsonb"]),
];

fn all() -> impl Iterator<Item = &'static Function> {
    GROUPS.iter().flat_map(|(_, lists)| lists.iter().copied().flatten())
}

/// Takes a name in lower case, which may be the one that another dialect gives the function.
pub fn named(name: &str) -> Option<&'static Function> {
    let name = ALIASES.iter().find(|(_, others)| others.contains(&name)).map_or(name, |(own, _)| own);
    all().chain([&JOIN]).find(|function| function.name == name)
}

/// What lasts from one call to the next, so that a row needs no allocation.
pub struct Scratch {
    caster: Caster,
    buffer: String,
    last_printed: times::LastPrinted,
    last_zone: Option<(String, TimeZone)>,
    /// The clock is read once for a batch.
    now: Option<Time>,
}

impl Scratch {
    pub fn new(zone: &TimeZone) -> Self {
        Self {
            caster: Caster::new(zone.clone()),
            buffer: String::new(),
            last_printed: Default::default(),
            last_zone: None,
            now: None,
        }
    }
}

/// One row's call. It must append exactly one result, or else fail.
pub struct Call<'a> {
    pub values: &'a [Value<'a>],
    pub results: &'a mut Column,
    pub scratch: &'a mut Scratch,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn give<'v>(&mut self, result: impl Into<Value<'v>>) -> Outcome {
        self.results.push(result.into());
        Ok(())
    }

    /// Gives the text that `write` puts together.
    #[inline]
    fn give_text(&mut self, write: impl FnOnce(&mut String) -> Outcome) -> Outcome {
        self.scratch.buffer.clear();
        write(&mut self.scratch.buffer)?;
        self.results.push(Value::Text(&self.scratch.buffer));
        Ok(())
    }

    /// Gives the array or the object that `write` puts together.
    fn give_json(&mut self, write: impl FnOnce(&mut String) -> Outcome) -> Outcome {
        self.scratch.buffer.clear();
        write(&mut self.scratch.buffer)?;
        require_room(self.scratch.buffer.len())?;
        self.results.push(Value::Json(&self.scratch.buffer));
        Ok(())
    }

    /// An argument that is taken as text, or `default` if it has been left out.
    fn text_or(&self, index: usize, default: &'a str) -> &'a str {
        if index < self.values.len() { self.text(index) } else { default }
    }

    fn whole_or(&self, index: usize, default: i64) -> i64 {
        if index < self.values.len() { self.whole(index) } else { default }
    }

    /// An argument that is taken as text. Empty if it is null.
    #[inline]
    fn text(&self, index: usize) -> &'a str {
        self.values[index].as_text().unwrap_or_default()
    }

    /// An argument that is taken as a number.
    #[inline]
    fn float(&self, index: usize) -> f64 {
        self.values[index].as_f64().unwrap_or(f64::NAN)
    }

    /// An argument that is taken as a number, without its fraction, and at most as far out as 64 bits go.
    #[inline]
    fn whole(&self, index: usize) -> i64 {
        match self.values[index] {
            Value::Whole(whole) if let Ok(small) = i64::try_from(whole) => small,
            _ => self.float(index) as i64,
        }
    }

    fn zone(&self) -> &TimeZone {
        self.scratch.caster.parser.zone()
    }
}

/// Appends to text, unless that would be longer than a record may be.
#[inline]
fn append(text: &mut String, more: &str) -> Outcome {
    require_room(text.len() + more.len())?;
    text.push_str(more);
    Ok(())
}

#[inline]
fn require_room(bytes: usize) -> Outcome {
    if bytes > LONGEST_RECORD { Err(format!("the value would be over {} MiB", LONGEST_RECORD >> 20)) } else { Ok(()) }
}
