//! Tries the roles that take the sample's first records, or their events.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use millrace_connector::{Chunk, Format, Next, ReaderContext, Records, Split, SplitKind};
use millrace_console::count;
use millrace_data::{Column, Field, Packed, Table};
use millrace_operator::Extract;
use millrace_plan::{Operation, Plan};
use millrace_plugin::{Configured, Extractor, Formatter, PluginRegistry, Role, StepOptions};

use super::{SHOWN, aggregate, check, processor, say, sink};

const RECORDS: usize = 1000;

pub struct Trial<'a> {
    pub plan: &'a Plan,
    table_format: Configured,
}

pub fn test(subject: &str, plan: &Plan, split: &Split, registry: &mut PluginRegistry) -> Result<()> {
    let trial =
        Trial { plan, table_format: registry.configure("table-format", Role::Formatter, &StepOptions::default())? };
    let read = &plan.reads[0].extract;
    let mut extract = Extract::new(read, true);
    let mut chunk = trial.sample(split, &mut extract.extractor)?;
    let extractor = read.extractor.as_ref().filter(|extractor| extractor.plugin.origin == subject);
    let is_extractor = extractor.is_some();
    let is_steady = !is_extractor || trial.extracts_alone(&mut chunk)?;
    let mut extracted = extract.events(read, (split.id, None), chunk, &plan.input_types(0), None)?;
    extracted.carry_year(read, &mut None);
    let (table, records) = (extracted.batch.table, count(extracted.chunk.records.len() as u64, "record"));
    if let Some(extractor) = extractor {
        let (events, bad) = (count(table.len() as u64, "event"), extracted.problems.len());
        say(&format!("extractor `{}`: {records}, {events}, {bad} bad, {} skipped", extractor.name, extracted.skipped))?;
        trial.show(&read.schema, &table)?;
    }
    for (&record, problem) in extracted.problems.iter().take(SHOWN) {
        let (unit, position) = extracted.chunk.locate(record as usize);
        say(&format!("  bad: {unit} {position}: {problem}"))?;
    }
    anyhow::ensure!(!table.is_empty(), "none of the sample's {records} gave an event");
    if is_extractor {
        check(is_steady, "a record gives the same events in any batch and any order")?;
    }
    let mut is_tried = is_extractor;
    let first_processor = plan.vertices.iter().find_map(|vertex| match &vertex.operation {
        Operation::Process(process) => Some(process),
        _ => None,
    });
    if let Some(process) = first_processor.filter(|process| process.plugin.plugin.origin == subject) {
        processor::test(&trial, process, &table)?;
        is_tried = true;
    }
    // The others are tried on the events as they were read, so they can be only if nothing comes between.
    if let Some(window) = plan.windows().next().filter(|_| first_processor.is_none()) {
        return aggregate::test(window, &table);
    }
    let shared_format = plan.vertices.iter().find_map(|vertex| match &vertex.operation {
        Operation::Format { format, .. } => Some(&**format),
        _ => None,
    });
    match shared_format.unwrap_or(&plan.outputs[0].format) {
        Format::Plugin { formatter, .. } if formatter.plugin.origin == subject => {
            trial.formatter(formatter, &read.schema, &table)
        }
        Format::Rows(_) => {
            let plugin = registry.configure(subject, Role::Sink, &StepOptions::default())?;
            sink::test(&plugin, &read.schema, &table, &plan.zone)
        }
        _ if is_tried || registry.load(subject)?.roles.contains_key(&Role::Source) => Ok(()),
        _ => bail!("it was not tried: a function or an aggregate must be given plain fields of the sample"),
    }
}

pub fn texts(columns: &[Column], row: usize) -> Vec<String> {
    columns.iter().map(|column| format!("{:?}", column.get(row))).collect()
}

impl Trial<'_> {
    fn sample(&self, split: &Split, extractor: &mut Extractor) -> Result<Chunk> {
        if let SplitKind::Kafka(_) = split.kind {
            bail!("a topic is no sample; save some of its messages in a file for --input");
        }
        let (read, name) = (&self.plan.reads[0], split.kind.name());
        let context = ReaderContext {
            is_new: false,
            range_test: None,
            id: split.id,
            position: None,
            is_text: read.extract.is_text,
            sample: read.sample.clone(),
            waker: Arc::new(|| {}),
            accepts_loss: false,
        };
        let mut reader = self.plan.source_of(split).reader(&split.kind, context)?;
        let polled = reader.poll(extractor, RECORDS)?;
        let chunk = polled.chunk.with_context(|| format!("{name} has no records"))?;
        let is_file = split.kind.location().is_some();
        if is_file && polled.next == Next::More && reader.poll(extractor, 1).is_ok_and(|more| more.chunk.is_some()) {
            say(&format!("trying only the first {} of {name}", count(chunk.records.len() as u64, "record")))?;
        }
        Ok(chunk)
    }

    pub fn show(&self, schema: &[Field], table: &Table) -> Result<()> {
        let first = table.take(&Vec::from_iter(0..table.len().min(SHOWN) as u32));
        let bytes = Formatter::open(&self.table_format, schema, false)?.write(first, &self.plan.zone)?.into_bytes();
        String::from_utf8_lossy(&bytes).lines().try_for_each(|line| say(&format!("  {line}")))
    }

    /// Whether one batch gives what its records give singly, last first, on another instance.
    fn extracts_alone(&self, chunk: &mut Chunk) -> Result<bool> {
        let [mut first, mut second] = [(); 2].map(|()| self.plan.reads[0].extract.new_extractor());
        let Records::Raw(records) = &mut chunk.records else { return Ok(true) };
        let all = first.extract(&chunk.head, records, true)?;
        let mut singly = Vec::new();
        for record in (0..records.len()).rev() {
            let one = second.extract(&chunk.head, &mut Packed::from_iter([records.get(record)]), true)?;
            singly.extend((0..one.rows).rev().map(|row| texts(&one.columns, row)));
        }
        Ok((0..all.rows).rev().map(|row| texts(&all.columns, row)).eq(singly))
    }

    fn formatter(&self, plugin: &Configured, schema: &[Field], table: &Table) -> Result<()> {
        let format = |size: usize| {
            let (mut formatter, mut bytes) = (Formatter::open(plugin, schema, false)?, Vec::new());
            for rows in Vec::from_iter(0..table.len() as u32).chunks(size) {
                bytes.extend(formatter.write(table.take(rows), &self.plan.zone)?.into_bytes());
            }
            bytes.extend(formatter.finish()?);
            anyhow::Ok(bytes)
        };
        let whole = format(table.len())?;
        say(&format!(
            "formatter `{}`: {}, {}",
            plugin.name,
            count(table.len() as u64, "row"),
            count(whole.len() as u64, "byte")
        ))?;
        String::from_utf8_lossy(&whole).lines().take(SHOWN).try_for_each(|line| say(&format!("  {line}")))?;
        if plugin.is_stateless() {
            let mut apart = Formatter::open(plugin, schema, false)?.finish()?;
            for row in 0..table.len() as u32 {
                apart.extend(
                    Formatter::open(plugin, schema, true)?.write(table.take(&[row]), &self.plan.zone)?.into_bytes(),
                );
            }
            check(apart == whole, "a stateless formatter gives the same bytes with another instance for each row")?;
        }
        // A formatter that aligns its columns pads by what it has seen so far.
        let unpadded = |bytes: Vec<u8>| Vec::from_iter(bytes.into_iter().filter(|&byte| byte != b' '));
        check(unpadded(format(1)?) == unpadded(whole), "any batch size gives the same bytes, padding aside")
    }
}
