//! Values, columns and tables. The host uses these same types.

mod bytes;
mod column;
mod decimal;
mod field;
pub mod nested_order;
mod packed;
mod table;
mod time;
mod types;
mod value;

pub(crate) use bytes::append;
pub use column::{Column, ColumnParts, Kind, Words};
pub use decimal::Decimal;
pub use field::{Field, FieldUse, Wanted};
pub use packed::Packed;
pub(crate) use table::push_row;
pub use table::{Problem, Row, Table};
pub use time::{CivilTime, Date, LocalTime, PreciseTime, Time, TimeOfDay, Zone};
pub use types::FieldType;
pub(crate) use value::quick_spelling;
pub use value::{OwnedValue, Value};
