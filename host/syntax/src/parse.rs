//! Parses SQL into a syntax tree whose depth is bounded, so that no walk of it can overflow the stack.
//!
//! Left to itself, the parser makes `a OR b OR c …` one level deeper for each operator. Here such a chain becomes a
//! balanced tree instead. It prints as it was written, and [`chain`] gives its operands back in that order.

use std::ops::Range;

use sqlparser::ast::{BinaryOperator, Expr, Visit};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer, Whitespace};

use crate::dialect::ChainDialect;
use crate::place::Mistake;

/// How deeply brackets, calls and other operands may be nested.
pub const MOST_LEVELS: usize = 50;

const MOST_TOKENS: usize = 200_000;
const TABLE_OPERATORS: [Keyword; 7] = [
    Keyword::JOIN,
    Keyword::UNION,
    Keyword::EXCEPT,
    Keyword::INTERSECT,
    Keyword::MINUS,
    Keyword::PIVOT,
    Keyword::UNPIVOT,
];
const MOST_TABLE_OPERATORS: usize = 200;
/// Each `[]` after a type makes it a level deeper, and the parser does not count those.
const MOST_DIMENSIONS: usize = 16;

pub type Parsed<T> = Result<T, ParserError>;

/// An expression by itself, as a flag has it.
pub fn expression(text: &str) -> Result<Expr, Mistake> {
    let tokens = tokens(text)?;
    let is_query = |pair: &&[TokenWithSpan]| {
        matches!((&pair[0].token, &pair[1].token), (Token::LParen, Token::Word(word))
            if matches!(word.keyword, Keyword::SELECT | Keyword::WITH))
    };
    if let Some(pair) = tokens.windows(2).find(is_query) {
        return Err(Mistake::at(pair[1].span.start, "a subquery is not supported"));
    }
    parse(&tokens, "the expression", "name a part of it with --let", |parser| parser.parse_expr())
}

/// Every token, spaces and comments too, with the bytes that it is written in.
pub fn lexemes(text: &str) -> Result<Vec<(Token, Range<usize>)>, Mistake> {
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(ParserError::from)?;
    let mut letters = text.chars();
    let mut place = Location::new(1, 1);
    let mut offset = 0;
    let with_bytes = |TokenWithSpan { token, span }| {
        let start = offset;
        while place < span.end
            && let Some(letter) = letters.next()
        {
            offset += letter.len_utf8();
            place = if letter == '\n' {
                Location::new(place.line + 1, 1)
            } else {
                Location::new(place.line, place.column + 1)
            };
        }
        (token, start..offset)
    };
    Ok(tokens.into_iter().map(with_bytes).collect())
}

/// All but spaces and comments. Refuses what is too long, and the forms that can be deep without being nested.
pub fn tokens(text: &str) -> Result<Vec<TokenWithSpan>, Mistake> {
    let mut tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(ParserError::from)?;
    refuse_hints(&tokens)?;
    join_digits(&mut tokens);
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    if tokens.len() > MOST_TOKENS {
        return Err(Mistake::anywhere(format!("the SQL has over {MOST_TOKENS} words and signs")));
    }
    let mut tokens = with_single_angles(tokens);
    take_paths_for_names(&mut tokens);
    take_aliases_for_names(&mut tokens);
    check_dimensions(&tokens)?;
    let joins_tables =
        |token: &&TokenWithSpan| matches!(&token.token, Token::Word(word) if TABLE_OPERATORS.contains(&word.keyword));
    match tokens.iter().filter(joins_tables).nth(MOST_TABLE_OPERATORS) {
        Some(token) => {
            Err(Mistake::at(token.span.start, format!("the SQL has over {MOST_TABLE_OPERATORS} joins and unions")))
        }
        None => Ok(tokens),
    }
}

/// `1_000` is one number, and not 1 with an alias.
fn join_digits(tokens: &mut Vec<TokenWithSpan>) {
    tokens.dedup_by(|next, first| {
        let (Token::Number(digits, _), Token::Word(word)) = (&mut first.token, &next.token) else { return false };
        let is_group = |group: &str| !group.is_empty() && group.bytes().all(|byte| byte.is_ascii_digit());
        let goes_on = word.quote_style.is_none()
            && word.value.strip_prefix('_').is_some_and(|rest| rest.split('_').all(is_group));
        if goes_on {
            digits.extend(word.value.split('_'));
            first.span.end = next.span.end;
        }
        goes_on
    });
}

/// Other hints only choose among plans that give the same rows.
fn refuse_hints(tokens: &[TokenWithSpan]) -> Result<(), Mistake> {
    for token in tokens {
        if let Token::Whitespace(Whitespace::MultiLineComment(comment)) = &token.token
            && let Some(hints) = comment.strip_prefix('+').map(str::to_uppercase)
            && let Some(name) = ["OPTIONS", "STATE_TTL"].iter().find(|name| hints.contains(**name))
        {
            return Err(Mistake::at(token.span.start, format!("the hint {name} is not supported")));
        }
    }
    Ok(())
}

/// `>>` is no operator here, but the end of two types, as in `ARRAY<ARRAY<INT>>`.
fn with_single_angles(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let apart = |token: TokenWithSpan| match token.token {
        Token::ShiftRight => std::iter::repeat_n(TokenWithSpan { token: Token::Gt, ..token }, 2),
        _ => std::iter::repeat_n(token, 1),
    };
    tokens.into_iter().flat_map(apart).collect()
}

