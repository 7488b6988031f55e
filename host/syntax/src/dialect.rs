//! What the parser takes: the forms of PostgreSQL, DuckDB and Flink together.

use std::any::TypeId;
use std::cell::Cell;
use std::ops::ControlFlow;

use sqlparser::ast::{
    ArrayElemTypeDef, BinaryOperator, DataType, Expr, Map, MapBracketKind, MapEntry, StructBracketKind, StructField,
    TimezoneInfo, Visit, Visitor,
};
use sqlparser::dialect::{Dialect, GenericDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use crate::parse::{Level, MOST_LEVELS, Parsed, balance};

/// The depth of the syntax tree, in which a long chain takes a few levels more.
const DEEPEST_TREE: usize = 2 * MOST_LEVELS + 20;

/// The generic dialect, with balanced chains and PostgreSQL's precedence for `||`.
#[derive(Debug, Default)]
pub struct ChainDialect {
    /// The parser may answer an error by trying another reading, and report that one's.
    pub is_too_deep: Cell<bool>,
    /// The index of the last token at which the parser has begun an operand.
    pub furthest_operand: Cell<usize>,
}

impl ChainDialect {
    pub fn check_depth(&self, tree: &impl Visit) -> Result<(), ParserError> {
        if tree.visit(&mut Depth(0)).is_break() {
            self.is_too_deep.set(true);
            return Err(ParserError::RecursionLimitExceeded);
        }
        Ok(())
    }

    fn parse_chain(
        &self,
        parser: &mut Parser,
        first: &Expr,
        level: Level,
        precedence: u8,
    ) -> Result<Expr, ParserError> {
        let (mut operands, mut operators) = (vec![first.clone()], Vec::new());
        while let Some(operator) = next_operator(parser).filter(|operator| Level::of(operator) == Some(level)) {
            parser.advance_token();
            operators.push(operator);
            operands.push(parser.parse_subexpr(precedence)?);
        }
        let chain = balance(operands, operators);
        self.check_depth(&chain)?;
        Ok(chain)
    }
}

macro_rules! as_in_generic_dialect {
    ($($feature:ident),+) => {$(
        fn $feature(&self) -> bool {
            GenericDialect.$feature()
        }
    )+};
}

impl Dialect for ChainDialect {
    as_in_generic_dialect!(
        allow_extract_custom,
        allow_extract_single_quotes,
        supports_array_typedef_with_brackets,
        supports_comma_separated_trim,
        supports_comparison_in_between_low_bound,
        support_map_literal_syntax,
        supports_dictionary_syntax,
        supports_extract_comma_syntax,
        supports_group_by_with_modifier,
        supports_named_fn_args_with_assignment_operator,
        supports_projection_trailing_commas,
        supports_select_wildcard_replace,
        supports_window_clause_named_window_reference,
        supports_filter_during_aggregation,
        supports_group_by_expr,
        supports_map_typedef_with_parentheses,
        supports_parens_around_table_factor,
        supports_select_wildcard_except,
        supports_select_wildcard_exclude,
        supports_window_function_null_treatment_arg
    );

    fn supports_cte_materialization(&self) -> bool {
        true
    }

    fn supports_named_fn_args_with_expr_name(&self) -> bool {
        true
    }

    fn supports_table_versioning(&self) -> bool {
        true
    }

    fn dialect(&self) -> TypeId {
        GenericDialect.dialect()
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        GenericDialect.is_identifier_start(letter)
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        GenericDialect.is_identifier_part(letter)
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        (parser.peek_token_ref().token == Token::StringConcat).then(|| Ok(self.prec_value(Precedence::PgOther)))
    }

    fn parse_data_type(&self, parser: &mut Parser) -> Option<Parsed<DataType>> {
        let parse: fn(&mut Parser) -> Parsed<DataType> =
            match (keyword_at(parser, 0), &parser.peek_nth_token_ref(1).token) {
                (Keyword::STRUCT | Keyword::ROW, Token::LParen) => |parser| parse_members(parser, &Token::RParen),
                (Keyword::STRUCT | Keyword::ROW, Token::Lt) => |parser| parse_members(parser, &Token::Gt),
                (Keyword::ARRAY, Token::Lt) => parse_array_type,
                (Keyword::MAP, Token::Lt) => parse_map_type,
                (Keyword::TIMESTAMP, _) => return parse_local_timestamp(parser).map(Ok),
                _ => return None,
            };
        parser.advance_token();
        parser.advance_token();
        Some(parse(parser).map(|data_type| with_dimensions(data_type, parser)))
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.furthest_operand.set(self.furthest_operand.get().max(parser.get_current_index()));
        parser.parse_keyword_with_tokens(Keyword::MAP, &[Token::LBracket]).then(|| parse_map(parser))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        if let Err(error) = self.check_depth(left) {
            return Some(Err(error));
        }
        let level = Level::of(&next_operator(parser)?)?;
        Some(self.parse_chain(parser, left, level, precedence))
    }
}

fn keyword_at(parser: &Parser, ahead: usize) -> Keyword {
    if let Token::Word(word) = &parser.peek_nth_token_ref(ahead).token { word.keyword } else { Keyword::NoKeyword }
}

/// What follows `MAP[`: keys and values in turn.
fn parse_map(parser: &mut Parser) -> Parsed<Expr> {
    let entries = parser.parse_comma_separated(|parser| {
        let key = parser.parse_expr()?.into();
        parser.expect_token(&Token::Comma)?;
        Ok(MapEntry { key, value: parser.parse_expr()?.into() })
    })?;
    parser.expect_token(&Token::RBracket)?;
    Ok(Expr::Map(Map { entries }))
}

/// What follows `STRUCT(` or `ROW<`.
fn parse_members(parser: &mut Parser, closing: &Token) -> Parsed<DataType> {
    let members = parser.parse_comma_separated(|parser| {
        let field_name = Some(parser.parse_identifier()?);
        Ok(StructField { field_name, field_type: parser.parse_data_type()?, options: None })
    })?;
    parser.expect_token(closing)?;
    Ok(DataType::Struct(members, StructBracketKind::Parentheses))
}

fn parse_array_type(parser: &mut Parser) -> Parsed<DataType> {
    let element = parser.parse_data_type()?;
    parser.expect_token(&Token::Gt)?;
    Ok(DataType::Array(ArrayElemTypeDef::AngleBracket(element.into())))
}

fn parse_map_type(parser: &mut Parser) -> Parsed<DataType> {
    let key = parser.parse_data_type()?;
    parser.expect_token(&Token::Comma)?;
    let value = parser.parse_data_type()?;
    parser.expect_token(&Token::Gt)?;
    Ok(DataType::Map(key.into(), value.into(), MapBracketKind::Parentheses))
}

fn with_dimensions(mut data_type: DataType, parser: &mut Parser) -> DataType {
    while parser.consume_tokens(&[Token::LBracket, Token::RBracket]) {
        data_type = DataType::Array(ArrayElemTypeDef::SquareBracket(data_type.into(), None));
    }
    data_type
}

/// Takes `TIMESTAMP(3) WITH LOCAL TIME ZONE`, and leaves any other form to the parser.
fn parse_local_timestamp(parser: &mut Parser) -> Option<DataType> {
    let with = if parser.peek_nth_token_ref(1).token == Token::LParen { 4 } else { 1 };
    let words = [Keyword::WITH, Keyword::LOCAL, Keyword::TIME, Keyword::ZONE];
    if !(with..).zip(words).all(|(ahead, word)| keyword_at(parser, ahead) == word) {
        return None;
    }
    (0..with + words.len()).for_each(|_| parser.advance_token());
    Some(DataType::Timestamp(None, TimezoneInfo::Tz))
}

/// The next token, if it is an operator that makes chains.
fn next_operator(parser: &Parser) -> Option<BinaryOperator> {
    Some(match &parser.peek_token_ref().token {
        Token::Word(word) if word.keyword == Keyword::OR => BinaryOperator::Or,
        Token::Word(word) if word.keyword == Keyword::AND => BinaryOperator::And,
        Token::StringConcat => BinaryOperator::StringConcat,
        Token::Plus => BinaryOperator::Plus,
        Token::Minus => BinaryOperator::Minus,
        Token::Mul => BinaryOperator::Multiply,
        Token::Div => BinaryOperator::Divide,
        Token::Mod => BinaryOperator::Modulo,
        _ => return None,
    })
}

/// Stops a visit that goes deeper than [`DEEPEST_TREE`].
struct Depth(usize);

impl Visitor for Depth {
    type Break = ();

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 += 1;
        if self.0 > DEEPEST_TREE { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.0 -= 1;
        ControlFlow::Continue(())
    }
}
