//! Cuts what is typed into a shell into statements, which are parsed only when they run.

use sql_syntax::parse::lexemes;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::Token;

#[derive(Debug, PartialEq)]
pub struct Piece<'a> {
    /// Without its semicolon.
    pub text: &'a str,
    pub purpose: Purpose,
    /// Whether it has a semicolon.
    pub is_ended: bool,
    /// In lower case. The names of the tables that it uses are among them.
    pub words: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub enum Purpose {
    /// A table, a view or a setting, for the statements that follow. A later one of this name takes its place.
    Define(String),
    /// The same, with `IF NOT EXISTS`.
    DefineIfNew(String),
    Run,
}

fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

fn word(token: &Token) -> Option<String> {
    if let Token::Word(word) = token { Some(word.value.to_lowercase()) } else { None }
}

impl<'a> Piece<'a> {
    fn new(text: &'a str, tokens: &[&Token], is_ended: bool) -> Self {
        Self {
            text,
            purpose: purpose(tokens),
            is_ended,
            words: tokens.iter().filter_map(|token| word(token)).collect(),
        }
    }
}

fn purpose(tokens: &[&Token]) -> Purpose {
    use Keyword::*;
    let name = |tokens: &[&Token]| String::from_iter(tokens.iter().map(|token| token.to_string().to_lowercase()));
    match tokens.first().map_or(NoKeyword, |token| keyword(token)) {
        CREATE => {
            let kind = tokens.iter().position(|token| matches!(keyword(token), TABLE | VIEW)).unwrap_or(0);
            let is_if_new = tokens.get(kind + 1).is_some_and(|token| keyword(token) == IF);
            let mut rest = tokens[kind + 1..].iter().skip_while(|token| matches!(keyword(token), IF | NOT | EXISTS));
            let name = rest.next().and_then(|token| word(token)).unwrap_or_default();
            if is_if_new { Purpose::DefineIfNew(name) } else { Purpose::Define(name) }
        }
        SET => {
            let is_key = |(index, token): &(usize, &&Token)| match token {
                Token::SingleQuotedString(_) => *index == 1,
                other => ***other != Token::Eq && keyword(other) != TO,
            };
            Purpose::Define(name(&tokens[..tokens.iter().enumerate().take_while(is_key).count()]))
        }
        _ => Purpose::Run,
    }
}

/// A set of statements is one piece, and so is all of a text with a quote or a comment that is not closed.
pub fn pieces(text: &str) -> Vec<Piece<'_>> {
    let Ok(lexemes) = lexemes(text) else { return vec![Piece::new(text, &[], false)] };
    let mut pieces = Vec::new();
    let mut tokens: Vec<&Token> = Vec::new();
    let mut bytes = 0..0;
    for (token, place) in lexemes.iter().filter(|(token, _)| !matches!(token, Token::Whitespace(_))) {
        let is_in_set = match tokens[..] {
            [.., Token::SemiColon, last] if keyword(last) == Keyword::END => false,
            [first, second, ..] => {
                matches!((keyword(first), keyword(second)), (Keyword::EXECUTE | Keyword::BEGIN, Keyword::STATEMENT))
            }
            _ => false,
        };
        if *token != Token::SemiColon || is_in_set {
            bytes = if tokens.is_empty() { place.clone() } else { bytes.start..place.end };
            tokens.push(token);
        } else if !tokens.is_empty() {
            pieces.push(Piece::new(&text[bytes.clone()], &tokens, true));
            tokens.clear();
        }
    }
    if !tokens.is_empty() {
        pieces.push(Piece::new(&text[bytes], &tokens, false));
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_semicolon_of_its_own_ends_a_statement() {
        let set =
            "EXECUTE STATEMENT SET BEGIN INSERT INTO a SELECT CASE WHEN x THEN 1 END; INSERT INTO b SELECT 2; END";
        let text = format!(
            "SELECT ';é' -- ;\n, 2;; CREATE OR REPLACE VIEW \"V\" AS SELECT 1; SET 'a.b' = 'c'; {set}; SELECT 3 -- x"
        );
        let found = Vec::from_iter(pieces(&text).into_iter().map(|piece| (piece.text, piece.purpose, piece.is_ended)));
        let expected = [
            ("SELECT ';é' -- ;\n, 2", Purpose::Run, true),
            ("CREATE OR REPLACE VIEW \"V\" AS SELECT 1", Purpose::Define("v".into()), true),
            ("SET 'a.b' = 'c'", Purpose::Define("set'a.b'".into()), true),
            (set, Purpose::Run, true),
            ("SELECT 3", Purpose::Run, false),
        ];
        assert_eq!(found, expected);
        assert!(!pieces("SELECT 'a;")[0].is_ended);
    }
}
