use super::{Entry, Export, convert, describe, options, reporting, wit};
use crate::aggregate::{Groups, encode};
use crate::state::{Change, form_of, is_form_of};
use crate::{Aggregate, Answer};

wit_bindgen::generate!({
    path: "wit",
    world: "aggregate-plugin",
    with: { "millrace:plugin/types@0.2.0": crate::bindings::wit },
    pub_export_macro: true,
    export_macro_name: "export",
});

use exports::millrace::plugin::aggregate as role;

pub struct Reducer<A>(A);

fn form<A: Aggregate>() -> String {
    form_of::<A::State>(A::STATE_VERSION)
}

fn with_groups<T>(role::Groups { count, states, owners }: role::Groups, call: impl FnOnce(Groups) -> T) -> T {
    call(Groups { count: count as usize, states: &convert::packed(states), owners: &owners })
}

impl<E: Entry<Plugin: Aggregate>> role::Guest for Export<E> {
    type Reducer = Reducer<E::Plugin>;

    fn describe() -> wit::Description {
        describe::<E>(E::Plugin::OPTIONS, "")
    }

    fn declare() -> role::Signature {
        role::Signature {
            parameters: E::Plugin::PARAMETERS.iter().map(convert::flatten).collect(),
            gives: convert::flatten(&<E::Plugin as Aggregate>::Output::TYPE),
            needs_time: E::Plugin::NEEDS_TIME,
            retracts: E::Plugin::RETRACTS,
            state_form: form::<E::Plugin>(),
        }
    }
}

impl<A: Aggregate> role::GuestReducer for Reducer<A> {
    fn open(settings: wit::Settings) -> Result<role::Reducer, String> {
        reporting(|| Ok(role::Reducer::new(Self(A::open(options(settings)?)?))))
    }

    fn update(&self, groups: role::Groups, rows: Vec<role::Rows>) -> Result<wit::Packed, String> {
        reporting(|| {
            let mut states = with_groups(groups, |groups| groups.merged(&self.0))?;
            for role::Rows { table, owners, are_retracted } in rows {
                let table = convert::table_of(owners.len(), table)?;
                if are_retracted {
                    table
                        .rows()
                        .zip(owners)
                        .try_for_each(|(row, owner)| self.0.retract(&mut states[owner as usize], row))?;
                } else {
                    self.0.add_batch(&mut states, &owners, &table)?;
                }
            }
            Ok(encode(&states)?.into())
        })
    }

    fn results(&self, groups: role::Groups) -> Result<wit::Column, String> {
        reporting(|| with_groups(groups, |groups| groups.results(&self.0))).map(Into::into)
    }

    fn migrate(&self, saved_form: String, states: wit::Packed) -> Result<wit::Packed, String> {
        if is_form_of::<A::State>(&saved_form, A::STATE_VERSION) {
            return Ok(states);
        }
        reporting(|| {
            let change = Change::new(Some(saved_form), form::<A>());
            let states = convert::packed(states);
            let migrated = states.iter().map(|mut bytes| change.migrate(&mut bytes, A::migrate));
            Ok(encode(&migrated.collect::<crate::Result<Vec<_>>>()?)?.into())
        })
    }
}
