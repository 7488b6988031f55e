//! Gives saved partial results the aggregates that the job now has.

use anyhow::{Context, Result};
use millrace_arithmetic::aggregate::opaque::Opaque;
use millrace_arithmetic::aggregate::stored;
use millrace_data::varint::{put_counted, take_counted};

use super::WindowSpec;

pub struct Migration<'a> {
    saved_aggregates: usize,
    /// For each aggregate: its place among the saved ones, unless it is new.
    places: Vec<Option<usize>>,
    /// And if a plugin must bring its states up to date, the form that they were saved in.
    forms: Vec<Option<(&'a Opaque, &'a str)>>,
}

impl<'a> Migration<'a> {
    /// `forms` has the saved form of each call of a plugin.
    pub fn new(
        spec: &'a WindowSpec,
        saved_aggregates: usize,
        places: Vec<Option<usize>>,
        forms: &'a [(String, String)],
    ) -> Self {
        let outdated = |(call, aggregate): (&String, &'a millrace_arithmetic::aggregate::AggregateSpec)| {
            let (_, form) = forms.iter().find(|(saved, _)| saved == call)?;
            let opaque = aggregate.opaque.as_ref().filter(|opaque| opaque.declared.state_form != *form)?;
            Some((opaque, form.as_str()))
        };
        Self { saved_aggregates, places, forms: spec.calls.iter().zip(&spec.window.aggregates).map(outdated).collect() }
    }

    pub fn changes_anything(&self) -> bool {
        !self.places.iter().copied().eq((0..self.saved_aggregates).map(Some)) || self.forms.iter().any(Option::is_some)
    }

    /// Takes and gives, for each aggregate, its stored states one after another. A new one has none.
    pub fn migrate_states(&self, saved: &[impl AsRef<[u8]>]) -> Result<Vec<Vec<u8>>> {
        let migrate = |(place, form): (&Option<usize>, &Option<(&Opaque, &str)>)| {
            let states = place.and_then(|place| saved.get(place)).map_or(&[][..], AsRef::as_ref);
            form.map_or(Ok(states.into()), |(opaque, form)| opaque.migrate(form, states))
        };
        self.places.iter().zip(&self.forms).map(migrate).collect()
    }

    /// The same for the records that entries on disk hold.
    pub fn migrate_records<'r>(&self, records: impl Iterator<Item = &'r [u8]>) -> Result<Vec<Vec<u8>>> {
        let states_of = |mut record| (0..self.saved_aggregates).map(|_| take_counted(&mut record)).collect();
        let saved: Vec<Vec<&[u8]>> =
            records.map(states_of).collect::<Option<_>>().context("the saved states do not fit their keys")?;
        let mut migrated = vec![Vec::new(); saved.len()];
        for (place, form) in self.places.iter().zip(&self.forms) {
            let states = saved.iter().map(|states| place.map_or(&[][..], |place| states[place]));
            let updated = form
                .map(|(opaque, form)| opaque.migrate(form, &Vec::from_iter(states.clone()).concat()))
                .transpose()?;
            let mut updated = updated.as_deref();
            for (state, record) in states.zip(&mut migrated) {
                match &mut updated {
                    Some(rest) if !state.is_empty() => {
                        let state: stored::Opaque = bincode::deserialize_from(rest)?;
                        put_counted(&bincode::serialize(&state)?, record);
                    }
                    _ => put_counted(state, record),
                }
            }
        }
        Ok(migrated)
    }
}
