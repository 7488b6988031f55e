//! Checkpoints: what is saved, and the folder that keeps it. `docs/checkpoints.md` has the format.

mod file;
mod staging;
mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
pub use file::{VERSION, read};
use serde::{Deserialize, Serialize};
use staging::Written;
pub use store::Store;

use crate::engine::Counts;
use crate::input::{Bookmark, Location};
use crate::job::{Findings, Plan, Split};
use crate::table::{Table, Time};
use crate::window::{Partials, owner};

/// Some of one vertex's state.
#[derive(Clone, Serialize, Deserialize)]
pub enum Piece {
    /// All that ends by this time has left the vertex.
    Emitted(Time),
    Partials(Partials),
    Rows(Table),
    Keyed {
        partition: u32,
        #[serde(with = "serde_bytes")]
        data: Vec<u8>,
    },
    /// For each aggregate that compares, whether its values are numbers, once it has had one.
    Numeric(Vec<Option<bool>>),
    /// The workers whose output has had its last bytes.
    Complete(BTreeSet<usize>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedSplit {
    pub split: Split,
    pub bookmark: Option<Bookmark>,
    pub watermark: Time,
    pub is_done: bool,
}

/// One worker's part of a checkpoint.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Share {
    pub worker: usize,
    /// Each with its vertex.
    pub pieces: Vec<(usize, Piece)>,
    /// Each with its number.
    pub splits: Vec<(usize, SavedSplit)>,
    pub watermarks: Vec<Time>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// Counts the job's checkpoints from 1.
    pub number: u64,
    pub taken: Time,
    pub identity: Vec<(String, String)>,
    pub findings: Findings,
    /// If so, there is no state.
    pub is_finished: bool,
    pub counts: Counts,
    pub reads: Vec<Counts>,
    pub seen: BTreeSet<(usize, String)>,
    pub outputs: BTreeMap<PathBuf, Written>,
    /// For each reading step.
    pub watermarks: Vec<Time>,
    pub splits: Vec<SavedSplit>,
    /// Each with its vertex and the worker that had it.
    pub pieces: Vec<(usize, usize, Piece)>,
}

impl Snapshot {
    pub fn gather(plan: &Plan, shares: Vec<Share>) -> Self {
        let lowest = |read: usize| {
            shares.iter().filter_map(|share| share.watermarks.get(read).copied()).min().unwrap_or(Time::END)
        };
        let watermarks = (0..plan.reads.len()).map(lowest).collect();
        let (mut splits, mut pieces) = (BTreeMap::new(), Vec::new());
        for share in shares {
            splits.extend(share.splits);
            pieces.extend(share.pieces.into_iter().map(|(vertex, piece)| (vertex, share.worker, piece)));
        }
        let (identity, splits) = (plan.identity.clone(), splits.into_values().collect());
        Self {
            taken: Time::now(),
            identity,
            findings: plan.findings.clone(),
            watermarks,
            splits,
            pieces,
            ..Self::default()
        }
    }

    /// The state of a vertex for the worker that has this `rank` among the `count` that now run it.
    pub fn pieces_for(&self, vertex: usize, rank: usize, count: usize) -> impl Iterator<Item = Piece> {
        self.pieces.iter().filter(move |&&(of, ..)| of == vertex).filter_map(move |(_, worker, piece)| match piece {
            Piece::Partials(partials) => partials
                .clone()
                .split(count)
                .into_iter()
                .find(|&(owner, _)| owner == rank)
                .map(|(_, own)| Piece::Partials(own)),
            Piece::Keyed { partition, .. } if owner(*partition, count) != rank => None,
            Piece::Rows(_) if worker % count != rank => None,
            _ => Some(piece.clone()),
        })
    }

    pub fn has_written_to(&self, path: &Path) -> bool {
        self.outputs.get(path).is_some_and(|written| written.length > 0)
    }

    /// Checks that this is the job that was saved. `found` has the splits that its inputs have now.
    pub fn require_same_job(&self, plan: &Plan, found: &[Split]) -> Result<()> {
        let all = |identity: &[(String, String)], aspect: &str| {
            Vec::from_iter(identity.iter().filter(|(name, _)| name == aspect).map(|(_, value)| value.clone()))
                .join("; ")
        };
        for (aspect, _) in self.identity.iter().chain(&plan.identity) {
            let (then, now) = (all(&self.identity, aspect), all(&plan.identity, aspect));
            ensure!(then == now, "its {aspect} was `{then}`, and is now `{now}`");
        }
        ensure!(self.identity == plan.identity, "its steps were in another order");
        let is_at_rest = |split: &&Split| !plan.reads[split.read].feeds[split.feed].reading.follow;
        let known: BTreeSet<&Location> = self.splits.iter().filter_map(|saved| saved.split.location()).collect();
        if let Some(new) =
            found.iter().filter(is_at_rest).filter_map(Split::location).find(|location| !known.contains(location))
        {
            bail!("{} was not among its inputs", new.name());
        }
        for saved in self.splits.iter().filter(|saved| is_at_rest(&&saved.split)) {
            if let (Some(Bookmark::File(place)), Some(path)) =
                (&saved.bookmark, saved.split.location().and_then(Location::path))
            {
                let is_same = |file: File| place.is_in(&file) && (!saved.is_done || place.has_length_of(&file));
                ensure!(
                    File::open(path).map_or(saved.is_done, is_same),
                    "its input {} has been changed or replaced",
                    path.display()
                );
            }
        }
        Ok(())
    }
}
