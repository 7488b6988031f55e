//! The text of some SQL, to point at.

use anyhow::Error;
use millrace_plan::logical;
use sql_syntax::place::Mistake;
use sqlparser::ast::Spanned;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::secrets::without_secrets;

const LONGEST: usize = 1 << 20;

pub struct Source<'a> {
    /// Such as its file's.
    pub name: String,
    text: &'a str,
    pub tokens: Vec<TokenWithSpan>,
}

/// Where a part of the syntax tree starts, if that is known.
pub fn start(part: &impl Spanned) -> Location {
    part.span().start
}

impl<'a> Source<'a> {
    pub fn new(name: String, text: &'a str) -> anyhow::Result<Self> {
        anyhow::ensure!(text.len() <= LONGEST, "{name} is over the limit of 1 MiB");
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let source = Self { name, text, tokens: Vec::new() };
        let tokens = sql_syntax::parse::tokens(text).map_err(|mistake| source.explain(mistake))?;
        Ok(Self { tokens, ..source })
    }

    /// As messages show it.
    pub fn shown(&self) -> logical::Source {
        logical::Source { name: self.name.clone(), text: without_secrets(self.text).into(), is_script: true }
    }

    pub fn explain(&self, mistake: Mistake) -> Error {
        self.shown().explain(Mistake { message: without_secrets(&mistake.message), ..mistake })
    }

    pub fn error(&self, place: Location, message: impl Into<String>) -> Error {
        self.explain(Mistake::at(place, message))
    }

    /// Where a word or a sign is next written, from a place on; or else that place.
    pub fn find(&self, word: &str, from: Location) -> Location {
        let is_word = |token: &Token| match token {
            Token::Word(own) => own.value.eq_ignore_ascii_case(word),
            Token::SingleQuotedString(text) => text == word,
            other => other.to_string() == word,
        };
        let mut later = self.tokens.iter().filter(|token| token.span.start >= from);
        later.find(|token| is_word(&token.token)).map_or(from, |token| token.span.start)
    }

    /// The same for the last time that it is written before a place.
    pub fn find_before(&self, word: &str, place: Location) -> Location {
        let mut earlier = self.tokens.iter().rev().filter(|token| token.span.start <= place);
        earlier.find(|token| token.to_string().eq_ignore_ascii_case(word)).map_or(place, |token| token.span.start)
    }

    /// Refuses the first of some clauses that is there, pointing at its first word.
    pub fn refuse<const N: usize>(&self, from: Location, clauses: [(&str, bool); N]) -> anyhow::Result<()> {
        let Some((clause, _)) = clauses.into_iter().find(|&(_, is_there)| is_there) else { return Ok(()) };
        Err(self
            .error(self.find(clause.split(' ').next().unwrap_or(clause), from), format!("{clause} is not supported")))
    }

    pub fn has_call_of(&self, word: &str) -> bool {
        self.tokens.windows(2).any(|pair| {
            matches!((&pair[0].token, &pair[1].token), (Token::Word(own), Token::LParen) if own.value.eq_ignore_ascii_case(word))
        })
    }

    /// Whether a name is anywhere followed by a dot or a bracket.
    pub fn has_path_from(&self, name: &str) -> bool {
        let last = name.rsplit('.').next().unwrap_or(name).to_lowercase();
        self.tokens.windows(2).any(|pair| match (&pair[0].token, &pair[1].token) {
            (Token::Word(word), Token::Period | Token::LBracket) => word.value.to_lowercase().ends_with(&last),
            _ => false,
        })
    }
}
