//! What stage two holds of a frame that no window has reached yet.

use super::keys::Keys;
use super::partials::Groups;
use super::{Partials, Window};

/// A frame that gets more parts than this has them merged, and all later ones as they come.
const MOST_PARTS: usize = 16;

pub(super) enum Waiting {
    Parts(Vec<Partials>),
    Merged(Groups),
}

impl Default for Waiting {
    fn default() -> Self {
        Self::Parts(Vec::with_capacity(2))
    }
}

impl Waiting {
    pub fn add(&mut self, window: &Window, partials: Partials) {
        match self {
            Self::Merged(groups) => groups.merge(&partials),
            Self::Parts(parts) => {
                parts.push(partials);
                self.merge_if_over(MOST_PARTS, window);
            }
        }
    }

    fn merge_if_over(&mut self, most: usize, window: &Window) {
        if let Self::Parts(parts) = self
            && parts.len() > most
        {
            let mut groups = Groups::new(window, Keys::with_capacity(parts[0].len()));
            parts.drain(..).for_each(|part| groups.merge(&part));
            *self = Self::Merged(groups);
        }
    }

    /// Leaves one part, and no table.
    pub fn compact(&mut self, window: &Window, frame: i64) {
        self.merge_if_over(1, window);
        *self = Self::Parts(std::mem::take(self).into_parts(frame));
    }

    pub fn into_parts(self, frame: i64) -> Vec<Partials> {
        match self {
            Self::Parts(parts) => parts,
            Self::Merged(groups) => vec![groups.into_partials(frame)],
        }
    }

    pub fn to_parts(&self, frame: i64) -> Vec<Partials> {
        match self {
            Self::Parts(parts) => parts.clone(),
            Self::Merged(groups) => vec![groups.to_partials(frame)],
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Parts(parts) => size_of::<Self>() + parts.iter().map(Partials::size).sum::<usize>(),
            Self::Merged(groups) => groups.size(),
        }
    }
}
