//! What Tab completes, and when an entry is whole.

use std::collections::BTreeSet;
use std::path::Path;

use millrace_frontend::{self as frontend, pieces};
use millrace_plan::{Inputs, Plan, SavedInputs};
use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Context, Helper, Result};

use super::{JobArguments, is_farewell};

/// Keywords and functions, the words of the statements so far, and the columns of the files that those name.
pub struct Words {
    built_in: Vec<String>,
    learned: BTreeSet<String>,
    files: BTreeSet<String>,
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn quoted_files(text: &str) -> impl Iterator<Item = &str> {
    text.split('\'').skip(1).step_by(2).filter(|quoted| Path::new(quoted).is_file())
}

/// None if it cannot be read.
fn columns_of(file: &str) -> Vec<String> {
    let planned = JobArguments::of_file(file).logical_plan(false, &mut Default::default());
    let Ok((job, mut registry)) = planned else { return Vec::new() };
    let inputs = Inputs::Inspect { workers: 1, may_wait: false, saved: SavedInputs::NONE };
    let Ok(plan) = Plan::new(&job, &mut registry, inputs) else { return Vec::new() };
    plan.outputs[0].format.schema().iter().map(|field| field.name.clone()).collect()
}

fn paths_starting_with(start: &str) -> Vec<String> {
    let paths = glob::glob(&format!("{}*", glob::Pattern::escape(start))).into_iter().flatten().flatten();
    paths.map(|path| path.to_string_lossy().replace('\'', "''") + if path.is_dir() { "/" } else { "'" }).collect()
}

impl Words {
    /// Takes each `--table`.
    pub fn new(tables: &[(String, String)]) -> Self {
        let (learned, mut files): (_, BTreeSet<String>) = tables.iter().cloned().unzip();
        files.retain(|file| Path::new(file).is_file());
        Self { built_in: frontend::words(), learned, files }
    }

    pub fn learn(&mut self, statement: &str) {
        let words = statement.split('\'').step_by(2).flat_map(|bare| bare.split(|letter| !is_in_word(letter)));
        let is_new =
            |word: &&str| frontend::is_name(word) && !self.built_in.iter().any(|own| own.eq_ignore_ascii_case(word));
        self.learned.extend(words.filter(is_new).map(Into::into));
        self.files.extend(quoted_files(statement).map(Into::into));
    }
}

impl Completer for Words {
    type Candidate = String;

    fn complete(&self, entry: &str, cursor: usize, _: &Context) -> Result<(usize, Vec<String>)> {
        let before = &entry[..cursor];
        if let Some(quote) = before.rfind('\'').filter(|_| before.matches('\'').count() % 2 == 1) {
            return Ok((quote + 1, paths_starting_with(&before[quote + 1..])));
        }
        let start = before.trim_end_matches(is_in_word).len();
        let typed = before[start..].to_lowercase();
        let in_case_as_typed =
            |word: &String| if typed == before[start..] { word.to_lowercase() } else { word.to_uppercase() };
        let files = BTreeSet::from_iter(self.files.iter().map(String::as_str).chain(quoted_files(entry)));
        let columns = files.into_iter().flat_map(columns_of).filter(|column| frontend::is_name(column));
        let known = self.built_in.iter().map(in_case_as_typed).chain(self.learned.iter().cloned()).chain(columns);
        let candidates = BTreeSet::from_iter(known.filter(|word| word.to_lowercase().starts_with(&typed)));
        Ok((start, candidates.into_iter().collect()))
    }
}

impl Validator for Words {
    fn validate(&self, context: &mut ValidationContext) -> Result<ValidationResult> {
        let is_whole = is_farewell(context.input()) || pieces(context.input()).iter().all(|piece| piece.is_ended);
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for Words {
    type Hint = String;
}

impl Highlighter for Words {}

impl Helper for Words {}
