//! The order of results: by time, then by rank or key.

use millrace_data::{Batch, Table, as_group_key};

use super::{RowOrder, SortKey};

#[derive(Clone, Debug, Default)]
pub struct Order {
    pub keys: Vec<usize>,
    pub top: Option<Top>,
}

/// For each time, keeps only the `limit` rows that are highest in a column.
#[derive(Clone, Copy, Debug)]
pub struct Top {
    pub limit: usize,
    pub column: usize,
}

impl Order {
    /// The rows to keep, in order.
    pub fn rows(&self, table: &Table) -> Vec<u32> {
        let mut sorted_by = Table { times: table.times.clone(), columns: Vec::new() };
        let mut order = RowOrder { time_leads: true, ..RowOrder::default() };
        let mut add_key = |column, is_descending| {
            order.keys.push(SortKey { field: order.keys.len(), is_descending, nulls_come_first: !is_descending });
            sorted_by.columns.push(column);
        };
        if let Some(top) = self.top {
            add_key(table.columns[top.column].clone(), true);
        }
        for column in self.keys.iter().map(|&key| &table.columns[key]) {
            // A window has already broken a top's ties by its keys as it holds them, and the two must agree.
            add_key(if self.top.is_some() { as_group_key(column).into_owned() } else { column.clone() }, false);
        }

        let mut rows = Vec::from_iter(0..table.len() as u32);
        order.sort(&order.sortable(Batch::of(sorted_by)), &mut rows);
        let Some(Top { limit, .. }) = self.top else { return rows };
        let windows = rows.chunk_by(|&one, &next| table.times[one as usize] == table.times[next as usize]);
        windows.flat_map(|window| window.iter().take(limit)).copied().collect()
    }
}
