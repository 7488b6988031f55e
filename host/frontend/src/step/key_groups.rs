//! Which kinds of keys a step sets.

use millrace_connector::postgres::Database;

use super::Step;

impl Step {
    /// A key that is set and says how files are read.
    pub fn file_key(&self) -> Option<&'static str> {
        first_set([("follow", self.follow), ("encoding", self.encoding.is_some())])
    }

    /// A key that is set and says how topics are read.
    pub fn kafka_key(&self) -> Option<&'static str> {
        first_set([
            ("kafka-start", self.kafka_start.is_some()),
            ("kafka-stop-at-end", self.kafka_stop_at_end),
            ("kafka-time", self.kafka_time),
            ("kafka-fields", self.kafka_fields),
            ("kafka-group", self.kafka_group.is_some()),
        ])
    }

    /// A key that is set and says how a topic is written.
    pub fn publication_key(&self) -> Option<&'static str> {
        first_set([
            ("kafka-exactly-once", self.kafka_exactly_once),
            ("kafka-timestamp", self.kafka_timestamp.is_some()),
            ("output-schema", !self.output_schema.is_empty()),
        ])
    }

    /// A key that is set and says how records become events.
    pub fn event_key(&self) -> Option<&'static str> {
        first_set([
            ("time", self.time.is_some()),
            ("arrival-time", self.arrival_time),
            ("time-format", !self.time_format.is_empty()),
            ("year", self.year.is_some()),
            ("lag", self.lag.is_some()),
        ])
        .or(self.clock_key())
    }

    /// A key that is set and applies only to live input.
    pub fn clock_key(&self) -> Option<&'static str> {
        first_set([
            ("idle", self.idle.is_some()),
            ("max-lull", self.max_lull.is_some()),
            ("wall-clock-lag", self.wall_clock_lag.is_some()),
            ("max-ahead", self.max_ahead.is_some()),
            ("correct-for", self.correct_for.is_some()),
        ])
    }

    /// Takes out the keys that a step with SQL hands on to its tables. With a `time`, the formats are for that.
    pub fn take_table_defaults(&mut self) -> Self {
        Self {
            types: std::mem::take(&mut self.types),
            time_format: if self.time.is_none() { std::mem::take(&mut self.time_format) } else { Vec::new() },
            encoding: self.encoding.take(),
            year: self.year.take(),
            max_ahead: self.max_ahead.take(),
            correct_for: self.correct_for.take(),
            ..Self::default()
        }
    }

    pub fn reads_database(&self) -> bool {
        self.input.iter().any(|input| Database::is_address(input))
    }

    pub fn reduces(&self) -> bool {
        self.window.is_some() || !self.agg.is_empty()
    }

    /// Whether any key calls for a table rather than records.
    pub fn needs_table(&self) -> bool {
        let lists = [&self.types, &self.dedup, &self.lets, &self.wheres, &self.let_result, &self.having, &self.select];
        let texts = [&self.unnest, &self.lookup, &self.format, &self.output];
        (self.event_key().is_some()
            || self.reduces()
            || self.key.is_some()
            || self.top.is_some()
            || self.input_changes.is_some()
            || self.changes.is_some()
            || self.reads_database()
            || self.join.is_some())
            || lists.iter().any(|list| !list.is_empty())
            || texts.iter().any(|text| text.is_some())
    }
}

fn first_set<const N: usize>(keys: [(&'static str, bool); N]) -> Option<&'static str> {
    keys.into_iter().find(|&(_, is_set)| is_set).map(|(key, _)| key)
}
