//! Stage one: checks the values of events, and folds them into partial results.

use std::sync::Arc;

use anyhow::Result;
use millrace_arithmetic::window::{self, Input, Partials, Shape};
use millrace_checkpoint::stored::state::ComparedKinds;
use millrace_checkpoint::{StateReader, StateWriter};
use millrace_data::time::Duration;
use millrace_data::{Batch, Time};

use super::{EarlyTimer, WindowSpec, keys_of};
use crate::{Context, Data, Operator, Port};

pub struct Accumulate {
    spec: Arc<WindowSpec>,
    stage: Box<dyn window::Accumulate>,
    /// For each `min` and `max` that has had a value.
    is_numeric: Vec<Option<bool>>,
    early: EarlyTimer,
    /// Memory is short, so all goes on to stage two, which can put it on disk.
    is_to_ship_all: bool,
}

impl Accumulate {
    pub fn new(spec: &Arc<WindowSpec>, is_in_cluster: bool) -> Self {
        Self {
            spec: spec.clone(),
            // A network is slower than any table of keys.
            stage: spec.window.accumulator(is_in_cluster),
            is_numeric: vec![None; spec.arguments.len()],
            is_to_ship_all: false,
            // More often than early results are due, so that they are fresh.
            early: EarlyTimer::new(spec.early.map(|every| Duration(every.0 / 5))),
        }
    }

    fn add(&mut self, batch: Batch, context: &mut Context) -> Result<()> {
        let (spec, table) = (&self.spec, &batch.table);
        let (values, problems) = spec.check_arguments(&batch, &mut self.is_numeric, context)?;
        if !problems.is_empty() {
            let good = context.without_bad(batch, &spec.input, problems)?;
            return self.add(good, context);
        }
        let key = |&key: &usize| keys_of(&table.columns[key], &context.types.inputs[0][key]);
        let (keys, events) =
            (Vec::from_iter(spec.keys.iter().map(key)), values.iter().map(|values| values.events(&batch)));
        self.stage.add(&Input {
            times: &table.times,
            keys: keys.iter().map(|key| &**key).collect(),
            events: events.collect(),
        });
        Ok(())
    }

    fn ship(&mut self, up_to: Time, context: &mut Context) -> Result<()> {
        let mut shipped = self.stage.ship(up_to);
        shipped.iter_mut().for_each(Partials::settle);
        self.spec.window.check()?;
        context.output.extend(shipped.into_iter().map(Data::Partials));
        Ok(())
    }
}

impl Operator for Accumulate {
    fn accept(&mut self, _: Port, data: Data, context: &mut Context) -> Result<()> {
        let Some(batch) = data.final_rows() else { return Ok(()) };
        let earliest_open = |watermark| match &self.spec.window.shape {
            Shape::Frames(grid) => grid.frame_at(watermark).1.start,
            // Only the key's own worker knows which of its sessions have closed.
            Shape::Sessions { .. } => watermark,
        };
        let batch = context.without_too_late(batch, &self.spec.input, earliest_open)?;
        self.add(batch, context)
    }

    fn advance(&mut self, watermarks: &[Time], clock: Time, context: &mut Context) -> Result<Time> {
        let ships_all = std::mem::take(&mut self.is_to_ship_all);
        let up_to = if self.early.is_due(clock) || ships_all { Time::END } else { watermarks[0] };
        self.ship(up_to, context)?;
        let WindowSpec { window, keys, has_row_for_none, .. } = &*self.spec;
        if *has_row_for_none && watermarks[0] == Time::END && keys.is_empty() && window.shape.is_totals() {
            context.output.push(Data::Partials(Partials::of_no_events(window)));
        }
        Ok(watermarks[0])
    }

    fn flush(&mut self, context: &mut Context) -> Result<()> {
        self.ship(Time::END, context)
    }

    fn size(&self) -> usize {
        self.stage.size()
    }

    fn can_spill(&self) -> bool {
        true
    }

    fn spill(&mut self) -> Result<()> {
        self.is_to_ship_all = true;
        Ok(())
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<()> {
        let known = self.spec.calls.iter().zip(&self.is_numeric);
        let known = Vec::from_iter(known.filter_map(|(call, &is_numeric)| Some((call.clone(), is_numeric?))));
        if known.is_empty() { Ok(()) } else { state.write_shared(&ComparedKinds(known)) }
    }

    fn restore(&mut self, state: &StateReader) -> Result<()> {
        for blob in state.read::<ComparedKinds>() {
            let ComparedKinds(saved) = blob?;
            for (call, own) in self.spec.calls.iter().zip(&mut self.is_numeric) {
                let index = state.position_of(call, saved.iter().map(|(known, _)| known.as_str()));
                *own = own.or(index.map(|index| saved[index].1));
            }
        }
        Ok(())
    }
}
