//! Gives saved partial results the aggregates that the job now has.

use anyhow::{Context, Result};
use millrace_arithmetic::aggregate::opaque::Opaque;
use millrace_arithmetic::aggregate::{AggregateSpec, Events, States, stored};
use millrace_arithmetic::window::Partials;
use millrace_data::varint::{put_counted, take_counted};
use millrace_data::{Column, Origins, Value};

use super::WindowSpec;
use super::added::Inheritance;

pub struct Migration<'a> {
    saved_aggregates: usize,
    /// For each aggregate: its place among the saved ones, unless it is new.
    places: Vec<Option<usize>>,
    /// And if a plugin must bring its states up to date, the form that they were saved in.
    forms: Vec<Option<(&'a Opaque, &'a str)>>,
    /// The number of the change that the witness of totals is to note, and its stored state if that is its first.
    change: Option<(i64, Vec<u8>)>,
}

fn tell_witness(witness: &mut States, change: i64) {
    let slots = Vec::from_iter(0..witness.store.slot_count() as u32);
    let values = Column::from_iter([Value::from(change)]);
    let events = Events { values: Some(&values), ranks: None, times: &[], nanos: &[], origins: &Origins::default() };
    witness.store.add(&slots, &vec![0; slots.len()], &events);
}

fn first_witnessed(change: i64) -> Result<(i64, Vec<u8>)> {
    let (mut witness, mut state) = (States::new(&AggregateSpec::witness()), Vec::new());
    witness.store.resize(1);
    tell_witness(&mut witness, change);
    witness.store.encode(0, &mut state)?;
    Ok((change, state))
}

impl<'a> Migration<'a> {
    /// `forms` has the saved form of each call of a plugin.
    pub fn new(
        spec: &'a WindowSpec,
        Inheritance { saved_aggregates, places, change }: Inheritance,
        forms: &'a [(String, String)],
    ) -> Result<Self> {
        let outdated = |(call, aggregate): (&String, &'a AggregateSpec)| {
            let (_, form) = forms.iter().find(|(saved, _)| saved == call)?;
            let opaque = aggregate.opaque.as_ref().filter(|opaque| opaque.declared.state_form != *form)?;
            Some((opaque, form.as_str()))
        };
        let mut forms = Vec::from_iter(spec.calls.iter().zip(&spec.window.aggregates).map(outdated));
        forms.resize(places.len(), None);
        Ok(Self { saved_aggregates, places, forms, change: change.map(first_witnessed).transpose()? })
    }

    /// For results whose states have been migrated.
    pub fn note_change(&self, partials: &mut Partials) {
        if let Some(((change, _), witness)) = self.change.as_ref().zip(partials.witness_mut()) {
            tell_witness(witness, *change);
        }
    }

    pub fn changes_anything(&self) -> bool {
        !self.places.iter().copied().eq((0..self.saved_aggregates).map(Some))
            || self.forms.iter().any(Option::is_some)
            || self.change.is_some()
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
        for (index, (place, form)) in self.places.iter().zip(&self.forms).enumerate() {
            let of_witness = self.change.as_ref().filter(|_| index + 1 == self.places.len());
            let unless_saved = of_witness.map_or(&[][..], |(_, state)| state);
            let states = saved.iter().map(|states| {
                place.map(|place| states[place]).filter(|state| !state.is_empty()).unwrap_or(unless_saved)
            });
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
