//! A project from `host new`, outside the checkout, used as its README says.

use std::os::unix::fs::symlink;
use std::{env, fs};

use crate::support::{Finished, Folder, binary, target};

pub struct Project {
    pub folder: Folder,
    name: String,
}

impl Project {
    pub fn new(role: &str, language: &str) -> Self {
        let (folder, name) = (Folder::new(), format!("my-{role}"));
        folder.host(&format!("new {name} --role {role} --lang {language}")).ok();
        fs::create_dir(folder.path("bin")).unwrap();
        symlink(binary(), folder.path("bin/host")).unwrap();
        let project = Self { folder, name };
        if language == "rust" {
            // The projects share their compiled dependencies.
            let shared = target().join("tmp/projects");
            fs::create_dir_all(&shared).unwrap();
            symlink(shared, project.folder.path(&project.file("target"))).unwrap();
        }
        project
    }

    /// A file of the project, by its path in `folder`.
    pub fn file(&self, name: &str) -> String {
        format!("{}/{name}", self.name)
    }

    /// Runs a shell command in the project.
    pub fn shell(&self, line: &str) -> Finished {
        let mut command = self.folder.program("sh");
        command.args(["-ec", line]).current_dir(self.folder.path(&self.name));
        command.env("PATH", format!("{}:{}", self.folder.path("bin").display(), env::var("PATH").unwrap()));
        // Building the workspace has fetched every crate that a project needs.
        command.env("CARGO_NET_OFFLINE", "true").env_remove("CARGO_TARGET_DIR");
        // A build may outlast the patience of `Running`.
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Finished { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// The first command of the README that starts with one of `words`.
    fn command(&self, words: &[&str]) -> String {
        let readme = self.folder.read(&self.file("README.md"));
        let line = readme.split(['\n', '`']).find(|line| words.iter().any(|word| line.starts_with(word)));
        line.unwrap().into()
    }

    #[track_caller]
    fn as_told(&self, words: &[&str]) -> Finished {
        self.shell(&self.command(words)).ok()
    }

    #[track_caller]
    pub fn build(&self) -> &Self {
        let build = self.as_told(&["cargo build", "python3 build.py", "npm install"]);
        assert!(!build.stderr.contains("warning"), "{}", build.stderr);
        self
    }

    /// Runs the unit test and `host test`.
    #[track_caller]
    pub fn passes_its_tests(&self) -> &Self {
        let unit = self.as_told(&["cargo test", "python3 -m unittest", "npm test"]);
        let report = unit.stdout + &unit.stderr;
        assert!(["1 passed", "Ran 1 test", "pass 1"].iter().any(|count| report.contains(count)), "{report}");
        assert!(self.as_told(&["host test"]).stdout.contains("\nok: "));
        self
    }

    pub fn job(&self) -> String {
        self.command(&["host run"])
    }

    /// Runs the README's job, with more flags.
    pub fn run(&self, flags: &str) -> Finished {
        self.shell(&format!("{} {flags}", self.job()))
    }
}
