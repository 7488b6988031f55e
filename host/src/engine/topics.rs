//! The threads that read Kafka: one for each topic's messages, and one that looks for its new partitions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use crossbeam_channel::{Receiver, Sender};

use super::board::Board;
use super::spawn;
use crate::input::{Bookmark, Chunk, LONGEST_RECORD};
use crate::job::{Split, Supply};
use crate::kafka::{Consumer, News, Partition, Subscription};
use crate::plugin::{Extractor, Head};
use crate::table::Time;

/// How much is gathered, over all partitions, before it is dealt.
const BURST_MESSAGES: usize = 16_384;
const BURST_BYTES: usize = 1 << 20;
const POLL: Duration = Duration::from_millis(50);
const COMMIT_EVERY: Duration = Duration::from_secs(1);
const WATCH_EVERY: Duration = Duration::from_secs(2);

/// One partition, as far as it has been polled.
struct Cursor {
    split: usize,
    head: Arc<Head>,
    /// The offset after the last message, and how many records there have been.
    next: Option<i64>,
    records: u64,
    end: Option<i64>,
    gathered: Option<Chunk>,
    is_caught_up: bool,
    is_held: bool,
    has_ended: bool,
}

impl Cursor {
    fn take(&mut self, offset: i64, time: Option<Time>, value: Option<&[u8]>) -> Result<()> {
        self.is_caught_up = self.end.is_some_and(|end| offset + 1 >= end);
        if self.end.is_some_and(|end| offset >= end) {
            return Ok(());
        }
        let bookmark = |records| Bookmark::Kafka { offset: offset + 1, records };
        let fresh = || Chunk::new(self.head.clone(), Default::default(), self.records, bookmark(self.records));
        let chunk = self.gathered.get_or_insert_with(fresh);
        match value.filter(|value| !value.is_empty()) {
            Some(value) => {
                ensure!(value.len() <= LONGEST_RECORD, "the message at offset {offset} is over the limit of 16 MiB");
                chunk.records.push(value);
                chunk.lines.push(offset as u64);
                chunk.stamps.push(time);
                self.records += 1;
            }
            None => chunk.tombstones += 1,
        }
        (self.next, chunk.bookmark) = (Some(offset + 1), bookmark(self.records));
        Ok(())
    }

    fn is_spent(&self) -> bool {
        self.is_caught_up && self.end.is_some()
    }
}

/// Which of a job's subscriptions a thread serves.
#[derive(Clone)]
struct Post {
    read: usize,
    feed: usize,
    subscription: Subscription,
}

impl Post {
    fn partition_of<'a>(&self, split: &'a Split) -> Option<&'a Partition> {
        let Supply::Kafka(partition) = &split.supply else { return None };
        ((split.read, split.feed, &partition.topic) == (self.read, self.feed, &self.subscription.topic))
            .then_some(partition)
    }

    /// Adds the partitions that the job does not know, to be read from their first messages.
    fn adopt(&self, board: &Board, numbers: Vec<i32>, adopted: &Sender<usize>) -> Result<()> {
        let known =
            Vec::from_iter(board.lock().slots.iter().filter_map(|slot| Some(self.partition_of(&slot.split)?.number)));
        for number in numbers.into_iter().filter(|number| !known.contains(number)) {
            let supply =
                Supply::Kafka(Partition { topic: self.subscription.topic.clone(), number, start: None, end: None });
            adopted.send(board.add(Split { read: self.read, feed: self.feed, supply }, None, true))?;
        }
        Ok(())
    }
}

pub fn start(board: &Arc<Board>) -> Result<()> {
    for (read, feeds) in board.plan.reads.iter().map(|read| &read.feeds).enumerate() {
        for (feed, subscriptions) in feeds.iter().map(|feed| &feed.topics).enumerate() {
            for subscription in subscriptions {
                let post = Post { read, feed, subscription: subscription.clone() };
                spawn(board, "topic reader", move |board| serve(board, &post).context(post.subscription.topic))?;
            }
        }
    }
    Ok(())
}

fn serve(board: &Arc<Board>, post: &Post) -> Result<()> {
    let (adopted, splits) = crossbeam_channel::unbounded();
    for (split, slot) in board.lock().slots.iter().enumerate() {
        if !slot.has_ended && post.partition_of(&slot.split).is_some() {
            adopted.send(split)?;
        }
    }
    let watches = board.seat.member == 0 && !post.subscription.stops_at_end;
    if splits.is_empty() && !watches {
        return Ok(());
    }
    let consumer = Arc::new(Consumer::open(&post.subscription)?);
    if watches {
        // Those that came while the job was down must be known before the others move the watermark.
        post.adopt(board, consumer.numbers()?, &adopted)?;
        let (consumer, post) = (consumer.clone(), post.clone());
        spawn(board, "topic watcher", move |board| {
            loop {
                std::thread::sleep(WATCH_EVERY);
                post.adopt(board, consumer.numbers().unwrap_or_default(), &adopted)?;
            }
        })?;
    }
    Reader { board, post, consumer: &consumer, cursors: BTreeMap::new() }.run(&splits)
}

