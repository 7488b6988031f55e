//! Whether the job has taken only a part of a database's snapshots or of one of its transactions.

use millrace_connector::postgres::LogPosition;
use millrace_connector::{Position, SplitProgress};
use millrace_plan::Plan;

struct FollowedTable {
    read: usize,
    /// The tables of one database have the same, and their positions can be compared.
    log: String,
    position: LogPosition,
}

#[derive(Default)]
pub struct Transactions {
    tables: Vec<FollowedTable>,
    has_closed: bool,
}

impl Transactions {
    pub fn new(plan: &Plan, splits: &[SplitProgress]) -> Self {
        let table = |SplitProgress { split, position, .. }: &SplitProgress| {
            let log = plan.source_of(split).followed_log()?;
            let position = if let Some(Position::Database(own)) = position { *own } else { LogPosition::default() };
            Some(FollowedTable { read: split.read, log, position })
        };
        Self { tables: splits.iter().filter_map(table).collect(), has_closed: false }
    }

    /// Takes the position after a reading step's chunk.
    pub fn note(&mut self, read: usize, position: LogPosition) {
        let was_open = self.is_open(read);
        self.tables.iter_mut().filter(|table| table.read == read).for_each(|table| table.position = position);
        self.has_closed |= was_open && !self.is_open(read);
    }

    pub fn is_open(&self, read: usize) -> bool {
        let Some(own) = self.tables.iter().find(|table| table.read == read) else { return false };
        let positions = || self.tables.iter().filter(|table| table.log == own.log).map(|table| table.position);
        let given = positions().map(|position| position.given).max();
        positions().any(|position| position.is_in_transaction() || position.after < given)
    }

    /// Whether one has become whole since this was last asked. The round should then end, before the next begins.
    pub fn take_has_closed(&mut self) -> bool {
        std::mem::take(&mut self.has_closed)
    }
}
