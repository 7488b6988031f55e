//! Fills the variables of a job file: those outside quotes before it is parsed, and the others after.

use anyhow::{Context, Result};
use toml::Spanned;
use toml::de::{DeTable, DeValue};
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use super::{Bare, Use, Variables, line_of, replace};

/// The keys whose text is SQL, in which a value must stay one value too.
const KEYS_OF_SQL: [&str; 6] = ["sql", "let", "where", "agg", "let-result", "having"];

fn spell(value: Bare) -> String {
    match value {
        Bare::Number(number) => number.into(),
        Bare::Boolean(truth) => truth.to_string(),
        Bare::Name(name) => format!("\"{name}\""),
    }
}

impl Variables {
    pub(crate) fn fill_toml_outside_quotes(&mut self, file: &str, text: &str) -> Result<String> {
        let tokens = Vec::from_iter(Source::new(text).lex());
        replace(text, |mention| {
            let index = tokens.partition_point(|token| token.span().end() <= mention.place.start);
            if tokens[index].kind() != TokenKind::Atom {
                return Ok(None);
            }
            self.bare(text, mention, spell)
                .with_context(|| format!("{file}, line {}", line_of(text, mention.place.start)))
        })
    }

    /// `table` was parsed from `text`.
    pub(crate) fn fill_toml_strings(&mut self, file: &str, text: &str, table: &mut DeTable) -> Result<()> {
        self.fill_table(table, &[], &|offset| format!("{file}, line {}", line_of(text, offset)))
    }

    /// `path` has the keys that lead to the table.
    fn fill_table(&mut self, table: &mut DeTable, path: &[&str], at: &dyn Fn(usize) -> String) -> Result<()> {
        table.iter_mut().try_for_each(|(key, value)| self.fill_value(value, &[path, &[key.get_ref()]].concat(), at))
    }

    fn fill_value(&mut self, value: &mut Spanned<DeValue>, path: &[&str], at: &dyn Fn(usize) -> String) -> Result<()> {
        let offset = value.span().start;
        let key = match path {
            // A plugin's options are plain text, whatever they are called.
            [] | ["steps", _, "options", ..] => "",
            [.., last] => last,
        };
        match value.get_mut() {
            DeValue::Table(table) => self.fill_table(table, path, at)?,
            DeValue::Array(values) => values.iter_mut().try_for_each(|value| self.fill_value(value, path, at))?,
            DeValue::String(text) if KEYS_OF_SQL.contains(&key) => {
                *text = self.fill_sql(&format!("in `{key}`"), text).with_context(|| at(offset))?.into();
            }
            DeValue::String(text) => {
                let usage = Use::of(key, text);
                *text = replace(text, |mention| self.quoted(mention, usage)).with_context(|| at(offset))?.into();
            }
            _ => {}
        }
        Ok(())
    }
}
