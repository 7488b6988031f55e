use millrace_sdk::{Next, OptionSpec, OptionType, Records, Result, Source, Splits, Time};
use plugin_shared::{Num, Pace, Pacer};
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct Options {
    limit: u32,
    every: i64,
    hold: i64,
    duration: i64,
    number: Option<i64>,
    seed: Option<u64>,
    start: Time,
    splits: Option<u16>,
    pace: Pace,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Position {
    seed: u64,
    start: Time,
    began: Time,
    elapsed: i64,
}

struct Generator {
    options: Options,
    at: Position,
    pacer: Pacer,
}

impl Source for Generator {
    type Options = Options;
    type Position = Position;
    const RECORD_TYPE: &str = Num::RECORD_TYPE;
    const OPTIONS: &[OptionSpec] = &[
        OptionSpec::new("limit", OptionType::Whole, "Numbers are drawn below this").default("100"),
        OptionSpec::new("every", OptionType::Duration, "The time between events").default("1s"),
        OptionSpec::new("hold", OptionType::Duration, "How long a number is kept").default("1m"),
        OptionSpec::new("duration", OptionType::Duration, "How long the source runs").default("3m"),
        OptionSpec::new("number", OptionType::Whole, "Emit this number instead of drawing one"),
        OptionSpec::new("seed", OptionType::Whole, "Makes the draws repeatable"),
        OptionSpec::new("start", OptionType::Time, "The time of the first event").default("now"),
        OptionSpec::new("splits", OptionType::Whole, "How many splits; one per worker if not given"),
        OptionSpec::new("pace", OptionType::Text, "`live` keeps to the clock, `fast` does not").default("live"),
    ];

    fn splits(options: Options, workers: u32) -> Result<Splits<Position>> {
        if options.limit == 0 || options.every <= 0 || options.hold <= 0 || options.splits == Some(0) {
            return Err("options `limit`, `every`, `hold` and `splits` must be above zero".into());
        }
        let began = Pacer::beginning(options.start);
        let mut seeds = fastrand::Rng::with_seed(options.seed.unwrap_or(Time::now().0 as u64));
        let starts = (0..options.splits.map_or(workers, u32::from)).map(|_| Position {
            seed: seeds.u64(..),
            start: options.start,
            began,
            elapsed: 0,
        });
        Ok(Splits::new(starts).live(options.pace == Pace::Live))
    }

    fn open(options: Options, at: Position) -> Result<Self> {
        Ok(Self { pacer: Pacer::new(options.pace, at.began, at.elapsed), options, at })
    }

    fn next(&mut self, records: &mut Records) -> Result<Next> {
        let Position { seed, start, elapsed, .. } = self.at;
        if elapsed >= self.options.duration {
            return Ok(Next::Done);
        }
        if let Some(wait) = self.pacer.wait(elapsed) {
            return Ok(wait);
        }
        let mut draw = fastrand::Rng::with_seed(seed.wrapping_add((elapsed / self.options.hold) as u64));
        let n = self.options.number.unwrap_or_else(|| draw.u32(..self.options.limit).into());
        records.encode(&Num { n, time: start.plus(elapsed) })?;
        self.at.elapsed += self.options.every;
        Ok(Next::More)
    }

    fn position(&self) -> Position {
        self.at
    }
}

millrace_sdk::export_source!(Generator, name = "generator");
