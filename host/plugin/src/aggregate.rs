//! The aggregate role.

use anyhow::{Context, Result, ensure};
use millrace_arithmetic::aggregate::opaque::{Declaration, Groups, Reducer, Rows};
use millrace_data::{Column, Field, Packed};
use parking_lot::Mutex;
use wasmtime::component::ResourceAny;

use super::bindings::{aggregate as wit, types};
use super::sandbox::Sandbox;
use super::{Configured, Plugin, convert};

const LONGEST_FORM: usize = 1 << 20;

fn bind(plugin: &Plugin, sandbox: &mut Sandbox) -> Result<wit::Guest> {
    sandbox.bind(|store, instance| wit::GuestIndices::new(&plugin.pre)?.load(store, instance))
}

pub(super) fn declare(plugin: &Plugin, name: String, sandbox: &mut Sandbox) -> Result<Declaration> {
    let guest = bind(plugin, sandbox)?;
    let wit::Signature { parameters, gives, needs_time, retracts, state_form } =
        sandbox.call(async |store| guest.call_declare(store).await)?;
    ensure!((1..=2).contains(&parameters.len()), sandbox.malformed("an aggregate has one parameter or two"));
    ensure!(state_form.len() <= LONGEST_FORM, sandbox.malformed("the form of its state is over 1 MiB"));
    let signature = convert::lift_signature(parameters, gives).map_err(|cause| sandbox.malformed(cause))?;
    Ok(Declaration { name, signature, needs_time, retracts, state_form })
}

struct Instance {
    sandbox: Sandbox,
    guest: wit::Guest,
    reducer: ResourceAny,
}

impl Instance {
    fn open(configured: &Configured) -> Result<Self> {
        let mut sandbox = Sandbox::of(configured)?;
        let (guest, settings) = (bind(&configured.plugin, &mut sandbox)?, configured.settings.lower());
        let reducer = sandbox.try_call(async |store| guest.reducer().call_open(store, &settings).await)?;
        Ok(Self { sandbox, guest, reducer })
    }
}

/// The instances of an aggregate on one node, as many as have been called at once. Any will do for any call.
pub struct Reducers {
    configured: Configured,
    result: Field,
    idle: Mutex<Vec<Instance>>,
}

impl Reducers {
    pub fn open(configured: Configured) -> Result<Self> {
        let declaration = configured.plugin.aggregate.as_ref().context("it is no aggregate")?;
        let result = Field::new("result", declaration.signature.gives.clone());
        Ok(Self { idle: vec![Instance::open(&configured)?].into(), result, configured })
    }

    fn with_instance<T>(&self, call: impl FnOnce(&mut Instance) -> Result<T>) -> Result<T> {
        let idle = self.idle.lock().pop();
        let mut instance = idle.map_or_else(|| Instance::open(&self.configured), Ok)?;
        let answer = call(&mut instance)?;
        self.idle.lock().push(instance);
        Ok(answer)
    }
}

fn lower_groups(Groups { count, states, owners }: Groups) -> wit::Groups {
    wit::Groups { count, states: convert::lower_packed(states), owners }
}

fn lift_states(states: types::Packed, count: usize, sandbox: &Sandbox) -> Result<Packed> {
    let states = convert::lift_packed(states).map_err(|cause| sandbox.malformed(cause))?;
    ensure!(states.len() == count, sandbox.malformed(format!("{} states for {count} groups", states.len())));
    Ok(states)
}

impl Reducer for Reducers {
    fn update(&self, groups: Groups, rows: Vec<Rows>) -> Result<Packed> {
        let lower = |Rows { table, owners, are_retracted }| wit::Rows {
            table: convert::lower_table(table),
            owners,
            are_retracted,
        };
        let groups = lower_groups(groups);
        let rows = Vec::from_iter(rows.into_iter().map(lower));
        self.with_instance(|Instance { sandbox, guest, reducer }| {
            let states =
                sandbox.try_call(async |store| guest.reducer().call_update(store, *reducer, &groups, &rows).await)?;
            lift_states(states, groups.count as usize, sandbox)
        })
    }

    fn results(&self, groups: Groups) -> Result<Column> {
        let groups = lower_groups(groups);
        self.with_instance(|Instance { sandbox, guest, reducer }| {
            let results =
                sandbox.try_call(async |store| guest.reducer().call_results(store, *reducer, &groups).await)?;
            convert::lift_column(results, &self.result, groups.count as usize).map_err(|cause| sandbox.malformed(cause))
        })
    }

    fn migrate(&self, form: &str, states: Packed) -> Result<Packed> {
        let states = convert::lower_packed(states);
        self.with_instance(|Instance { sandbox, guest, reducer }| {
            let new =
                sandbox.try_call(async |store| guest.reducer().call_migrate(store, *reducer, form, &states).await)?;
            lift_states(new, states.ends.len(), sandbox)
        })
    }
}
