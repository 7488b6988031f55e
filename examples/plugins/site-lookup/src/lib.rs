//! A processor that joins rows to a table in a file. It needs `--allow-read site-lookup=DIR`.

use std::collections::HashMap;

use millrace_sdk::{Field, OptionSpec, OptionType, Plan, Processor, Result, Row, Rows};
use serde::Deserialize;

#[derive(Deserialize)]
struct Options {
    table: String,
}

struct SiteLookup {
    sites: HashMap<String, String>,
}

impl SiteLookup {
    fn parse(table: &str) -> Result<Self> {
        let mut sites = HashMap::new();
        let lines = (1..).zip(table.trim_start_matches('\u{feff}').lines());
        for (number, line) in lines.filter(|(_, line)| !line.trim().is_empty()) {
            let (sensor, site) = line.split_once('=').ok_or(format!("line {number} is not `SENSOR = SITE`"))?;
            if sites.insert(sensor.trim().into(), site.trim().into()).is_some() {
                return Err(format!("line {number} names a sensor for the second time").into());
            }
        }
        Ok(Self { sites })
    }
}

impl Processor for SiteLookup {
    type Options = Options;
    const OPTIONS: &[OptionSpec] = &[OptionSpec::new("table", OptionType::Text, "A file of `SENSOR = SITE` lines")];

    fn plan(_: &Options) -> Result<Plan> {
        Ok(Plan::reads([Field::text("sensor")]).adds([Field::text("site")]))
    }

    fn open(Options { table }: Options, _: &[Field]) -> Result<Self> {
        let text = std::fs::read_to_string(&table)
            .map_err(|error| format!("cannot read {table}: {error}; grant its folder with --allow-read"))?;
        Self::parse(&text).map_err(|error| format!("{table}: {error}").into())
    }

    /// A sensor that is not in the table has a null site.
    fn process(&mut self, row: Row, rows: &mut Rows) -> Result<()> {
        rows.extend(row, [row.get(0).as_text().and_then(|sensor| self.sites.get(sensor)).into()]);
        Ok(())
    }
}

millrace_sdk::export_processor!(SiteLookup);

#[cfg(test)]
mod tests {
    use millrace_sdk::{Time, testing};

    use super::*;

    #[test]
    fn unknown_sensor_has_no_site() {
        let table = testing::table(["cellar", "shed"].map(|sensor| (Time(0), [sensor.into()])));
        let rows = testing::process::<SiteLookup>(Options { table: "tables/sites.txt".into() }, &[], &table);
        assert_eq!(rows.unwrap(), [["house"], [""]]);
    }

    #[test]
    fn sensor_with_two_sites_is_refused() {
        let error = SiteLookup::parse("a = north\n\na = south").err().unwrap();
        assert_eq!(error.to_string(), "line 3 names a sensor for the second time");
    }
}
