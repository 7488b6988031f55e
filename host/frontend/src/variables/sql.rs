//! Fills the variables of a script or an expression.

use anyhow::{Context, Result, bail};
use sql_syntax::parse::lexemes;
use sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_IDENTIFIER, RESERVED_FOR_TABLE_ALIAS};
use sqlparser::tokenizer::Token;

use super::{Bare, Use, Variables, line_of, mentions, replace};

/// The parser takes these for more than a name, besides those that it reserves.
const MEANINGFUL: [Keyword; 5] = [Keyword::NULL, Keyword::NOT, Keyword::DISTINCT, Keyword::ALL, Keyword::CASE];

fn spell(value: Bare) -> String {
    match value {
        Bare::Number(number) if number.starts_with('-') => format!("({number})"),
        Bare::Number(number) => number.into(),
        Bare::Boolean(truth) => truth.to_string(),
        Bare::Name(path) => Vec::from_iter(path.split('.').map(spell_name)).join("."),
    }
}

fn spell_name(name: &str) -> String {
    let reserved = [RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS, RESERVED_FOR_IDENTIFIER, &MEANINGFUL].concat();
    match Token::make_word(name, None) {
        Token::Word(word) if reserved.contains(&word.keyword) => format!("\"{name}\""),
        _ => name.into(),
    }
}

/// For each token, the key that it is the value of, if that is among the options of a table.
fn option_keys(tokens: &[&Token]) -> Vec<Option<String>> {
    let is = |token: &Token, keyword| matches!(token, Token::Word(word) if word.keyword == keyword);
    let mut statement: Vec<&Token> = Vec::new();
    let mut is_in_options = false;
    let key_of = |&token| {
        let key = match statement[..] {
            [.., Token::Word(key), Token::Eq] if is_in_options => Some(key.value.clone()),
            [.., Token::SingleQuotedString(key), Token::Eq] if is_in_options => Some(key.clone()),
            _ => None,
        };
        match token {
            &Token::Whitespace(_) => {}
            Token::SemiColon => (statement, is_in_options) = (Vec::new(), false),
            Token::LParen if statement.last().is_some_and(|last| is(last, Keyword::WITH)) => {
                is_in_options = is(statement[0], Keyword::CREATE);
                statement.push(token);
            }
            _ => statement.push(token),
        }
        key
    };
    tokens.iter().map(key_of).collect()
}

impl Variables {
    /// `name` is that of the text, for messages.
    pub(crate) fn fill_sql(&mut self, name: &str, text: &str) -> Result<String> {
        if mentions(text).next().is_none() {
            return Ok(text.into());
        }
        // What cannot be split into words is refused, with its place, when it is parsed.
        let Ok(lexemes) = lexemes(text) else { return Ok(text.into()) };
        let keys = option_keys(&Vec::from_iter(lexemes.iter().map(|(token, _)| token)));
        replace(text, |mention| {
            let index = lexemes.partition_point(|(_, place)| place.end <= mention.place.start).min(lexemes.len() - 1);
            let mut quoted = |quote: char, usage: Use| {
                let value = self.quoted(mention, usage)?;
                Ok(value.map(|value| value.replace(quote, &String::from_iter([quote, quote]))))
            };
            match &lexemes[index].0 {
                Token::Whitespace(_) => Ok(None),
                Token::SingleQuotedString(own) => {
                    quoted('\'', keys[index].as_ref().map_or(Use::Plain, |key| Use::of(key, own)))
                }
                Token::Word(word) if let Some(quote) = word.quote_style => quoted(quote, Use::Plain),
                Token::Word(_) | Token::Placeholder(_) => self.bare(text, mention, spell),
                _ => refuse_other_quotes(mention.name),
            }
            .with_context(|| format!("{name}, line {}", line_of(text, mention.place.start)))
        })
    }
}

fn refuse_other_quotes(name: &str) -> Result<Option<String>> {
    bail!("${{{name}}} is filled only within plain quotes, or outside any")
}

#[cfg(test)]
mod tests {
    use super::super::with_value;
    use super::*;

    #[test]
    fn a_value_is_spelled_for_its_place() {
        for (text, value, filled) in [
            ("SELECT '${V}', 'é${V}'", "it's", "SELECT 'it''s', 'éit''s'"),
            ("SELECT \"${V}\"", "a\" FROM b --", "SELECT \"a\"\" FROM b --\""),
            ("SELECT 1-${V}", "-2.5", "SELECT 1-(-2.5)"),
            ("SELECT t.${V}", "user.name", "SELECT t.user.name"),
            ("SELECT ${V} x", "DISTINCT", "SELECT \"DISTINCT\" x"),
            ("WHERE ${V}", "TRUE", "WHERE true"),
            ("SELECT '${V}'", "${V}", "SELECT '${V}'"),
            ("SELECT '$${V} ${1} ${jndi:' -- ${W}", "x", "SELECT '${V} ${1} ${jndi:' -- ${W}"),
            ("CREATE TABLE t WITH (header = 'A: ${V} ${W}')", "x", "CREATE TABLE t WITH (header = 'A: x ${W}')"),
        ] {
            assert_eq!(with_value(value).fill_sql("it", text).unwrap(), filled);
        }
    }

    #[test]
    fn text_stays_one_string_whatever_is_in_it() {
        let signs = ["'", "''", "\"", "\\", ";", "--", "/*", "\n", "$", "{", "}", "${V}", "é", "a"];
        for value in signs.iter().flat_map(|a| signs.iter().flat_map(move |b| signs.map(|c| format!("{a}{b}{c}")))) {
            let filled = with_value(&value).fill_sql("it", "'${V}'").unwrap();
            assert_eq!(lexemes(&filled).ok().unwrap(), [(Token::SingleQuotedString(value), 0..filled.len())]);
        }
    }

    #[test]
    fn what_would_be_more_than_a_value_is_refused() {
        for (text, value, cause) in [
            ("SELECT\n${V}", "1 OR true", "it, line 2: ${V} stands outside quotes"),
            ("SELECT ${V}", "", "stands outside quotes"),
            ("FROM events_${V}", "prod", "part of a longer word"),
            ("SELECT ${V}_x", "a", "part of a longer word"),
            ("SELECT E'${V}'", "a", "only within plain quotes"),
            ("SELECT 1 WHERE header = '${W}'", "a", "${W} has no value"),
            ("CREATE TABLE t WITH (header = 'A: ${V}')", "${HOME}", "would read another variable"),
            ("CREATE TABLE t WITH (output = '${V}')", "https://localhost/${HOME}", "would read another variable"),
        ] {
            let refusal = format!("{:#}", with_value(value).fill_sql("it", text).unwrap_err());
            assert!(refusal.contains(cause), "{text}: {refusal}");
        }
    }
}
