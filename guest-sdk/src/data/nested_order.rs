//! The order of arrays and objects, which are held as JSON without spaces.

use std::cmp::Ordering;

use super::Value;

/// Element by element, as in SQL: numbers go by value, null is last, and a list comes before a longer one that it begins.
pub(super) fn compare(one: &str, other: &str) -> Ordering {
    let mut orderings = tokens(one).zip(tokens(other)).map(|(one, other)| compare_tokens(one, other));
    // Only the same text is equal, as it is for a key.
    orderings.find(|ordering| ordering.is_ne()).unwrap_or_else(|| one.cmp(other))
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
