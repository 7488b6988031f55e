//! `--help` and completions.

use crate::support::{Folder, Running, binary};

fn commands(folder: &Folder) -> Vec<String> {
    let help = folder.host("--help").ok().stdout;
    let listed = help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    listed.filter_map(|line| line.split_whitespace().next()).filter(|&name| name != "help").map(Into::into).collect()
}

#[test]
fn every_help_starts_with_examples_whose_flags_exist() {
    let folder = Folder::new();
    for command in commands(&folder).iter().map(String::as_str).chain([""]) {
        let help = folder.host(&format!("{command} --help")).ok().stdout;
        let examples =
            help.strip_prefix("Examples:\n").unwrap_or_else(|| panic!("{help}")).split_once("\n\n").unwrap().0;
        for (_, arguments) in examples.lines().filter_map(|example| example.split_once("host ")) {
            // Parsing stops at `--help`, having checked all before it.
            folder.host(&format!("{} --help", arguments.split(" > ").next().unwrap().trim_end_matches(')'))).ok();
        }
    }
}

#[test]
fn the_flags_of_run_are_grouped_by_topic() {
    let help = Folder::new().host("run --help").ok().stdout;
    let group = |heading: &str| help.split("\n\n").find(|group| group.starts_with(heading)).unwrap_or_default();
    for (heading, flag) in [
        ("Input:", "--follow"),
        ("Time:", "--lag"),
        ("Windows:", "--agg"),
        ("Output:", "--rejects"),
        ("Running:", "--ui"),
        ("Cluster:", "--nodes"),
        ("Messages:", "--quiet"),
    ] {
        assert!(group(heading).contains(flag), "{flag} is not under {heading}\n{help}");
    }
    assert_eq!(group("Options:").lines().count(), 2, "only --help has no topic\n{help}");
}

#[test]
fn completions_are_for_the_name_that_it_was_called_by() {
    let folder = Folder::new();
    std::os::unix::fs::symlink(binary(), folder.path("millrace")).unwrap();
    let mut bash = folder.program("bash");
    let script = "source <(./millrace completions bash); complete -p
        COMP_WORDS=(millrace run --wind) COMP_CWORD=2; _millrace millrace --wind run; echo $COMPREPLY";
    bash.args(["-c", script]);
    assert!(Running::start(bash).finish().ok().stdout.ends_with("-F _millrace millrace\n--window\n"));
}
