use jiff::ToSpan;

use super::{gzip, run_on, shell, zstd};
use crate::support::{Folder, Running, binary};

/// Address space would be the wrong cap, since each sandbox reserves far more than it uses.
const CAP: &str = "ulimit -d 1000000";

#[test]
fn ten_thousand_files_need_few_open_at_once() {
    let folder = Folder::new();
    for file in 0..10_000 {
        folder.write(&format!("in/{file}.csv"), format!("t,v\n{},1\n{},2\n", file % 7, 1000 + file % 7));
    }
    for lag in ["none", "0s"] {
        let job = "--input in --time t --time-format unix --window tumbling:1h --agg sum:v --format csv";
        let run = shell(&folder, &format!("ulimit -n 256; $HOST run {job} --lag {lag}")).ok().says(&["0 late"]);
        assert!(run.stdout.ends_with("Z,30000\n"), "{}", run.stdout);
    }
}

#[test]
fn a_year_of_daily_files_with_a_lag_needs_the_state_of_a_few() {
    let folder = Folder::new();
    for (index, day) in jiff::civil::date(2023, 1, 1).series(1.day()).take(365).enumerate() {
        let rows: String = (0..1440).map(|at| format!("{day} {:02}:{:02},{index}-{at}\n", at / 60, at % 60)).collect();
        // The names say nothing of the order.
        folder.write(&format!("in/{}.csv", index * 101 % 365), format!("t,k\n{rows}"));
    }
    let job = "run --input in --time t --key k --window tumbling:1h --having 'count > 1' --max-state 8MB \
               --max-disk 1 --workers 2";
    folder.host(&format!("{job} --lag 1m")).ok().says(&["525,600 events", "0 late"]);
    folder.host(job).exits(1).says(&["--max-disk", "--lag"]);
}

#[test]
fn a_record_that_never_ends_is_refused_within_a_memory_cap() {
    let folder = Folder::new();
    // Archives may be joined, so these few megabytes unpack to 2 GiB.
    let block = vec![b'x'; 4 << 20];
    let (packed, pressed) = (gzip(&block).repeat(512), zstd(&block).repeat(512));
    folder.write("head.csv.gz", &packed).write("line.log.zst", &pressed);
    folder.write("cell.csv.gz", [gzip("v,w\n1,2\n3,\""), packed.clone()].concat());
    folder.write("line.jsonl.zst", [zstd("{\"v\":1}\n{\"v\":\""), pressed].concat());
    folder.write("array.json.gz", [gzip("[{\"v\":\""), packed].concat());
    for input in [
        "head.csv.gz",
        "cell.csv.gz",
        "line.jsonl.zst",
        "array.json.gz",
        "line.log.zst --plugin regex --set 'regex.pattern=(?<v>.)'",
        "- --plugin json < <(tr '\\0' x < /dev/zero)",
    ] {
        let run = shell(&folder, &format!("{CAP}; $HOST run --workers 2 --agg count:v --rejects r --input {input}"));
        assert!(matches!(run.says(&["16 MiB"]).status, Some(1 | 2)), "{input}");
    }
}

#[test]
fn the_other_limits_are_refused_within_the_cap() {
    let folder = Folder::new();
    folder.write("deep.jsonl", format!("{{\"v\":{}{}}}", "[".repeat(5_000_000), "]".repeat(5_000_000)));
    std::fs::File::create(folder.path("huge.wasm")).unwrap().set_len(2 << 30).unwrap();
    let capped = |flags: &str| shell(&folder, &format!("{CAP}; $HOST run --workers 2 --input deep.jsonl {flags}"));
    capped("--agg count").exits(1).says(&["line 1", "128"]);
    capped("--time v --window sliding:1d/1ms").exits(2).says(&["1,000,000"]);
    capped("--plugin huge.wasm").exits(2).says(&["huge.wasm", "128 MiB"]);
}

#[test]
fn a_record_of_exactly_the_limit_is_read() {
    let text = |length: usize| format!("v,w\n1,a\n2,{}\r\n4,b\n", "x".repeat(length - 2));
    assert_eq!(run_on("a.csv", text(16 << 20), "--agg sum:v").ok().stdout, "sum_v\n7\n");
    run_on("a.csv", text((16 << 20) + 1), "--agg sum:v").exits(1).says(&["line 3", "16 MiB"]);
}

#[test]
fn a_long_run_shows_its_progress_on_a_terminal() {
    let folder = Folder::new();
    // Nobody reads this output, so the job lasts as long as the test needs.
    folder.write("a.csv", format!("v,w\n{}", "1,2\n".repeat(200_000)));
    let script = "stty cols 100; exec \"$HOST\" run --input a.csv --output out";
    shell(&folder, "mkfifo out").ok();
    let _reader = std::fs::File::options().read(true).write(true).open(folder.path("out")).unwrap();
    let mut command = folder.program("script");
    command.env("HOST", binary()).env("TERM", "xterm").env("SHELL", "sh").args(["-qfc", script, "/dev/null"]);
    let mut job = Running::start(command);
    ["of 781.25 KiB", "B/s", " left"].iter().for_each(|part| job.wait_for(part));
}
