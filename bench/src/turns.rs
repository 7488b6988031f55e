//! Contenders take turns, so that a machine's drift falls on all of them alike.

use anyhow::Result;

use crate::figure::{Figure, Unit};

/// What each of `N` contenders did in each turn.
pub struct Turns<T, const N: usize>(Vec<[T; N]>);

impl<T, const N: usize> Turns<T, N> {
    pub fn take(runs: usize, contenders: [&dyn Fn() -> Result<T>; N]) -> Result<Self> {
        let turn = |number: usize| {
            // Another contender goes first each time.
            let order = (0..N).map(|place| (place + number) % N);
            let mut results = order.map(|index| contenders[index]()).collect::<Result<Vec<_>>>()?;
            results.rotate_right(number % N);
            Ok(results.try_into().ok().expect("a result for each contender"))
        };
        (0..runs).map(turn).collect::<Result<_>>().map(Self)
    }

    /// A figure worked out within each turn, but for those that a contender whom it needs sat out.
    pub fn figure<V: Into<Option<f64>>>(
        &self,
        name: impl Into<String>,
        unit: Unit,
        of: impl Fn(&[T; N]) -> V,
    ) -> Figure {
        Figure::new(name, unit, self.0.iter().filter_map(|turn| of(turn).into()).collect())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn results_keep_their_places_while_the_order_rotates() {
        let order = RefCell::new(String::new());
        let run = |name| {
            order.borrow_mut().push(name);
            Ok(name)
        };
        let turns = Turns::take(3, [&|| run('a'), &|| run('b'), &|| run('c')]).unwrap();
        assert_eq!(*order.borrow(), "abcbcacab");
        assert_eq!(turns.0, [['a', 'b', 'c']; 3]);
    }
}
