//! The messages that a topic would refuse. A broker refuses a whole batch, and later, so they are found before they are sent.

use std::collections::BTreeMap;

use millrace_checkpoint::stored::topic::Message;
use millrace_data::time::Duration;
use millrace_data::{Time, Value};
use rdkafka::ClientConfig;
use rdkafka::error::RDKafkaErrorCode as Code;

/// At most what a batch of one message has beside its key, its value and its headers, and what each header has.
const BATCH_OVERHEAD: usize = 61 + 36;
const HEADER_OVERHEAD: usize = 10;

/// A user who may not ask for the topic's settings knows only the client's own limit.
#[derive(Clone)]
pub struct TopicRules {
    pub partitions: usize,
    most_bytes: usize,
    is_compacted: bool,
    /// How far a timestamp may be from the broker's clock.
    most_ahead: Duration,
    most_behind: Duration,
}

impl TopicRules {
    pub fn new(settings: &BTreeMap<String, String>, config: &ClientConfig, partitions: usize) -> Self {
        let is_stamped_by_broker = settings.get("message.timestamp.type").is_some_and(|kind| kind == "LogAppendTime");
        let distance = |name: &str| match settings.get(name).map(|millis| millis.parse()) {
            Some(Ok(millis)) if !is_stamped_by_broker => Duration(millis),
            _ => Duration(i64::MAX),
        };
        Self {
            partitions,
            most_bytes: config.get("message.max.bytes").and_then(|bytes| bytes.parse().ok()).unwrap_or(usize::MAX),
            is_compacted: settings.get("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
            most_ahead: distance("message.timestamp.after.max.ms"),
            most_behind: distance("message.timestamp.before.max.ms"),
        }
    }

    pub fn refusal(&self, Message { key, value, time, headers, .. }: &Message, now: Time) -> Option<String> {
        let header_bytes = headers.iter().map(|(name, value)| HEADER_OVERHEAD + name.len() + value.map_or(0, str::len));
        let bytes = BATCH_OVERHEAD + key.map_or(0, <[u8]>::len) + value.len() + header_bytes.sum::<usize>();
        if bytes > self.most_bytes {
            return Some(format!(
                "a row of {} bytes is too large for the topic's max.message.bytes of {}",
                value.len(),
                self.most_bytes
            ));
        }
        if self.is_compacted && key.is_none() {
            return Some(
                "the topic is compacted, so each message needs a key, and this row's is null or missing".into(),
            );
        }
        let time = Time((*time)?);
        let (direction, limit, setting) = match time.0.saturating_sub(now.0) {
            ahead if ahead > self.most_ahead.0 => ("ahead of", self.most_ahead, "after"),
            ahead if -ahead > self.most_behind.0 => ("behind", self.most_behind, "before"),
            _ => return None,
        };
        Some(format!(
            "the timestamp {} is over {limit} {direction} the clock, which is the topic's message.timestamp.{setting}.max.ms",
            Value::Time(time)
        ))
    }
}

/// For a refusal that could not be foreseen.
pub fn likely_cause(code: Code) -> Option<&'static str> {
    match code {
        Code::InvalidRecord => Some("if the topic is compacted, each row needs a key that is not null"),
        Code::InvalidTimestamp => Some("a timestamp is further from the broker's clock than the topic allows"),
        _ => None,
    }
}
