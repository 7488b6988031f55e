//! Runs the statements of a `.slt` file in this process, through the same front end, planner and runtime as `host sql`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use anyhow::Result;
use clap::Parser;
use millrace_data::{Field, FieldType};
use millrace_frontend::{self as frontend, Step};
use millrace_plan::resume::StartPoint;
use millrace_plan::{Inputs, Notation, Options, Plan, SavedInputs};
use millrace_runtime::{Launch, SystemClock, Topology};
use serde_json::value::RawValue;
use sqllogictest::{ColumnType, DB, DBOutput};

const WORKERS: usize = 2;

/// A type, as a `query` line spells it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Letter(char);

impl Letter {
    fn of(ty: &FieldType) -> Self {
        Self(match ty {
            FieldType::Null => '0',
            FieldType::Boolean => 'B',
            FieldType::Whole => 'I',
            FieldType::Float => 'R',
            FieldType::Decimal { .. } => 'X',
            FieldType::Number => 'N',
            FieldType::Text => 'T',
            FieldType::Bytes => 'Y',
            FieldType::Date => 'D',
            FieldType::TimeOfDay => 'H',
            FieldType::Time => 'P',
            FieldType::Interval => 'V',
            FieldType::Array(..) => 'A',
            FieldType::Struct(..) => 'S',
            FieldType::Map(..) => 'M',
            FieldType::Any => 'J',
        })
    }
}

impl ColumnType for Letter {
    fn from_char(letter: char) -> Option<Self> {
        Some(Self(letter))
    }

    fn to_char(&self) -> char {
        self.0
    }
}

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    step: Step,
    #[command(flatten)]
    options: Options,
}

/// A statement is kept, and goes before each later query.
#[derive(Default)]
pub struct Engine {
    statements: String,
}

impl Engine {
    fn answer(&mut self, sql: &str) -> Result<DBOutput<Letter>> {
        if sql.starts_with("CREATE ") {
            self.statements += &format!("{sql};\n");
            return Ok(DBOutput::StatementComplete(0));
        }
        if let Some(query) = sql.strip_prefix("EXPLAIN ") {
            let plan = self.plan(query, Path::new("-"))?;
            return Ok(lines(plan.explain(WORKERS, Notation::Text).lines()));
        }
        if let Some(query) = sql.strip_prefix("SIGNATURES ") {
            let plan = self.plan(query, Path::new("-"))?;
            let signatures =
                plan.description.steps.iter().flat_map(|step| &step.operators).map(|operator| &operator.signature);
            let texts: Vec<String> = signatures.map(serde_json::to_string).collect::<Result<_, _>>()?;
            return Ok(lines(texts.iter().map(String::as_str)));
        }
        let folder = tempfile::tempdir()?;
        let output = folder.path().join("rows.jsonl");
        let plan = self.plan(sql, &output)?;
        let fields = plan.outputs[0].format.schema().to_vec();
        run(plan)?;
        let rows = fs::read_to_string(output)?.lines().map(|line| cells(line, &fields)).collect::<Result<_>>()?;
        Ok(DBOutput::Rows { types: fields.iter().map(|field| Letter::of(&field.ty)).collect(), rows })
    }

    fn plan(&self, query: &str, output: &Path) -> Result<Plan> {
        let Flags { mut step, options } = Flags::try_parse_from(["sql", "--output", &output.to_string_lossy()])?;
        step.sql = Some(self.statements.clone() + query);
        let (job, mut registry) =
            frontend::logical_plan(None, step, options, false, SavedInputs::NONE, &mut Default::default())?;
        Plan::new(&job, &mut registry, Inputs::Inspect { workers: WORKERS, may_wait: true, saved: SavedInputs::NONE })
    }
}

impl DB for Engine {
    type Error = io::Error;
    type ColumnType = Letter;

    fn run(&mut self, sql: &str) -> io::Result<DBOutput<Letter>> {
        self.answer(sql).map_err(|error| io::Error::other(format!("{error:#}")))
    }
}

fn run(plan: Plan) -> Result<()> {
    let (outcome, outcomes) = crossbeam_channel::unbounded();
    plan.outputs[0].sink.begin(0, None)?;
    millrace_runtime::start(Launch {
        start: StartPoint::fresh(&plan),
        plan,
        topology: Topology { member: 0, members: 1, workers: WORKERS },
        store: None,
        folder: None,
        publishers: None,
        peers: Vec::new(),
        clock: Arc::new(SystemClock),
        outcome,
    })?;
    outcomes.recv()?.map(drop)
}

fn lines<'a>(lines: impl Iterator<Item = &'a str>) -> DBOutput<Letter> {
    DBOutput::Rows { types: vec![Letter::of(&FieldType::Text)], rows: lines.map(|line| vec![line.into()]).collect() }
}

/// Each value stays as the JSON that was written, so that `7`, `7.0` and `"7"` all differ.
fn cells(line: &str, fields: &[Field]) -> Result<Vec<String>> {
    let row: BTreeMap<String, &RawValue> = serde_json::from_str(line)?;
    Ok(fields.iter().map(|field| row[&field.name].get().into()).collect())
}
