//! Plugins in Python and JavaScript. These tests install those languages' tools.

use std::fs;

use super::project::Project;
use crate::support::{json_lines, repository};

const AWKWARD_LINES: &[u8] = b"2024-03-01T10:00:50Z k\xc3\xbcche 18446744073709551616\n\
    2024-03-01T10:00:51Z cellar\n2024-03-01T10:00:52Z cellar warm\n2024-03-01T10:00:53Z \xff 1\n\
    2024-03-01T10:02:00Z cellar -0.25\n";
const AWKWARD_ROWS: &str =
    "2024-03-10T06:59:30Z,\"a \"\"b\"\"\\\",-1\n2024-03-10T07:00:00.250Z,küche,\n2024-07-01,,3\n";

fn extractor_gives_the_rust_rows(language: &str) -> Project {
    let projects = [language, "rust"].map(|language| Project::new("extractor", language));
    let [own, rust] = projects.each_ref().map(|project| {
        project.build().passes_its_tests();
        let many = String::from_iter((0..20_000).map(|n| format!("{} s{} {}\n", 1_709_287_200 + n, n % 7, n % 40)));
        project.folder.append(&project.file("sample.txt"), [AWKWARD_LINES, many.as_bytes()].concat());
        let rows = project.run("--agg max:celsius --format json --rejects bad.jsonl").rows();
        let rejects = json_lines(&project.folder.read(&project.file("bad.jsonl")));
        assert_eq!(super::column(&rejects, "position"), ["7", "8", "9"]);
        project.run("").exits(1).says(&["line 7", "expected `TIME SENSOR CELSIUS`"]);
        rows
    });
    assert!(own.len() > 2000 && own == rust);
    projects.into_iter().next().unwrap()
}

fn formatter_gives_the_rust_bytes(language: &str) -> Project {
    let projects = [language, "rust"].map(|language| Project::new("formatter", language));
    let [own, rust] = projects.each_ref().map(|project| {
        project.build().passes_its_tests().folder.append(&project.file("sample.csv"), AWKWARD_ROWS);
        project.run("--tz America/New_York --agg count --agg last:at").ok().stdout
    });
    assert_eq!(own.lines().count(), 7);
    assert_eq!(own, rust);
    projects.into_iter().next().unwrap()
}

fn holds_its_own(language: &str, extension: &str) {
    let (extractor, formatter) = (extractor_gives_the_rust_rows(language), formatter_gives_the_rust_bytes(language));

    // The rest of the helper: options, binary records, each kind of value, logs and errors.
    for (project, role) in [(&extractor, "extractor"), (&formatter, "formatter")] {
        let code = repository().join(format!("tests/languages/kinds_{role}.{extension}"));
        fs::copy(code, project.folder.path(&project.file(&format!("plugin.{extension}")))).unwrap();
        project.build();
    }
    extractor.folder.write(&extractor.file("in.bin"), b"\x02\xff\x00\x00");
    let wasm = formatter.folder.path(&formatter.file("my-formatter.wasm"));
    let job =
        format!("host run --input in.bin --plugin my-extractor.wasm --plugin {} --tz Asia/Kolkata", wasm.display());
    let run = extractor.shell(&format!("{job} --set kinds.wait=2s")).ok().says(&["[kinds] 2 bytes", "1 skipped"]);
    let values = "\ntrue\n2000\n-1267650600228229401496703205377\n0.5\n1970-01-01T05:30:01.500+05:30\né\nff00\n";
    assert_eq!(run.stdout, format!("<value:any>\n{values}</>\n"));
    extractor.shell(&format!("{job} --set lines.jam=true")).exits(1).says(&["plugin `lines`: ", "the pen is dry"]);
}

#[test]
#[ignore = "installs componentize-py; run by `make test-languages`"]
fn python_plugins_match_the_rust_ones() {
    holds_its_own("python", "py");
}

#[test]
#[ignore = "installs jco; run by `make test-languages`"]
fn javascript_plugins_match_the_rust_ones() {
    holds_its_own("js", "js");
}
