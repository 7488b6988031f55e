//! The contract of a sink: it takes the calls that a crash leads to. What it has delivered, only its user can see.

use anyhow::{Context, Result};
use millrace_console::count;
use millrace_data::time::TimeZone;
use millrace_data::{Field, Table};
use millrace_plugin::{Configured, SinkInstance};
use millrace_remote::Failure;

use super::say;

fn expect<T>(promise: &str, calls: impl FnOnce() -> Result<T, Failure>) -> Result<T> {
    let broken = || format!("the plugin breaks its contract, which is that {promise}");
    let answer = calls().map_err(anyhow::Error::from).with_context(broken)?;
    say(&format!("ok: {promise}")).map(|()| answer)
}

pub fn test(plugin: &Configured, schema: &[Field], table: &Table, zone: &TimeZone) -> Result<()> {
    let open = || SinkInstance::open(plugin, schema);
    let mut sink = open()?;
    sink.abort()?;
    sink.write(table.clone(), zone)?;
    let transaction = sink.prepare()?;
    say(&format!("sink `{}`: {} prepared", plugin.name, count(table.len() as u64, "row")))?;
    drop(sink);

    let mut sink = expect("a new instance commits what another prepared", || {
        open().and_then(|mut sink| sink.commit(&transaction).map(|()| sink))
    })?;
    expect("a transaction may be committed again", || sink.commit(&transaction))?;
    expect("it aborts what was prepared and never committed", || {
        sink.abort()?;
        sink.write(table.clone(), zone)?;
        sink.prepare()?;
        drop(sink);
        open()?.abort()
    })?;
    say("look at the destination: it has each row once if the sink delivers exactly once, and else twice")
}
