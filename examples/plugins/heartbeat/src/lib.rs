//! A source that blocks, as one that waits on a socket or a device would.

use std::thread::sleep;
use std::time::{Duration, Instant};

use millrace_sdk::{Next, OptionSpec, OptionType, Records, Result, Source, Splits, Time, Value};
use serde::{Deserialize, Serialize};

/// Sleep counts against `--plugin-timeout` and delays Ctrl-C, so a long wait takes several calls.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);

#[derive(Deserialize)]
struct Options {
    beats: u32,
    every: u32,
    start: Time,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Position {
    beat: u32,
    /// Kept here, since `now` is another time when the job resumes.
    at: Time,
}

struct Heartbeat {
    options: Options,
    next: Position,
    due: Instant,
}

impl Source for Heartbeat {
    type Options = Options;
    type Position = Position;
    const BLOCKING: bool = true;
    const RECORD_TYPE: &str = "json";
    const OPTIONS: &[OptionSpec] = &[
        OptionSpec::new("beats", OptionType::Whole, "How many beats").default("5"),
        OptionSpec::new("every", OptionType::Duration, "The time between beats").default("200ms"),
        OptionSpec::new("start", OptionType::Time, "The time of the first beat").default("now"),
    ];

    fn splits(options: Options, _workers: u32) -> Result<Splits<Position>> {
        Ok(Splits::new([Position { beat: 0, at: options.start }]).live(true))
    }

    fn open(options: Options, next: Position) -> Result<Self> {
        Ok(Self { options, next, due: Instant::now() })
    }

    fn next(&mut self, records: &mut Records) -> Result<Next> {
        let Position { beat, at } = self.next;
        if beat >= self.options.beats {
            return Ok(Next::Done);
        }
        sleep(self.due.saturating_duration_since(Instant::now()).min(LONGEST_SLEEP));
        if Instant::now() >= self.due {
            records.push(format!(r#"{{"at":"{}","beat":{beat}}}"#, Value::Time(at)));
            self.next = Position { beat: beat + 1, at: at.plus(self.options.every.into()) };
            self.due += Duration::from_millis(self.options.every.into());
        }
        Ok(Next::More)
    }

    fn position(&self) -> Position {
        self.next
    }
}

millrace_sdk::export_source!(Heartbeat);

#[cfg(test)]
mod tests {
    use millrace_sdk::testing;

    use super::*;

    #[test]
    fn resumed_source_goes_on_with_the_next_beat() {
        let options = |start| Options { beats: 3, every: 1, start };
        let mut first = Heartbeat::open(options(Time(0)), Position { beat: 0, at: Time(0) }).unwrap();
        let mut records = testing::read(&mut first, 1).unwrap();
        let mut second = Heartbeat::open(options(Time::now()), first.position()).unwrap();
        records.extend(testing::read(&mut second, 10).unwrap());
        assert_eq!(records, Vec::from_iter(include_str!("../sample.jsonl").lines().map(str::as_bytes)));
    }
}
