//! Fills the variables of a job file: those outside quotes before it is parsed, and the others after.

use anyhow::{Context, Result};
use toml::de::{DeTable, DeValue};
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use super::{Bare, Variables, is_filled_when_posted, line_of, replace};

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
        self.fill_table(table, false, &|offset| format!("{file}, line {}", line_of(text, offset)))
    }

    /// A plugin's options are plain text, whatever they are called.
    fn fill_table(&mut self, table: &mut DeTable, are_options: bool, at: &dyn Fn(usize) -> String) -> Result<()> {
        for (key, value) in table.iter_mut() {
            let offset = value.span().start;
            self.fill_value(if are_options { "" } else { key.get_ref() }, value.get_mut(), offset, at)?;
        }
        Ok(())
    }

    fn fill_value(
        &mut self,
        key: &str,
        value: &mut DeValue,
        offset: usize,
        at: &dyn Fn(usize) -> String,
    ) -> Result<()> {
        match value {
            DeValue::Table(table) => self.fill_table(table, key == "options", at)?,
            DeValue::Array(values) => {
                for value in values.iter_mut() {
                    let offset = value.span().start;
                    self.fill_value(key, value.get_mut(), offset, at)?;
                }
            }
            DeValue::String(text) if KEYS_OF_SQL.contains(&key) => {
                *text = self.fill_sql(&format!("in `{key}`"), text).with_context(|| at(offset))?.into();
            }
            DeValue::String(text) => {
                let is_late = is_filled_when_posted(key, text);
                *text = replace(text, |mention| self.quoted(mention, is_late)).with_context(|| at(offset))?.into();
            }
            _ => {}
        }
        Ok(())
    }
}
