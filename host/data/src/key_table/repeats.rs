//! Rows whose codes in dictionaries are the same have one key, which need be looked up only once.

use crate::Column;

pub struct Repeats {
    /// The first row of each key.
    pub firsts: Vec<u32>,
    /// For each row, the index of its key among those.
    indexes: Vec<u32>,
}

impl Repeats {
    /// `None` unless all the columns have dictionaries, whose entries make fewer keys than there are rows.
    pub fn among(columns: &[&Column], rows: &[u32]) -> Option<Self> {
        let coded = columns.iter().map(|column| column.dictionary()).collect::<Option<Vec<_>>>()?;
        let possible = coded.iter().try_fold(1usize, |product, (entries, _)| product.checked_mul(entries.len()))?;
        if possible >= rows.len() {
            return None;
        }
        let mut indexes = vec![0u32; rows.len()];
        for (entries, codes) in coded {
            let count = entries.len() as u32;
            for (joint, &row) in indexes.iter_mut().zip(rows) {
                *joint = *joint * count + codes[row as usize] as u32;
            }
        }
        let (mut known, mut firsts) = (vec![u32::MAX; possible], Vec::new());
        for (joint, &row) in indexes.iter_mut().zip(rows) {
            let index = &mut known[*joint as usize];
            if *index == u32::MAX {
                *index = firsts.len() as u32;
                firsts.push(row);
            }
            *joint = *index;
        }
        Some(Self { firsts, indexes })
    }

    /// Takes a number for each of the first rows, and gives one for every row.
    pub fn spread(&self, numbers: &[u32]) -> Vec<u32> {
        self.indexes.iter().map(|&index| numbers[index as usize]).collect()
    }
}
