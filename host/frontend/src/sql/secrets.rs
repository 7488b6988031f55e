//! Keeps passwords and tokens out of SQL that is shown or saved.

use millrace_plan::shown_of;

/// The text with stars in place of what may hold a password or a token, so that every place in it stays the same.
///
/// It is also for text that cannot be parsed, where a stray quote leaves it unknown which pieces are strings. So it
/// reads the odd pieces as strings, and the even ones too.
pub fn without_secrets(text: &str) -> String {
    let mut readings = [Reading::default(), Reading::default()];
    let (mut concealed, mut gap) = (String::new(), "");
    let mut pieces = text.split_inclusive('\'').enumerate().peekable();
    while let Some((index, piece)) = pieces.next() {
        let is_key = pieces.peek().is_some_and(|(_, next)| next.trim_start().starts_with('='));
        concealed += &starred(piece, readings[index % 2].next(gap, piece, is_key));
        gap = piece.trim_end_matches('\'');
    }
    concealed
}

#[derive(Default)]
struct Reading<'a> {
    key: String,
    last_string: &'a str,
    was_concealed: bool,
}

impl<'a> Reading<'a> {
    /// Takes a string, after the `gap` since the last. Returns how many of its bytes may be shown.
    fn next(&mut self, gap: &str, string: &'a str, is_key: bool) -> usize {
        match gap.rsplit_once('=') {
            // As in `'key' = 'value'`.
            Some((name, _)) if name.trim().is_empty() => self.key = self.last_string.to_lowercase(),
            Some((name, _)) => self.key = name.trim_end().trim_end_matches(['"', '`']).to_lowercase(),
            // A list goes on past a comma.
            None if !is_key && gap.chars().all(|letter| letter.is_whitespace() || letter == ',') => {}
            None => self.key.clear(),
        }
        let is_past_doubled_quote = gap.is_empty();
        let shown = if self.was_concealed && is_past_doubled_quote { 0 } else { shown_of(string, &self.key) };
        (self.last_string, self.was_concealed) = (string.trim_end_matches('\''), shown < string.len());
        shown
    }
}

fn starred(piece: &str, shown: usize) -> String {
    let stars = piece[shown..].chars().map(|letter| if "'\n".contains(letter) { letter } else { '*' });
    piece[..shown].chars().chain(stars).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_starred_and_nothing_else() {
        for (text, shown) in [
            ("input = 'postgres://u:ab''cd@h', time = 'at'", "input = 'postgres://****''****', time = 'at'"),
            ("header = ['A: b', 'C: d''e'], key = 'k'", "header = ['****', '****''*'], key = 'k'"),
            ("src.api_key = 'ab', 'password' = 'c', 'url' = 'd'", "src.api_key = '**', 'password' = '*', 'url' = 'd'"),
            ("-- it's\ntoken = 'ab'", "-- it's\ntoken = '**'"),
            ("plugin = 'https://h/p?sig=a' 'open", "plugin = 'https://*********' 'open"),
        ] {
            assert_eq!(without_secrets(text), shown);
        }
    }
}
