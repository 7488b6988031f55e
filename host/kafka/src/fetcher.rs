//! The threads that fetch messages into a queue for each partition, and that ask whether the brokers are still there.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use millrace_connector::Next;
use millrace_connector::kafka::Subscription;
use millrace_console as console;
use millrace_data::LONGEST_RECORD;
use parking_lot::{Condvar, Mutex};
use rdkafka::Offset;

use super::consumer::{Consumer, Place};
use super::native::Event;
use super::queue::{Block, Queue};

/// How much is fetched before the readers are told.
const BURST_BYTES: usize = 1 << 20;
/// Fetching slows to a trickle while this much is queued, not counting the partitions that are paused.
const QUEUED_BYTES: usize = 2 << 20;
/// A partition that nobody takes from is paused at its share of this.
const PAUSED_BYTES: usize = 64 << 20;
const POLL: Duration = Duration::from_millis(50);
const COMMIT_EVERY: Duration = Duration::from_secs(1);
/// The last commit serves only lag monitors, and a cluster may have nobody to take it.
const LAST_COMMIT: Duration = Duration::from_millis(300);
const PROBE_EVERY: Duration = Duration::from_millis(500);
const PROBE_PATIENCE: Duration = Duration::from_secs(2);
const LONG_TRANSACTION: Duration = Duration::from_secs(5);
/// A reader is woken when there is news, so this is only a last resort.
const READER_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
struct State {
    /// By topic and partition.
    queues: BTreeMap<Vec<u8>, BTreeMap<i32, Queue>>,
    /// Some broker has not answered the last probe.
    has_outage: bool,
    failure: Option<String>,
}

impl State {
    fn queue(&mut self, topic: &[u8], partition: i32) -> Option<&mut Queue> {
        self.queues.get_mut(topic)?.get_mut(&partition)
    }

    fn all(&mut self) -> impl Iterator<Item = &mut Queue> {
        self.queues.values_mut().flat_map(BTreeMap::values_mut)
    }

    /// Lets `pick` change each queue, and gathers its answers.
    fn by_place<T>(&mut self, mut pick: impl FnMut(&mut Queue) -> Option<T>) -> Vec<(Place, T)> {
        let mut picked = Vec::new();
        for (topic, queues) in &mut self.queues {
            for (&number, queue) in queues {
                picked.extend(pick(queue).map(|answer| ((String::from_utf8_lossy(topic).into(), number), answer)));
            }
        }
        picked
    }

    fn has_enough(&mut self) -> bool {
        let bytes: usize = self.all().filter(|queue| !queue.is_paused).map(|queue| queue.bytes).sum();
        bytes > QUEUED_BYTES && !self.all().any(|queue| queue.is_awaited && !queue.is_paused)
    }
}

pub struct Fetcher {
    pub consumer: Consumer,
    state: Mutex<State>,
    taken: Condvar,
}

impl Fetcher {
    /// Its threads end when the last handle is dropped.
    pub fn start(subscription: &Subscription) -> Result<Arc<Self>> {
        let fetcher =
            Arc::new(Self { consumer: Consumer::open(subscription)?, state: Mutex::default(), taken: Condvar::new() });
        let repeat = |name: &str, pause, work: fn(&Arc<Self>) -> Result<()>| {
            let handle = Arc::downgrade(&fetcher);
            thread::Builder::new().name(name.into()).spawn(move || run(&handle, pause, work))
        };
        repeat("topic fetcher", Duration::ZERO, |fetcher| fetcher.fetch().and_then(|()| fetcher.regulate()))?;
        repeat("broker prober", PROBE_EVERY, |fetcher| fetcher.probe())?;
        repeat("offset reporter", COMMIT_EVERY, |fetcher| fetcher.commit())?;
        Ok(fetcher)
    }

    pub fn assign(&self, place: &Place, queue: Queue) -> Result<()> {
        let (next, is_spent) = (queue.next, queue.is_spent());
        self.state.lock().queues.entry(place.0.clone().into()).or_default().insert(place.1, queue);
        if is_spent { Ok(()) } else { self.consumer.assign(place.clone(), next) }
    }

    /// A partition's next messages, and what is known of those after them.
    pub fn take(&self, (topic, partition): &Place, most: usize) -> Result<(Option<Block>, Next)> {
        let state = &mut *self.state.lock();
        if let Some(failure) = &state.failure {
            bail!("{}: {failure}", self.consumer.subscription.topic);
        }
        let has_outage = state.has_outage;
        let queue = state.queue(topic.as_bytes(), *partition).context("the partition is not assigned")?;
        let block = queue.take(most);
        queue.is_awaited = queue.is_empty() && !queue.is_caught_up;
        self.taken.notify_one();
        let next = match queue {
            _ if !queue.is_empty() => Next::More,
            Queue { is_closed: true, .. } => Next::End,
            // Not to hear from a broker is not to know that a partition is silent.
            Queue { is_caught_up: true, held_up: None, .. } if !has_outage => Next::Quiet(READER_WAIT),
            _ => Next::Unknown(READER_WAIT),
        };
        Ok((block, next))
    }

    /// Queues the messages that are there, or waits a moment for the first.
    fn fetch(&self) -> Result<()> {
        self.taken.wait_while_for(&mut self.state.lock(), State::has_enough, POLL);
        let (mut bytes, mut timeout) = (0, POLL);
        while bytes < BURST_BYTES && self.consumer.poll(timeout, |event| self.hear(event, &mut bytes))? {
            timeout = Duration::ZERO;
        }
        Ok(())
    }

