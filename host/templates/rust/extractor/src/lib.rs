use millrace_sdk::{Events, Extractor, Field, NoOptions, Opened, Record, Request, Result, Value};

/// Reads lines such as `2024-03-01T10:00:05Z kitchen 21.5`.
struct Readings;

impl Extractor for Readings {
    type Options = NoOptions;

    fn open(_: NoOptions, _: &Request) -> Result<Opened<Self>> {
        Ok(Opened::new(Self, [Field::time("at"), Field::text("sensor").key(), Field::number("celsius")]))
    }

    /// An error makes the record a bad one. The host reads the time's text.
    fn extract(&mut self, record: Record, events: &mut Events) -> Result<()> {
        let [at, sensor, celsius] = record.text()?.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err("expected `TIME SENSOR CELSIUS`".into());
        };
        let celsius = Value::parse_number(celsius).ok_or("the temperature is not a number")?;
        events.push([at.into(), sensor.into(), celsius]);
        Ok(())
    }
}

millrace_sdk::export_extractor!(Readings);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_sample() {
        let lines = include_str!("../sample.txt").lines();
        let rows = millrace_sdk::testing::extract::<Readings>(NoOptions {}, lines).unwrap();
        assert_eq!(rows[0], ["2024-03-01T10:00:05Z", "kitchen", "21.5"]);
    }
}
