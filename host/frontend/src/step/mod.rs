//! One step of a job, as flags or as a table of a job file.

mod key_groups;
mod named;
mod values;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::Path;

use clap::Args;
use millrace_arithmetic::changes::ChangeFormat;
use millrace_arithmetic::join::JoinKind;
use millrace_connector::file::input_in;
use millrace_connector::file_set::output_in;
use millrace_data::time::{Duration, Year};
use millrace_plan::logical::Routing;
use millrace_plugin::Code;
pub use named::{NamedStep, Role};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use values::{List, OptionValue, list, optional_list};

/// A step reads, or takes the rows of other steps, and does what its keys say in the order listed here.
#[derive(Args, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[command(about = None, long_about = None)]
pub struct Step {
    /// The step or steps whose output this one takes
    #[arg(skip)]
    #[serde(deserialize_with = "list")]
    #[schemars(with = "List")]
    pub from: Vec<String>,

    /// A query that gives the rows, in place of an input
    #[arg(long, value_name = "QUERY", help_heading = "Input")]
    pub sql: Option<String>,

    /// A file, folder or pattern to read, `-` for standard input, kafka://BROKERS/TOPIC or postgres://HOST/DATABASE?table=NAME; repeatable
    #[arg(long, value_name = "PATH", help_heading = "Input")]
    #[serde(deserialize_with = "list")]
    #[schemars(with = "List")]
    pub input: Vec<String>,

    /// Keep reading files as they grow, rotate and appear, or a PostgreSQL table as it changes
    #[arg(long, help_heading = "Input")]
    pub follow: bool,

    /// The input's records are changes to a table: diff, upsert or debezium
    #[arg(long, value_name = "FORM", help_heading = "Input")]
    pub input_changes: Option<ChangeFormat>,

    /// The encoding of text that is not UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    pub encoding: Option<String>,

    /// Declare a field's type, as in zip=TEXT; repeatable [default: found from its values]
    #[arg(long = "type", value_name = "FIELD=TYPE", help_heading = "Input")]
    #[serde(rename = "type", deserialize_with = "list")]
    #[schemars(with = "List")]
    pub types: Vec<String>,
    /// A bundled plugin, a .wasm file, or an https:// or oci:// address; repeatable
    #[arg(long, value_name = "PLUGIN", help_heading = "Plugins")]
    #[serde(deserialize_with = "list")]
    #[schemars(with = "List")]
    pub plugin: Vec<String>,

    /// The options of this step's plugins
    #[arg(skip)]
    pub options: BTreeMap<String, OptionValue>,

    /// How many workers of each node run this step's plugins
    #[arg(skip)]
    pub parallelism: Option<NonZeroUsize>,

    /// How rows reach this step's first processor
    #[arg(skip)]
    pub routing: Option<Routing>,

    /// The field that holds each event's time
    #[arg(long, value_name = "FIELD", help_heading = "Time")]
    pub time: Option<String>,

    /// Give each event the clock's time when it is read, in the field `arrival_time`
    #[arg(long, help_heading = "Time")]
    pub arrival_time: bool,

    /// unix, unix-ms, unix-us, unix-ns, excel or a strftime pattern; repeatable
    #[arg(long, value_name = "FORMAT", help_heading = "Time")]
    #[serde(deserialize_with = "list")]
    #[schemars(with = "List")]
    pub time_format: Vec<String>,

    /// The year of each input's first time that has none [default: each lies in the last twelve months]
    #[arg(long, value_name = "YEAR", help_heading = "Time")]
    #[schemars(with = "Option<u16>")]
    pub year: Option<Year>,

    /// The zone of the whole job
    #[arg(skip)]
    pub tz: Option<String>,

    /// How far behind its split's newest event an event may be, or `none` to wait for the end [default: none; if live, it is learned]
    #[arg(long, value_name = "DURATION", help_heading = "Time")]
    pub lag: Option<String>,

    /// Live input: set aside a split that has been silent this long, or `none` to wait for it [default: 1m; with a join, none]
    #[arg(long, value_name = "DURATION", help_heading = "Time")]
    pub idle: Option<String>,

    /// Live input: after this long without events, move the watermark with the clock
    #[arg(long, value_name = "DURATION", help_heading = "Time")]
    #[schemars(with = "Option<String>")]
    pub max_lull: Option<Duration>,

    /// Live input: keep the watermark no further than this behind the clock
    #[arg(long, value_name = "DURATION", help_heading = "Time")]
    #[schemars(with = "Option<String>")]
    pub wall_clock_lag: Option<Duration>,

    /// Live input: an event further than this past the clock is a bad record [default: 1h]
    #[arg(long, value_name = "DURATION", help_heading = "Time")]
    #[schemars(with = "Option<String>")]
    pub max_ahead: Option<Duration>,

