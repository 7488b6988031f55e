//! Runs the commands that the docs show.
//!
//! A page's `sh` blocks run in order, in a folder with a copy of `examples/`. A `text` block straight
//! after one is what it must print. Commands that are live, remote or slow are in `bash` blocks.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::support::{Folder, Running, binary, repository};

fn pages() -> Vec<PathBuf> {
    let docs = repository().join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let others = ["README.md", "examples/README.md", "bench/README.md"].map(|name| repository().join(name));
    docs.filter(|path| path.extension().is_some_and(|extension| extension == "md")).chain(others).collect()
}

fn run_page(page: &Path) -> usize {
    let (folder, text) = (Folder::new(), fs::read_to_string(page).unwrap());
    let mut copy = folder.program("cp");
    assert!(copy.arg("-r").arg(repository().join("examples")).arg(".").status().unwrap().success());
    let path = format!("{}:{}", binary().parent().unwrap().display(), env::var("PATH").unwrap());
    // Prose and code take turns.
    let parts = Vec::from_iter(text.split("\n```"));
    let scripts =
        parts.iter().enumerate().skip(1).step_by(2).filter_map(|(at, code)| Some((at, code.strip_prefix("sh\n")?)));
    let run = |(at, script): (usize, &str)| {
        let mut bash = folder.program("bash");
        bash.env("PATH", &path).args(["-e", "-c", script]);
        let ended = Running::start(bash).finish();
        assert_eq!(ended.status, Some(0), "{}:\n{script}\n{}", page.display(), ended.stderr);
        let shown = parts.get(at + 2).filter(|_| parts[at + 1].trim().is_empty());
        if let Some(shown) = shown.and_then(|code| code.strip_prefix("text\n")) {
            assert_eq!(ended.stdout.trim_end(), shown.trim_end(), "{}:\n{script}", page.display());
        }
    };
    scripts.map(run).count()
}

#[test]
fn commands_in_the_manual_print_what_it_shows() {
    assert!(pages().iter().map(|page| run_page(page)).sum::<usize>() > 15);
}

#[test]
fn links_in_the_manual_lead_to_files() {
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let prose = String::from_iter(text.split("\n```").step_by(2));
        for link in prose.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap()) {
            assert!(link.contains("://") || page.with_file_name(link).exists(), "{}: {link}", page.display());
        }
    }
}

#[test]
fn every_function_is_in_the_manual() {
    let page = |name: &str| fs::read_to_string(repository().join("docs").join(name)).unwrap();
    let manual = page("functions.md") + &page("joins.md");
    let listed = Folder::new().host("functions").ok().stdout;
    let names = Vec::from_iter(listed.lines().filter_map(|line| Some(line.strip_prefix("  ")?.split_once('(')?.0)));
    let is_shown = |name: &str| manual.contains(&format!("`{name}`")) || manual.contains(&format!("`{name}("));
    assert!(names.len() > 100, "{listed}");
    assert_eq!(Vec::from_iter(names.into_iter().filter(|name| !is_shown(name))), [""; 0]);
}
