//! Keys hash to a fixed number of partitions, and each worker has a range of them.

use std::ops::{Range, RangeInclusive};

pub(crate) const PARTITION_BITS: u32 = 12;
pub const PARTITIONS: u32 = 1 << PARTITION_BITS;

/// That of a key with this [hash](crate::KeyList::hash_of).
#[inline]
pub fn partition_of_hash(hash: u64) -> u32 {
    (hash >> (u64::BITS - PARTITION_BITS)) as u32
}

/// The hashes of the keys in some partitions, of which there is at least one.
pub fn hashes_of(partitions: &Range<u32>) -> RangeInclusive<u64> {
    let first_of = |partition: u32| u64::from(partition) << (u64::BITS - PARTITION_BITS);
    first_of(partitions.start)..=first_of(partitions.end).wrapping_sub(1)
}

/// The worker that has the keys of a partition.
#[inline]
pub fn owner(partition: u32, workers: usize) -> usize {
    partition as usize * workers / PARTITIONS as usize
}

/// The partitions of which a worker is the [`owner`].
pub fn partitions_of(worker: usize, workers: usize) -> Range<u32> {
    let first = |worker: usize| (worker * PARTITIONS as usize).div_ceil(workers) as u32;
    first(worker)..first(worker + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_partition_is_in_the_range_of_its_owner_alone() {
        for workers in [1, 2, 3, 7, 256, 5000] {
            let owners = (0..workers).flat_map(|worker| partitions_of(worker, workers).map(move |_| worker));
            assert!(owners.eq((0..PARTITIONS).map(|partition| owner(partition, workers))), "{workers} workers");
        }
    }
}
