//! `${NAME}`, from `--var` and the environment.

use super::TRADES;
use crate::support::{Folder, Running};

const SCRIPT: &str = "SELECT qty FROM '${FILE}' WHERE symbol = '${SYMBOL}' AND qty > ${LEAST}";
// The step has the name of a key, which must make no difference.
const JOB_FILE: &str =
    "[steps.options]\ninput = '${FILE}'\nwhere = \"symbol = '${SYMBOL}' AND qty > ${LEAST}\"\nselect = 'qty'";

fn for_each_job(check: impl Fn(&Folder, &str)) {
    for (name, text) in [("job.sql", SCRIPT), ("job.toml", JOB_FILE)] {
        let folder = Folder::new();
        folder.write("trades.csv", TRADES).write(name, text);
        check(&folder, &format!("run {name} --format csv --var FILE=trades.csv"));
    }
}

#[test]
fn a_flag_goes_before_the_environment() {
    for_each_job(|folder, run| {
        let mut command = folder.command(&format!("{run} --var LEAST=1"));
        command.env("SYMBOL", "A").env("LEAST", "4");
        assert_eq!(Running::start(command).finish().ok().stdout, "qty\n3\n5\n");
    });
}

#[test]
fn a_value_stays_one_value() {
    for_each_job(|folder, run| {
        assert_eq!(folder.host(&format!("{run} --var LEAST=0 --var \"SYMBOL=A' OR 'a' = 'a\"")).ok().stdout, "qty\n");
        folder.host(&format!("{run} --var SYMBOL=A --var 'LEAST=9 OR true'")).exits(2).says(&["must be a number"]);
    });
}

#[test]
fn one_that_is_missing_is_refused_and_one_that_is_spare_is_told_of() {
    for_each_job(|folder, run| {
        folder.host(&format!("{run} --var SYMBOL=A")).exits(2).says(&["${LEAST} has no value", "line "]);
        folder.host(&format!("{run} --var SYMBOL=A --var LEAST=1 --var MOST=2")).ok().says(&["has no ${MOST}"]);
    });
}

#[test]
fn a_second_dollar_keeps_the_text() {
    let run = Folder::new().host("sql --format csv \"SELECT '\\$\\${A}' AS a -- \\${UNSET}\"");
    assert_eq!(run.ok().stdout, "a\n${A}\n");
}
