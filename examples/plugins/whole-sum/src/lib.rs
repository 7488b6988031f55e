//! An aggregate with a batch form, which can take rows out again. The benchmark sets it beside the `sum` that is built in.

use millrace_sdk::{Aggregate, Kind, NoOptions, Result, Row, Table, Value};

struct WholeSum;

impl Aggregate for WholeSum {
    type Options = NoOptions;
    /// No number of 64-bit values that a job could read overflows it.
    type State = i128;
    type Output = i128;
    const RETRACTS: bool = true;

    fn open(_: NoOptions) -> Result<Self> {
        Ok(Self)
    }

    fn add(&self, sum: &mut i128, row: Row) -> Result<()> {
        match row.get(0) {
            Value::Whole(whole) => self.merge(sum, whole),
            other => Err(format!("{other} is not a whole number").into()),
        }
    }

    fn add_batch(&self, sums: &mut [i128], owners: &[u32], rows: &Table) -> Result<()> {
        let Some(wholes) = rows.columns[0].words(Kind::Whole) else {
            return rows.rows().zip(owners).try_for_each(|(row, &owner)| self.add(&mut sums[owner as usize], row));
        };
        owners.iter().zip(wholes).for_each(|(&owner, &whole)| sums[owner as usize] += i128::from(whole));
        Ok(())
    }

    fn retract(&self, sum: &mut i128, row: Row) -> Result<()> {
        let mut alone = 0;
        self.add(&mut alone, row)?;
        self.merge(sum, -alone)
    }

    fn merge(&self, sum: &mut i128, other: i128) -> Result<()> {
        *sum = sum.checked_add(other).ok_or("the sum is past 128 bits")?;
        Ok(())
    }

    fn result(&self, sum: i128) -> i128 {
        sum
    }
}

millrace_sdk::export_aggregate!(WholeSum);
