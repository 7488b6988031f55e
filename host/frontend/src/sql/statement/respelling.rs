//! Spells some forms in words that the parser knows.

use sql_syntax::place::Mistake;
use sqlparser::tokenizer::{Token, TokenWithSpan};

pub fn is_word(token: &TokenWithSpan, word: &str) -> bool {
    matches!(&token.token, Token::Word(own) if own.quote_style.is_none() && own.value.eq_ignore_ascii_case(word))
}

/// Spells Flink's `TABLE(HOP(TABLE t PARTITION BY k, …))` as `HOP(t, partition(k), …)`, which the parser knows.
pub fn with_plain_windows(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    let is_window =
        |token: &TokenWithSpan| ["TUMBLE", "HOP", "SESSION", "CUMULATE"].iter().any(|name| is_word(token, name));
    // For each open bracket, whether it has been dropped.
    let (mut plain, mut brackets, mut rest) = (Vec::<TokenWithSpan>::new(), Vec::new(), tokens);
    while let [token, after @ ..] = rest {
        let like = |other: Token| TokenWithSpan { token: other, span: token.span };
        let follows_window =
            matches!(&plain[..], [.., window, open] if is_window(window) && open.token == Token::LParen);
        let follows_table =
            matches!(&plain[..], [.., window, open, _] if is_window(window) && open.token == Token::LParen);
        rest = match after {
            [open, window, ..] if is_word(token, "TABLE") && open.token == Token::LParen && is_window(window) => {
                brackets.push(true);
                &after[1..]
            }
            _ if is_word(token, "TABLE") && follows_window => after,
            [by, key, later @ ..] if follows_table && is_word(token, "PARTITION") && is_word(by, "BY") => {
                plain.extend([Token::Comma, Token::make_word("partition_by", None)].map(like));
                if key.token == Token::LParen {
                    &after[1..]
                } else {
                    plain.extend([like(Token::LParen), key.clone(), like(Token::RParen)]);
                    later
                }
            }
            _ => {
                if token.token == Token::LParen {
                    brackets.push(false);
                }
                if token.token != Token::RParen || brackets.pop() != Some(true) {
                    plain.push(token.clone());
                }
                after
            }
        };
    }
    plain
}

/// Spells DuckDB's `ASOF JOIN`, which has no `MATCH_CONDITION`, as `GLOBAL JOIN`, which has no other use here.
pub fn mark_as_of_joins(tokens: &mut [TokenWithSpan]) -> Result<(), Mistake> {
    for index in 0..tokens.len() {
        let [word, next, ..] = &tokens[index..] else { break };
        if !["JOIN", "LEFT", "INNER", "RIGHT", "FULL"].iter().any(|kind| is_word(next, kind)) {
            continue;
        }
        if is_word(word, "GLOBAL") {
            return Err(Mistake::at(word.span.start, "GLOBAL is not supported"));
        }
        if is_word(word, "ASOF") && !has_match_condition(&tokens[index..]) {
            tokens[index].token = Token::make_keyword("GLOBAL");
        }
    }
    Ok(())
}

/// Drops the idle word of `JSON_OBJECT(KEY k VALUE v)`.
pub fn drop_key_words(tokens: &mut Vec<TokenWithSpan>) {
    let (mut in_object, mut is_idle) = (Vec::new(), vec![false; tokens.len()]);
    for (index, window) in tokens.windows(3).enumerate() {
        let [before, token, next] = window else { continue };
        match token.token {
            Token::LParen => in_object.push(is_word(before, "JSON_OBJECT") || is_word(before, "JSON_OBJECTAGG")),
            Token::RParen => _ = in_object.pop(),
            _ => {}
        }
        let starts_member = in_object.last() == Some(&true) && matches!(before.token, Token::LParen | Token::Comma);
        let has_name = matches!(next.token, Token::Word(_) | Token::SingleQuotedString(_)) && !is_word(next, "VALUE");
        is_idle[index + 1] = starts_member && is_word(token, "KEY") && has_name;
    }
    let mut is_idle = is_idle.into_iter();
    tokens.retain(|_| is_idle.next() == Some(false));
}

/// Takes the words from the start of a join on.
fn has_match_condition(tokens: &[TokenWithSpan]) -> bool {
    let mut depth = 0;
    let mut own = tokens.iter().filter(|token| {
        depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        depth == 0
    });
    own.find(|token| ["MATCH_CONDITION", "ON", "USING"].iter().any(|word| is_word(token, word)))
        .is_some_and(|token| is_word(token, "MATCH_CONDITION"))
}
