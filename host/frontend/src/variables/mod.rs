//! `${NAME}` in a script or a job file. A value stays one value, whatever is in it.

mod sql;
mod toml;

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

#[derive(Default)]
pub struct Variables {
    /// By `--var`.
    given: BTreeMap<String, String>,
    /// What the environment has given so far.
    pub of_environment: BTreeMap<String, String>,
    /// The job came from another machine, and must not see this one's environment.
    is_brought: bool,
    used: Vec<String>,
}

/// A `${NAME}`, or a `$${NAME}`, which stands for that text.
struct Mention<'a> {
    place: Range<usize>,
    name: &'a str,
    is_escaped: bool,
}

/// A value that stands outside quotes.
enum Bare<'a> {
    Number(&'a str),
    Boolean(bool),
    /// It may have dots in it.
    Name(&'a str),
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_numeric()) && text.chars().all(is_in_name)
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

fn mentions(text: &str) -> impl Iterator<Item = Mention<'_>> {
    text.match_indices("${").filter_map(|(start, opening)| {
        let inside = &text[start + opening.len()..];
        let (name, after) = inside.split_at(inside.find(|letter| !is_in_name(letter))?);
        let is_escaped = text[..start].ends_with('$');
        let place = start - usize::from(is_escaped)..start + name.len() + "${}".len();
        (is_name(name) && after.starts_with('}')).then_some(Mention { place, name, is_escaped })
    })
}

/// `fill` gives the text for each mention, or `None` to leave it.
fn replace(text: &str, mut fill: impl FnMut(&Mention) -> Result<Option<String>>) -> Result<String> {
    let mut filled = String::new();
    let mut copied = 0;
    for mention in mentions(text) {
        if let Some(value) = fill(&mention)? {
            filled += &text[copied..mention.place.start];
            filled += &value;
            copied = mention.place.end;
        }
    }
    Ok(filled + &text[copied..])
}

fn line_of(text: &str, offset: usize) -> usize {
    1 + text[..offset].matches('\n').count()
}

/// What a text in quotes is for.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Plain,
    /// It may turn out to be a webhook's address, which is filled once more.
    Output,
    /// The environment fills it only where rows are posted, so that its secrets stay there.
    Posted,
}

impl Use {
    fn of(key: &str, text: &str) -> Self {
        match key.to_lowercase().as_str() {
            "header" => Self::Posted,
            "output" if millrace_connector::Webhook::is_address(text) => Self::Posted,
            "output" => Self::Output,
            _ => Self::Plain,
        }
    }
}

impl Variables {
    /// For a job that has come with what the environment of another machine gave it.
    pub fn brought(of_environment: BTreeMap<String, String>) -> Self {
        Self { of_environment, is_brought: true, ..Self::default() }
    }

    pub fn given(&mut self, given: impl IntoIterator<Item = (String, String)>) {
        self.given.extend(given);
    }

    /// The names that `--var` has given, and that the job has had no use for.
    pub fn unused(&self) -> impl Iterator<Item = &String> {
        self.given.keys().filter(|name| !self.used.contains(name))
    }

    fn value(&mut self, name: &str) -> Result<String> {
        if !self.used.iter().any(|used| used == name) {
            self.used.push(name.into());
        }
        if let Some(value) = self.given.get(name).or(self.of_environment.get(name)) {
            return Ok(value.clone());
        }
        let value = if self.is_brought { None } else { std::env::var(name).ok() };
        let value = value.with_context(|| {
            format!(
                "${{{name}}} has no value; give it with --var {name}=VALUE, or write $${{{name}}} for the text itself"
            )
        })?;
        self.of_environment.insert(name.into(), value.clone());
        Ok(value)
    }

    /// What a mention within quotes stands for.
    fn quoted(&mut self, mention: &Mention, usage: Use) -> Result<Option<String>> {
        let name = mention.name;
        if usage == Use::Posted && (mention.is_escaped || !self.given.contains_key(name)) {
            return Ok(None);
        }
        if mention.is_escaped {
            return Ok(Some(format!("${{{name}}}")));
        }
        let value = self.value(name)?;
        ensure!(
            usage == Use::Plain || !value.contains("${"),
            "the value of {name} has a `${{`, which would read another variable"
        );
        Ok(Some(value))
    }

    /// For a header that was left for a webhook to fill, and goes to a topic instead.
    pub(crate) fn fill_text(&mut self, text: &str) -> Result<String> {
        replace(text, |mention| self.quoted(mention, Use::Plain))
    }

    /// The same for one outside quotes, which `spell` puts in the language of `text`.
    fn bare(&mut self, text: &str, mention: &Mention, spell: impl Fn(Bare) -> String) -> Result<Option<String>> {
        let name = mention.name;
        let is_joined = |letter: char| is_in_name(letter) || "$}'\"`".contains(letter);
        ensure!(
            !mention.is_escaped
                && !text[..mention.place.start].ends_with(is_joined)
                && !text[mention.place.end..].starts_with(|letter| letter != '}' && is_joined(letter)),
            "${{{name}}} is part of a longer word; put that word in quotes"
        );
        let value = self.value(name)?;
        let is_number = value.trim() == value && value.parse::<serde_json::Number>().is_ok();
        Ok(Some(spell(match value.to_lowercase().parse() {
            Ok(truth) => Bare::Boolean(truth),
            _ if is_number => Bare::Number(&value),
            _ if value.split('.').all(is_name) => Bare::Name(&value),
            _ => bail!(
                "${{{name}}} stands outside quotes, so its value must be a number, true, false or a name; for text, write '${{{name}}}'"
            ),
        })))
    }
}

#[cfg(test)]
fn with_value(value: &str) -> Variables {
    let mut variables = Variables::brought(BTreeMap::new());
    variables.given([("V".into(), value.into())]);
    variables
}
