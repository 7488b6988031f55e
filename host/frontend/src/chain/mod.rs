//! The operations of one step after its reading, each fed by the one before.

mod aggregate;
mod join;

use anyhow::{Context, Result, ensure};
use millrace_connector::kafka::{self, Publication};
use millrace_connector::{ARROW, PARQUET, SCHEMA_FORMATS, Target};

use millrace_plan::logical::{
    NewWatermark, Node, Operation, Ordered, OrderedTask, Process, Processor, Rename, Retime, Routing, Write,
};
use millrace_plugin::{self as plugin, Code, Configured};

use super::builder::Builder;
use super::input;
use super::sql::{self, Catalog};
use super::step::NamedStep;

pub struct Chain<'c, 'a> {
    pub catalog: &'c mut dyn Catalog<'a>,
    pub named: &'c NamedStep,
    /// The index of the step.
    pub step: usize,
    /// The nodes that feed the next one.
    pub last: Vec<usize>,
    pub keys: Option<Vec<String>>,
    /// The last of its own nodes, which nothing else takes from yet.
    pub newest: Option<usize>,
}

impl<'a> Chain<'_, 'a> {
    fn builder(&mut self) -> &mut Builder<'a> {
        self.catalog.builder()
    }

    fn add(&mut self, key: &str, operation: Operation) -> Result<()> {
        self.add_with(key, Vec::new(), operation)
    }

    /// `ports` are those after the first.
    fn add_with(&mut self, key: &str, mut ports: Vec<Vec<usize>>, operation: Operation) -> Result<()> {
        ports.insert(0, std::mem::take(&mut self.last));
        let node = Node { keys: self.keys.clone(), ..Node::new(self.step, key, ports, operation) };
        let node = self.builder().add(node)?;
        self.last = vec![node];
        self.newest = Some(node);
        Ok(())
    }

    /// What a step that reads does as it reads.
    pub fn unnest_and_retime(&mut self) -> Result<()> {
        let (named, step) = (self.named, &self.named.step);
        if let Some(unnest) = input::unnest(named) {
            self.add("unnest", Operation::Unnest(unnest))?;
        }
        let Some(field) = step.time.clone() else { return Ok(()) };
        let watermark = NewWatermark::Lagging(input::lag(named)?);
        self.add(
            "time",
            Operation::Retime(Retime {
                field,
                keeps_type: false,
                formats: step.time_format.clone(),
                drops_nulls: false,
                watermark,
            }),
        )
    }

    /// All that follows, but the output. `joined` has the nodes of the step that it joins with.
    pub fn transform(&mut self, processors: Vec<Configured>, joined: Vec<usize>) -> Result<()> {
        let step = &self.named.step;
        self.dedup()?;
        let makes_key = |binding: &String| {
            step.on.iter().any(|on| Some(join::key_fields(on)[0]) == binding.split('=').next().map(str::trim))
        };
        let (early_lets, lets) = step.lets.split_at(step.lets.iter().rposition(makes_key).map_or(0, |last| last + 1));
        self.expressions("let", "let", early_lets)?;
        if let Some(file) = &step.lookup {
            self.lookup(file)?;
        }
        if let Some(keys) = &step.join {
            self.join(keys, joined)?;
        }
        let mut routing = step.routing;
        for plugin in processors {
            self.plugin(&plugin, routing.take())?;
        }
        self.expressions("let", "let", lets)?;
        self.expressions("where", "where", &step.wheres)?;
        if step.reduces() {
            self.aggregate()?;
        }
        self.expressions("let-result", "let", &step.let_result)?;
        self.expressions("having", "where", &step.having)?;
        if let Some(limit) = step.top {
            self.add("top", Operation::Top(limit.get()))?;
        }
        self.select()
    }

    fn dedup(&mut self) -> Result<()> {
        let step = &self.named.step;
        if step.dedup.is_empty() {
            return Ok(());
        }
        let task = OrderedTask::Dedup { span: step.dedup_for, passes_nulls: true };
        let ordered = Ordered {
            partition: step.dedup.clone(),
            time_leads: true,
            is_by_time: false,
            sort: Vec::new(),
            latest_first: false,
            has_no_watermark: false,
            top: None,
            highest_rank: None,
            is_for_one_time: false,
            task,
        };
        self.add("dedup", Operation::Ordered(ordered))
    }

    fn select(&mut self) -> Result<()> {
        let names = &self.named.step.select;
        if names.is_empty() {
            return Ok(());
        }
        if let Some(keys) = &mut self.keys {
            keys.retain(|key| names.contains(key));
        }
        self.add(
            "select",
            Operation::Select(names.iter().map(|name| Rename { source: name.clone(), name: name.clone() }).collect()),
        )
    }

    fn plugin(&mut self, plugin: &Configured, routing: Option<Routing>) -> Result<()> {
        let needs = plugin::Processor::plan(plugin).with_context(|| self.named.at("plugin"))?;
        let keeps_keys_together = matches!(routing, None | Some(Routing::Partitioned | Routing::AllToOne));
        ensure!(
            !needs.keyed || keeps_keys_together,
            "{}: `{}` keeps state by key, so it needs `partitioned` or `all-to-one`",
            self.named.at("routing"),
            plugin.name
        );
        let (makes_new_rows, uses_keys) = (needs.adds.is_none(), needs.keyed || routing == Some(Routing::Partitioned));
        let processor = Processor::Plugin(plugin.plugin.origin.clone());
        self.add("plugin", Operation::Process(Process { processor, needs, routing, is_optional: false }))?;
        // New rows have their own keys, unless this step names some for what follows.
        if makes_new_rows && (self.named.step.key.is_none() || uses_keys) {
            self.keys = None;
        }
        Ok(())
    }

    fn expressions(&mut self, key: &str, option: &str, texts: &[String]) -> Result<()> {
        for text in texts {
            let named_part = if option == "let" { text.find('=').map_or(0, |at| at + 1) } else { 0 };
            let (binding, written) = text.split_at(named_part);
            let name = binding.strip_suffix('=').map(str::trim).filter(|name| !name.is_empty());
            let expression = sql::OfStep { step: self.step, at: self.named.at(key), name, written };
            match sql::with_calls_planned(self.catalog, &self.last, expression)? {
                None => self.expression(key, option, text)?,
                Some(rewritten) => {
                    self.last = rewritten.nodes;
                    self.newest = None;
                    if let Some(rest) = rewritten.text {
                        self.expression(key, option, &format!("{binding}{rest}"))?;
                    }
                    self.add(key, Operation::Drop(rewritten.added))?;
                }
            }
        }
        Ok(())
    }

    fn expression(&mut self, key: &str, option: &str, text: &str) -> Result<()> {
        let at = self.named.at(key);
        let computation = self.builder().computation((key, at), option == "let", text)?;
        let newest = self.newest;
        match self.builder().extend_chain(newest, computation) {
            Some(first) => self.add(key, Operation::Compute(vec![first])),
            None => Ok(()),
        }
    }

    pub fn deliver(&mut self, sink: Configured) -> Result<()> {
        let target = Target::Plugin { step: self.named.name().into(), name: sink.name };
        let write = Write {
            plugin: Some(sink.plugin.origin.clone()),
            target,
            overwrite: false,
            primary_key: self.output_key(),
            changes: self.named.step.changes,
            kafka: Publication::default(),
        };
        self.add("output", Operation::Write(write))
    }

    /// In a step that reads changes, the primary key is that of its input.
    fn output_key(&self) -> Vec<String> {
        let step = &self.named.step;
        if step.input_changes.is_some() { Vec::new() } else { step.primary_key.clone() }
    }

    fn publication(&mut self) -> Result<Publication> {
        let (named, step) = (self.named, &self.named.step);
        let has_checkpoints = self.builder().job.options.checkpoint.is_some();
        ensure!(
            has_checkpoints || !step.kafka_exactly_once,
            "{}: it needs --checkpoint",
            named.at("kafka-exactly-once")
        );
        let is_topic = step.output.as_deref().is_some_and(kafka::is_address);
        let variables = &mut self.builder().files.variables;
        let headers = step.header.iter().filter(|_| is_topic).map(|header| variables.fill_text(header));
        let headers = headers.collect::<Result<_>>().with_context(|| named.at("header"))?;
        Ok(Publication {
            properties: step.kafka_config.clone().map(Into::into),
            is_exactly_once: step.kafka_exactly_once,
            has_tombstones: false,
            headers,
            timestamp: step.kafka_timestamp.clone(),
            registry: step.output_registry(),
            schema_id: named.schema_id,
        })
    }

    pub fn write(&mut self, formatter: Option<String>) -> Result<()> {
        let (named, step) = (self.named, &self.named.step);
        let (address, at) = (step.output.as_deref().unwrap_or("-"), || named.at("output"));
        let format = match (&formatter, &step.format) {
            (Some(_), _) => None,
            (None, Some(format)) => Some(format.as_str()),
            (None, None) => Some(Target::format_of(address).with_context(at)?),
        };
        let own_format = format.filter(|format| [PARQUET, ARROW].contains(format));
        let mut target = Target::parse(address, own_format).with_context(at)?;
        let mut plugin = formatter;
        if let Target::Database(_) = target {
            ensure!(plugin.is_none() && step.format.is_none(), "{}: a table takes rows, and has no format", at());
        } else if let Some(format) = format.filter(|format| SCHEMA_FORMATS.contains(format)) {
            ensure!(matches!(target, Target::Topic(_)), "{}: `{format}` is written only to topics", named.at("format"));
            plugin = Some(format.into());
        } else if let Some(format) = format.filter(|_| own_format.is_none()) {
            let bundled = plugin.insert(format!("{format}-format"));
            ensure!(
                Code::is_bundled(bundled),
                "{}: `{format}` is not table, line, csv, json, parquet, arrow, avro or protobuf",
                named.at("format")
            );
        }
        if let Target::Webhook(webhook) = &mut target {
            webhook.headers.clone_from(&step.header);
            webhook.rows_per_request = step.rows_per_request;
        }
        let is_taken = |node: &Node| matches!(&node.operation, Operation::Write(other) if other.target == target);
        ensure!(
            matches!(target, Target::Stdout | Target::Nowhere | Target::Webhook(_))
                || !self.builder().job.nodes.iter().any(is_taken),
            "{}: another step writes to {target}",
            named.at("output")
        );
        let write = Write {
            plugin,
            target,
            overwrite: step.overwrite || self.builder().job.options.overwrite,
            primary_key: self.output_key(),
            changes: step.changes,
            kafka: self.publication()?,
        };
        self.add("output", Operation::Write(write))
    }
}
