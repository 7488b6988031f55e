//! The names that an output could give its files.

use std::collections::BTreeSet;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Letter(char),
    Digit,
    /// Any text without a slash.
    Any,
}

#[derive(Clone)]
pub struct NamePattern(Vec<Part>);

impl FromIterator<Part> for NamePattern {
    fn from_iter<I: IntoIterator<Item = Part>>(parts: I) -> Self {
        let mut parts = Vec::from_iter(parts);
        parts.dedup_by(|next, part| *next == Part::Any && *part == Part::Any);
        Self(parts)
    }
}

impl Part {
    fn shares_a_letter_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::Letter(one), Self::Letter(other)) => one == other,
            (Self::Letter(letter), Self::Digit) | (Self::Digit, Self::Letter(letter)) => letter.is_ascii_digit(),
            (Self::Letter(letter), Self::Any) | (Self::Any, Self::Letter(letter)) => letter != '/',
            (Self::Digit | Self::Any, Self::Digit | Self::Any) => true,
        }
    }
}

impl NamePattern {
    pub fn only(name: &str) -> Self {
        name.chars().map(Part::Letter).collect()
    }

    /// The same names in a folder, which ends in a slash.
    pub(crate) fn within(self, folder: &str) -> Self {
        folder.chars().map(Part::Letter).chain(self.0).collect()
    }

    pub(crate) fn glob(&self) -> String {
        let text = |part: &Part| match part {
            Part::Letter(letter) => glob::Pattern::escape(&letter.to_string()),
            Part::Digit => "[0-9]".into(),
            Part::Any => "*".into(),
        };
        self.0.iter().map(text).collect()
    }

    /// Whether some name fits both.
    pub fn meets(&self, other: &Self) -> bool {
        // Each is a place in both patterns that the start of some name reaches.
        let mut reached = BTreeSet::new();
        let mut pending = vec![(0, 0)];
        while let Some((at, other_at)) = pending.pop() {
            if !reached.insert((at, other_at)) {
                continue;
            }
            let (part, other_part) = (self.0.get(at).copied(), other.0.get(other_at).copied());
            if part == Some(Part::Any) {
                pending.push((at + 1, other_at));
            }
            if other_part == Some(Part::Any) {
                pending.push((at, other_at + 1));
            }
            if let Some((part, other_part)) = part.zip(other_part)
                && part.shares_a_letter_with(other_part)
            {
                pending.push((at + usize::from(part != Part::Any), other_at + usize::from(other_part != Part::Any)));
            }
        }
        reached.contains(&(self.0.len(), other.0.len()))
    }
}

#[cfg(test)]
mod tests {
    use crate::Target;

    #[test]
    fn outputs_meet_only_if_some_name_fits_both() {
        for (one, other, meet) in [
            ("o/{k}.csv", "o/{j}.csv", true),
            ("o/{k}.csv", "./o/../o/all.csv", true),
            ("o/a-{k}.csv", "o/{j}-b.csv", true),
            ("o/", "o/{k}", true),
            ("o/a-{k}.csv", "o/b-{k}.csv", false),
            ("o/{k}.csv", "o/{k}.jsonl", false),
            ("o/{k}.csv", "o/{k}/all.csv", false),
            ("o/{t:%F}.csv", "o/all.csv", false),
            ("o/", "o/all.csv", false),
        ] {
            let [one, other] =
                [one, other].map(|address| (address, Target::parse(address, None).unwrap().names().unwrap()));
            assert_eq!([one.1.meets(&other.1), other.1.meets(&one.1)], [meet; 2], "{} {}", one.0, other.0);
        }
    }
}
