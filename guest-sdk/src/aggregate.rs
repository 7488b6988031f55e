use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Answer, Column, FieldType, OptionSpec, Packed, Result, Row, Saved, Table};

/// Folds the rows of a group into a value. The host keeps the states, and does the windows.
///
/// Rows are added and states merged in any order and any grouping, which must make no difference. Any error fails
/// the job.
///
/// ```
/// use millrace_sdk::{Aggregate, NoOptions, Result, Row, Time, testing};
///
/// struct SumOfSquares;
///
/// impl Aggregate for SumOfSquares {
///     type Options = NoOptions;
///     type State = f64;
///     type Output = f64;
///
///     fn open(_: NoOptions) -> Result<Self> {
///         Ok(SumOfSquares)
///     }
///
///     fn add(&self, sum: &mut f64, row: Row) -> Result<()> {
///         self.merge(sum, row.get(0).as_f64().ok_or("no number")?.powi(2))
///     }
///
///     fn merge(&self, sum: &mut f64, other: f64) -> Result<()> {
///         *sum += other;
///         Ok(())
///     }
///
///     fn result(&self, sum: f64) -> f64 {
///         sum
///     }
/// }
///
/// millrace_sdk::export_aggregate!(SumOfSquares);
///
/// let table = testing::table([3, 4].map(|side| (Time(0), [side.into()])));
/// assert_eq!(testing::aggregate::<SumOfSquares>(NoOptions {}, &table).unwrap(), "25.0");
/// ```
pub trait Aggregate: Sized + 'static {
    /// A serde struct with a field for each of [`OPTIONS`](Self::OPTIONS).
    type Options: DeserializeOwned;
    /// What is remembered of a group. The default is that of no rows.
    type State: Default + Serialize + DeserializeOwned;
    /// The type of its results.
    type Output: Answer;

    /// The options that users can set.
    const OPTIONS: &[OptionSpec] = &[];
    /// One or two. The host casts each argument to its parameter's type, and leaves out the rows with a null.
    const PARAMETERS: &[FieldType] = &[FieldType::Number];
    /// Whether it reads [`Row::time`].
    const NEEDS_TIME: bool = false;
    /// Whether it has a [`retract`](Self::retract). Without, a group that loses a row is worked out anew.
    const RETRACTS: bool = false;
    /// Raise this when the state comes to mean something else. A change of its type is noticed without.
    const STATE_VERSION: u32 = 0;

    /// Starts with these options.
    fn open(options: Self::Options) -> Result<Self>;

    /// Adds a row, which has a value for each parameter.
    fn add(&self, state: &mut Self::State, row: Row<'_>) -> Result<()>;

    /// Adds each row to the state whose index `owners` gives. Replace this to work a column at a time.
    fn add_batch(&self, states: &mut [Self::State], owners: &[u32], rows: &Table) -> Result<()> {
        rows.rows().zip(owners).try_for_each(|(row, &owner)| self.add(&mut states[owner as usize], row))
    }

    /// Takes out a row that has been added, so that the state is as if it never had been.
    fn retract(&self, _state: &mut Self::State, _row: Row<'_>) -> Result<()> {
        Err("it sets RETRACTS, but has no `retract`".into())
    }

    /// Adds the rows that another state stands for.
    fn merge(&self, state: &mut Self::State, other: Self::State) -> Result<()>;

    /// The value of a group.
    fn result(&self, state: Self::State) -> Self::Output;

    /// Makes a state of one that was saved with another type or version. Without this, such a checkpoint is refused.
    fn migrate(saved: Saved<'_, '_>) -> Result<Self::State> {
        Err(saved.refusal())
    }
}

/// Groups as the host gives them: states, each with its group.
pub(crate) struct Groups<'a> {
    pub count: usize,
    pub states: &'a Packed,
    pub owners: &'a [u32],
}

impl Groups<'_> {
    pub fn merged<A: Aggregate>(&self, aggregate: &A) -> Result<Vec<A::State>> {
        let (mut merged, mut is_begun) = (Vec::new(), vec![false; self.count]);
        merged.resize_with(self.count, A::State::default);
        for (bytes, &owner) in self.states.iter().zip(self.owners) {
            let state = bincode::deserialize(bytes)?;
            if std::mem::replace(&mut is_begun[owner as usize], true) {
                aggregate.merge(&mut merged[owner as usize], state)?;
            } else {
                merged[owner as usize] = state;
            }
        }
        Ok(merged)
    }

    pub fn results<A: Aggregate>(&self, aggregate: &A) -> Result<Column> {
        let mut results = Column::with_capacity(self.count);
        self.merged(aggregate)?.into_iter().try_for_each(|state| aggregate.result(state).push_to(&mut results))?;
        Ok(results)
    }
}

pub(crate) fn encode<S: Serialize>(states: &[S]) -> Result<Packed> {
    let (mut data, mut ends) = (Vec::new(), Vec::with_capacity(states.len()));
    for state in states {
        bincode::serialize_into(&mut data, state)?;
        ends.push(u32::try_from(data.len())?);
    }
    Ok(Packed { data, ends })
}