struct Reader<'a> {
    board: &'a Board,
    post: &'a Post,
    consumer: &'a Consumer,
    /// By partition.
    cursors: BTreeMap<i32, Cursor>,
}

impl Reader<'_> {
    fn run(mut self, splits: &Receiver<usize>) -> Result<()> {
        let read = &self.board.plan.reads[self.post.read];
        let (mut extractor, mut next_commit) = (Extractor::new(&read.extractor, &read.wanted), Instant::now());
        let mut has_outage = false;
        loop {
            splits.try_iter().try_for_each(|split| self.open(split, &mut extractor))?;
            // The client tells of an outage only now and then, and never of its end.
            has_outage = self.gather()? || has_outage && self.consumer.numbers().is_err();
            let is_last = self.post.subscription.stops_at_end && self.cursors.values().all(Cursor::is_spent);
            if is_last || Instant::now() >= next_commit {
                let offsets = self.cursors.iter().filter_map(|(&number, cursor)| Some((number, cursor.next?)));
                self.consumer.commit(offsets, is_last);
                next_commit = Instant::now() + COMMIT_EVERY;
            }
            self.deal(has_outage)?;
            if is_last {
                return Ok(());
            }
        }
    }

    fn open(&mut self, split: usize, extractor: &mut Extractor) -> Result<()> {
        let (about, bookmark) = self
            .board
            .lock()
            .slots
            .get(split)
            .map(|slot| (slot.split.clone(), slot.bookmark.clone()))
            .context("no such split")?;
        let &Partition { number, start, end, .. } = self.post.partition_of(&about).context("not a partition")?;
        let (next, records) =
            if let Some(Bookmark::Kafka { offset, records }) = bookmark { (Some(offset), records) } else { (start, 0) };
        let sample = &self.board.plan.reads[self.post.read].sample;
        let head =
            extractor.read_head(&about.name(), sample, true)?.context("the extractor needs the start of a file")?;
        self.consumer.assign(number, next)?;
        let (is_caught_up, is_held, has_ended) = Default::default();
        self.cursors.insert(
            number,
            Cursor { split, head, next, records, end, gathered: None, is_caught_up, is_held, has_ended },
        );
        Ok(())
    }

    /// Takes the messages that are there, or waits a moment for the first. Answers whether a broker is out of reach.
    fn gather(&mut self) -> Result<bool> {
        let (mut bytes, mut has_outage) = (0, false);
        for count in 0..self.cursors.values().map(|cursor| cursor.head.most_records()).fold(BURST_MESSAGES, usize::min)
        {
            let has_news = self.consumer.poll(if count == 0 { POLL } else { Duration::ZERO }, |news| {
                match news {
                    News::Message { partition, offset, time, value } => {
                        bytes += value.map_or(0, <[u8]>::len);
                        self.cursors.get_mut(&partition).map_or(Ok(()), |cursor| cursor.take(offset, time, value))?;
                    }
                    News::CaughtUp(number) => {
                        self.cursors.get_mut(&number).into_iter().for_each(|cursor| cursor.is_caught_up = true)
                    }
                    News::Outage => has_outage = true,
                }
                Ok(())
            })?;
            if !has_news || bytes >= BURST_BYTES {
                break;
            }
        }
        Ok(has_outage)
    }

    fn deal(&mut self, has_outage: bool) -> Result<()> {
        for (&number, cursor) in self.cursors.iter_mut().filter(|(_, cursor)| !cursor.has_ended) {
            let mut state = self.board.lock();
            if let Some(chunk) = cursor.gathered.take() {
                while !self.board.has_room(&state) {
                    self.board.changed.wait_for(&mut state, POLL);
                }
                self.board.deal(&mut state, cursor.split, chunk);
            }
            // Not to hear from a broker is not to know that a partition is silent.
            if has_outage {
                state.marks.wake(cursor.split);
            }
            cursor.has_ended = cursor.is_spent();
            if cursor.has_ended {
                state.end(cursor.split);
            } else if cursor.is_caught_up && !has_outage {
                state.marks.quiet(cursor.split, Time::now());
            }
            let is_held = cursor.has_ended || !cursor.is_caught_up && state.marks.is_held(cursor.split, false);
            drop(state);
            if std::mem::replace(&mut cursor.is_held, is_held) != is_held {
                self.consumer.hold(number, is_held)?;
            }
        }
        Ok(())
    }
}
