//! Tables: those that are declared, quoted paths, and the job's other steps.

mod columns;
mod connector;
mod declared;
mod flink_answers;
mod insert;
mod keys;

use std::collections::BTreeMap;

use anyhow::Result;
pub use declared::Declared;
use millrace_data::{Field, FieldType};
use millrace_plan::FieldSearch;
use millrace_plan::logical::{Location, Operation, Rename};
use sqlparser::ast::Ident;

use super::Planner;
use super::relation::{Output, Relation, Scan};
use super::scope::{is_named, suggestion};
use crate::step::{NamedStep, Role, Step};

pub fn is_time(ty: &FieldType) -> bool {
    matches!(ty, FieldType::Time | FieldType::Date)
}

impl Planner<'_, '_> {
    /// A name in single quotes is a path.
    pub fn table(&mut self, name: &Ident) -> Result<Output> {
        if name.quote_style != Some('\'')
            && let Some((_, output)) = self.common.iter().rev().find(|(known, _)| is_named(name, known))
        {
            return Ok(output.clone());
        }
        let step = self.step_named(name)?;
        if !self.planned.contains_key(&step) {
            let mut output = self.scan(&step, name)?;
            self.add_derived_columns(&step, &mut output)?;
            self.planned.insert(step.clone(), output);
        }
        let output = self.planned[&step].clone();
        self.used.extend(output.columns.iter().chain(&output.relation.unlisted).map(|column| column.source.clone()));
        self.take_from(step);
        Ok(output)
    }

    /// Notes that the step that is being planned reads another.
    pub fn take_from(&mut self, step: String) {
        let from = &mut self.catalog.builder().step(self.step).from;
        if !from.contains(&step) {
            from.push(step);
        }
    }

    /// Whether a name is that of a query's rows.
    pub fn is_view(&mut self, name: &Ident) -> bool {
        let is_table = self.declared.keys().any(|known| is_named(name, known)) || name.quote_style == Some('\'');
        !is_table || self.common.iter().any(|(known, _)| is_named(name, known))
    }

    /// Adds the step for a table that is used for the first time.
    fn step_named(&mut self, name: &Ident) -> Result<String> {
        let mut steps = self.catalog.step_names();
        let own = steps.remove(self.step);
        if name.quote_style == Some('\'') {
            if !steps.contains(&name.value) {
                let mut step = Step { input: vec![name.value.clone()], ..Step::default() };
                step.start_paths_from(self.folder);
                self.apply_table_defaults(&mut step);
                let location = self.catalog.builder().step(self.step).location.clone();
                let location = location.map(|location| Location { takes_flags: location.is_sql, ..location });
                self.catalog.add_step(NamedStep {
                    role: Role::Table(Vec::new()),
                    ..NamedStep::new(name.value.clone(), step, location)
                })?;
            }
            return Ok(name.value.clone());
        }
        if let Some(known) = self.declared.keys().find(|known| is_named(name, known)).cloned() {
            self.add_input_step(&known, name)?;
            return Ok(known);
        }
        let found = steps.iter().find(|step| **step == name.value).or(steps.iter().find(|step| is_named(name, step)));
        found.cloned().ok_or_else(|| {
            let known = steps.iter().chain(self.declared.keys()).chain(self.common.iter().map(|(name, _)| name));
            let mut advice = suggestion(&name.value, known.map(String::as_str).filter(|known| *known != own), "tables");
            if advice.is_empty() || name.value.contains('.') {
                advice = "; a file is named in single quotes, as in FROM 'trades.csv'".into();
            }
            self.source.error(name.span.start, format!("there is no table `{}`{advice}", name.value))
        })
    }

    /// Applies `--type` to the fields that a table has. The only table of a query also gains those that it lacks.
    fn declare_path_types(&mut self, node: usize, fields: &mut Vec<Field>) -> Result<()> {
        let is_only_table = self.path_types.is_empty() || super::tables_named(self.source)?.len() <= 1;
        for (name, ty) in self.path_types.clone() {
            let is_within = |field: &Field| name.strip_prefix(&field.name).is_some_and(|rest| rest.starts_with('.'));
            let name = match fields.iter().find(|field| field.name.eq_ignore_ascii_case(&name)) {
                Some(field) => field.name.clone(),
                None if fields.iter().any(is_within) => name,
                None if is_only_table => {
                    fields.push(Field::new(&name, ty.clone()));
                    name
                }
                None => continue,
            };
            if let Operation::Read(read) = &mut self.node(node).operation {
                read.declared.push((name, ty));
            }
        }
        Ok(())
    }

    fn scan(&mut self, step: &str, name: &Ident) -> Result<Output> {
        let nodes = self.catalog.rows_of(step, &format!("{}, line {}", self.source.name, name.span.start.line))?;
        let mut declared = self.declared.get(step).map_or(Vec::new(), |declared| declared.types.clone());
        if let [node] = nodes[..]
            && let Some(changes) = self.node(node).read().and_then(|read| read.changes.as_ref())
        {
            declared.retain(|(name, _)| name != changes.weight_field());
        }
        if let (&[node], true) = (&nodes[..], self.declared.get(step).is_some_and(|declared| declared.time_keeps_type))
            && let Operation::Read(read) = &mut self.node(node).operation
        {
            read.time.keeps_type = true;
        }
        let search = if declared.is_empty() { FieldSearch::Patient } else { FieldSearch::None };
        let mut survey = self.catalog.builder().survey(&nodes, search)?;
        if let (&[node], Some('\''), Some(fields)) = (&nodes[..], name.quote_style, &mut survey.fields) {
            self.declare_path_types(node, fields)?;
        }
        let mut relation = Relation::surveyed(nodes, &survey);
        if let [node] = relation.nodes[..]
            && let Operation::Read(_) = self.node(node).operation
        {
            let numbers = survey
                .fields
                .iter()
                .flatten()
                .filter(|field| field.ty.is_number())
                .map(|field| field.name.clone())
                .collect();
            relation.scan =
                Some(Scan { node, is_pipe: survey.has_pipe, bytes: survey.bytes, numbers, sources: BTreeMap::new() });
        }
        for (column, _) in &declared {
            relation.facts.0.entry(column.clone()).or_default();
        }
        relation.unlisted = survey.unlisted.into_iter().map(|name| Rename { source: name.clone(), name }).collect();
        let names = match survey.fields {
            _ if !declared.is_empty() => Vec::from_iter(declared.into_iter().map(|(column, _)| column)),
            Some(fields) if fields.is_empty() => {
                let message = format!("`{step}` is empty, so its columns must be declared in CREATE TABLE");
                return Err(self.source.error(name.span.start, message));
            }
            Some(fields) => fields.into_iter().map(|field| field.name).collect(),
            None => {
                let example = "CREATE TABLE t (k TEXT, v BIGINT) WITH (input = '-', plugin = 'json')";
                return Err(self.source.error(
                    name.span.start,
                    format!("a pipe can be read only once, so its columns must be declared, as in {example}"),
                ));
            }
        };
        if survey.has_paths {
            relation.path_roots =
                names.iter().chain(relation.unlisted.iter().map(|column| &column.source)).cloned().collect();
        }
        Ok(Output { relation, columns: names.into_iter().map(|name| Rename { source: name.clone(), name }).collect() })
    }
}
