//! The function role.

use anyhow::{Context, Result, ensure};
use millrace_data::time::TimeZone;
use millrace_data::{Column, Field, Signature, Table, Time, Value};
use wasmtime::component::ResourceAny;

use super::bindings::function as wit;
use super::sandbox::Sandbox;
use super::{Configured, Needs, Output, Plugin, Transform, convert};

const MOST_PARAMETERS: usize = 64;

fn bind(plugin: &Plugin, sandbox: &mut Sandbox) -> Result<wit::Guest> {
    sandbox.bind(|store, instance| wit::GuestIndices::new(&plugin.pre)?.load(store, instance))
}

pub(super) fn declare(plugin: &Plugin, sandbox: &mut Sandbox) -> Result<Signature> {
    let guest = bind(plugin, sandbox)?;
    let wit::Signature { parameters, gives } = sandbox.call(async |store| guest.call_declare(store).await)?;
    ensure!(
        parameters.len() <= MOST_PARAMETERS,
        sandbox.malformed(format!("it has over {MOST_PARAMETERS} parameters"))
    );
    convert::lift_signature(parameters, gives).map_err(|cause| sandbox.malformed(cause))
}

/// Adds a function's value to each row. It is given the arguments, and then perhaps whether each row is to be called.
pub struct Function {
    sandbox: Sandbox,
    guest: wit::Guest,
    caller: ResourceAny,
    /// How many arguments it takes.
    arity: usize,
    added: Field,
    watermark: Time,
}

impl Function {
    pub fn open(configured: &Configured, needs: &Needs) -> Result<Self> {
        let Signature { parameters, gives } = configured.plugin.function.clone().context("it is no function")?;
        let added = Field::new(needs.adds.iter().flatten().next().context("a call adds no field")?, gives);
        let mut sandbox = Sandbox::of(configured)?;
        let (guest, settings) = (bind(&configured.plugin, &mut sandbox)?, configured.settings.lower());
        let caller = sandbox.try_call(async |store| guest.caller().call_open(store, &settings).await)?;
        Ok(Self { sandbox, guest, caller, arity: parameters.len(), added, watermark: Time::START })
    }

    /// Gives a value for every call, good or bad.
    fn call(&mut self, arguments: Table, zone: &TimeZone) -> Result<Output> {
        let (calls, offsets) = (arguments.len(), convert::lower_zone(zone, &arguments));
        let columns = Vec::from_iter(arguments.columns.into_iter().map(convert::lower_column));
        let wit::Answers { values, problems } = self.sandbox.try_call(async |store| {
            self.guest.caller().call_call(store, self.caller, calls as u32, &columns, &offsets).await
        })?;
        let lifted = convert::lift_column(values, &self.added, calls)
            .and_then(|values| Ok((values, convert::lift_problems(problems, calls)?)));
        let (values, problems) = lifted.map_err(|cause| self.sandbox.malformed(cause))?;
        Ok(Output { table: Table { times: Vec::new(), columns: vec![values] }, origins: None, problems })
    }
}

impl Transform for Function {
    fn schema(&self) -> &[Field] {
        std::slice::from_ref(&self.added)
    }

    fn process(&mut self, mut table: Table, _: Vec<u64>, zone: &TimeZone) -> Result<Vec<Output>> {
        let mut rows = Vec::from_iter(0..table.len() as u32);
        let mut output = match table.columns.split_off(self.arity.min(table.columns.len())).pop() {
            None => self.call(table, zone)?,
            Some(guard) => {
                let is_called = |row: &u32| guard.get(*row as usize) == Value::Boolean(true);
                let called = Vec::from_iter(rows.iter().copied().filter(is_called));
                let mut output = self.call(table.take(&called), zone)?;
                let mut answers = output.table.columns[0].iter();
                let spread = Column::from_iter(
                    rows.iter()
                        .map(|row| if is_called(row) { answers.next().unwrap_or(Value::Null) } else { Value::Null }),
                );
                drop(answers);
                output.table.columns[0] = spread;
                output.problems.iter_mut().for_each(|problem| problem.index = called[problem.index as usize]);
                output
            }
        };
        if !output.problems.is_empty() {
            rows.retain(|row| output.problems.binary_search_by_key(row, |problem| problem.index).is_err());
            output.table.columns[0] = output.table.columns[0].take(&rows);
            for problem in &mut output.problems {
                problem.message = self.sandbox.reported(&problem.message).to_string();
            }
        }
        Ok(vec![Output { origins: Some(rows), ..output }])
    }

    fn advance(&mut self, watermark: Time) -> Result<Vec<Output>> {
        self.watermark = watermark;
        Ok(Vec::new())
    }

    fn watermark(&self) -> Time {
        self.watermark
    }
}
