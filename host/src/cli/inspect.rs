//! `host plugins` and `host inspect`.

use std::path::Path;

use anyhow::{Context, Result};

use super::{Mistake, print};
use crate::checkpoint::{self, Piece};
use crate::console::{count, printable};
use crate::plugin::{BUNDLED, Code, Limits, Plugin};
use crate::table::{Time, Value};

fn load(origin: &str) -> Result<Plugin> {
    Plugin::load(&Code::read(origin)?, Limits::DEFAULT)
}

pub fn list() -> Result<()> {
    for (name, _) in BUNDLED {
        load(name)?
            .roles
            .iter()
            .try_for_each(|(role, about)| print(&format!("{name:<13} {:<10} {}\n", role.to_string(), about.summary)))?;
    }
    Ok(())
}

pub fn describe(subject: &str) -> Result<()> {
    let is_folder = Path::new(subject).is_dir() && !Code::is_bundled(subject);
    let lines = if is_folder { of_checkpoint(subject.as_ref())? } else { of_plugin(&load(subject).map_err(Mistake)?) };
    print(&printable(&(lines.join("\n") + "\n")))
}

fn of_plugin(plugin: &Plugin) -> Vec<String> {
    let mut lines = Vec::new();
    for (role, about) in &plugin.roles {
        lines.push(format!("{} {}, {role}: {}", about.name, about.version, about.summary));
        lines.extend((!about.record_type.is_empty()).then(|| format!("  records: {}", about.record_type)));
        lines.push(if about.options.is_empty() { "  options: none" } else { "  options:" }.into());
        for option in &about.options {
            let default = option.default.as_ref().map_or(String::new(), |default| format!(" [default: {default}]"));
            lines.push(format!("    {:<12} {:<14} {}{default}", option.name, option.type_name(), option.help));
        }
    }
    lines.push(format!("interface: millrace:plugin@{}", plugin.interface));
    lines.push("imports, which reach nothing without a grant:".into());
    lines.extend(plugin.imports.iter().map(|import| format!("  {import}")));
    lines
}

fn of_checkpoint(folder: &Path) -> Result<Vec<String>> {
    let saved = checkpoint::read(folder)?.with_context(|| format!("there is no checkpoint in {}", folder.display()))?;
    let state = if saved.is_finished { "finished" } else { "unfinished" };
    let mut lines = vec![format!(
        "checkpoint {}, format {}, taken at {}, {state}",
        saved.number,
        checkpoint::VERSION,
        Value::Time(saved.taken)
    )];
    lines.extend(saved.identity.iter().map(|(aspect, value)| format!("  {aspect}: {value}")));
    lines.push(format!("{} read, {} written", count(saved.counts.records, "record"), count(saved.counts.rows, "row")));
    let size = |(.., piece): &(_, _, Piece)| bincode::serialized_size(piece).unwrap_or_default();
    lines.push(format!("state: {}", bytesize::ByteSize(saved.pieces.iter().map(size).sum())));
    lines.extend(saved.splits.iter().map(|split| match split.watermark {
        _ if split.is_done => format!("split {}: done", split.split.name()),
        Time::START => format!("split {}: no watermark", split.split.name()),
        watermark => format!("split {}: watermark {}", split.split.name(), Value::Time(watermark)),
    }));
    lines.extend(
        saved
            .outputs
            .iter()
            .map(|(path, written)| format!("output {}: {}", path.display(), count(written.length, "byte"))),
    );
    Ok(lines)
}
