//! Which operators of a step go on from those that it had when it was saved.

use millrace_checkpoint::stored::signature::Kind;
use millrace_checkpoint::stored::{SignedOperator, Step};

use crate::signature::{continues, further_fields};

pub struct Succession<'a> {
    /// Each saved operator that goes on, with the one that it now is.
    pub pairs: Vec<(&'a SignedOperator, &'a SignedOperator)>,
    gone: Vec<&'a SignedOperator>,
    added: Vec<&'a SignedOperator>,
}

impl<'a> Succession<'a> {
    /// Operators whose signatures are alike are paired in their order, first with one that held all their fields.
    pub fn between(saved: &'a Step, now: &'a Step) -> Self {
        let mut succession = Self { pairs: Vec::new(), gone: saved.operators.iter().collect(), added: Vec::new() };
        for operator in &now.operators {
            let alike = succession
                .gone
                .iter()
                .enumerate()
                .filter(|(_, saved)| continues(&operator.signature, &saved.signature));
            match alike.min_by_key(|(_, saved)| !further_fields(&operator.signature, &saved.signature).is_empty()) {
                Some((index, _)) => succession.pairs.push((succession.gone.remove(index), operator)),
                None => succession.added.push(operator),
            }
        }
        succession
    }

    pub fn is_one_to_one(&self) -> bool {
        self.gone.is_empty() && self.added.is_empty()
    }

    /// Whether rows that wait would be lost, or the rest of the step's state would mean something else.
    pub fn needs_reset(&self) -> bool {
        let is_missed = |gone: &&SignedOperator| match &gone.signature.kind {
            // A processor may be taken out, but cannot be given other keys.
            kind @ Kind::Processor { .. } => self.added.iter().any(|added| added.signature.kind == *kind),
            _ => true,
        };
        let changes_the_stream = |added: &&SignedOperator| {
            !matches!(
                added.signature.kind,
                Kind::Ordered { .. } | Kind::BeforeProcessor { .. } | Kind::Processor { .. }
            )
        };
        self.gone.iter().any(is_missed) || self.added.iter().any(changes_the_stream)
    }
}
