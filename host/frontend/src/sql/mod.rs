//! SQL, as another way to say what a job asks for. The planner gives its expressions their types, as it does those of flags.
//!
//! Names are resolved first: a *bound* expression names the fields of a [`Relation`], not a query's columns.

mod aggregate;
mod aggregate_call;
mod as_of;
mod bind;
mod call;
mod dependent;
mod describe;
mod expression;
mod facts;
mod from;
mod function_list;
mod group_window;
mod grouping_sets;
mod join;
mod join_condition;
mod of_step;
mod over;
mod over_call;
mod pieces;
mod query;
mod relation;
mod scope;
mod script;
mod secrets;
mod select;
mod set;
mod settings;
mod source;
mod statement;
mod subquery;
mod table;
mod values;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
pub use function_list::{function_list, words};
use millrace_arithmetic::aggregate::opaque::Declaration;
use millrace_data::time::Duration;
use millrace_data::{FieldType, Signature};
pub use of_step::{OfStep, with_calls_planned};
pub use pieces::{Piece, Purpose, pieces};
use relation::Output;
pub use script::lower;
pub use secrets::without_secrets;
pub use settings::apply_settings;
pub use source::Source;
pub use statement::tables_named;

use super::builder::Builder;
use super::step::{NamedStep, Step};

/// The steps of the job that a script is part of.
pub trait Catalog<'a> {
    fn builder(&mut self) -> &mut Builder<'a>;

    fn step_names(&self) -> Vec<String>;

    /// The nodes that give a step's rows. `at` says who asks.
    fn rows_of(&mut self, name: &str, at: &str) -> Result<Vec<usize>>;

    /// Returns its index. Nothing is made of it until its rows are asked for.
    fn add_step(&mut self, step: NamedStep) -> Result<usize>;

    /// Has a step write the rows of some nodes.
    fn write(&mut self, step: usize, nodes: Vec<usize>) -> Result<()>;
}

struct Planner<'s, 'a> {
    catalog: &'s mut dyn Catalog<'a>,
    source: &'s Source<'s>,
    /// Its index among the job's sources.
    source_index: usize,
    /// What `--type` says, for the tables that are quoted paths.
    path_types: Vec<(String, FieldType)>,
    /// The keys for the tables that lack their own.
    table_defaults: Step,
    /// The folder that paths start from.
    folder: &'s Path,
    /// Those of the job's plugins.
    functions: BTreeMap<String, Signature>,
    aggregates: Vec<Declaration>,
    /// The step that is being planned, and the names that fields have had in it.
    step: usize,
    used: BTreeSet<String>,
    /// The tables and views that have been planned, by step name.
    planned: BTreeMap<String, Output>,
    /// What `CREATE TABLE` has declared, by step name.
    declared: BTreeMap<String, table::Declared>,
    /// Those of `WITH`, innermost last.
    common: Vec<(String, Output)>,
    subqueries: Vec<subquery::Subquery>,
    /// The scopes of the queries around the subquery that is being planned, innermost last.
    enclosing: Vec<scope::Scope<'static>>,
    /// What stands before each subquery in `FROM` that is being planned, and cannot be read in it.
    tables_before: Vec<scope::Scope<'static>>,

    /// `--early`, until an aggregate takes it.
    early: Option<Duration>,
    /// How much longer aliases have made the expressions.
    repeated: usize,
}

impl<'s, 'a> Planner<'s, 'a> {
    fn new(catalog: &'s mut dyn Catalog<'a>, source: &'s Source<'s>, folder: &'s Path, step: usize) -> Self {
        let (used, planned, declared, common, subqueries) = Default::default();
        let (functions, aggregates) = (catalog.builder().functions(), catalog.builder().aggregates());
        Self {
            source_index: catalog.builder().add_source(source.shown()),
            path_types: Vec::new(),
            table_defaults: Step::default(),
            enclosing: Vec::new(),
            tables_before: Vec::new(),

            catalog,
            source,
            folder,
            functions,
            aggregates,
            step,
            used,
            planned,
            declared,
            common,
            subqueries,
            early: None,
            repeated: 0,
        }
    }
}