    /// Live input: keep windows and bounded joins this long after they close, and let late events correct them [default: 1h with no --lag, if the output takes changes]
    #[arg(long, value_name = "DURATION", help_heading = "Time")]
    #[schemars(with = "Option<String>")]
    pub correct_for: Option<Duration>,

    /// Make an event of each element of this array, which takes the array's name
    #[arg(long, value_name = "FIELD", help_heading = "Rows")]
    pub unnest: Option<String>,

    /// Keep only the first event of each value of this field; repeatable
    #[arg(long, value_name = "FIELD", help_heading = "Rows")]
    #[serde(deserialize_with = "list")]
    #[schemars(with = "List")]
    pub dedup: Vec<String>,

    /// How long an event that is kept hides its duplicates [default: for good]
    #[arg(long, value_name = "DURATION", help_heading = "Rows")]
    #[schemars(with = "Option<String>")]
    pub dedup_for: Option<Duration>,

    /// Add the columns of this table, where it has a row for the event
    #[arg(long, value_name = "FILE", help_heading = "Rows")]
    pub lookup: Option<String>,

    /// The field to look up, and the table's column if that has another name; repeatable
    #[arg(long, value_name = "FIELD[=COLUMN]", help_heading = "Rows")]
    #[serde(deserialize_with = "list")]
    #[schemars(with = "List")]
    pub on: Vec<String>,

    /// Joins the rows with those of another step
    #[arg(skip)]
    pub join: Option<JoinKeys>,

    /// Add a column to the events; repeatable
    #[arg(long = "let", value_name = "NAME=EXPR", help_heading = "Expressions")]
    #[serde(rename = "let", deserialize_with = "list")]
    #[schemars(with = "List")]
    pub lets: Vec<String>,

    /// Keep the events for which this SQL expression holds; repeatable
    #[arg(long = "where", value_name = "EXPR", allow_hyphen_values = true, help_heading = "Expressions")]
    #[serde(rename = "where", deserialize_with = "list")]
    #[schemars(with = "List")]
    pub wheres: Vec<String>,

    /// A field to group by; repeatable
    #[arg(long, value_name = "FIELD", help_heading = "Windows")]
    #[serde(deserialize_with = "optional_list")]
    #[schemars(with = "Option<List>")]
    pub key: Option<Vec<String>>,

    /// tumbling:SIZE, sliding:SIZE/SLIDE, cumulative:SIZE/STEP or session:GAP
    #[arg(long, value_name = "SHAPE", help_heading = "Windows")]
    pub window: Option<String>,

