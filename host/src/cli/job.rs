//! The arguments that say what a job is.

use std::path::PathBuf;

use clap::{Args, FromArgMatches};
use millrace_connector::NOWHERE;
use millrace_console as console;
use millrace_frontend::{self as frontend, JobFiles, Step};
use millrace_plan::{LogicalPlan, Options};
use millrace_plugin::PluginRegistry;

use super::{Mistake, resume};

#[derive(Args, Clone)]
pub struct JobArguments {
    /// A job file in TOML or SQL, in place of the flags that describe a step
    #[arg(value_name = "JOB.toml|JOB.sql")]
    pub file: Option<PathBuf>,
    /// Fill ${NAME} in a script or a job file, as the environment does too; repeatable
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = variable, help_heading = "Input")]
    pub variables: Vec<(String, String)>,
    /// Let SQL read an input by a name; repeatable
    #[arg(long = "table", value_name = "NAME=PATH", value_parser = named, help_heading = "Input")]
    pub tables: Vec<(String, String)>,
    #[command(flatten)]
    pub step: Step,
    #[command(flatten)]
    pub options: Options,
}

pub fn named(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("expected a name, `=` and a value")?;
    Ok((name.into(), value.into()))
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = named(text)?;
    if frontend::is_name(&name) { Ok((name, value)) } else { Err("a name has only letters, digits and `_`") }
}

impl JobArguments {
    /// A job that reads all of one file, and writes nowhere.
    pub fn of_file(file: &str) -> Self {
        let no_flags = Self::augment_args(clap::Command::new("host")).get_matches_from(["host"]);
        let defaults = Self::from_arg_matches(&no_flags).expect("no flag is required");
        Self { step: Step { input: vec![file.into()], output: Some(NOWHERE.into()), ..Step::default() }, ..defaults }
    }

    pub fn logical_plan(self, may_wait: bool, files: &mut JobFiles) -> Result<(LogicalPlan, PluginRegistry), Mistake> {
        let saved = resume::saved_inputs(self.options.checkpoint.as_deref());
        files.variables.given(self.variables);
        files.tables = self.tables;
        let planned = frontend::logical_plan(self.file.as_deref(), self.step, self.options, may_wait, &saved, files);
        // The statements of a shell share its flags, and most need none of them.
        for name in files.variables.unused().filter(|_| self.file.is_some() && planned.is_ok()) {
            console::warn(&format!("--var {name}: the job has no ${{{name}}}"));
        }
        planned.map_err(Mistake)
    }
}
