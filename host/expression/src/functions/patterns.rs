//! `LIKE` and regular expressions.

use memchr::memmem::Finder;
use regex::{CaptureLocations, Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::{Call, Outcome, append};

/// A search as it was written.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Search {
    pub pattern: Pattern,
    pub any_case: bool,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pattern {
    Like { pattern: String, escape: Option<char> },
    Regex(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Action {
    Test,
    /// Gives this group of the first match.
    Extract {
        group: usize,
    },
    Replace {
        replacement: Vec<Piece>,
        every_match: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Piece {
    Text(String),
    Group(usize),
}

impl Action {
    /// In the replacement, `\1` stands for a group. `None` if the pattern has no such group.
    pub fn replace(written: &str, groups: usize, every_match: bool) -> Option<Self> {
        let mut replacement = Vec::new();
        let mut letters = written.chars().peekable();
        while let Some(letter) = letters.next() {
            if letter == '\\' {
                if let Some(digit) = letters.next_if(char::is_ascii_digit) {
                    let group = digit.to_digit(10).map(|group| group as usize).filter(|&group| group < groups)?;
                    replacement.push(Piece::Group(group));
                    continue;
                }
                letters.next_if_eq(&'\\');
            }
            match replacement.last_mut() {
                Some(Piece::Text(text)) => text.push(letter),
                _ => replacement.push(Piece::Text(letter.into())),
            }
        }
        Some(Self::Replace { replacement, every_match })
    }
}

/// A search, compiled.
pub enum Searcher {
    /// A pattern of `LIKE` that has no wildcard.
    Exact(String),
    /// One whose only wildcard is `%`: the text before the first, between them, and after the last.
    Parts {
        prefix: String,
        middle: Vec<Finder<'static>>,
        suffix: String,
    },
    Regex(Regex, Action),
}

impl Searcher {
    /// An error is a message.
    pub fn new(search: &Search) -> Outcome<Self> {
        let pattern = match &search.pattern {
            Pattern::Regex(pattern) => pattern.clone(),
            Pattern::Like { pattern, escape } => {
                let parts = like_parts(pattern, *escape).ok_or("the pattern ends in its escape")?;
                if !search.any_case
                    && let Some(plain) = parts.iter().map(|part| part.iter().copied().collect()).collect()
                {
                    return Ok(Self::of_plain_parts(plain));
                }
                like_as_regex(&parts)
            }
        };
        let regex = RegexBuilder::new(&pattern).case_insensitive(search.any_case).build().map_err(|error| {
            let cause = error.to_string();
            format!("the pattern is wrong: {}", cause.rsplit("error: ").next().unwrap_or(&cause))
        })?;
        Ok(Self::Regex(regex, search.action.clone()))
    }

    fn of_plain_parts(mut parts: Vec<String>) -> Self {
        let prefix = parts.remove(0);
        let Some(suffix) = parts.pop() else { return Self::Exact(prefix) };
        Self::Parts { prefix, middle: parts.iter().map(|part| Finder::new(part).into_owned()).collect(), suffix }
    }

    /// How many groups the pattern has, the whole match among them.
    pub fn groups(&self) -> usize {
        if let Self::Regex(regex, _) = self { regex.captures_len() } else { 1 }
    }

    pub fn is_test(&self) -> bool {
        !matches!(self, Self::Regex(_, Action::Extract { .. } | Action::Replace { .. }))
    }

    #[inline]
    pub fn is_match(&self, text: &str) -> bool {
        match self {
            Self::Exact(whole) => text == whole,
            Self::Parts { prefix, middle, suffix } => {
                // Even a comparison with nothing is a call.
                let rest = if prefix.is_empty() { Some(text) } else { text.strip_prefix(prefix.as_str()) };
                let inner =
                    if suffix.is_empty() { rest } else { rest.and_then(|rest| rest.strip_suffix(suffix.as_str())) };
                let after = |rest: &[u8], part: &Finder| part.find(rest).map(|at| at + part.needle().len());
                let skip = |rest, part| after(rest, part).map(|end| &rest[end..]);
                inner.and_then(|inner| middle.iter().try_fold(inner.as_bytes(), skip)).is_some()
            }
            Self::Regex(regex, _) => regex.is_match(text),
        }
    }

    /// `places` is room for the groups of a match, which is kept from one row to the next.
    pub fn call(&self, call: &mut Call, places: &mut Option<CaptureLocations>) -> Outcome {
        let text = call.text(0);
        let Self::Regex(regex, action) = self else { return call.give(self.is_match(text)) };
        let places = places.get_or_insert_with(|| regex.capture_locations());
        match action {
            Action::Test => call.give(regex.is_match(text)),
            Action::Extract { group: 0 } => call.give(regex.find(text).map(|found| found.as_str())),
            Action::Extract { group } => {
                call.give(regex.captures_read(places, text).and_then(|_| group_in(text, places, *group)))
            }
            Action::Replace { replacement, every_match } => {
                let limit = if *every_match { usize::MAX } else { 1 };
                call.give_text(|replaced| replace(replaced, text, regex, replacement, limit, places))
            }
        }
    }
}

fn group_in<'a>(text: &'a str, places: &CaptureLocations, group: usize) -> Option<&'a str> {
    places.get(group).map(|(start, end)| &text[start..end])
}

fn replace(
    replaced: &mut String,
    text: &str,
    regex: &Regex,
    replacement: &[Piece],
    limit: usize,
    places: &mut CaptureLocations,
) -> Outcome {
    let needs_groups = replacement.iter().any(|piece| matches!(piece, Piece::Group(_)));
    let mut copied = 0;
    for found in regex.find_iter(text).take(limit) {
        append(replaced, &text[copied..found.start()])?;
        copied = found.end();
        if needs_groups {
            regex.captures_read_at(places, text, found.start());
        }
        for piece in replacement {
            match piece {
                Piece::Text(plain) => append(replaced, plain)?,
                Piece::Group(group) => append(replaced, group_in(text, places, *group).unwrap_or_default())?,
            }
        }
    }
    append(replaced, &text[copied..])
}

/// The letters between one `%` and the next, with `None` for each `_`. `None` if the pattern ends in its escape.
fn like_parts(pattern: &str, escape: Option<char>) -> Option<Vec<Vec<Option<char>>>> {
    let mut parts = Vec::new();
    let mut part = Vec::new();
    let mut letters = pattern.chars();
    while let Some(letter) = letters.next() {
        match letter {
            _ if Some(letter) == escape => part.push(Some(letters.next()?)),
            '%' => parts.push(std::mem::take(&mut part)),
            '_' => part.push(None),
            _ => part.push(Some(letter)),
        }
    }
    parts.push(part);
    Some(parts)
}

fn like_as_regex(parts: &[Vec<Option<char>>]) -> String {
    let spell = |letter: &Option<char>| letter.map_or(".".into(), |letter| regex::escape(&letter.to_string()));
    let parts = Vec::from_iter(parts.iter().map(|part| String::from_iter(part.iter().map(spell))));
    format!("(?s)^{}$", parts.join(".*"))
}
