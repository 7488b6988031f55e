//! Plugins in Python and JavaScript. These tests install those languages' tools.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::project::Project;
use crate::support::{Server, json_lines, repository};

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

/// `order_type` is how the language shows a nested type that has gone to the host and come back.
fn holds_its_own(language: &str, extension: &str, order_type: &str) {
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
    let values = "\ntrue\n2000\n-1267650600228229401496703205377\n0.5\né\nff00\n\
        1970-01-01T05:30:01.500+05:30\n1970-01-01T05:29:59.000250+05:30\n\
        -0.050\n1969-12-31\n09:30:00.250\n{\"a\":[1180591620717411303424,\"é\\n\",0.5]}\n";
    let run = run.says(&[order_type]);
    assert_eq!(run.stdout, format!("<value:any>\n{values}</>\n"));
    extractor.shell(&format!("{job} --set lines.jam=true")).exits(1).says(&["plugin `lines`: ", "the pen is dry"]);
}

fn other_roles_give_the_rust_rows(language: &str, extension: &str) {
    let many =
        String::from_iter((0..3000).map(|n| format!("{},s{},{}\n", 1_709_287_200 + n * 7 % 3001, n % 7, n % 40)));
    for role in ["source", "function", "aggregate", "processor"] {
        let projects = [language, "rust"].map(|language| Project::new(role, language));
        let [own, rust] = projects.each_ref().map(|project| {
            project.build().passes_its_tests();
            if role != "source" {
                project.folder.append(&project.file("sample.csv"), &many);
            }
            project.run("--format json").rows()
        });
        assert!(own.len() >= 3 && own == rust, "{role}");
        if role == "function" {
            let decimals = "--let 'exact=my_function(CAST(celsius AS DECIMAL(4, 1)))' --format json";
            assert_eq!(projects[0].run(decimals).rows()[0]["exact"], 70.7);
        }
        if role == "aggregate" {
            retracts(&projects[0], extension);
        }
        if role == "processor" {
            has_timers(&projects[0], extension);
        }
    }
}

fn retracts(project: &Project, extension: &str) {
    let code = repository().join(format!("tests/languages/kinds_aggregate.{extension}"));
    fs::copy(code, project.folder.path(&project.file(&format!("plugin.{extension}")))).unwrap();
    project.build().folder.write("in.csv", "v,diff\n1,2\n5,1\n1,-1\n");
    let plugin = project.file("my-aggregate.wasm");
    let flags = format!("--plugin {plugin} --agg my_aggregate:v --format csv");
    project.folder.start(&format!("run --input in.csv --follow --input-changes diff {flags}")).wait_for("1006.0,1");
}

/// Its plugin gives each key's count of rows, once the key has been silent for 20 s.
fn has_timers(project: &Project, extension: &str) {
    let code = repository().join(format!("tests/languages/kinds_processor.{extension}"));
    fs::copy(code, project.folder.path(&project.file(&format!("plugin.{extension}")))).unwrap();
    project
        .folder
        .write(&project.file("sample.csv"), "at,sensor\n1709287215,a\n1709287200,a\n1709287260,a\n1709287201,\n");
    project.build().shell("host test my-processor.wasm --time at --key sensor").ok();
    let rows = project.run("--format csv").ok().stdout;
    let mut rows = Vec::from_iter(rows.lines().skip(1));
    rows.sort();
    assert_eq!(rows, [",1,2024-03-01T10:00:21Z", "a,1,2024-03-01T10:01:20Z", "a,2,2024-03-01T10:00:35Z"]);
}

const LAST_ROW: &str = "2024-03-01T10:01:00Z\t2024-03-01T10:02:00Z\tkitchen\t25.0";

#[test]
#[ignore = "installs componentize-py; run by `make test-languages`"]
fn python_plugins_match_the_rust_ones() {
    let order_type = "StructType(members=(Field(name='prices', type=ArrayType(element=DecimalType(precision=4, scale=1)), \
        use='value'), Field(name='due', type=MapType(value='date'), use='value')))";
    holds_its_own("python", "py", order_type);
    other_roles_give_the_rust_rows("python", "py");
    let sink = Project::new("sink", "python");
    sink.build().passes_its_tests();
    let rows = sink.shell(&format!("rm -r rows; {} --checkpoint saved; cat rows/*", sink.job())).ok().stdout;
    assert_eq!((rows.lines().count(), rows.lines().last()), (4, Some(LAST_ROW)));
}

#[test]
#[ignore = "installs jco; run by `make test-languages`"]
fn javascript_plugins_match_the_rust_ones() {
    let order_type = r#"{"struct":[{"name":"prices","type":{"array":{"precision":4,"scale":1}}},{"name":"due","type":{"map":"date"}}]}"#;
    holds_its_own("js", "js", order_type);
    other_roles_give_the_rust_rows("js", "js");
    let (sink, is_first) = (Project::new("sink", "js"), AtomicBool::new(true));
    let server = Server::answering(move |_| if is_first.swap(false, Relaxed) { "503 Busy" } else { "200 OK" }.into());
    let flags = format!("--set my-sink.url={0} --allow-http my-sink={0}", server.origin);
    sink.build().passes_its_tests().run(&flags).ok().says(&["answered 503", "tries again"]);
    let requests = server.requests();
    assert_eq!((requests.len(), requests[1].body.lines().last()), (2, Some(LAST_ROW)));
}
