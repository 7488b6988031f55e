use super::TRADES;
use crate::support::Folder;

const JOB: &str = "--input a.csv --time at --lag 5s --key symbol --window tumbling:1m --workers 3 --output out.csv";

fn explain(flags: &str) -> String {
    let folder = Folder::new();
    let text = folder.write("a.csv", TRADES).host(&format!("explain {flags}")).ok().stdout;
    assert!(!folder.path("out.csv").exists());
    text
}

#[test]
fn text_shows_each_stage_and_route() {
    let expected = [
        "1. source a.csv (1 split)",
        "2. extract with csv (3 workers per node)",
        "from 1, isolated",
        "3. watermarks per split on at, lag 5s",
        "from 2, isolated",
        "4. accumulate count by symbol (3 workers per node)",
        "from 3, isolated",
        "5. combine tumbling:1m by symbol (3 workers per node)",
        "from 4, partitioned",
        "6. sort (3 workers per node)",
        "from 5, isolated",
        "7. merge (1 worker in all)",
        "from 6, all-to-one",
        "8. format with csv-format (1 worker in all)",
        "from 7, all-to-one",
        "9. sink out.csv",
        "from 8, isolated",
    ];
    assert_eq!(Vec::from_iter(explain(JOB).lines().map(str::trim)), expected);
}

#[test]
fn a_folder_is_written_without_gathering() {
    assert!(!explain(&JOB.replace("out.csv", "out/")).contains("all-to-one"));
}

#[test]
fn mermaid_and_dot_draw_the_same_graph_and_keep_text_as_text() {
    let job = format!(r#"{JOB} --where "\"qty\" < 9 AND symbol <> '\\'""#);
    let mermaid = explain(&format!("{job} --as mermaid"));
    assert!(mermaid.starts_with("flowchart TD\n") && mermaid.contains("\n  v5 -->|partitioned| v6\n"), "{mermaid}");
    assert!(mermaid.contains(r#"v4["where #34;qty#34; #60; 9 AND symbol #60;#62; #39;#92;#39; ("#), "{mermaid}");
    let dot = explain(&format!("{job} --as dot"));
    assert!(dot.starts_with("digraph job {") && dot.contains("v5 -> v6 [label=\"partitioned\"];"), "{dot}");
    assert!(dot.contains(r#"v4 [label="where \"qty\" < 9 AND symbol <> '\\' ("#), "{dot}");
    assert_eq!([mermaid.matches(" -->|").count(), dot.matches(" -> ").count()], [9, 9]);
}

#[test]
fn a_union_has_an_edge_from_each_step() {
    let folder = Folder::new();
    folder.write("a.csv", TRADES).write(
        "job.toml",
        "steps.a = { input = 'a.csv', time = 'at' }\n\
         steps.b = { input = 'a.csv', time = 'at', plugin = 'csv', parallelism = 1 }\n\
         steps.n = { from = ['a', 'b'], agg = 'count' }",
    );
    let text = folder.host("explain job.toml --workers 2").ok().stdout;
    assert!(text.contains("5. b: extract with csv (1 worker per node)"), "{text}");
    assert!(
        text.contains("n: accumulate count (2 workers per node)\n      from 3, isolated\n      from 6, "),
        "{text}"
    );
}

#[test]
fn it_does_not_wait_for_a_pipe() {
    let folder = Folder::new();
    let mut job = folder.start("explain --input - --plugin csv");
    job.wait_for("sink standard output");
}
