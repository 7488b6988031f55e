//! Records mostly differ from their neighbours only in their strings and numbers. One that has the
//! same text between those as a record known to be valid is valid too, with its fields in the same places.

use std::ops::Range;

use plugin_shared::scan::{Block, WIDTH};

use crate::paths::Found;
use crate::skim::{nested, scalar};

/// A value in a record that is not looked into, with the field that wants it.
pub type Leaf = (Range<usize>, Option<usize>);

/// Up to a block of fixed text, and what follows it.
struct Step {
    /// The text at the start of a block, and at the end of one.
    blocks: [Block; 2],
    length: usize,
    has_leaf: bool,
    field: Option<usize>,
}

#[derive(Default)]
pub struct Shape(Vec<Step>);

impl Shape {
    pub fn of(json: &[u8], leaves: &[Leaf]) -> Self {
        let (mut steps, mut at) = (Vec::new(), 0);
        for (place, field) in leaves.iter().chain([&(json.len()..json.len(), None)]) {
            steps.extend(json[at..place.start].chunks(WIDTH).map(Step::of));
            if let Some(step) = steps.last_mut() {
                (step.has_leaf, step.field) = (!place.is_empty(), *field);
            }
            at = place.end;
        }
        Self(steps)
    }

    /// Answers whether the record has this shape, and so has been read.
    #[inline(never)]
    pub fn read(&self, json: &[u8], found: &mut Found) -> bool {
        // With this known, the loop below makes no call for a scalar.
        if json.len() < WIDTH {
            return false;
        }
        found.clear();
        let mut at = 0;
        for step in &self.0 {
            if !step.is_at(json, at) {
                return false;
            }
            at += step.length;
            if step.has_leaf {
                let end = scalar(json, at, &mut found.has_escapes).or_else(|| nested(json, at, found));
                let Some(end) = end else { return false };
                if let Some(field) = step.field {
                    found.set(field, at..end);
                }
                at = end;
            }
        }
        at == json.len() && !self.0.is_empty()
    }
}

impl Step {
    fn of(text: &[u8]) -> Self {
        let mut blocks = [[0; WIDTH]; 2];
        blocks[0][..text.len()].copy_from_slice(text);
        blocks[1][WIDTH - text.len()..].copy_from_slice(text);
        Self { blocks: blocks.map(Block::from_array), length: text.len(), has_leaf: false, field: None }
    }

    #[inline(always)]
    fn is_at(&self, json: &[u8], at: usize) -> bool {
        let differences =
            |block: &[u8; WIDTH], own: Block| !(Block::from_array(*block).simd_eq(own).to_bitmask() as u16);
        match json[at..].first_chunk() {
            Some(block) => differences(block, self.blocks[0]).trailing_zeros() as usize >= self.length,
            None => (json.get(..at + self.length).and_then(<[u8]>::last_chunk))
                .is_some_and(|block| differences(block, self.blocks[1]).leading_zeros() as usize >= self.length),
        }
    }
}
