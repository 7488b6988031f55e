//! Turns a chunk of records into a batch of typed events with times. Any worker may do it, in any order.
//!
//! Only with `--year` does a time depend on those before it. The times of such a chunk are read when its turn
//! comes, by [`Events::carry_year`].

mod changes;
mod events;
mod inference;
mod paths;
mod raw;
mod sample;
mod spec;
mod times;
mod widen;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
pub use changes::ChangesSpec;
pub use events::Events;
pub use inference::Widening;
use millrace_connector::Chunk;
use millrace_data::time::TimeParser;
use millrace_data::{Batch, Caster, SplitId, Time};
use millrace_plugin::Extractor;
pub use paths::PathFields;
use raw::RawEvents;
pub use sample::Sampler;
pub use spec::{ExtractSpec, Stamp, TypeSource};
pub use times::Horizon;
pub use widen::InputTypes;
use widen::{Outcome, type_columns};

pub struct Extract {
    pub extractor: Extractor,
    keeps_rejects: bool,
    /// The types that the extractor was last asked for.
    asked: Option<Arc<[Widening]>>,
    /// It reads times by the formats that the extractor suggested.
    caster: Option<(Vec<String>, Caster)>,
    unseen: BTreeSet<String>,
}

impl Extract {
    pub fn new(spec: &ExtractSpec, keeps_rejects: bool) -> Self {
        let unseen = spec.named_fields().cloned().collect();
        Self { extractor: spec.new_extractor(), keeps_rejects, asked: None, caster: None, unseen }
    }

    /// The named fields that no record has mentioned yet.
    pub fn unseen(&self) -> &BTreeSet<String> {
        &self.unseen
    }

    fn caster(&mut self, spec: &ExtractSpec, suggested: &[String]) -> Result<&mut Caster> {
        self.caster.take_if(|(known, _)| known != suggested);
        match &mut self.caster {
            Some((_, caster)) => Ok(caster),
            vacant => {
                let formats = match &spec.time_formats[..] {
                    [] => suggested.iter().map(|format| format.parse()).collect::<Result<_>>()?,
                    given => given.into(),
                };
                let parser =
                    TimeParser::new(formats, spec.zone.clone()).starting_in(spec.year).advising(spec.advice.clone());
                Ok(&mut vacant.insert((suggested.into(), Caster { parser })).1)
            }
        }
    }

    fn raw_events(
        &mut self,
        spec: &ExtractSpec,
        chunk: (&mut Chunk, Option<&str>),
        types: &Arc<[Widening]>,
    ) -> Result<RawEvents> {
        if self.asked.as_ref().is_none_or(|asked| !Arc::ptr_eq(asked, types)) {
            let wanted = spec.wanted_for(types);
            if wanted != *self.extractor.wanted() {
                self.extractor.rewant(&wanted);
            }
            self.asked = Some(types.clone());
        }
        let is_unseen = |name: &str| self.unseen.contains(name);
        RawEvents::extract(spec, &mut self.extractor, chunk, types, self.keeps_rejects, is_unseen)
    }

    /// `path` is that of the split's file.
    pub fn events(
        &mut self,
        spec: &ExtractSpec,
        (split, path): (SplitId, Option<&str>),
        mut chunk: Chunk,
        types: &dyn InputTypes,
        horizon: Option<Horizon>,
    ) -> Result<Events> {
        let head = chunk.head.clone();
        // A column becomes text only once, so this ends.
        let mut raw = loop {
            let asked = types.current();
            let mut raw = self.raw_events(spec, (&mut chunk, path), &asked)?;
            let caster = self.caster(spec, &head.layout.time_formats)?;
            if type_columns(spec, &mut raw, &asked, types, caster) == Outcome::Typed {
                break raw;
            }
        };
        let mut events = Events {
            split,
            chunk,
            batch: Batch::default(),
            newest: Time::START,
            are_in_order: false,
            problems: Default::default(),
            skipped: raw.skipped,
            seen: raw.mentioned.drain(..).filter(|name| self.unseen.remove(name)).collect(),
            warnings: Vec::new(),
            deferred: None,
            horizon,
        };
        let caster = self.caster(spec, &head.layout.time_formats)?;
        if caster.parser.carries_year() {
            events.deferred = Some(Box::new((raw, caster.clone())));
        } else {
            events.fill(spec, raw, caster);
        }
        Ok(events)
    }
}
