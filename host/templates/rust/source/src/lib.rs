use millrace_sdk::{Next, OptionSpec, OptionType, Records, Result, Source, Splits};
use serde::Deserialize;

#[derive(Deserialize)]
struct Options {
    count: u64,
}

/// Emits a reading every 30 seconds of event time.
struct Readings {
    count: u64,
    sent: u64,
}

impl Source for Readings {
    type Options = Options;
    /// How many readings have been sent. A job resumes from this.
    type Position = u64;
    const OPTIONS: &[OptionSpec] = &[OptionSpec::new("count", OptionType::Whole, "How many readings").default("6")];
    /// The bundled `json` extractor reads the records.
    const RECORD_TYPE: &str = "json";

    fn splits(_: Options, _workers: u32) -> Result<Splits<u64>> {
        Ok(Splits::new([0]))
    }

    fn open(options: Options, sent: u64) -> Result<Self> {
        Ok(Self { count: options.count, sent })
    }

    fn next(&mut self, records: &mut Records) -> Result<Next> {
        if self.sent >= self.count {
            return Ok(Next::Done);
        }
        let (at, celsius) = (1_709_287_200 + 30 * self.sent, 20 + self.sent % 5);
        records.push(format!(r#"{{"at":{at},"sensor":"kitchen","celsius":{celsius}}}"#));
        self.sent += 1;
        Ok(Next::More)
    }

    fn position(&self) -> u64 {
        self.sent
    }
}

millrace_sdk::export_source!(Readings);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn emits_the_sample() {
        let records = millrace_sdk::testing::read(&mut Readings { count: 3, sent: 0 }, 10).unwrap();
        assert_eq!(records, Vec::from_iter(include_str!("../sample.jsonl").lines().map(str::as_bytes)));
    }
}
