//! Runs an operator on seeded events, with any batches, watermarks, spills, checkpoints and numbers of workers.

use std::sync::Arc;

use fastrand::Rng;
use millrace_data::{Batch, KeyList, Origin, Origins, SplitId, Table, Time, Value, owner};

use millrace_state::Storage;

use super::{Saved, Store, output_of, storage_of};
use crate::{Data, Layout, Operator, Port};

pub type Row = Vec<Option<i64>>;

/// As a row, it is its key, its value and its id, which is its place in the input.
#[derive(Clone, Copy)]
pub struct Event {
    pub port: usize,
    pub time: i64,
    pub key: Option<i64>,
    pub value: Option<i64>,
    pub id: i64,
}

impl Event {
    pub fn row(&self) -> Row {
        vec![self.key, self.value, Some(self.id)]
    }
}

pub fn layout() -> Layout {
    Layout::matching(
        ["key", "value", "id"].map(millrace_data::Field::number).into(),
        vec![0],
        millrace_data::time::TimeZone::UTC,
    )
}

pub fn seeds() -> impl Iterator<Item = (u64, Rng)> {
    let rounds = std::env::var("MILLRACE_ROUNDS").map_or(150, |rounds| rounds.parse().unwrap());
    (0..rounds).map(|seed| (seed, Rng::with_seed(seed)))
}

/// They are somewhat out of order, and many share a time.
pub fn events(random: &mut Rng, ports: usize) -> Vec<Event> {
    let (count, keys, disorder) = (random.i64(0..50), random.i64(1..6), random.i64(1..15));
    let mut event = |id| Event {
        port: random.usize(..ports),
        time: id / 2 + random.i64(0..disorder),
        key: (random.u8(..8) > 0).then(|| random.i64(0..keys)),
        value: (random.u8(..8) > 0).then(|| random.i64(-5..20)),
        id,
    };
    (0..count).map(&mut event).collect()
}

pub fn batch_of(events: &[Event]) -> Batch {
    let mut table = Table::new(3);
    events.iter().for_each(|event| table.push(Time(event.time), event.row().into_iter().map(Value::from)));
    let origin = |event: &Event| Origin::new(SplitId(event.port as u32), event.id as u64);
    Batch { origins: Origins::Each(events.iter().map(origin).collect()), ..Batch::of(table) }
}

struct Workers<O> {
    operators: Vec<O>,
    /// The lowest of their watermarks, which no later row may be below.
    promised: Time,
    rows: Vec<Row>,
    random: Rng,
    /// An operator is told to spill at one in so many chances, unless this is zero.
    spill_odds: u8,
}

fn maybe_spill(operator: &mut impl Operator, odds: u8, random: &mut Rng) {
    if odds > 0 && random.u8(..odds) == 0 {
        operator.spill().unwrap();
    }
    operator.tend().unwrap();
}

impl<O: Operator> Workers<O> {
    fn keep(&mut self, output: Vec<Data>) {
        for batch in output.into_iter().filter_map(Data::final_rows) {
            assert!(batch.table.times.iter().all(|&time| time >= self.promised), "a row is below the watermark");
            let whole = |value: Value| (!value.is_null()).then(|| value.as_f64().unwrap() as i64);
            self.rows.extend(batch.table.rows().map(|row| row.values().map(whole).collect()));
        }
    }

    fn accept(&mut self, events: &[Event]) {
        let (batch, count) = (batch_of(events), self.operators.len());
        let owners = Vec::from_iter(KeyList::matching(&batch.table, &[0]).partitions().map(|part| owner(part, count)));
        for worker in 0..count {
            let own = Vec::from_iter((0..events.len() as u32).filter(|&row| owners[row as usize] == worker));
            let (port, share) = (Port(events[0].port), Data::Rows(batch.take(&own)));
            if !own.is_empty() {
                let output = output_of(|context| self.operators[worker].accept(port, share, context).unwrap());
                self.keep(output);
                maybe_spill(&mut self.operators[worker], self.spill_odds, &mut self.random);
            }
        }
    }

    fn advance(&mut self, watermarks: &[Time]) {
        let mut lowest = Time::END;
        let output = output_of(|context| {
            for operator in &mut self.operators {
                let mut watermark = operator.advance(watermarks, Time::START, context).unwrap();
                while operator.has_backlog() {
                    assert!(watermark < Time::END, "it has ended with a backlog, which no round would clear");
                    maybe_spill(operator, self.spill_odds, &mut self.random);
                    watermark = operator.advance(watermarks, Time::START, context).unwrap();
                }
                lowest = lowest.min(watermark);
            }
        });
        self.keep(output);
        self.promised = self.promised.max(lowest);
    }
}

/// Requires the rows to be those of the model, in any order.
#[track_caller]
pub fn check<O: Operator>(
    seed: u64,
    events: &[Event],
    ports: usize,
    new: impl Fn(&Arc<Storage>) -> O,
    mut expected: Vec<Row>,
) {
    let mut random = Rng::with_seed(!seed);
    // With the least memory, each step through what is on disk takes one entry.
    let memory = [1, 2000, 20_000, 1 << 30][random.usize(..4)];
    let (storage, store) = (storage_of(memory), Store::new());
    let operators = (0..random.usize(1..4)).map(|_| new(&storage)).collect();
    let spill_odds = [0, 1, 2, 5, 20][random.usize(..5)];
    let mut workers = Workers { operators, promised: Time::START, rows: Vec::new(), random: random.fork(), spill_odds };
    let (mut rest, mut watermarks, checkpoint_odds) = (events, vec![Time::START; ports], random.u8(1..12));
    while let [first, ..] = rest {
        let length = rest.iter().take(random.usize(1..5)).take_while(|event| event.port == first.port).count();
        workers.accept(rest.split_off(..length).unwrap());
        for (port, watermark) in watermarks.iter_mut().enumerate() {
            let to_come = rest.iter().filter(|event| event.port == port).map(|event| Time(event.time));
            if random.bool() {
                *watermark = to_come.min().unwrap_or(Time::END);
            }
        }
        // A job whose inputs have all ended is not resumed.
        let takes_checkpoint = random.u8(..checkpoint_odds) == 0 && !rest.is_empty();
        if !rest.is_empty() && (takes_checkpoint || random.bool()) {
            workers.advance(&watermarks);
        }
        if takes_checkpoint {
            let saved = Saved::in_store(store.clone(), rest.len() as u64, &mut workers.operators);
            if random.bool() {
                let (count, storage) = (random.usize(1..5), storage_of(memory));
                workers.operators = (0..count).map(|worker| saved.restore(new(&storage), worker, count)).collect();
            }
        }
    }
    workers.advance(&vec![Time::END; ports]);
    workers.rows.sort();
    expected.sort();
    assert_eq!(workers.rows, expected, "seed {seed}");
    assert_eq!(workers.promised, Time::END, "seed {seed}");
}
