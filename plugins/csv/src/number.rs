//! Reads numbers with either decimal mark, and never guesses between `1,234` and `1.234`.

use millrace_sdk::Value;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    Point,
    Comma,
}

impl Mark {
    /// The decimal mark, and the other one, which groups thousands.
    fn signs(self) -> (char, char) {
        if self == Self::Point { ('.', ',') } else { (',', '.') }
    }

    fn read(self, text: &str) -> Option<Value<'static>> {
        let (decimal, grouping) = self.signs();
        let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
        if fraction.contains(grouping) {
            return None;
        }
        if let Some((first, others)) = whole.trim_start_matches(['-', '+']).split_once(grouping) {
            let is_group = |group: &str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
            if !(1..=3).contains(&first.len()) || first.starts_with('0') || !others.split(grouping).all(is_group) {
                return None;
            }
        }
        Value::parse_number(&text.replace(grouping, "").replace(decimal, "."))
    }

    /// The only mark under which `text` is a number, if there is just one.
    fn shown_by(text: &str) -> Option<Self> {
        match (Self::Point.read(text), Self::Comma.read(text)) {
            (Some(_), None) => Some(Self::Point),
            (None, Some(_)) => Some(Self::Comma),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Numbers {
    /// A decimal point and no grouping.
    Plain,
    /// The user named the mark.
    Stated(Mark),
    /// Each number shows its own mark; failing that, the first rows of its column may have.
    Found(Option<Mark>),
}

impl Numbers {
    pub fn new<'a>(stated: Option<Mark>, delimiter: u8, sample: impl Iterator<Item = &'a str>) -> Self {
        match stated {
            Some(mark) => Self::Stated(mark),
            None if delimiter == b',' => Self::Plain,
            None => {
                let mut marks = sample.filter_map(Mark::shown_by);
                Self::Found(marks.next().filter(|&first| marks.all(|mark| mark == first)))
            }
        }
    }

    #[inline]
    pub fn may_group_with_points(self) -> bool {
        matches!(self, Self::Stated(Mark::Comma) | Self::Found(None | Some(Mark::Comma)))
    }

    #[inline]
    pub fn read(self, text: &str) -> Option<Value<'static>> {
        let text = text.trim_ascii();
        let number = match self {
            Self::Plain => Value::parse_number(text),
            _ if !text.contains([',', '.']) => Value::parse_number(text),
            Self::Found(Some(Mark::Point)) if !text.contains(',') => Value::parse_number(text),
            Self::Stated(mark) => mark.read(text),
            Self::Found(usual) => Mark::shown_by(text).or(usual)?.read(text),
        };
        number.or_else(|| plugin_shared::truth_as_number(text))
    }

    /// A cell of no stated type; `None` if it is a number only under a mark that the file has not shown.
    pub fn infer(self, text: &str) -> Option<Value<'_>> {
        let is_numeric = text.bytes().all(|byte| byte.is_ascii_digit() || b",.+-eE".contains(&byte));
        let has_mark = || text.contains(',') || text.contains('.') && !matches!(self, Self::Plain);
        if !is_numeric || !has_mark() {
            return Some(plugin_shared::infer(text));
        }
        match self.read(text) {
            // As with `007`, a number would lose the first digit of `01.03`.
            Some(_) if matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]) => Some(Value::Text(text)),
            None if matches!(self, Self::Stated(_)) && text.contains(',') || !is_number(text) => {
                Some(Value::Text(text))
            }
            number => number,
        }
    }
}

/// Whether text is a number under either mark.
pub fn is_number(text: &str) -> bool {
    Mark::Point.read(text).or_else(|| Mark::Comma.read(text)).is_some()
}

/// What would make a cell that is not a number readable.
pub fn advice(text: &str) -> &'static str {
    match (Mark::Point.read(text), Mark::Comma.read(text)) {
        _ if plugin_shared::looks_like_time(text) => "",
        (None, None) if text.contains(|letter: char| letter.is_ascii_digit()) => {
            "; to drop a unit or a sign, use an expression such as replace(price, '$', '')"
        }
        (Some(_), Some(_)) => {
            " that reads one way only; name the decimal mark with --set csv.decimal=point or =comma, or declare it as TEXT"
        }
        (Some(_), None) => "; if it has a decimal point or commas group its thousands, add --set csv.decimal=point",
        (None, Some(_)) => "; if it has a decimal comma, add --set csv.decimal=comma",
        (None, None) => "; if it stands for a missing value, name it with --set csv.null=TEXT",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(sample: &[&str], text: &str) -> Option<f64> {
        Numbers::new(None, b';', sample.iter().copied()).read(text)?.as_f64()
    }

    #[test]
    fn a_number_that_shows_its_mark_needs_no_sample() {
        for (text, value) in
            [("2,5", 2.5), ("-0,125", -0.125), ("1.234,5", 1234.5), ("1,234.5", 1234.5), ("1.000.000", 1e6)]
        {
            assert_eq!(read(&[], text), Some(value), "{text}");
        }
    }

    #[test]
    fn an_ambiguous_number_follows_the_sample_or_is_refused() {
        assert_eq!(read(&["2,5"], "1.234"), Some(1234.0));
        assert_eq!(read(&["2.5"], "1.234"), Some(1.234));
        assert_eq!(read(&["7"], "1.234"), None);
        assert_eq!(read(&["2,5", "2.5"], "1,234"), None);
    }

    #[test]
    fn dates_and_addresses_are_not_numbers() {
        for text in ["01.03.2024", "10.0.0.1", "1,2,3"] {
            assert_eq!(read(&["2,5"], text), None, "{text}");
        }
    }
}