    /// Shift the windows by this much
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true, help_heading = "Windows")]
    pub offset: Option<String>,

    /// count, sum, min, max, avg, stddev, var, first, last, distinct, trend, arg_min, arg_max, array_agg, string_agg, corr, mode, median, q90, p50, p99, …; repeatable [default: count]
    #[arg(long, value_name = "[NAME=]FN[:FIELD|EXPR]", help_heading = "Windows")]
    #[serde(deserialize_with = "list")]
    #[schemars(with = "List")]
    pub agg: Vec<String>,

    /// Also print the open windows that have changed, this often
    #[arg(long, value_name = "DURATION", help_heading = "Windows")]
    #[schemars(with = "Option<String>")]
    pub early: Option<Duration>,

    /// Add a column to the results; repeatable
    #[arg(long, value_name = "NAME=EXPR", help_heading = "Expressions")]
    #[serde(deserialize_with = "list")]
    #[schemars(with = "List")]
    pub let_result: Vec<String>,

    /// Keep the results for which this SQL expression holds; repeatable
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true, help_heading = "Expressions")]
    #[serde(deserialize_with = "list")]
    #[schemars(with = "List")]
    pub having: Vec<String>,

    /// Keep the N rows of each window that are highest in the first aggregate
    #[arg(long, value_name = "N", help_heading = "Windows")]
    pub top: Option<NonZeroUsize>,

    /// A column to keep; repeatable, in order
    #[arg(long, value_name = "FIELD", help_heading = "Output")]
    #[serde(deserialize_with = "list")]
    #[schemars(with = "List")]
    pub select: Vec<String>,

    /// table, line, csv, json, parquet, arrow, avro or protobuf [default: by the output's extension, else table]
    #[arg(long, value_name = "NAME", help_heading = "Output")]
    pub format: Option<String>,

    /// A file, which may name {COLUMN}s; a FOLDER/; `-`; or an s3://, kafka://, postgres:// or https:// address [default: -]
    #[arg(long, value_name = "PATH", help_heading = "Output")]
    pub output: Option<String>,

    /// Keep the answer current, and write its changes as diff, upsert or debezium; in a step that only reads, its input's form
    #[arg(long, value_name = "FORM", help_heading = "Output")]
    pub changes: Option<ChangeFormat>,

    /// A header for a URL, which may hold a ${VARIABLE}, or a file of them; for a topic, the value may be a {COLUMN}; repeatable
    #[arg(long, value_name = "NAME: VALUE|@FILE", help_heading = "Output")]
    #[serde(deserialize_with = "list")]
    #[schemars(with = "List")]
    pub header: Vec<String>,

    /// The most rows in each request to a URL; with 1, JSON goes as one object, as chat and paging services want [default: 1000]
    #[arg(long, value_name = "N", help_heading = "Output")]
    pub rows_per_request: Option<std::num::NonZeroUsize>,

    /// A column of the primary key of a PostgreSQL table, or of changes, by which a row replaces an earlier one; repeatable [default: the window and the keys]
    #[arg(long, value_name = "COLUMN", help_heading = "Output")]
    #[serde(deserialize_with = "list")]
    #[schemars(with = "List")]
    pub primary_key: Vec<String>,

    /// Replace the results that are in this step's output
    #[arg(skip)]
    pub overwrite: bool,

    /// Where to start in a topic: earliest, latest or a time [default: earliest]
    #[arg(long, value_name = "WHERE", help_heading = "Kafka")]
    pub kafka_start: Option<String>,

    /// Read a topic only as far as it goes now
    #[arg(long, help_heading = "Kafka")]
    pub kafka_stop_at_end: bool,

    /// Take each message's timestamp as its event's time
    #[arg(long, help_heading = "Kafka")]
    pub kafka_time: bool,

    /// Give events the fields kafka_key, kafka_headers, kafka_topic, kafka_partition, kafka_offset and kafka_time
    #[arg(long, help_heading = "Kafka")]
    pub kafka_fields: bool,

    /// Write each checkpoint's messages in one transaction, so that readers of committed messages see each row once
    #[arg(long, help_heading = "Kafka")]
    pub kafka_exactly_once: bool,

    /// The column that gives each message that is written its timestamp [default: when it is sent]
    #[arg(long, value_name = "COLUMN", help_heading = "Kafka")]
    pub kafka_timestamp: Option<String>,

    /// The .avsc or .proto file that messages are read by; repeatable, with any that it refers to first
    #[arg(long, value_name = "FILE", help_heading = "Kafka")]
    #[serde(deserialize_with = "list")]
    #[schemars(with = "List")]
    pub schema: Vec<String>,

    /// The same for the messages that are written, or `latest` for the registry's [default: one made from the columns]
    #[arg(long, value_name = "FILE", help_heading = "Kafka")]
    #[serde(deserialize_with = "list")]
    #[schemars(with = "List")]
    pub output_schema: Vec<String>,

    /// The registry of the schemas that messages in Avro or Protobuf name
    #[arg(long, value_name = "URL", help_heading = "Kafka")]
    pub schema_registry: Option<String>,

    /// The consumer group that is told how far the job has read [default: millrace]
    #[arg(long, value_name = "NAME", help_heading = "Kafka")]
    pub kafka_group: Option<String>,

    /// A file of librdkafka properties, as for TLS and SASL
    #[arg(long, value_name = "FILE", help_heading = "Kafka")]
    pub kafka_config: Option<String>,
}

/// The step that it is in gives the left rows.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JoinKeys {
    /// The step that gives the right rows
    pub with: String,

    /// The keys, each as `LEFT = RIGHT` or as a name that both sides have
    #[serde(default, deserialize_with = "list")]
    #[schemars(with = "List")]
    pub on: Vec<String>,

    /// The bounds of the right row's time minus the left's, as in `0s..15m`
    pub within: Option<String>,

    #[serde(default)]
    pub kind: JoinKind,

    /// A further condition on both rows
    #[serde(rename = "where")]
    pub condition: Option<String>,
}

impl Step {
    /// Makes its paths, which are relative to a job's file, relative to the working folder.
    pub fn start_paths_from(&mut self, folder: &Path) {
        let plugins = self.plugin.iter_mut().filter(|plugin| !Code::is_bundled(plugin));
        let is_path = |text: &&mut String| *text != "-" && !text.contains(":/");
        let schemas = self.schema.iter_mut().chain(self.output_schema.iter_mut().filter(|file| *file != LATEST));
        for path in self.kafka_config.iter_mut().chain(plugins).chain(schemas).filter(is_path) {
            *path = folder.join(&path).to_string_lossy().into();
        }
        if let Some(output) = self.output.as_mut().filter(is_path) {
            *output = output_in(folder, output);
        }
        for header in &mut self.header {
            if let Some(path) = header.strip_prefix('@') {
                *header = format!("@{}", folder.join(path).display());
            }
        }
        for input in self.input.iter_mut().chain(&mut self.lookup).filter(is_path) {
            *input = input_in(folder, input);
        }
    }
}

/// As an output's schema, it is the newest in the registry.
pub const LATEST: &str = "latest";

/// The name of the step that stands for the missing `FROM` of a query.
pub const ONE_ROW: &str = "one row";
