//! Rows of closed windows that wait to be sorted among those of a slower step.

use super::{Fixture, as_written_by, format_of};
use crate::checkpoints::progress::{assert_writes, run_until, saved_records};
use crate::support::Folder;

pub const FIXTURE: Fixture = Fixture { name: "waiting-rows", begin };

const JOB: &str = r#"[steps.fast]
input = "fast.csv"
follow = true
time = "t"
time-format = "unix"
key = "k"
lag = "0s"
idle = "1d"
window = "tumbling:10s"
agg = "sum:v"

[steps.slow]
input = "slow.csv"
follow = true
time = "t"
time-format = "unix"
key = "k"
lag = "0s"
idle = "1d"
window = "tumbling:10s"
agg = "sum:v"

[steps.both]
from = ["fast", "slow"]
output = "out.csv"
"#;

const WRITTEN: &str = "window_start,window_end,k,sum_v
1970-01-01T00:00:00Z,1970-01-01T00:00:10Z,a,1
1970-01-01T00:00:00Z,1970-01-01T00:00:10Z,b,100
";

/// `fast` has closed its windows up to 30 s, but `slow` only those up to 10 s.
fn begin(folder: &Folder) {
    folder.write("job.toml", JOB).write("slow.csv", "t,k,v\n2,b,100\n11,b,200\n");
    folder.write("fast.csv", "t,k,v\n1,a,1\n11,a,2\n12,c,3\n13,e,4\n14,,5\n21,a,6\n22,g,7.5\n31,a,8\n");
    let written = as_written_by(3, WRITTEN);
    run_until(folder, "run job.toml --workers 3", || saved_records(folder) == 10 && folder.read("out.csv") == written);
}

#[test]
fn waiting_rows_are_written_once_and_in_order() {
    let rest = "1970-01-01T00:00:10Z,1970-01-01T00:00:20Z,,5
1970-01-01T00:00:10Z,1970-01-01T00:00:20Z,a,2
1970-01-01T00:00:10Z,1970-01-01T00:00:20Z,b,500
1970-01-01T00:00:10Z,1970-01-01T00:00:20Z,c,3
1970-01-01T00:00:10Z,1970-01-01T00:00:20Z,e,4
1970-01-01T00:00:20Z,1970-01-01T00:00:30Z,a,6
1970-01-01T00:00:20Z,1970-01-01T00:00:30Z,d,400
1970-01-01T00:00:20Z,1970-01-01T00:00:30Z,g,7.5
1970-01-01T00:00:30Z,1970-01-01T00:00:40Z,a,17
";
    for workers in [1, 2, 5] {
        for folder in FIXTURE.formats() {
            let format = format_of(&folder);
            assert_eq!(folder.read("out.csv"), as_written_by(format, WRITTEN));
            folder.append("fast.csv", "32,a,9\n40,a,0\n");
            folder.append("slow.csv", "12,b,300\n25,d,400\n40,b,0\n");
            let expected = as_written_by(format, &format!("{WRITTEN}{rest}"));
            assert_writes(&folder, &format!("run job.toml --workers {workers}"), &[("out.csv", &expected)]);
        }
    }
}
