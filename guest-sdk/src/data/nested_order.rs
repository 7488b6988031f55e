//! The equality and order of arrays and objects, which are held as JSON without spaces.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::Value;

/// Element by element, as in SQL: numbers go by value, null is last, and a list comes before a longer one that it begins.
pub(super) fn compare(one: &str, other: &str) -> Ordering {
    let (one, other) = (canonical(one), canonical(other));
    let mut orderings = tokens(&one).zip(tokens(&other)).map(|(one, other)| compare_tokens(one, other));
    // Numbers may differ in more digits than a float has.
    orderings.find(|ordering| ordering.is_ne()).unwrap_or_else(|| one.cmp(&other))
}

/// The one spelling of all the values that equal this one: `[1.0,2.50,1e2]` is `[1,2.5,100]`.
pub fn canonical(json: &str) -> Cow<'_, str> {
    if tokens(json).all(|token| canonical_token(token) == token) {
        return json.into();
    }
    String::from_iter(tokens(json).map(canonical_token)).into()
}

fn canonical_token(token: &str) -> Cow<'_, str> {
    if !token.starts_with(|first: char| first == '-' || first.is_ascii_digit()) {
        return token.into();
    }
    if token.contains(['e', 'E']) {
        let float = token.parse::<f64>().ok().filter(|float| float.is_finite());
        // Adding zero takes the sign from a zero.
        return float.map_or(token.into(), |float| (float + 0.0).to_string().into());
    }
    let trimmed = if token.contains('.') { token.trim_end_matches('0').trim_end_matches('.') } else { token };
    if trimmed == "-0" { "0".into() } else { trimmed.into() }
}

fn compare_tokens(one: &str, other: &str) -> Ordering {
    if one == other {
        return Ordering::Equal;
    }
    rank(one).cmp(&rank(other)).then_with(|| match (Value::parse_number(one), Value::parse_number(other)) {
        (Some(one), Some(other)) => one.compare(other),
        _ => unquoted(one).cmp(unquoted(other)),
    })
}

/// A string without its last quote, which must not take part in its order.
pub fn unquoted(token: &str) -> &str {
    token.strip_suffix('"').unwrap_or(token)
}

/// Tokens of a lower rank come first.
pub fn rank(token: &str) -> u8 {
    match token.as_bytes().first() {
        Some(b']' | b'}') | None => 0,
        Some(b',' | b':') => 1,
        Some(b'f' | b't') => 2,
        Some(b'"') => 4,
        Some(b'[') => 5,
        Some(b'{') => 6,
        Some(b'n') => 7,
        Some(_) => 3,
    }
}

/// Its values and punctuation, in turn.
pub fn tokens(mut json: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let length = match json.as_bytes().first()? {
            b'"' => string_length(json),
            b'[' | b']' | b'{' | b'}' | b',' | b':' => 1,
            _ => json.find([',', ']', '}']).unwrap_or(json.len()),
        };
        let token;
        (token, json) = json.split_at(length);
        Some(token)
    })
}

/// With its quotes.
fn string_length(json: &str) -> usize {
    let mut is_escaped = false;
    for (at, byte) in json.bytes().enumerate().skip(1) {
        if byte == b'"' && !is_escaped {
            return at + 1;
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    json.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_equal_however_they_are_spelled() {
        for (one, other) in [
            ("[1.0,2.50,100]", "[1,2.5,1e2]"),
            ("[-0.0,0.0,-0e0]", "[0,0,0]"),
            (r#"{"a":[10.0]}"#, r#"{"a":[10]}"#),
            ("[9007199254740993.0]", "[9007199254740993]"),
        ] {
            assert_eq!(canonical(one), canonical(other));
            assert_eq!(compare(one, other), Ordering::Equal);
        }
        for (one, other) in [(r#"["1.0"]"#, r#"["1"]"#), ("[10]", "[1]"), ("[0.1]", "[0.10000000000000000001]")] {
            assert_ne!(compare(one, other), Ordering::Equal);
        }
    }

    #[test]
    fn lists_are_ordered_by_their_elements() {
        let rising = [
            "[]",
            "[-3]",
            "[1]",
            "[1,2]",
            "[1,null]",
            "[9]",
            "[9.5]",
            "[10]",
            r#"["a"]"#,
            r#"["a b"]"#,
            r#"["a\"]"]"#,
            "[[2]]",
            "[[10]]",
            "[null]",
            r#"{"a":9}"#,
            r#"{"a":10}"#,
        ];
        for (index, one) in rising.iter().enumerate() {
            for (other_index, other) in rising.iter().enumerate() {
                assert_eq!(compare(one, other), index.cmp(&other_index), "{one} {other}");
            }
        }
    }
}
