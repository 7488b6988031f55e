//! A random job with its input, from a seed.

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Event, Group, Shape, aggregates, assert_rows, groups, on_time, top};
use crate::support::Folder;

pub struct Scenario {
    pub seed: u64,
    pub splits: Vec<Vec<Event>>,
    pub lag: Option<i64>,
    pub shape: Shape,
    pub top: Option<usize>,
    /// Files are read by bytes, so long records make small batches.
    pub padding: usize,
}

impl Shape {
    /// The kinds take turns as `kind` counts up.
    pub fn random(kind: u64, random: &mut Rng) -> Self {
        let (size, offset) = (random.i64(1..300), random.i64(-50..50));
        match kind % 5 {
            0 => Self::Sliding { size, slide: size, offset },
            1 => Self::Sliding { size: size * random.i64(2..6), slide: size, offset },
            2 => Self::Sliding { size, slide: random.i64(10..200), offset },
            3 => Self::Sessions { gap: random.i64(1..150) },
            _ => Self::Totals,
        }
    }

    /// Its flags without their dashes, which are also its keys in a job file.
    pub fn settings(self) -> Vec<(&'static str, String)> {
        match self {
            Self::Totals => Vec::new(),
            Self::Sliding { size, slide, offset } if size == slide => {
                vec![("window", format!("tumbling:{size}ms")), ("offset", format!("{offset}ms"))]
            }
            Self::Sliding { size, slide, offset } => {
                vec![("window", format!("sliding:{size}ms/{slide}ms")), ("offset", format!("{offset}ms"))]
            }
            Self::Cumulative { size, step, offset } => {
                vec![("window", format!("cumulative:{size}ms/{step}ms")), ("offset", format!("{offset}ms"))]
            }
            Self::Sessions { gap } => vec![("window", format!("session:{gap}ms"))],
        }
    }
}

fn split(random: &mut Rng, start: i64) -> Vec<Event> {
    let (mut clock, disorder, keys) = (start + random.i64(0..500), random.i64(1..200), random.usize(1..12));
    let events = (0..random.usize(30..200)).map(|_| {
        clock += if random.u8(..50) == 0 { random.i64(0..5000) } else { random.i64(0..15) };
        // Keys of over 16 bytes are stored in another way.
        let key = (random.u8(..10) > 0).then(|| "key".repeat(random.usize(1..=keys)));
        let value = match random.u8(..10) {
            0 => None,
            1..7 => Some(random.i32(-3..=3).into()),
            _ => Some(f64::from(random.i32(-100_000..100_000)) / 100.0),
        };
        Event { time: clock - random.i64(0..disorder), key, value }
    });
    events.collect()
}

impl Scenario {
    pub fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let (shape, start) = (Shape::random(seed, random), random.choice([-1000, 1_700_000_000_000]).unwrap());
        let shape = match shape {
            Shape::Sliding { size, slide, offset } if seed % 10 == 1 => Shape::Cumulative { size, step: slide, offset },
            _ => shape,
        };
        let files = random.choice([1, 2, 3, 10]).unwrap();
        Self {
            seed,
            splits: (0..files).map(|_| split(random, start)).collect(),
            lag: (random.u8(..4) > 0).then(|| random.i64(0..150)),
            shape,
            top: (random.u8(..4) == 0 && !matches!(shape, Shape::Sessions { .. })).then(|| random.usize(1..4)),
            padding: random.choice([0, 2000, 20_000]).unwrap(),
        }
    }

    /// Writes the files into `in/`.
    pub fn write(&self, folder: &Folder) {
        for (index, split) in self.splits.iter().enumerate() {
            let line = |event: &Event| {
                let value = event.value.map_or("null".into(), |value| value.to_string());
                let (time, key, padding) = (event.time, json!(event.key), " ".repeat(self.padding));
                format!("{{\"time\":{time},\"key\":{key},{padding}\"value\":{value}}}\n")
            };
            folder.write(&format!("in/{index:02}.jsonl"), String::from_iter(split.iter().map(line)));
        }
    }

    pub fn lag_text(&self) -> String {
        self.lag.map_or("none".into(), |lag| format!("{lag}ms"))
    }

    pub fn command(&self) -> String {
        let mut settings = self.shape.settings();
        settings.extend(aggregates::ALL.map(|name| ("agg", name.into())));
        settings.extend(self.top.map(|limit| ("top", limit.to_string())));
        let flags = String::from_iter(settings.iter().map(|(flag, value)| format!(" --{flag} {value}")));
        format!(
            "run --input in --time time --time-format unix-ms --key key --format json --lag {}{flags}",
            self.lag_text()
        )
    }

    pub fn late(&self) -> usize {
        self.splits.concat().len() - self.counted().len()
    }

    /// No event is late for totals.
    fn counted(&self) -> Vec<Event> {
        on_time(&self.splits, self.lag.filter(|_| !matches!(self.shape, Shape::Totals)))
    }

    pub fn groups(&self) -> Vec<Group> {
        let all = groups(&self.counted(), self.shape);
        if let Some(limit) = self.top { top(all, limit) } else { all }
    }

    #[track_caller]
    pub fn assert_rows(&self, rows: &[Value]) {
        assert_rows(rows, &self.groups(), &aggregates::ALL, &format!("seed {}: {}", self.seed, self.command()));
    }
}
