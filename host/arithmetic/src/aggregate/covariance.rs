use millrace_data::{EventOrder, Value};

use super::spread::Mean;
use super::{Aggregate, stored};

/// How two fields vary together: in a `SAMPLE`, or else in the whole population.
#[derive(Clone, Default)]
pub struct Covariance<const SAMPLE: bool> {
    count: f64,
    means: [Mean; 2],
    /// Sums over the distances from those means: of each field's squares, and of their products.
    squares: [f64; 2],
    products: f64,
}

impl<const SAMPLE: bool> Aggregate for Covariance<SAMPLE> {
    type Stored = stored::Covariance;

    fn add(&mut self, value: Value, event: EventOrder) {
        self.add_ranked(value, value, event);
    }

    fn add_ranked(&mut self, one: Value, other: Value, _: EventOrder) {
        let means = [one, other].map(|value| Mean::of(value.as_f64().unwrap_or_default()));
        self.merge(&Self { count: 1.0, means, ..Self::default() });
    }

    fn merge(&mut self, other: &Self) {
        if self.count == 0.0 {
            self.clone_from(other);
        } else if other.count > 0.0 {
            let share = other.count / (self.count + other.count);
            let distances = [0, 1].map(|field| self.means[field].approach(other.means[field], share));
            for (field, distance) in distances.into_iter().enumerate() {
                self.squares[field] += other.squares[field] + distance * distance * self.count * share;
            }
            self.products += other.products + distances[0] * distances[1] * self.count * share;
            self.count += other.count;
        }
    }

    fn result(&self, _: f64) -> Value<'_> {
        let freedom = self.count - f64::from(SAMPLE);
        (freedom > 0.0).then(|| self.products / freedom).into()
    }

    fn store(&self) -> Self::Stored {
        let Self { count, means, squares, products } = *self;
        stored::Covariance { count, means: means.map(Mean::store), squares, products }
    }

    fn load(stored::Covariance { count, means, squares, products }: Self::Stored) -> Self {
        Self { count, means: means.map(Mean::load), squares, products }
    }
}

/// Pearson's coefficient. Null if either field does not vary.
#[derive(Clone, Default)]
pub struct Correlation(Covariance<false>);

impl Aggregate for Correlation {
    type Stored = stored::Covariance;

    fn add(&mut self, value: Value, event: EventOrder) {
        self.0.add(value, event);
    }

    fn add_ranked(&mut self, one: Value, other: Value, event: EventOrder) {
        self.0.add_ranked(one, other, event);
    }

    fn merge(&mut self, other: &Self) {
        self.0.merge(&other.0);
    }

    fn result(&self, _: f64) -> Value<'_> {
        let spread = self.0.squares[0].sqrt() * self.0.squares[1].sqrt();
        (spread > 0.0).then(|| (self.0.products / spread).clamp(-1.0, 1.0)).into()
    }

    fn store(&self) -> Self::Stored {
        self.0.store()
    }

    fn load(stored: Self::Stored) -> Self {
        Self(Covariance::load(stored))
    }
}