/// The parser would take these after a table for the start of its version.
fn take_aliases_for_names(tokens: &mut [TokenWithSpan]) {
    let mut next = Keyword::NoKeyword;
    for token in tokens.iter_mut().rev() {
        let Token::Word(word) = &mut token.token else {
            next = Keyword::NoKeyword;
            continue;
        };
        if matches!(word.keyword, Keyword::BEFORE | Keyword::CHANGES)
            || word.keyword == Keyword::AT && next != Keyword::TIME
        {
            word.keyword = Keyword::NoKeyword;
        }
        next = word.keyword;
    }
}

fn check_dimensions(tokens: &[TokenWithSpan]) -> Result<(), Mistake> {
    let mut in_a_row = 0;
    for token in tokens {
        match token.token {
            Token::RBracket if in_a_row == MOST_DIMENSIONS => {
                let message = format!("there are over {MOST_DIMENSIONS} square brackets in a row");
                return Err(Mistake::at(token.span.start, message));
            }
            Token::RBracket => in_a_row += 1,
            Token::LBracket | Token::Number(..) => {}
            _ => in_a_row = 0,
        }
    }
    Ok(())
}

/// A word beside a dot is no keyword, as in `user.name` or `order.end`.
fn take_paths_for_names(tokens: &mut [TokenWithSpan]) {
    for index in 1..tokens.len() {
        if let [first, second] = &mut tokens[index - 1..=index]
            && let (Token::Word(word), Token::Period) | (Token::Period, Token::Word(word)) =
                (&mut first.token, &mut second.token)
        {
            word.keyword = Keyword::NoKeyword;
        }
    }
}

/// Reads all the tokens with `read`. If they are nested too deeply, the message has the `subject` and the `advice`.
pub fn parse<T: Visit>(
    tokens: &[TokenWithSpan],
    subject: &str,
    advice: &str,
    read: impl Fn(&mut Parser) -> Parsed<T>,
) -> Result<T, Mistake> {
    // The parser also counts the whole as a level, and takes a few to read the innermost operand.
    let limit = MOST_LEVELS + 4;
    let (first, deeper) = (ChainDialect::default(), ChainDialect::default());
    let error = match parse_within(limit, tokens, &first, &read) {
        Ok(parsed) => return Ok(parsed),
        Err(error) => error,
    };
    // At its limit the parser may take a word such as `CASE` for a name, and fail on what follows. That shows in
    // its getting further with a higher limit.
    _ = parse_within(limit + 4, tokens, &deeper, &read);
    if error == ParserError::RecursionLimitExceeded || deeper.furthest_operand > first.furthest_operand {
        return Err(Mistake::anywhere(format!("{subject} is nested over {MOST_LEVELS} levels deep; {advice}")));
    }
    Err(error.into())
}

fn parse_within<T: Visit>(
    limit: usize,
    tokens: &[TokenWithSpan],
    dialect: &ChainDialect,
    read: impl Fn(&mut Parser) -> Parsed<T>,
) -> Parsed<T> {
    let mut parser = Parser::new(dialect).with_recursion_limit(limit).with_tokens_with_locations(tokens.into());
    let parsed = read(&mut parser).and_then(|tree| {
        dialect.check_depth(&tree)?;
        parser.expect_token(&Token::EOF)?;
        Ok(tree)
    });
    if dialect.is_too_deep.get() { Err(ParserError::RecursionLimitExceeded) } else { parsed }
}

/// The operators that may follow one another in a chain, which is worked out from left to right.
#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    Or,
    And,
    Join,
    Sum,
    Product,
}

impl Level {
    pub fn of(operator: &BinaryOperator) -> Option<Self> {
        Some(match operator {
            BinaryOperator::Or => Self::Or,
            BinaryOperator::And => Self::And,
            BinaryOperator::StringConcat => Self::Join,
            BinaryOperator::Plus | BinaryOperator::Minus => Self::Sum,
            BinaryOperator::Multiply | BinaryOperator::Divide | BinaryOperator::Modulo => Self::Product,
            _ => return None,
        })
    }
}

/// The operands of a chain and the operators between them, in the order written.
pub fn chain(expression: &Expr, level: Level) -> (Vec<&Expr>, Vec<&BinaryOperator>) {
    let mut operands = Vec::new();
    let mut operators = Vec::new();
    let mut pending = Vec::new();
    let mut next = expression;
    loop {
        while let Expr::BinaryOp { left, op, right } = next
            && Level::of(op) == Some(level)
        {
            pending.push((op, &**right));
            next = left;
        }
        operands.push(next);
        let Some((operator, right)) = pending.pop() else { return (operands, operators) };
        operators.push(operator);
        next = right;
    }
}

/// There must be one operand more than there are operators.
pub(crate) fn balance(mut operands: Vec<Expr>, mut operators: Vec<BinaryOperator>) -> Expr {
    if operators.is_empty() {
        return operands.remove(0);
    }
    let middle = operators.len() / 2;
    let right = balance(operands.split_off(middle + 1), operators.split_off(middle + 1));
    let op = operators.remove(middle);
    Expr::BinaryOp { left: balance(operands, operators).into(), op, right: right.into() }
}
