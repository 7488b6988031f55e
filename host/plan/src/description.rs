//! What a job means, step by step and in one spelling. A checkpoint keeps it, to tell later what has changed.
//!
//! The names and spellings here are stored, so a job that means the same must always get the same ones.

use millrace_checkpoint::stored;

use super::logical::{LogicalPlan, Step};

pub const FROM: &str = "from";
pub const INPUT: &str = "input";
/// The plugin's name, and each `OPTION=VALUE` after a space.
pub const SOURCE: &str = "source";
pub const TIME_FIELD: &str = "time field";

/// Each is `COLUMN=CALL`.
pub const AGGREGATE: &str = "aggregate";

pub const OUTPUT: &str = "output";
/// An output that is no path.
pub const DESTINATION: &str = "destination";

pub struct Description(Vec<stored::Step>);

impl Description {
    pub fn new(steps: &[Step]) -> Self {
        let mut description = Self(
            steps
                .iter()
                .map(|step| stored::Step { name: step.name.clone(), settings: Vec::new(), operators: Vec::new() })
                .collect(),
        );
        for (index, step) in steps.iter().enumerate() {
            let mut from = step.from.clone();
            from.sort();
            description.add(index, FROM, from);
        }
        description
    }

    pub fn add(&mut self, step: usize, name: &str, values: impl IntoIterator<Item = impl ToString>) {
        add_setting(&mut self.0[step].settings, name, values);
    }

    pub fn add_operator(&mut self, step: usize, operator: stored::SignedOperator) {
        self.0[step].operators.push(operator);
    }

    pub fn has(&self, step: usize, name: &str, value: &str) -> bool {
        values_of(&self.0[step], name).iter().any(|known| known == value)
    }

    pub fn into_job(self, job: &LogicalPlan) -> stored::Job {
        let working_folder = std::env::current_dir().unwrap_or_default().to_string_lossy().into();
        stored::Job {
            working_folder,
            steps: self.0,
            streamed_tables: job.streamed_tables.clone(),
            digests: job.digests.clone(),
        }
    }
}

/// A setting with no values is one that the step does not have.
pub fn add_setting(settings: &mut Vec<stored::Setting>, name: &str, values: impl IntoIterator<Item = impl ToString>) {
    let values = Vec::from_iter(values.into_iter().map(|value| value.to_string()));
    match settings.iter_mut().find(|setting| setting.name == name) {
        Some(setting) => setting.values.extend(values),
        None if values.is_empty() => {}
        None => settings.push(stored::Setting { name: name.into(), values }),
    }
}

pub fn values_of<'a>(step: &'a stored::Step, name: &str) -> &'a [String] {
    step.settings.iter().find(|setting| setting.name == name).map_or(&[], |setting| &setting.values)
}

/// An expression without the spaces that make no difference.
pub fn tight_expression(text: &str) -> String {
    let is_in_word = |letter: char| letter.is_alphanumeric() || "_'\"`".contains(letter);
    let (mut tight, mut quote, mut follows_space) = (String::new(), None, false);
    for letter in text.chars() {
        if quote.is_none() && letter.is_whitespace() {
            follows_space = true;
            continue;
        }
        let would_join = tight.ends_with(|last| is_in_word(last) && is_in_word(letter) || last == '-' && letter == '-');
        if std::mem::take(&mut follows_space) && would_join {
            tight.push(' ');
        }
        tight.push(letter);
        quote = match quote {
            None if "'\"`".contains(letter) => Some(letter),
            Some(open) if open == letter => None,
            unchanged => unchanged,
        };
    }
    tight
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_spaces_that_make_no_difference_are_dropped() {
        for (text, tight) in [
            (" a  >  1 AND\n(b OR c) ", "a>1 AND(b OR c)"),
            ("x = 'it''s  so' || \"a b\"", "x='it''s  so'||\"a b\""),
            ("a - -1", "a- -1"),
        ] {
            assert_eq!(tight_expression(text), tight);
        }
    }
}
