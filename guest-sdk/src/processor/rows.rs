use crate::data::push_row;
use crate::{Column, Plan, Problem, Result, Row, Table, Time, Value};

/// Collects a processor's output.
#[derive(Debug)]
pub struct Rows {
    pub(crate) table: Table,
    pub(crate) origins: Vec<u32>,
    pub(crate) problems: Vec<Problem>,
    extends: bool,
    /// The input row being processed, if there is one.
    current: Option<u32>,
}

impl Rows {
    pub(crate) fn new(plan: &Plan) -> Self {
        let table = Table::new(plan.writes.len());
        Self { table, origins: Vec::new(), problems: Vec::new(), extends: plan.extends, current: None }
    }

    /// Passes a row on, with a value for each field in [`Plan::adds`].
    #[inline]
    pub fn extend<'a>(&mut self, row: Row<'_>, values: impl IntoIterator<Item = Value<'a>>) {
        assert!(self.extends, "a plan with `emits` makes its rows with `push`");
        self.origins.push(row.index() as u32);
        push_row(&mut self.table.columns, values);
    }

    /// Passes on the rows at these indexes, with a column for each field in [`Plan::adds`].
    pub fn extend_all(&mut self, indexes: &[u32], columns: &[Column]) {
        assert!(self.extends, "a plan with `emits` makes its rows with `push`");
        self.origins.extend_from_slice(indexes);
        self.table.columns.iter_mut().zip(columns).for_each(|(column, more)| column.append(more));
    }

    /// Makes a new row, with a value for each field in [`Plan::emits`].
    #[inline]
    pub fn push<'a>(&mut self, time: Time, values: impl IntoIterator<Item = Value<'a>>) {
        assert!(!self.extends, "a plan without `emits` passes its rows on with `extend`");
        self.origins.extend(self.current);
        self.table.push(time, values);
    }

    /// Reports the input row at `index` as a bad record.
    pub fn reject(&mut self, index: usize, message: impl Into<String>) {
        self.problems.push(Problem { index: index as u32, message: message.into() });
    }

    /// Keeps what `process` emits for a row, unless it fails.
    #[inline]
    pub(crate) fn attempt(&mut self, row: Row<'_>, process: impl FnOnce(&mut Self) -> Result<()>) {
        let before = self.len();
        self.current = Some(row.index() as u32);
        if let Err(error) = process(self) {
            self.origins.truncate(before);
            self.table.times.truncate(before);
            self.table.columns.iter_mut().for_each(|column| column.truncate(before));
            self.reject(row.index(), error.to_string());
        }
        self.current = None;
    }

    pub(crate) fn len(&self) -> usize {
        self.origins.len().max(self.table.len())
    }
}
