//! Values, columns and tables. The host uses these same types.

mod bytes;
mod column;
mod field;
mod packed;
mod table;
mod time;
mod value;

pub(crate) use bytes::append;
pub use column::{Column, ColumnParts, Kind};
pub use field::{Field, FieldType, FieldUse, Wanted};
pub use packed::Packed;
pub(crate) use table::push_row;
pub use table::{Problem, Row, Table};
pub use time::{CivilTime, LocalTime, Time, Zone};
pub use value::{OwnedValue, Value};
