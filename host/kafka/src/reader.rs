//! One partition as chunks, from an offset that is known to be still there.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use millrace_connector::kafka::Partition;
use millrace_connector::kafka::fields::Envelopes;
use millrace_connector::{Chunk, Next, Polled, Position, ReaderContext, SplitReader};
use millrace_console as console;
use millrace_data::Packed;
use millrace_plugin::Extractor;
use millrace_remote::{Failure, Pauses};

use super::consumer::{GO_ON, Place, place_of};
use super::fetcher::Fetcher;
use super::heads::Heads;
use super::queue::{Block, Queue};

/// What the brokers have of a partition now.
pub struct Extent {
    pub topic_id: Option<String>,
    pub first: i64,
}

pub struct PartitionReader {
    fetcher: Arc<Fetcher>,
    place: Place,
    topic_id: Option<String>,
    heads: Heads,
    records: u64,
    /// What has been taken and not yet given, with when to try it.
    held: Option<(Block, Next, Instant)>,
    pauses: Pauses,
}

/// `None` if the partition is no more.
fn offset_to_go_on_from(partition: &Partition, now: Option<&Extent>, accepts_loss: bool) -> Result<Option<i64>> {
    let Partition { topic, topic_id, number, start, end } = partition;
    let loss = match (now, start) {
        (None, _) => "it is no longer there",
        (Some(now), _) if topic_id.is_some() && now.topic_id.is_some() && *topic_id != now.topic_id => {
            ensure!(
                end.is_none(),
                "{topic} was made anew, so the rest of its messages are gone; use a new checkpoint folder"
            );
            "the topic was made anew"
        }
        (Some(now), &Some(start)) if start < end.map_or(now.first, |end| end.min(now.first)) => {
            &format!("retention has removed offsets {start} to {}", now.first - 1)
        }
        (Some(now), _) => return Ok(Some(start.unwrap_or(now.first))),
    };
    let loss = format!("{topic}, partition {number}: {loss}, so any messages that the job had yet to read are gone");
    if !accepts_loss {
        bail!("{loss}. {GO_ON}");
    }
    console::warn(&format!("{loss}; the job goes on without them"));
    Ok(now.map(|now| now.first))
}

impl PartitionReader {
    pub fn open(
        fetcher: Arc<Fetcher>,
        partition: &Partition,
        now: Option<Extent>,
        heads: Heads,
        context: ReaderContext,
    ) -> Result<Self> {
        let (mut partition, mut records) = (partition.clone(), 0);
        if let Some(Position::Kafka { offset, records: before, topic_id }) = context.position {
            (partition.start, partition.topic_id, records) = (Some(offset), topic_id, before);
        }
        partition.end = partition.end.filter(|_| fetcher.consumer.subscription.stops_at_end);
        let (place, offset) =
            (place_of(&partition), offset_to_go_on_from(&partition, now.as_ref(), context.accepts_loss)?);
        if let Some(offset) = offset {
            fetcher.assign(&place, Queue::new(offset, partition.end, context.waker))?;
        }
        // A chunk of no messages has the next checkpoint say where it now is.
        let (mut start, next) = (Block::default(), if offset.is_some() { Next::More } else { Next::End });
        start.next = offset.unwrap_or_default();
        let topic_id = now.and_then(|now| now.topic_id);
        let has_moved = offset.is_none() || offset != partition.start || topic_id != partition.topic_id;
        let held = has_moved.then(|| (start, next, Instant::now()));
        Ok(Self { fetcher, place, topic_id, heads, records, held, pauses: Pauses::default() })
    }

    fn take(&mut self, extractor: &mut Extractor, most_records: usize) -> Result<(Option<Block>, Next)> {
        if let Some((block, next, _)) = self.held.take_if(|(.., due)| *due <= Instant::now()) {
            return Ok((Some(block), if next == Next::End { next } else { Next::More }));
        }
        if let Some((.., due)) = self.held {
            return Ok((None, Next::Unknown(due.saturating_duration_since(Instant::now()))));
        }
        let head = self.heads.of(&Packed::default(), extractor)?;
        self.fetcher.take(&self.place, most_records.min(head.most_records()))
    }
}

impl SplitReader for PartitionReader {
    fn poll(&mut self, extractor: &mut Extractor, most_records: usize) -> Result<Polled> {
        let (block, next) = self.take(extractor, most_records)?;
        let Some(block) = block else { return Ok(Polled { chunk: None, next }) };
        let head = match self.heads.of(&block.values, extractor) {
            Err(Failure::Transient(error)) => {
                let pause = self.pauses.after(&error);
                self.held = Some((block, next, Instant::now() + pause));
                return Ok(Polled { chunk: None, next: Next::Unknown(pause) });
            }
            head => head?,
        };
        let first = self.records;
        (self.records, self.pauses) = (first + block.values.len() as u64, Pauses::default());
        let position = Position::Kafka { offset: block.next, records: self.records, topic_id: self.topic_id.clone() };
        let envelopes = Envelopes { topic: self.place.0.clone(), partition: self.place.1, ..block.envelopes };
        let chunk = Chunk { envelopes: Some(envelopes.into()), ..Chunk::new(head, block.values, first, position) };
        Ok(Polled { chunk: Some(chunk), next })
    }
}
