//! Compares results that come in no order, and are too large to hold.

use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Result, ensure};
use jiff::Timestamp;

/// The same number always gives the same one, which looks random.
pub fn scramble(number: u64) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(number)
}

pub fn uuid(number: u64) -> String {
    let digits = format!("{:016x}{:016x}", scramble(number), scramble(!number));
    [&digits[..8], &digits[8..12], &digits[12..16], &digits[16..20], &digits[20..]].join("-")
}

/// The count of some rows, and the sum of their hashes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Digest {
    rows: i64,
    sum: i64,
}

impl Digest {
    /// That of a CSV file with a header and no quotes, or of a folder of those. The rows in a file whose name starts
    /// with `retracted` are taken away.
    pub fn of(path: &Path) -> Result<Self> {
        let mut digest = Self::default();
        for_each_row(path, &mut |file, row| {
            let is_retracted = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"retracted"));
            digest.add(row, if is_retracted { -1 } else { 1 });
        })?;
        Ok(digest)
    }

    /// That of the rows that some changes leave. Their last column has their weights.
    pub fn of_changes(path: &Path) -> Result<Self> {
        let mut digest = Self::default();
        for_each_row(
            path,
            &mut |_, change| match change.rsplit_once(',').map(|(row, weight)| (row, weight.parse())) {
                Some((row, Ok(weight))) => digest.add(row, weight),
                _ => digest.add(change, 1),
            },
        )?;
        Ok(digest)
    }

    /// That of a folder of files that have no header, and no comma within quotes.
    pub fn of_bare(folder: &Path) -> Result<Self> {
        let mut digest = Self::default();
        for file in folder.read_dir()? {
            for line in BufReader::new(File::open(file?.path())?).lines() {
                digest.add(&line?.replace('"', ""), 1);
            }
        }
        Ok(digest)
    }

    /// Numbers count by their values, and times as their milliseconds.
    pub fn add(&mut self, row: &str, times: i64) {
        let mut hasher = DefaultHasher::new();
        for cell in row.split(',') {
            let millis = || cell.strip_suffix('Z').and_then(|_| cell.parse::<Timestamp>().ok());
            match cell.parse::<f64>().ok().or_else(|| Some(millis()?.as_millisecond() as f64)) {
                Some(number) => number.to_bits().hash(&mut hasher),
                None => cell.hash(&mut hasher),
            }
        }
        self.rows += times;
        self.sum = self.sum.wrapping_add(times.wrapping_mul(hasher.finish() as i64));
    }

    pub fn require(self, expected: Self) -> Result<()> {
        ensure!(expected.rows > 0, "no rows are expected, so nothing would be checked");
        ensure!(self == expected, "its {} rows are not the {} expected", self.rows, expected.rows);
        Ok(())
    }
}

/// Gives `take` each line but the first of a file, or of those in a folder.
pub fn for_each_row(path: &Path, take: &mut dyn FnMut(&Path, &str)) -> Result<()> {
    if path.is_dir() {
        return path.read_dir()?.try_for_each(|entry| for_each_row(&entry?.path(), take));
    }
    BufReader::with_capacity(1 << 20, File::open(path)?).lines().skip(1).try_for_each(|line| {
        take(path, &line?);
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(rows: &[(&str, i64)]) -> Digest {
        let mut digest = Digest::default();
        rows.iter().for_each(|&(row, times)| digest.add(row, times));
        digest
    }

    #[test]
    fn only_order_spelling_and_retracted_rows_may_differ() {
        let expected = digest(&[("a,1.50,1970-01-01T00:00:01Z", 1), ("b,,2", 1)]);
        assert_eq!(digest(&[("b,,2", 1), ("c,0,0", 1), ("a,1.5,1000", 1), ("c,0,0", -1)]), expected);
        assert_ne!(digest(&[("b,,2", 1), ("a,1.5,1001", 1)]), expected);
        assert_ne!(digest(&[("b,2,", 1), ("a,1.5,1000", 1)]), expected);
    }
}
