//! How often each float occurs, in order. Neither a change nor a look near the last one's rank goes through them all.

/// A block is cut in two when it is twice this long.
const BLOCK: usize = 64;

/// A float's bits, so changed that they order as it does.
pub type Ordinal = u64;

#[inline]
pub fn ordinal_of(float: f64) -> Ordinal {
    // Adding zero takes the sign from a zero.
    let bits = (float + 0.0).to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
}

pub fn float_of(ordinal: Ordinal) -> f64 {
    f64::from_bits(if ordinal >> 63 == 1 { ordinal ^ 1 << 63 } else { !ordinal })
}

#[derive(Clone)]
struct Block {
    /// There is at least one.
    counts: Vec<(Ordinal, u64)>,
    total: u64,
}

impl Block {
    fn of(counts: &[(Ordinal, u64)]) -> Self {
        Self { counts: counts.into(), total: counts.iter().map(|(_, count)| count).sum() }
    }
}

#[derive(Clone, Default)]
pub struct RankedFloats {
    blocks: Vec<Block>,
    /// How many different values there are, and how many in all.
    len: usize,
    total: u64,
    /// The block that was last looked at, and the total of those before it.
    finger: usize,
    before_finger: u64,
}

impl RankedFloats {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn counts(&self) -> impl Iterator<Item = (Ordinal, u64)> + '_ {
        self.blocks.iter().flat_map(|block| block.counts.iter().copied())
    }

    pub fn heap_size(&self) -> usize {
        self.blocks.capacity() * size_of::<Block>() + self.len * size_of::<(Ordinal, u64)>() * 3 / 2
    }

    /// Takes values that never fall, of which there are about so many.
    pub fn add_sorted(&mut self, counts: impl Iterator<Item = (Ordinal, u64)>, many: usize) {
        if many <= self.len / 16 {
            return counts.for_each(|(value, count)| self.change(value, count as i64));
        }
        let (mut all, mut own) = (Vec::<(Ordinal, u64)>::with_capacity(self.len + many), self.counts().peekable());
        let mut push = |(value, count)| match all.last_mut() {
            Some((last, held)) if *last == value => *held += count,
            _ => all.push((value, count)),
        };
        for next in counts {
            while let Some(lower) = own.next_if(|lower| lower.0 < next.0) {
                push(lower);
            }
            push(next);
        }
        own.for_each(push);
        let blocks = Vec::from_iter(all.chunks(BLOCK).map(Block::of));
        *self = Self { len: all.len(), total: blocks.iter().map(|block| block.total).sum(), blocks, ..Self::default() };
    }

    /// A value's count stops at zero.
    pub fn change(&mut self, value: Ordinal, by: i64) {
        let index = self.blocks.partition_point(|block| block.counts[0].0 <= value).saturating_sub(1);
        if self.blocks.is_empty() {
            self.blocks.push(Block::of(&[]));
        }
        let block = &mut self.blocks[index];
        let place = block.counts.binary_search_by_key(&value, |&(own, _)| own).unwrap_or_else(|place| {
            block.counts.insert(place, (value, 0));
            self.len += 1;
            place
        });
        let count = &mut block.counts[place].1;
        let by = by.max(-(*count as i64));
        *count = count.wrapping_add_signed(by);
        if *count == 0 {
            block.counts.remove(place);
            block.counts.shrink_to(4 * block.counts.len());
            self.len -= 1;
        }
        block.total = block.total.wrapping_add_signed(by);
        self.total = self.total.wrapping_add_signed(by);
        let is_before_finger = index < self.finger;
        if is_before_finger {
            self.before_finger = self.before_finger.wrapping_add_signed(by);
        }
        if block.counts.is_empty() {
            self.blocks.remove(index);
            self.finger -= usize::from(is_before_finger);
        } else if block.counts.len() >= 2 * BLOCK {
            let halves = [Block::of(&block.counts[..BLOCK]), Block::of(&block.counts[BLOCK..])];
            self.blocks.splice(index..=index, halves);
            self.finger += usize::from(is_before_finger);
        }
    }

    /// The value that has so many below it.
    pub fn at(&mut self, rank: u64) -> Option<f64> {
        while rank < self.before_finger {
            self.finger -= 1;
            self.before_finger -= self.blocks[self.finger].total;
        }
        while rank >= self.before_finger + self.blocks.get(self.finger)?.total {
            self.before_finger += self.blocks[self.finger].total;
            self.finger += 1;
        }
        let mut seen = self.before_finger;
        self.blocks[self.finger].counts.iter().find_map(|&(value, count)| {
            seen += count;
            (seen > rank).then(|| float_of(value))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_are_those_of_a_sorted_list_through_any_changes() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut ranked, mut all) = (RankedFloats::default(), Vec::<f64>::new());
            let spread = [5, 2000][seed as usize % 2];
            for step in 0..3000 {
                let mut float = || f64::from(random.i32(-spread..spread)) / 4.0;
                if step % 700 == 0 {
                    let mut more = Vec::from_iter((0..step / 4).map(|_| float()));
                    more.sort_by(f64::total_cmp);
                    ranked.add_sorted(more.iter().map(|&float| (ordinal_of(float), 1)), more.len());
                    all.extend(more);
                } else if step % 3 < 1 + usize::from(step < 1000) || all.is_empty() {
                    all.push(float());
                    ranked.change(ordinal_of(all[all.len() - 1]), 1);
                } else {
                    ranked.change(ordinal_of(all.remove(random.usize(..all.len().min(9)))), -1);
                }
                all.sort_by(f64::total_cmp);
                let rank = random.usize(..=all.len());
                assert_eq!((ranked.at(rank as u64), ranked.total()), (all.get(rank).copied(), all.len() as u64));
            }
        }
    }
}
