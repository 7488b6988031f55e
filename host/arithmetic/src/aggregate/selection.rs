//! Finds the value of a rank among more values than fit in memory. Each pass over them learns 16 more of its bits.

use super::ranked_floats::Ordinal;

const BITS_PER_PASS: u32 = 16;

#[derive(Clone)]
pub struct Selection {
    /// The lowest value that has the bits which are known, and how many bits are not.
    lowest: Ordinal,
    unknown_bits: u32,
    /// In this pass: the counts of all values, of those below the candidates, and of the candidates by their next bits.
    total: u64,
    below: u64,
    counts: Vec<u64>,
    least_above: Option<Ordinal>,
}

impl Default for Selection {
    fn default() -> Self {
        Self::among(0, Ordinal::BITS)
    }
}

impl Selection {
    fn among(lowest: Ordinal, unknown_bits: u32) -> Self {
        Self { lowest, unknown_bits, total: 0, below: 0, counts: vec![0; 1 << BITS_PER_PASS], least_above: None }
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn add(&mut self, value: Ordinal, count: u64) {
        self.total += count;
        let Some(offset) = value.checked_sub(self.lowest) else { return self.below += count };
        match self.counts.get_mut((offset >> (self.unknown_bits - BITS_PER_PASS)) as usize) {
            Some(counted) => *counted += count,
            None => self.least_above = Some(self.least_above.map_or(value, |least| least.min(value))),
        }
    }

    /// The lowest value of the bucket that has a rank, which counts from 0.
    fn bucket_at(&self, rank: u64) -> Option<Ordinal> {
        let mut passed = self.below;
        let bucket = self.counts.iter().position(|count| {
            passed += count;
            passed > rank
        })?;
        Some(self.lowest + ((bucket as u64) << (self.unknown_bits - BITS_PER_PASS)))
    }

    /// Gives the value of a rank below the total, and that of the next. With `None`, it needs all the values again.
    pub fn end_pass(&mut self, rank: u64) -> Option<[Ordinal; 2]> {
        let lowest = self.bucket_at(rank).expect("each pass has the same values");
        if self.unknown_bits == BITS_PER_PASS {
            return Some([lowest, self.bucket_at(rank + 1).or(self.least_above).unwrap_or(lowest)]);
        }
        *self = Self::among(lowest, self.unknown_bits - BITS_PER_PASS);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_has_the_value_that_a_sort_puts_there() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let base = random.u64(..);
            let mut values =
                Vec::from_iter((0..random.usize(1..40)).map(|_| base ^ random.u64(..) >> random.u32(..64)));
            values.extend_from_within(..values.len() / 2);
            let rank = random.usize(..values.len());
            let mut selection = Selection::default();
            let mut passes = std::iter::repeat_with(|| {
                values.iter().for_each(|&value| selection.add(value, 1));
                selection.end_pass(rank as u64)
            });
            let found = passes.find_map(|found| found);
            values.sort();
            assert_eq!(found, Some([values[rank], values[(rank + 1).min(values.len() - 1)]]), "seed {seed}");
        }
    }
}
