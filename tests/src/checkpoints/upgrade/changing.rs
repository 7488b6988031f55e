//! Totals, a rank and a join of rows that change, which must take back what an earlier release gave.

use std::collections::BTreeMap;

use super::Fixture;
use crate::checkpoints::progress::run_until_saved;
use crate::support::Folder;

pub const FIXTURE: Fixture = Fixture { name: "changing", begin };

const RUN: &str = "run job.sql --output out.csv --changes diff";

const JOB: &str = "CREATE TABLE t WITH (input = 'in.csv', follow = true);
WITH totals AS (SELECT k, sum(v) AS s FROM t GROUP BY k),
     best AS (SELECT k, s FROM totals ORDER BY s DESC, k LIMIT 2),
     ties AS (SELECT s, count(*) AS n, max(k) AS last FROM totals GROUP BY s)
SELECT best.k, best.s, ties.n, ties.last FROM best JOIN ties ON ties.s = best.s";

fn begin(folder: &Folder) {
    folder.write("job.sql", JOB).write("in.csv", "k,v\na,5\nb,5\nc,3\nd,5\ne,1\n");
    run_until_saved(folder, &format!("{RUN} --workers 3"), 5);
}

#[test]
fn rows_of_an_earlier_release_are_taken_back() {
    for folder in FIXTURE.formats() {
        folder.append("in.csv", "a,-4\nd,1\nc,2\n");
        run_until_saved(&folder, &format!("{RUN} --workers 2"), 8);
        let changes = folder.read("out.csv");
        let mut standing = BTreeMap::<&str, i32>::new();
        for (row, weight) in changes.lines().skip(1).map(|line| line.rsplit_once(',').unwrap()) {
            *standing.entry(row).or_default() += weight.parse::<i32>().unwrap();
        }
        assert_eq!(standing.get("a,5,3,d"), Some(&0), "{changes}");
        standing.retain(|_, weight| *weight != 0);
        assert_eq!(standing, [("b,5,2,c", 1), ("d,6,1,d", 1)].into(), "{changes}");
    }
}
