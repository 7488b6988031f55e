//! Tells how a time that cannot be read could be.

use std::sync::Arc;

use super::epoch::{Decimal, UNITS};
use super::format::{EXCEL, fitting_patterns};

/// Where the user can give a time's format.
#[derive(Clone)]
pub enum FormatAdvice {
    /// In the expression that reads it.
    Call,
    /// In a flag or a key that is spelled so, with `{}` for the format.
    Key(Arc<str>),
}

impl FormatAdvice {
    pub(super) fn on(&self, text: &str) -> String {
        let number = Decimal::parse(text);
        let mut ways = Vec::from_iter(fitting_patterns(text).iter().map(|pattern| self.for_pattern(pattern)));
        if number.is_some_and(Decimal::is_likely_excel) {
            ways.push(self.for_name(EXCEL, "DATE '1899-12-30' + … * INTERVAL '1' DAY"));
        } else if number.is_some() {
            ways.extend(UNITS.iter().map(|(name, digits)| self.for_name(name, &format!("from_epoch(…, {digits})"))));
        }
        ways.truncate(4);
        match &ways[..] {
            [] => format!("give its pattern, as in {}", self.for_pattern("%d/%m/%Y %H:%M:%S")),
            _ => format!("it would fit {}", ways.join(" or ")),
        }
    }

    fn for_pattern(&self, pattern: &str) -> String {
        match self {
            Self::Call => format!("strptime(…, '{pattern}')"),
            Self::Key(spelling) => spelling.replacen("{}", pattern, 1),
        }
    }

    fn for_name(&self, name: &str, call: &str) -> String {
        match self {
            Self::Call => call.into(),
            // A flag needs no quotes for it.
            Self::Key(spelling) if spelling.starts_with("--") => spelling.replacen("'{}'", name, 1),
            Self::Key(spelling) => spelling.replacen("{}", name, 1),
        }
    }
}