    fn hear(&self, event: Event, bytes: &mut usize) -> Result<()> {
        let mut state = self.state.lock();
        match event {
            Event::Message(message) => {
                ensure!(
                    message.value().unwrap_or_default().len() <= LONGEST_RECORD,
                    "the message at offset {} is over the limit of 16 MiB",
                    message.offset()
                );
                if let Some(queue) = state.queue(message.topic(), message.partition()) {
                    *bytes += queue.push(&message, &self.consumer.subscription);
                }
            }
            Event::End { topic, partition, offset } => {
                if let Some(queue) = state.queue(topic, partition) {
                    queue.reach_end(offset);
                    queue.note_high_watermark(self.consumer.high_watermark(topic, partition));
                }
            }
            Event::Error { .. } | Event::Other => {}
        }
        Ok(())
    }

    /// A broker that has stalled keeps its socket open, and looks like one that has no messages. Its answers come in
    /// order, so one that answers this has answered the fetches before it.
    fn probe(&self) -> Result<()> {
        let places = self.state.lock().by_place(|queue| (!queue.is_closed).then_some(()));
        let places = Vec::from_iter(places.into_iter().map(|(place, ())| place));
        let has_outage = self.consumer.ask_offsets(&places, Offset::End, PROBE_PATIENCE).is_err();
        let mut state = self.state.lock();
        self.note_open_transactions(&mut state);
        if std::mem::replace(&mut state.has_outage, has_outage) != has_outage {
            state.all().for_each(|queue| queue.has_news = true);
        } else if has_outage {
            self.consumer.listener().warn(&self.consumer.subscription.topic);
        }
        Ok(())
    }

    /// A transaction that begins after a partition has been read to its end brings no event.
    fn note_open_transactions(&self, state: &mut State) {
        for (topic, queues) in &mut state.queues {
            for (&partition, queue) in queues.iter_mut().filter(|(_, queue)| !queue.is_closed) {
                queue.note_high_watermark(self.consumer.high_watermark(topic, partition));
                if queue.has_waited_for_transaction(LONG_TRANSACTION) {
                    let topic = self.consumer.subscription.topic.named(&String::from_utf8_lossy(topic));
                    console::warn_once(&format!(
                        "{topic}, partition {partition}: the job waits for an open transaction to end"
                    ));
                }
            }
        }
    }

    /// Ends the partitions of a topic that has been deleted. Answers with those that had been read to their ends.
    pub fn retire(&self, topic: &str) -> Result<Vec<i32>> {
        let mut read = Vec::new();
        let mut partitions = Vec::new();
        for (&partition, queue) in self.state.lock().queues.get_mut(topic.as_bytes()).into_iter().flatten() {
            let high = self.consumer.high_watermark(topic.as_bytes(), partition);
            read.extend(high.is_none_or(|high| high <= queue.next).then_some(partition));
            queue.retire();
            partitions.push(partition);
        }
        partitions.into_iter().try_for_each(|partition| self.consumer.unassign((topic.into(), partition)))?;
        Ok(read)
    }

    fn commit(&self) -> Result<()> {
        let offsets = self.state.lock().by_place(|queue| Some(queue.next));
        self.consumer.commit(offsets);
        Ok(())
    }

    /// Closes the partitions that are spent, and pauses those and the ones whose queues are long.
    fn regulate(self: &Arc<Self>) -> Result<()> {
        let mut state = self.state.lock();
        if state.all().all(|queue| queue.is_spent()) && state.all().any(|queue| !queue.is_closed) {
            parking_lot::MutexGuard::unlocked(&mut state, || self.commit_last());
        }
        let longest = (PAUSED_BYTES / state.all().count().max(1)).clamp(BURST_BYTES / 4, 2 * QUEUED_BYTES);
        let changes = state.by_place(|queue| {
            queue.has_news |= queue.is_spent() && !std::mem::replace(&mut queue.is_closed, true);
            let is_paused = queue.is_closed || queue.bytes > if queue.is_paused { longest / 2 } else { longest };
            (std::mem::replace(&mut queue.is_paused, is_paused) != is_paused).then_some(is_paused)
        });
        drop(state);
        changes.into_iter().try_for_each(|(place, is_paused)| self.consumer.hold(place, is_paused))
    }

    fn commit_last(self: &Arc<Self>) {
        let (fetcher, started) = (self.clone(), Instant::now());
        let commit = thread::spawn(move || fetcher.commit());
        while !commit.is_finished() && started.elapsed() < LAST_COMMIT {
            thread::sleep(LAST_COMMIT / 100);
        }
    }

    fn wake_readers(&self) {
        let mut state = self.state.lock();
        let has_failed = state.failure.is_some();
        let wakers = state
            .all()
            .filter_map(|queue| (std::mem::take(&mut queue.has_news) || has_failed).then(|| queue.waker.clone()));
        let wakers = Vec::from_iter(wakers);
        drop(state);
        wakers.iter().for_each(|wake| wake());
    }
}

fn run(handle: &Weak<Fetcher>, pause: Duration, work: fn(&Arc<Fetcher>) -> Result<()>) {
    while let Some(fetcher) = handle.upgrade().filter(|fetcher| fetcher.state.lock().failure.is_none()) {
        if let Err(error) = work(&fetcher) {
            fetcher.state.lock().failure = Some(format!("{error:#}"));
        }
        fetcher.wake_readers();
        drop(fetcher);
        thread::sleep(pause);
    }
}
