//! Plugins that were compiled once, which every later host must run.

use super::column;
use crate::support::{Folder, repository};

fn fixture(role: &str) -> String {
    let path = repository().join(format!("tests/fixtures/plugins/{role}.wasm"));
    shlex::try_quote(path.to_str().unwrap()).unwrap().into_owned()
}

#[test]
fn compiled_source_processor_and_formatter_still_run() {
    let plugins = ["source", "processor", "formatter"].map(|role| format!("--plugin {}", fixture(role))).join(" ");
    let job =
        format!("run {plugins} --set source.count=4 --time at --key sensor --window tumbling:1m --agg sum:change");
    let expected = "\
        window_start=2024-03-01T11:00:00+01:00 window_end=2024-03-01T11:01:00+01:00 sensor=\"kitchen\" sum_change=1.0\n\
        window_start=2024-03-01T11:01:00+01:00 window_end=2024-03-01T11:02:00+01:00 sensor=\"kitchen\" sum_change=2.0\n";
    assert_eq!(Folder::new().host(&format!("{job} --tz Europe/Paris")).ok().stdout, expected);
}

#[test]
fn compiled_extractor_still_runs() {
    let job = format!("run --input in.txt --plugin {} --agg sum:celsius --format json", fixture("extractor"));
    let folder = Folder::new();
    folder.write("in.txt", "2024-03-01 attic 1.5\nnonsense\n2024-03-02 attic 2\n");
    let rows = folder.host(&format!("{job} --rejects bad.jsonl")).says(&["1 bad"]).rows();
    assert_eq!([column(&rows, "sensor"), column(&rows, "sum_celsius")], [["attic"], ["3.5"]]);
}

#[test]
fn compiled_plugins_still_resume_and_restore() {
    let folder = Folder::new();
    folder.write("sample.csv", "sensor,celsius\na,1\nb,5\na,3\nb,4\n");
    assert!(folder.host(&format!("test {}", fixture("source"))).ok().stdout.contains("ok: it resumes"));
    assert!(folder.host(&format!("test {} --key sensor", fixture("processor"))).ok().stdout.contains("saved state"));
}
