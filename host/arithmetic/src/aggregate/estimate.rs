use millrace_data::{EventOrder, Value, group_key};
use xxhash_rust::xxh64::xxh64;

use super::{Aggregate, stored};

/// So many bits of a hash choose its register, which makes the standard error 0.8%.
const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
/// Up to here, the hashes themselves take less room, and their count is exact.
const MOST_HASHES: usize = REGISTERS / 8;

/// About how many different values there are, by HyperLogLog. Checkpoints hold the hashes, so those must never change.
#[derive(Clone, Default)]
pub struct Estimate {
    /// In order. Empty once there are registers.
    hashes: Vec<u64>,
    /// For each, the latest place at which one of its hashes has had its first set bit.
    registers: Vec<u8>,
}

fn hash(value: Value) -> u64 {
    let value = group_key(value.canonical());
    let seed = value.kind().rank().into();
    match value {
        Value::Whole(whole) => xxh64(&whole.to_le_bytes(), seed),
        Value::Text(text) => xxh64(text.as_bytes(), seed),
        Value::Json(json) => xxh64(millrace_sdk::nested_order::canonical(json).as_bytes(), seed),
        Value::Bytes(bytes) => xxh64(bytes, seed),
        _ if let Some(time) = value.as_time() => xxh64(&time.as_nanos().to_le_bytes(), seed),
        other => xxh64(other.to_string().as_bytes(), seed),
    }
}

impl Estimate {
    fn insert(&mut self, hash: u64) {
        if let Some(register) = self.registers.get_mut((hash >> (64 - INDEX_BITS)) as usize) {
            let place = (hash << INDEX_BITS).leading_zeros().min(64 - INDEX_BITS) + 1;
            *register = (*register).max(place as u8);
        } else if let Err(at) = self.hashes.binary_search(&hash) {
            self.hashes.insert(at, hash);
            if self.hashes.len() > MOST_HASHES {
                self.use_registers();
            }
        }
    }

    fn use_registers(&mut self) {
        self.registers.resize(REGISTERS, 0);
        std::mem::take(&mut self.hashes).into_iter().for_each(|hash| self.insert(hash));
    }

    /// Ertl's estimator, which has no bias for small counts. No count is large enough to need its other correction.
    fn estimate(&self) -> f64 {
        let all = REGISTERS as f64;
        let mut counts = [0u32; 256];
        self.registers.iter().for_each(|&place| counts[usize::from(place)] += 1);
        let empty = f64::from(counts[0]) / all;
        let of_used: f64 =
            (1..=64).zip(&counts[1..]).map(|(place, &count)| f64::from(count) * 0.5f64.powi(place)).sum();
        let powers = std::iter::successors(Some(empty * empty), |power| Some(power * power));
        let of_empty = empty + (0..32).zip(powers).map(|(step, power)| power * 2f64.powi(step)).sum::<f64>();
        all * all / (2.0 * std::f64::consts::LN_2 * (of_used + all * of_empty))
    }
}

impl Aggregate for Estimate {
    type Stored = stored::Estimate;

    fn add(&mut self, value: Value, _: EventOrder) {
        self.insert(hash(value));
    }

    fn merge(&mut self, other: &Self) {
        if !other.registers.is_empty() {
            self.use_registers();
            self.registers.iter_mut().zip(&other.registers).for_each(|(own, &place)| *own = place.max(*own));
        }
        other.hashes.iter().for_each(|&hash| self.insert(hash));
    }

    fn result(&self, _: f64) -> Value<'_> {
        (if self.registers.is_empty() { self.hashes.len() as u64 } else { self.estimate().round() as u64 }).into()
    }

    fn heap_size(&self) -> usize {
        8 * self.hashes.capacity() + self.registers.capacity()
    }

    fn store(&self) -> Self::Stored {
        stored::Estimate { hashes: self.hashes.clone(), registers: self.registers.clone() }
    }

    fn load(stored::Estimate { hashes, registers }: Self::Stored) -> Self {
        Self { hashes, registers }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(numbers: impl Iterator<Item = u64>) -> Estimate {
        let mut estimate = Estimate::default();
        numbers.for_each(|number| estimate.add(number.into(), EventOrder::default()));
        estimate
    }

    #[test]
    fn it_is_exact_for_few_values_and_within_three_percent_for_many() {
        for count in [0, 1, 2048, 2049, 10_000, 45_000, 1_000_000] {
            let found = of((0..count).chain(0..count / 2)).result(0.0).as_f64().unwrap();
            let allowed = if count <= 2048 { 0.0 } else { 0.03 * count as f64 };
            assert!((found - count as f64).abs() <= allowed, "{found} for {count}");
        }
    }

    #[test]
    fn parts_merge_to_the_estimate_of_the_whole() {
        for (cut, count) in [(10, 2000), (1500, 3000), (100, 50_000), (49_900, 50_000)] {
            let mut merged = of(0..cut);
            merged.merge(&of(cut / 2..count));
            assert_eq!(merged.result(0.0), of(0..count).result(0.0));
        }
    }
}
