//! Parses a script. Its statements are read word by word here, so that they can hold nothing that would be ignored.

mod definition;
mod respelling;

use std::ops::ControlFlow;

use anyhow::Result;
pub use definition::{ColumnDefinition, ColumnKind, TableDefinition};
use respelling::{drop_key_words, is_word, mark_as_of_joins, with_plain_windows};
use sql_syntax::parse::{Parsed, parse};
use sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, Ident, Query, TableFactor, Visit, Visitor};
use sqlparser::dialect::GenericDialect;
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::Source;

pub enum Statement {
    Table(Box<TableDefinition>),
    View {
        name: Ident,
        columns: Vec<Ident>,
        query: Box<Query>,
    },
    Insert(Insert),
    Query(Box<Query>),
    /// Of a table, it is that of all its columns.
    Describe(Box<Query>),
    Set(Setting),
}

pub struct Insert {
    pub table: Ident,
    /// Empty for all of the table's.
    pub columns: Vec<Ident>,
    pub overwrites: bool,
    pub query: Box<Query>,
}

/// An option of a table, or what `SET` says.
#[derive(Clone)]
pub struct Setting {
    pub key: String,
    pub value: Box<Expr>,
    pub place: Location,
}

impl Visit for Statement {
    fn visit<V: Visitor>(&self, visitor: &mut V) -> ControlFlow<V::Break> {
        match self {
            Self::Table(table) => {
                let computed = table.columns.iter().filter_map(|column| {
                    if let ColumnKind::Computed(value) = &column.kind { Some(&**value) } else { None }
                });
                let options = table.options.iter().map(|option| &*option.value);
                computed
                    .chain(options)
                    .chain(table.watermark.iter().map(|(_, value)| value))
                    .try_for_each(|value| value.visit(visitor))
            }
            Self::Set(setting) => setting.value.visit(visitor),
            Self::View { query, .. }
            | Self::Insert(Insert { query, .. })
            | Self::Query(query)
            | Self::Describe(query) => query.visit(visitor),
        }
    }
}

pub fn script(source: &Source) -> Result<Vec<Statement>> {
    let mut tokens = with_plain_windows(&source.tokens);
    drop_key_words(&mut tokens);
    mark_as_of_joins(&mut tokens).map_err(|mistake| source.explain(mistake))?;
    let read = |parser: &mut Parser| {
        let mut statements = Vec::new();
        // All of a script's statements run as one job, so a set of them is no more than its members.
        let mut is_in_set = false;
        loop {
            while parser.consume_token(&Token::SemiColon) {}
            if !is_in_set && begins_set(parser) {
                is_in_set = true;
                continue;
            }
            if is_in_set && parser.parse_keyword(Keyword::END) {
                is_in_set = false;
                continue;
            }
            if is_in_set && !parser.peek_keyword(Keyword::INSERT) {
                return parser.expected("INSERT or END", parser.peek_token());
            }
            if parser.peek_token_ref().token == Token::EOF {
                return Ok(statements);
            }
            statements.push(statement(parser)?);
            if !matches!(parser.peek_token_ref().token, Token::SemiColon | Token::EOF) {
                return parser.expected("`;` or the end", parser.peek_token());
            }
        }
    };
    parse(&tokens, "the query", "name a part of it with WITH or a view", read)
        .map_err(|mistake| source.explain(mistake))
}

fn take_word(parser: &mut Parser, word: &str) -> bool {
    take_words(parser, &[word])
}

fn take_words(parser: &mut Parser, words: &[&str]) -> bool {
    let are_next = (0..).zip(words).all(|(ahead, word)| is_word(parser.peek_nth_token_ref(ahead), word));
    if are_next {
        words.iter().for_each(|_| parser.advance_token());
    }
    are_next
}

fn begins_set(parser: &mut Parser) -> bool {
    take_words(parser, &["EXECUTE", "STATEMENT", "SET", "BEGIN"]) || take_words(parser, &["BEGIN", "STATEMENT", "SET"])
}

fn statement(parser: &mut Parser) -> Parsed<Statement> {
    if parser.parse_keyword(Keyword::CREATE) {
        return create(parser);
    }
    if parser.parse_keyword(Keyword::INSERT) {
        return insert(parser).map(Statement::Insert);
    }
    let place = parser.peek_token_ref().span.start;
    if take_words(parser, &["SET", "TIME", "ZONE"]) {
        return Ok(Statement::Set(Setting { key: "timezone".into(), value: parser.parse_expr()?.into(), place }));
    }
    if parser.parse_keyword(Keyword::SET) {
        return setting(parser).map(Statement::Set);
    }
    if parser.parse_one_of_keywords(&[Keyword::DESCRIBE, Keyword::DESC]).is_some() {
        return described(parser).map(Statement::Describe);
    }
    if starts_query(parser) {
        return parser.parse_query().map(Statement::Query);
    }
    parser
        .expected("SELECT, WITH, VALUES, CREATE TABLE, CREATE VIEW, INSERT INTO, DESCRIBE or SET", parser.peek_token())
}

