//! A processor that reports what the host shows it.

use std::hash::{BuildHasher, RandomState};

use millrace_sdk::{Field, OptionSpec, OptionType, Plan, Processor, Result, Row, Rows, Time};
use serde::Deserialize;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Mode {
    /// Passes each row on with its `instance`, and with the tag added to its `trail`.
    Tag,
    /// Emits only `watermark` and `rows`, the count so far, at each watermark.
    Watermarks,
    /// Keeps each row's `trail` until the end, and its watermark at the first of them.
    Hold,
    /// Like `Hold`, but lets the watermark go.
    Overtaken,
}

#[derive(Deserialize)]
struct Options {
    mode: Mode,
    tag: String,
    copies: u32,
}

struct Probe {
    options: Options,
    instance: String,
    held: Vec<(Time, String)>,
}

impl Processor for Probe {
    type Options = Options;
    const OPTIONS: &[OptionSpec] = &[
        OptionSpec::new("mode", OptionType::Text, "What to report").default("tag"),
        OptionSpec::new("tag", OptionType::Text, "What to add to `trail`").default(""),
        OptionSpec::new("copies", OptionType::Whole, "How often to pass on each row").default("1"),
    ];

    fn plan(options: &Options) -> Result<Plan> {
        let plan = Plan::reads([Field::text("trail")]);
        Ok(match options.mode {
            Mode::Tag => plan.adds([Field::text("trail"), Field::text("instance")]),
            Mode::Watermarks => plan.emits([Field::text("watermark"), Field::number("rows")]),
            Mode::Hold | Mode::Overtaken => plan.emits([Field::text("trail")]),
        })
    }

    fn open(options: Options, _: &[Field]) -> Result<Self> {
        Ok(Self { options, instance: format!("i{:x}", RandomState::new().hash_one(0)), held: Vec::new() })
    }

    fn process(&mut self, row: Row, rows: &mut Rows) -> Result<()> {
        let trail = format!("{}{}", row.get(0), self.options.tag);
        match self.options.mode {
            _ if trail == "bad" => return Err("the trail is bad".into()),
            Mode::Tag => {
                (0..self.options.copies).for_each(|_| rows.extend(row, [&trail, &self.instance].map(Into::into)))
            }
            _ => self.held.push((row.time(), trail)),
        }
        Ok(())
    }

    fn advance(&mut self, watermark: Time, rows: &mut Rows) -> Result<Time> {
        match self.options.mode {
            Mode::Tag => {}
            Mode::Watermarks => {
                let text = if watermark == Time::END { "end".into() } else { watermark.0.to_string() };
                rows.push(watermark.min(Time::LATEST), [(&text).into(), (self.held.len() as u64).into()]);
            }
            _ if watermark == Time::END => self.held.iter().for_each(|(time, trail)| rows.push(*time, [trail.into()])),
            mode => {
                millrace_sdk::log!("holding {} at {}", self.held.len(), watermark.0);
                let first = self.held.first().filter(|_| mode == Mode::Hold);
                return Ok(first.map_or(watermark, |&(time, _)| time.min(watermark)));
            }
        }
        Ok(watermark)
    }
}

millrace_sdk::export_processor!(Probe);
