//! A job as format 2 knew it, which chose a column's type by its uses. What is here never changes.

use millrace_checkpoint::format2::{is_only_conversion, is_same_name};
use millrace_checkpoint::stored::signature::{Kind, Signature};
use millrace_checkpoint::stored::{self, Setting, SignedOperator};
use millrace_data::FieldType;

use crate::description::{SOURCE, values_of};
use crate::secrets::stored_option;
use crate::signature::{HELD, is_of_state, settings, with_settings};
use crate::{Plan, SavedInputs};

/// Format 2 read a column as text wherever one of its uses was a key, and then took that text for numbers wherever it
/// put it in order. Such a column must have its type found anew. Answers whether there was any.
pub fn forget_ordered_texts(plan: &Plan, saved: &mut SavedInputs) -> bool {
    let typing = plan.typing();
    let mut has_any = false;
    for (index, read) in plan.reads.iter().enumerate() {
        let Some(saved) = saved.reads.iter_mut().find(|saved| saved.step == read.step) else { continue };
        for (column, known) in plan.catalog.reads[&read.step].columns.iter().enumerate() {
            let is_guess = known.widening.ty == FieldType::Text && known.declared.is_none();
            if is_guess && typing.depends_on_text(plan, index, column) {
                saved.columns.retain(|saved| saved.name != known.name);
                has_any = true;
            }
        }
    }
    has_any
}

/// Format 2 said in settings what its state meant. Gives each step the signatures of those operators of this job that
/// its settings stand for. Its operators were numbered as they are now.
pub fn add_signatures(saved: &mut stored::Job, now: &stored::Job) {
    for step in &mut saved.steps {
        let Some(current) = now.steps.iter().find(|current| current.name == step.name) else { continue };
        respell(step, &with_settings(current));
        let mut of_state = Vec::from_iter(step.settings.extract_if(.., |setting| is_of_state(&setting.name)));
        for operator in &current.operators {
            if let Some(rest) = spellings(&operator.signature).find_map(|own| without(&of_state, &own)) {
                of_state = rest;
                step.operators.push(operator.clone());
            }
        }
        // Several operators may hold one field, so the held ones are never struck off.
        let is_explained = |setting: &Setting| setting.values.is_empty() || setting.name == HELD;
        if of_state.iter().all(is_explained) {
            continue;
        }
        for Setting { name, values } in of_state {
            let signature = Signature {
                kind: Kind::Unknown { setting: name, values },
                keys: Vec::new(),
                held: Vec::new(),
                sources: Vec::new(),
            };
            step.operators.push(SignedOperator { id: String::new(), signature });
        }
    }
}

/// The settings that format 2 may have had for a signature. It took a strict bound of a join for a millisecond less.
fn spellings(signature: &Signature) -> impl Iterator<Item = Vec<Setting>> {
    [(0, 0), (1, 0), (0, 1), (1, 1)].into_iter().map(|(below, above)| {
        let mut narrower = signature.clone();
        if let Kind::Join(join) = &mut narrower.kind {
            join.lowest = join.lowest.map(|lowest| lowest.saturating_add(below));
            join.highest = join.highest.map(|highest| highest.saturating_sub(above));
        }
        settings(&narrower)
    })
}

/// What is left of the saved settings once an operator's are struck off, or `None` if some of those are not there.
fn without(saved: &[Setting], own: &[Setting]) -> Option<Vec<Setting>> {
    let mut rest = saved.to_vec();
    for Setting { name, values } in own {
        let saved = &mut rest.iter_mut().find(|setting| setting.name == *name)?.values;
        if name == HELD {
            values.iter().all(|value| saved.iter().any(|held| is_same_name(held, value))).then_some(())?;
        } else {
            let is_own = |run: &[String]| run.iter().zip(values).all(|(saved, own)| is_same_name(saved, own));
            let start = saved.windows(values.len()).position(is_own)?;
            saved.drain(start..start + values.len());
        }
    }
    Some(rest)
}

/// Format 2 kept a source's options in the clear. A value may hold spaces, so it ends at the next option of `current`.
fn without_secrets(source: &str, current: &str) -> String {
    let mut parts: Vec<String> = Vec::new();
    for word in source.split(' ') {
        let is_option = word.split_once('=').is_some_and(|(name, _)| current.contains(&format!(" {name}=")));
        match parts.last_mut() {
            Some(part) if !is_option => *part += &format!(" {word}"),
            _ => parts.push(word.into()),
        }
    }
    let conceal = |part: &String| part.split_once('=').map_or(part.clone(), |(name, value)| stored_option(name, value));
    Vec::from_iter(parts.iter().map(conceal)).join(" ")
}

/// Spells each setting of a saved step as the current one does, where the two differ only in conversions.
fn respell(step: &mut stored::Step, current: &stored::Step) {
    for setting in &mut step.settings {
        let current = values_of(current, &setting.name);
        if setting.name == SOURCE {
            setting.values.iter_mut().for_each(|source| *source = without_secrets(source, &current.join(" ")));
        }
        setting.values.retain(|value| current.contains(value) || setting.name != "let" || !is_only_conversion(value));
        let is_covered = |ones: &[String], others: &[String]| {
            ones.iter().all(|one| others.iter().any(|other| is_same_name(one, other)))
        };
        let converts = |value: &&String| setting.name == "let" && is_only_conversion(value);
        let needed = Vec::from_iter(current.iter().filter(|value| !converts(value)).cloned());
        let is_in_order = setting.values.len() == current.len()
            && setting.values.iter().zip(current).all(|(one, other)| is_same_name(one, other));
        let is_set = [HELD, "let", "set of types"].contains(&setting.name.as_str());
        if is_in_order || is_set && is_covered(&setting.values, current) && is_covered(&needed, &setting.values) {
            setting.values = current.into();
        }
    }
    let lets = values_of(current, "let");
    if values_of(step, "let").is_empty() && !lets.is_empty() && lets.iter().all(|value| is_only_conversion(value)) {
        step.settings.retain(|setting| setting.name != "let");
        step.settings.push(stored::Setting { name: "let".into(), values: lets.into() });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_saved_source_is_the_same_with_its_secrets_concealed() {
        let current = format!("api {} page=a b {}", stored_option("header", "A: b c=d"), stored_option("token", "t"));
        assert_eq!(without_secrets("api header=A: b c=d page=a b token=t", &current), current);
        assert_ne!(without_secrets("api header=A: b c=d page=a b token=u", &current), current);
    }
}
