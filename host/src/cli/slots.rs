//! `host slots`.

use anyhow::Result;
use bytesize::ByteSize;
use millrace_connector::postgres::{Database, POSTGRES, Slot};
use millrace_console as console;

use super::Mistake;

#[derive(clap::Args)]
pub struct Arguments {
    /// As a job's input names it: postgres://USER@HOST/DATABASE?table=NAME
    table: String,

    /// Drop this slot, so that the server lets go of its log; its job can then no longer resume
    #[arg(long, value_name = "SLOT")]
    drop: Option<String>,
}

pub fn run(Arguments { table, drop }: Arguments) -> Result<()> {
    let table = Database::parse(&table).map_err(Mistake)?;
    if let Some(name) = drop {
        return POSTGRES.driver()?.drop_slot(&table, &name).map(|()| console::line(&format!("dropped {name}")));
    }
    let line = |Slot { name, is_in_use, held_bytes }: Slot| {
        let held =
            held_bytes.map_or("has lost its log".into(), |bytes| format!("holds back {} of log", ByteSize(bytes)));
        format!("{name}  {}  {held}\n", if is_in_use { "in use" } else { "idle  " })
    };
    let slots = POSTGRES.driver()?.slots(&table)?;
    if slots.is_empty() {
        console::line(&format!("{table} has no slots"));
    }
    super::print(&String::from_iter(slots.into_iter().map(line)))
}
