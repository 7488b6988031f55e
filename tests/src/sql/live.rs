//! Queries whose rows wait for later ones, or for the clock.

use super::{sql, with_trades};
use crate::model::millis;
use crate::support::{json_lines, wait_until};

const TABLE: &str = "CREATE TABLE t WITH (input = 'trades.csv', follow = true, time = 'time', lag = '1m');";

#[test]
fn a_row_waits_for_the_next_of_its_key() {
    let folder = with_trades();
    folder.write(
        "job.sql",
        format!("{TABLE} SELECT qty, lead(qty) OVER (PARTITION BY symbol ORDER BY time) AS next FROM t"),
    );
    folder.append("trades.csv", "2024-03-01 09:40:00,OTHER,7,7\n");
    let mut job = folder.start("run job.sql --format csv");
    job.wait_for("1,20\n");
    assert_eq!(job.stdout(), "qty,next\n10,1\n1,20\n");
    folder.append("trades.csv", "2024-03-01 09:41:00,GLOBEX,8,7\n2024-03-01 09:50:00,LAST,9,7\n");
    job.wait_for("5,8\n");
    assert_eq!(job.stdout(), "qty,next\n10,1\n1,20\n5,8\n");
}

#[test]
fn now_stands_still_for_input_at_rest_and_goes_on_for_live_input() {
    let folder = with_trades();
    folder.write("many.csv", format!("n\n{}", "1\n".repeat(500_000)));
    let query = "SELECT count(DISTINCT now() + n * INTERVAL '1' SECOND) AS n FROM 'many.csv'";
    assert_eq!(sql(&folder, query, "").ok().stdout, "n\n1\n");

    let mut job =
        folder.write("job.sql", format!("{TABLE} SELECT qty, now() AS at FROM t")).start("run job.sql --format json");
    job.wait_for("\"qty\":1,");
    let appended = jiff::Timestamp::now().as_millisecond();
    folder.append("trades.csv", "2024-03-01 09:40:00,ACME,77,7\n");
    wait_until("the last row", || job.stdout().contains("\"qty\":77") && job.stdout().ends_with('\n'));
    let times = Vec::from_iter(json_lines(&job.stdout()).iter().map(|row| millis(&row["at"])));
    assert!(times[0] <= appended && appended <= times[4], "{appended}: {times:?}");
}
