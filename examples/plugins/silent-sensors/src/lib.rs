//! A processor with state and a timer for each key. It emits a row whenever a sensor has sent
//! nothing for a while in event time. The end of input leaves every sensor silent.

use std::collections::BTreeSet;

use millrace_sdk::{
    Field, FieldType, Key, Keyed, KeyedProcessor, OptionSpec, OptionType, Plan, Result, Row, Rows, Time,
};
use serde::Deserialize;

#[derive(Deserialize)]
struct Options {
    quiet_for: i64,
}

struct SilentSensors {
    quiet_for: i64,
}

impl SilentSensors {
    fn watch_oldest(&self, key: &mut Key<BTreeSet<Time>>) {
        match key.state.first() {
            Some(oldest) => key.wake_at(oldest.plus(self.quiet_for)),
            None => key.forget(),
        }
    }
}

impl KeyedProcessor for SilentSensors {
    type Options = Options;
    /// The readings that a silence may yet follow. Rows come out of order and ahead of the
    /// watermark, so the newest alone would hide the gaps before it.
    type State = BTreeSet<Time>;
    const OPTIONS: &[OptionSpec] =
        &[OptionSpec::new("quiet-for", OptionType::Duration, "How long a sensor may send nothing").default("5m")];

    fn plan(_: &Options) -> Result<Plan> {
        let fields = [Field::new("sensor", FieldType::Any).key(), Field::new("last_seen", FieldType::Time)];
        Ok(Plan::reads([]).emits(fields))
    }

    fn open(Options { quiet_for }: Options, keys: &[Field]) -> Result<Self> {
        if keys.len() != 1 {
            return Err("name the one field that holds the sensor with --key".into());
        }
        Ok(Self { quiet_for })
    }

    fn process(&mut self, row: Row, key: &mut Key<Self::State>, _: &mut Rows) -> Result<()> {
        key.state.insert(row.time());
        self.watch_oldest(key);
        Ok(())
    }

    fn wake(&mut self, deadline: Time, _: Time, key: &mut Key<Self::State>, rows: &mut Rows) -> Result<()> {
        let last_seen = key.state.pop_first();
        if key.state.first().is_none_or(|&next| next > deadline) {
            rows.push(deadline, key.values().chain([last_seen.into()]));
        }
        self.watch_oldest(key);
        Ok(())
    }
}

millrace_sdk::export_processor!(Keyed<SilentSensors>);

#[cfg(test)]
mod tests {
    use millrace_sdk::testing;

    use super::*;

    #[test]
    fn only_a_gap_longer_than_the_limit_is_a_silence() {
        let table = testing::table([9000, 0, 2000].map(|millis| (Time(millis), ["attic".into()])));
        let keys = [Field::text("sensor").key()];
        let rows = testing::process::<Keyed<SilentSensors>>(Options { quiet_for: 2000 }, &keys, &table).unwrap();
        assert_eq!(rows, [["attic", "1970-01-01T00:00:02Z"], ["attic", "1970-01-01T00:00:09Z"]]);
    }
}