fn starts_query(parser: &Parser) -> bool {
    [Keyword::SELECT, Keyword::WITH, Keyword::VALUES].into_iter().any(|word| parser.peek_keyword(word))
        || parser.peek_token_ref().token == Token::LParen
}

fn described(parser: &mut Parser) -> Parsed<Box<Query>> {
    _ = parser.parse_keyword(Keyword::TABLE);
    if starts_query(parser) {
        return parser.parse_query();
    }
    let table = parser.peek_token();
    parser.parse_identifier()?;
    let start = [Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")];
    let tokens = start.map(|token| TokenWithSpan { token, span: table.span }).into_iter().chain([table]);
    Parser::new(&GenericDialect).with_tokens_with_locations(tokens.collect()).parse_query()
}

/// Nothing outlasts a script, so all that it creates is temporary and new.
fn create(parser: &mut Parser) -> Parsed<Statement> {
    _ = parser.parse_keywords(&[Keyword::OR, Keyword::REPLACE]);
    _ = parser.parse_one_of_keywords(&[Keyword::TEMPORARY, Keyword::TEMP]);
    let Some(kind) = parser.parse_one_of_keywords(&[Keyword::TABLE, Keyword::VIEW]) else {
        let is_function = parser.peek_keyword(Keyword::FUNCTION) || parser.peek_keyword(Keyword::SYSTEM);
        return parser.expected(
            if is_function { "TABLE or VIEW, since a function is given with --plugin" } else { "TABLE or VIEW" },
            parser.peek_token(),
        );
    };
    _ = parser.parse_keywords(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS]);
    if kind == Keyword::TABLE {
        return Ok(Statement::Table(TableDefinition::parse(parser)?.into()));
    }
    let name = parser.parse_identifier()?;
    let columns = in_brackets(parser, |parser| parser.parse_identifier())?;
    definition::skip_comment(parser)?;
    parser.expect_keyword(Keyword::AS)?;
    Ok(Statement::View { name, columns, query: parser.parse_query()? })
}

fn insert(parser: &mut Parser) -> Parsed<Insert> {
    let overwrites = parser.expect_one_of_keywords(&[Keyword::INTO, Keyword::OVERWRITE])? == Keyword::OVERWRITE;
    let table = parser.parse_identifier()?;
    let has_columns = parser.peek_token_ref().token == Token::LParen
        && matches!(parser.peek_nth_token_ref(2).token, Token::Comma | Token::RParen);
    let columns = if has_columns { in_brackets(parser, |parser| parser.parse_identifier())? } else { Vec::new() };
    Ok(Insert { table, columns, overwrites, query: parser.parse_query()? })
}

/// Its key may have dots in it.
fn setting(parser: &mut Parser) -> Parsed<Setting> {
    let place = parser.peek_token_ref().span.start;
    let mut key = parser.parse_identifier()?.value;
    while parser.consume_token(&Token::Period) {
        key = format!("{key}.{}", parser.parse_identifier()?.value);
    }
    if !parser.parse_keyword(Keyword::TO) {
        parser.expect_token(&Token::Eq)?;
    }
    Ok(Setting { key, value: parser.parse_expr()?.into(), place })
}

/// A list that may be left out.
fn in_brackets<'p, T>(parser: &mut Parser<'p>, item: impl FnMut(&mut Parser<'p>) -> Parsed<T>) -> Parsed<Vec<T>> {
    if !parser.consume_token(&Token::LParen) {
        return Ok(Vec::new());
    }
    let items = parser.parse_comma_separated(item)?;
    parser.expect_token(&Token::RParen)?;
    Ok(items)
}

/// The names that a script uses as tables.
pub fn tables_named(source: &Source) -> Result<Vec<String>> {
    struct Names(Vec<String>);
    impl Visitor for Names {
        type Break = ();

        fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
            if let TableFactor::Table { name, args, .. } = factor {
                match args.as_ref().and_then(|args| args.args.first()) {
                    Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Identifier(table)))) => {
                        self.0.push(table.value.clone())
                    }
                    _ => {
                        self.0.extend(name.0.first().and_then(|part| part.as_ident()).map(|table| table.value.clone()))
                    }
                }
            }
            ControlFlow::Continue(())
        }
    }
    let mut names = Names(Vec::new());
    _ = script(source)?.visit(&mut names);
    Ok(names.0)
}
