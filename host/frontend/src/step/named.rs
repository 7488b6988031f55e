//! A step as part of a job, with its name and where it was defined.

use millrace_data::FieldType;
use millrace_plan::logical::{self, Location};

use super::Step;
use super::values::OptionValue;

#[derive(Clone)]
pub struct NamedStep {
    pub logical: logical::Step,
    pub step: Step,
    /// The keys that it hands on to the tables of its SQL.
    pub of_tables: Step,
    pub role: Role,
    /// That of its output's schema, if that came from a registry.
    pub schema_id: Option<u32>,
}

#[derive(Clone)]
pub enum Role {
    /// It is given as flags, or in a job file.
    Own,
    /// It is a table that SQL reads, with the columns that were declared.
    Table(Vec<(String, FieldType)>),
    /// It is a view or an output of SQL, which makes its nodes.
    Planned,
}

impl NamedStep {
    pub fn new(name: String, mut step: Step, location: Option<Location>) -> Self {
        let mut options = Vec::new();
        for (option, value) in &step.options {
            let values = match value {
                OptionValue::One(one) => std::slice::from_ref(one),
                OptionValue::Many(many) => many,
            };
            options.extend(values.iter().map(|value| (option.clone(), value.to_string())));
        }
        let from = step.from.iter().chain(step.join.as_ref().map(|join| &join.with)).cloned().collect();
        let of_tables = if step.sql.is_some() { step.take_table_defaults() } else { Step::default() };
        let parallelism = step.parallelism.map(Into::into);
        Self {
            logical: logical::Step { name, from, options, parallelism, location },
            step,
            of_tables,
            role: Role::Own,
            schema_id: None,
        }
    }

    pub fn name(&self) -> &str {
        &self.logical.name
    }

    /// Where a key was given, to start a message with.
    pub fn at(&self, key: &str) -> String {
        self.logical.at(key)
    }
}
