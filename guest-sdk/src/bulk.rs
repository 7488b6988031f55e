//! Loops that make a whole column, for the batch forms of the roles.
//!
//! In the sandbox, each turn of a loop checks the plugin's time limit, which can cost more than the work of one value.
//! These do eight values in a turn.

/// The compiler does not unroll loops for WebAssembly by itself.
macro_rules! eight_times {
    (|$nth:ident| $body:expr) => {
        $crate::bulk::eight_times!($nth, $body, 0 1 2 3 4 5 6 7)
    };
    ($nth:ident, $body:expr, $($value:literal)+) => {
        $({
            let $nth = $value;
            $body;
        })+
    };
}

pub(crate) use eight_times;

/// The values of `item` for each index below `count`, in order.
///
/// ```
/// assert_eq!(millrace_sdk::bulk::generate(3, |index| 10 * index), [0, 10, 20]);
/// ```
#[inline(always)]
pub fn generate<T>(count: usize, item: impl FnMut(usize) -> T) -> Vec<T> {
    let mut items = Vec::new();
    extend(&mut items, count, item);
    items
}

/// The same, appended to a list.
#[inline(always)]
pub fn extend<T>(items: &mut Vec<T>, count: usize, mut item: impl FnMut(usize) -> T) {
    items.reserve(count);
    let (blocks, rest) = items.spare_capacity_mut()[..count].as_chunks_mut::<8>();
    for (block, slots) in blocks.iter_mut().enumerate() {
        eight_times!(|nth| slots[nth].write(item(8 * block + nth)));
    }
    for (nth, slot) in rest.iter_mut().enumerate() {
        slot.write(item(count / 8 * 8 + nth));
    }
    // SAFETY: the loops have filled the first `count` spare slots.
    unsafe { items.set_len(items.len() + count) }
}

/// What `change` makes of each of some values, in order.
///
/// ```
/// assert_eq!(millrace_sdk::bulk::map(&[1, 2, 3], |value| value % 2 == 1), [true, false, true]);
/// ```
#[inline(always)]
pub fn map<'a, A, T>(values: &'a [A], mut change: impl FnMut(&'a A) -> T) -> Vec<T> {
    let mut items = Vec::with_capacity(values.len());
    let ((blocks, rest), (eights, others)) =
        (items.spare_capacity_mut()[..values.len()].as_chunks_mut::<8>(), values.as_chunks::<8>());
    for (slots, eight) in blocks.iter_mut().zip(eights) {
        eight_times!(|nth| slots[nth].write(change(&eight[nth])));
    }
    for (slot, value) in rest.iter_mut().zip(others) {
        slot.write(change(value));
    }
    // SAFETY: the loops have filled a slot for each value.
    unsafe { items.set_len(values.len()) }
    items
}

/// The indexes of the values that pass a test. It has no branch on the outcome, which is hard to predict.
///
/// ```
/// assert_eq!(millrace_sdk::bulk::positions(&[5, 1, 7], |&value| value > 2), [0, 2]);
/// ```
#[inline(always)]
pub fn positions<A>(values: &[A], mut test: impl FnMut(&A) -> bool) -> Vec<u32> {
    let (mut found, mut count) = (Vec::<u32>::with_capacity(values.len()), 0);
    let mut note = |index: usize, value: &A| {
        // SAFETY: `count` is at most `index`, which is below the capacity.
        unsafe { found.as_mut_ptr().add(count).write(index as u32) };
        count += usize::from(test(value));
    };
    let (eights, rest) = values.as_chunks::<8>();
    for (block, eight) in eights.iter().enumerate() {
        eight_times!(|nth| note(8 * block + nth, &eight[nth]));
    }
    rest.iter().enumerate().for_each(|(nth, value)| note(8 * eights.len() + nth, value));
    // SAFETY: a slot is counted only once it has been written.
    unsafe { found.set_len(count) };
    found
}

/// The values at some indexes. What a filter keeps is mostly runs, and a block that is one is copied whole.
///
/// ```
/// assert_eq!(millrace_sdk::bulk::gather(&[5, 1, 7], &[2, 0]), [7, 5]);
/// ```
#[inline]
pub fn gather<T: Copy>(values: &[T], indexes: &[u32]) -> Vec<T> {
    const BLOCK: usize = 16;
    let ((blocks, rest), mut gathered) = (indexes.as_chunks::<BLOCK>(), Vec::with_capacity(indexes.len()));
    for block in blocks {
        let gaps = (0..).zip(block).fold(0, |gaps, (nth, index)| gaps | index.wrapping_sub(nth) ^ block[0]);
        if gaps == 0 {
            gathered.extend_from_slice(&values[block[0] as usize..][..BLOCK]);
        } else {
            gathered.extend(block.iter().map(|&index| values[index as usize]));
        }
    }
    gathered.extend(rest.iter().map(|&index| values[index as usize]));
    gathered
}
