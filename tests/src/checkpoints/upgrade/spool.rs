//! Rows that wait in the checkpoint for Parquet files, which are written once the day in their name is over.
//!
//! Beside those, a compressed file has been begun, and is added to.

use std::fs::File;
use std::io::read_to_string;

use flate2::read::MultiGzDecoder;
use serde_json::json;

use super::{Fixture, as_written_by, format_of};
use crate::checkpoints::progress::{run_until, run_until_saved};
use crate::support::Folder;

pub const FIXTURE: Fixture = Fixture { name: "spool", begin };

const JOB: &str = r#"[steps.hours]
input = "in.csv"
follow = true
time = "t"
lag = "0s"
key = "k"
window = "tumbling:1h"
agg = ["count", "total=sum:v"]
output = "parquet/{window_start:%F}/{k}.parquet"

[steps.packed]
from = "hours"
select = ["window_start", "k", "total"]
output = "packed/{window_start:%F}.csv.gz"
"#;

/// The first of March has its file. Two hours of the second wait for theirs, and a third is open.
fn begin(folder: &Folder) {
    let events = "t,k,v
2024-03-01T23:00:00Z,7,1
2024-03-02T00:00:00Z,7,2
2024-03-02T00:30:00Z,7,0.5
2024-03-02T01:00:00Z,7,4
2024-03-02T01:30:00Z,8,8
2024-03-02T02:00:00Z,7,16
";
    run_until_saved(folder.write("job.toml", JOB).write("in.csv", events), "run job.toml --workers 2", 6);
}

#[test]
fn waiting_rows_and_later_ones_reach_one_file() {
    let files = ["parquet/2024-03-02/7.parquet", "parquet/2024-03-02/8.parquet"];
    for folder in FIXTURE.formats() {
        let format = format_of(&folder);
        assert!(!files.iter().any(|name| folder.path(name).exists()));
        folder.append("in.csv", "2024-03-02T02:30:00Z,7,0.25\n2024-03-04T00:00:00Z,9,0\n");
        run_until(&folder, "run job.toml --workers 3", || files.iter().all(|name| folder.path(name).exists()));

        let rows = |name: &str| folder.host(&format!("run --input {name} --format json")).rows();
        let row = |hour: u32, key: &str, count: u32, total: f64| {
            let [start, end] = [hour, hour + 1].map(|hour| format!("2024-03-02T{hour:02}:00:00Z"));
            json!({ "window_start": start, "window_end": end, "k": key, "count": count, "total": total })
        };
        assert_eq!(rows(files[0]), [row(0, "7", 2, 2.5), row(1, "7", 1, 4.0), row(2, "7", 2, 16.25)]);
        assert_eq!(
            folder.host("run --input parquet/ --agg sum:count --format json").rows(),
            [json!({ "sum_count": 7 })]
        );

        let packed = File::open(folder.path("packed/2024-03-02.csv.gz")).unwrap();
        let expected = "window_start,k,total
2024-03-02T00:00:00Z,7,2.5
2024-03-02T01:00:00Z,7,4
2024-03-02T01:00:00Z,8,8
2024-03-02T02:00:00Z,7,16.25
";
        assert_eq!(read_to_string(MultiGzDecoder::new(packed)).unwrap(), as_written_by(format, expected));
    }
}
