//! Parses what follows `CREATE TABLE`.

use sql_syntax::parse::Parsed;
use sqlparser::ast::{DataType, Expr, Ident};
use sqlparser::keywords::Keyword;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::respelling::is_word;
use super::{Setting, in_brackets, setting, take_word};

#[derive(Clone)]
pub struct TableDefinition {
    pub name: Ident,
    pub columns: Vec<ColumnDefinition>,
    pub primary_key: Vec<Ident>,
    /// Otherwise the key is only a promise about the rows.
    pub is_key_enforced: bool,
    /// Its column, and the expression of that which it follows.
    pub watermark: Option<(Ident, Expr)>,
    pub partitioned_by: Vec<Ident>,
    pub options: Vec<Setting>,
}

#[derive(Clone)]
pub struct ColumnDefinition {
    pub name: Ident,
    pub kind: ColumnKind,
    /// It is `NOT NULL`.
    pub is_required: bool,
}

#[derive(Clone)]
pub enum ColumnKind {
    Stored(DataType),
    Computed(Box<Expr>),
    /// What a connector knows of a record. A virtual one is not written.
    Metadata {
        data_type: DataType,
        key: String,
        is_virtual: bool,
    },
}

impl TableDefinition {
    pub fn stored(&self) -> impl Iterator<Item = (&ColumnDefinition, &DataType)> {
        self.columns
            .iter()
            .filter_map(|column| if let ColumnKind::Stored(ty) = &column.kind { Some((column, ty)) } else { None })
    }

    pub fn parse(parser: &mut Parser) -> Parsed<Self> {
        let mut table = Self {
            name: parser.parse_identifier()?,
            columns: Vec::new(),
            primary_key: Vec::new(),
            is_key_enforced: true,
            watermark: None,
            partitioned_by: Vec::new(),
            options: Vec::new(),
        };
        in_brackets(parser, |parser| table.parse_element(parser))?;
        skip_comment(parser)?;
        if parser.parse_keywords(&[Keyword::PARTITIONED, Keyword::BY]) {
            table.partitioned_by = in_brackets(parser, |parser| parser.parse_identifier())?;
        }
        if parser.peek_keyword(Keyword::AS) {
            return parser.expected("WITH, since a query is named with CREATE VIEW", parser.peek_token());
        }
        parser.expect_keyword(Keyword::WITH)?;
        table.options = in_brackets(parser, setting)?;
        Ok(table)
    }

    fn parse_element(&mut self, parser: &mut Parser) -> Parsed<()> {
        if is_word(parser.peek_token_ref(), "CONSTRAINT") && is_word(parser.peek_nth_token_ref(2), "PRIMARY") {
            parser.advance_token();
            parser.advance_token();
        }
        if self.primary_key.is_empty() && parser.parse_keywords(&[Keyword::PRIMARY, Keyword::KEY]) {
            parser.expect_token(&Token::LParen)?;
            self.primary_key = parser.parse_comma_separated(|parser| parser.parse_identifier())?;
            parser.expect_token(&Token::RParen)?;
            self.is_key_enforced = !parser.parse_keywords(&[Keyword::NOT, Keyword::ENFORCED]);
        } else if self.watermark.is_none()
            && is_word(parser.peek_nth_token_ref(1), "FOR")
            && take_word(parser, "WATERMARK")
        {
            parser.advance_token();
            let column = parser.parse_identifier()?;
            parser.expect_keyword(Keyword::AS)?;
            self.watermark = Some((column, parser.parse_expr()?));
        } else {
            let column = self.parse_column(parser)?;
            self.columns.push(column);
        }
        Ok(())
    }

    fn parse_column(&mut self, parser: &mut Parser) -> Parsed<ColumnDefinition> {
        let name = parser.parse_identifier()?;
        let mut kind = if parser.parse_keyword(Keyword::AS) {
            ColumnKind::Computed(parser.parse_expr()?.into())
        } else {
            ColumnKind::Stored(parser.parse_data_type()?)
        };
        let mut is_required = false;
        while let Token::Word(_) = parser.peek_token_ref().token {
            match &kind {
                _ if parser.parse_keywords(&[Keyword::NOT, Keyword::NULL]) => is_required = true,
                _ if parser.parse_keyword(Keyword::NULL) || skip_comment(parser)? => {}
                _ if self.primary_key.is_empty() && parser.parse_keywords(&[Keyword::PRIMARY, Keyword::KEY]) => {
                    self.primary_key.push(name.clone());
                    self.is_key_enforced = !parser.parse_keywords(&[Keyword::NOT, Keyword::ENFORCED]);
                }
                ColumnKind::Stored(data_type) if take_word(parser, "METADATA") => {
                    let key = if parser.parse_keyword(Keyword::FROM) {
                        parser.parse_literal_string()?
                    } else {
                        name.value.clone()
                    };
                    kind = ColumnKind::Metadata {
                        data_type: data_type.clone(),
                        key,
                        is_virtual: take_word(parser, "VIRTUAL"),
                    };
                }
                _ => {
                    return parser
                        .expected("the next column, since other constraints are not supported", parser.peek_token());
                }
            }
        }
        Ok(ColumnDefinition { name, kind, is_required })
    }
}

/// Answers whether there was one.
pub fn skip_comment(parser: &mut Parser) -> Parsed<bool> {
    Ok(parser.parse_keyword(Keyword::COMMENT) && parser.parse_literal_string().map(|_| true)?)
}
