//! `host plugins` and `host inspect`.

use std::path::Path;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use millrace_checkpoint::stored::{Manifest, size_of_state};
use millrace_checkpoint::{Checkpoint, read_checkpoint};
use millrace_connector::file::FileSink;
use millrace_connector::{SplitKind, Target};
use millrace_console::{count, printable};
use millrace_data::{FieldType, Signature, Time, Value};
use millrace_plugin::{Code, Limits, Plugin, Role, bundled};
use millrace_remote::s3;

use super::{Mistake, print};

fn load(origin: &str) -> Result<Plugin> {
    Plugin::load(&Code::read(origin)?, Limits::DEFAULT)
}

pub fn list() -> Result<()> {
    for (name, _) in bundled() {
        load(name)?
            .roles
            .iter()
            .try_for_each(|(role, about)| print(&format!("{name:<13} {:<10} {}\n", role.to_string(), about.summary)))?;
    }
    Ok(())
}

pub fn describe(subject: &str) -> Result<()> {
    let is_folder = s3::is_address(subject) || Path::new(subject).is_dir() && !Code::is_bundled(subject);
    let lines = if is_folder { of_checkpoint(subject.as_ref())? } else { of_plugin(&load(subject).map_err(Mistake)?) };
    print(&printable(&(lines.join("\n") + "\n")))
}

fn of_plugin(plugin: &Plugin) -> Vec<String> {
    let mut lines = Vec::new();
    for (role, about) in &plugin.roles {
        lines.push(format!("{} {}, {role}: {}", about.name, about.version, about.summary));
        lines.extend((!about.record_type.is_empty()).then(|| format!("  records: {}", about.record_type)));
        lines.extend(about.abilities.iter().map(|ability| format!("  ability: {}", ability.name())));
        let signature = match role {
            Role::Function => plugin.function.as_ref(),
            Role::Aggregate => plugin.aggregate.as_ref().map(|declared| &declared.signature),
            _ => None,
        };
        if let Some(Signature { parameters, gives }) = signature {
            let parameters = Vec::from_iter(parameters.iter().map(ToString::to_string)).join(", ");
            lines.push(format!("  call: {}({parameters}) gives {gives}", about.callable_name()));
        }
        lines.push(if about.options.is_empty() { "  options: none" } else { "  options:" }.into());
        for option in &about.options {
            let default = option.default.as_ref().map_or(String::new(), |default| format!(" [default: {default}]"));
            let repeats = if option.is_repeatable { "; repeatable" } else { "" };
            lines.push(format!("    {:<12} {:<14} {}{repeats}{default}", option.name, option.type_name(), option.help));
        }
    }
    lines.push(format!("interface: millrace:plugin@{}", plugin.interface));
    lines.push("imports, which reach nothing without a grant:".into());
    lines.extend(plugin.imports.iter().map(|import| format!("  {import}")));
    lines
}

fn of_checkpoint(folder: &Path) -> Result<Vec<String>> {
    let mut job = Vec::new();
    let (format, saved, state_size) = match read_checkpoint(folder)?
        .with_context(|| format!("there is no checkpoint in {}", folder.display()))?
    {
        Checkpoint::Format1(snapshot) => {
            job.extend(snapshot.identity.iter().map(|(aspect, value)| format!("  {aspect}: {value}")));
            // Its state is in the one file.
            (1, snapshot.manifest(&[])?, folder.join("checkpoint").metadata()?.len())
        }
        Checkpoint::Manifest(manifest) => {
            for step in manifest.job.steps.iter().map(millrace_plan::with_settings) {
                job.push(format!("step {}", step.name));
                job.extend(
                    step.settings.iter().map(|setting| format!("  {}: {}", setting.name, setting.values.join(", "))),
                );
                let columns =
                    manifest.reads.iter().filter(|read| read.step == step.name).flat_map(|read| &read.columns);
                let columns =
                    Vec::from_iter(columns.map(|column| format!("{} {}", column.name, FieldType::from(&column.ty))));
                job.extend((!columns.is_empty()).then(|| format!("  columns: {}", columns.join(", "))));
                job.extend(state_of_step(&manifest, &step.name));
            }
            let size = size_of_state(manifest.state_blobs());
            (manifest.format, manifest, size)
        }
    };
    let (taken, state) = (Value::Time(Time(saved.taken)), if saved.is_finished { "finished" } else { "unfinished" });
    let mut lines = vec![format!("checkpoint {}, format {format}, taken at {taken}, {state}", saved.number)];
    lines.extend(job);
    lines.push(format!("{} read, {} written", count(saved.counts.records, "record"), count(saved.counts.rows, "row")));
    lines.push(format!("state: {}", ByteSize(if saved.is_finished { 0 } else { state_size })));
    if saved.pause > 0 && !saved.is_finished {
        let pause = saved.pause as f64 / 1000.0;
        lines.push(format!(
            "this checkpoint wrote {} of that, and stopped the input for {pause:.1} ms",
            ByteSize(saved.written)
        ));
    }
    lines.extend(splits_and_outputs(&saved));
    Ok(lines)
}

fn state_of_step(saved: &Manifest, step: &str) -> Option<String> {
    let blobs = saved.operators.iter().filter(|operator| operator.step() == step).flat_map(|operator| &operator.blobs);
    let (runs, others): (Vec<_>, Vec<_>) = blobs.partition(|blob| blob.run.is_some());
    let [on_disk, in_memory] = [runs, others].map(size_of_state).map(ByteSize);
    (on_disk.0 + in_memory.0 > 0).then(|| format!("  holds: {in_memory} from memory, {on_disk} in runs on disk"))
}

fn splits_and_outputs(saved: &Manifest) -> Vec<String> {
    let mut lines = Vec::new();
    for split in &saved.splits {
        let progress = match Time(split.watermark) {
            _ if split.is_done => "done".into(),
            Time::START => "no watermark".into(),
            watermark => format!("watermark {}", Value::Time(watermark)),
        };
        lines.push(format!("split {}: {progress}", SplitKind::load(&split.kind).0.name()));
    }
    for output in &saved.outputs {
        if Target::is_plugin(&output.address) {
            lines.push(format!("output {}", output.address));
            continue;
        }
        if let Some(spool) = &output.spool {
            let waiting = ByteSize(spool.runs.iter().map(|run| run.blob.length - run.offset).sum());
            lines.push(format!("output {}: {waiting} of rows in the checkpoint", output.address));
        }
        for file in &output.files {
            let path = FileSink::at(&output.address).part(file.part);
            lines.push(format!("output {}: {}", path.display(), count(file.length, "byte")));
        }
    }
    lines
}
