mod keyed;
mod rows;

use std::sync::atomic::AtomicUsize;

pub(crate) use keyed::StatePiece;
pub use keyed::{Key, Keyed, KeyedProcessor};
pub use rows::Rows;
use serde::de::DeserializeOwned;

use crate::{Field, OptionSpec, Result, Row, Table, Time, Wanted, Zone};

/// Turns rows into rows, remembering nothing that must outlive a restart. For state by key, see
/// [`KeyedProcessor`].
///
/// ```
/// use millrace_sdk::{Field, NoOptions, Plan, Processor, Result, Row, Rows, Time, testing};
///
/// struct Fahrenheit;
///
/// impl Processor for Fahrenheit {
///     type Options = NoOptions;
///
///     fn plan(_: &NoOptions) -> Result<Plan> {
///         Ok(Plan::reads([Field::number("celsius")]).adds([Field::number("fahrenheit")]))
///     }
///
///     fn open(_: NoOptions, _fields: &[Field]) -> Result<Self> {
///         Ok(Fahrenheit)
///     }
///
///     fn process(&mut self, row: Row, rows: &mut Rows) -> Result<()> {
///         rows.extend(row, [row.get(0).as_f64().map(|celsius| celsius * 1.8 + 32.0).into()]);
///         Ok(())
///     }
/// }
///
/// millrace_sdk::export_processor!(Fahrenheit);
///
/// let table = testing::table([(Time(0), [100.into()])]);
/// assert_eq!(testing::process::<Fahrenheit>(NoOptions {}, &[], &table).unwrap(), [["212.0"]]);
/// ```
pub trait Processor: Sized + 'static {
    /// A serde struct with a field for each of [`OPTIONS`](Self::OPTIONS).
    type Options: DeserializeOwned;

    /// The options that users can set.
    const OPTIONS: &[OptionSpec] = &[];

    /// Says which fields it reads and which it writes.
    fn plan(options: &Self::Options) -> Result<Plan>;

    /// Starts on rows with these fields: those of the plan in its order, then any others.
    fn open(options: Self::Options, fields: &[Field]) -> Result<Self>;

    /// Emits none or more rows for a row. An error makes it a bad record, without output.
    fn process(&mut self, row: Row<'_>, rows: &mut Rows) -> Result<()>;

    /// Takes a whole table. Replace this to work a column at a time. An error fails the job.
    fn process_table(&mut self, input: &Input, rows: &mut Rows) -> Result<()> {
        for row in input.table.rows() {
            rows.attempt(row, |rows| self.process(row, rows));
        }
        Ok(())
    }

    /// Learns that no more rows will come below `watermark`, which is [`Time::END`] at the end.
    /// Returns the same promise for its own output.
    fn advance(&mut self, watermark: Time, _rows: &mut Rows) -> Result<Time> {
        Ok(watermark)
    }

    #[doc(hidden)]
    const KEYED: bool = false;

    #[doc(hidden)]
    const IN_TIME_ORDER: bool = false;

    #[doc(hidden)]
    fn save(&mut self) -> Result<Vec<StatePiece>> {
        Ok(Vec::new())
    }

    #[doc(hidden)]
    fn restore(&mut self, _group: u64, _piece: &[u8]) -> Result<()> {
        Err("this processor keeps no state".into())
    }
}

/// A batch of rows for a processor, a function or a sink.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Input {
    /// The rows.
    pub table: Table,
    /// The job's zone.
    pub zone: Zone,
    pub(crate) groups: Vec<u64>,
    /// How many of the rows a sink has taken, in this try and those before it.
    pub(crate) written: AtomicUsize,
}

impl Input {
    pub(crate) fn new(table: Table, zone: Zone) -> Self {
        Self { table, zone, ..Self::default() }
    }
}

/// The fields that a processor reads and writes.
#[derive(Clone, Debug)]
pub struct Plan {
    pub(crate) reads: Wanted,
    pub(crate) writes: Vec<Field>,
    pub(crate) extends: bool,
}

impl Plan {
    /// Reads these fields, and passes rows on with [`Rows::extend`], as a filter does.
    pub fn reads(fields: impl IntoIterator<Item = Field>) -> Self {
        Self {
            reads: Wanted { fields: fields.into_iter().collect(), all: false, may_lack: false },
            writes: Vec::new(),
            extends: true,
        }
    }

    /// Reads every other field as well.
    pub fn and_all_others(mut self) -> Self {
        self.reads.all = true;
        self
    }

    /// Adds these fields to the rows that it passes on with [`Rows::extend`].
    pub fn adds(self, fields: impl IntoIterator<Item = Field>) -> Self {
        Self { writes: fields.into_iter().collect(), extends: true, ..self }
    }

    /// Makes new rows, of just these fields, with [`Rows::push`].
    pub fn emits(self, fields: impl IntoIterator<Item = Field>) -> Self {
        Self { writes: fields.into_iter().collect(), extends: false, ..self }
    }
}
