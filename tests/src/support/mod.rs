//! What the tests share.

mod guests;
mod node;
mod page;
mod process;
mod server;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

pub use guests::guest;
pub use node::Node;
pub use page::Page;
pub use process::{Finished, Running};
use serde_json::Value;
pub use server::Server;
use tempfile::TempDir;

/// Long enough for a busy machine; it only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The folder that cargo builds into.
pub fn target() -> PathBuf {
    env::current_exe().unwrap().ancestors().nth(3).unwrap().to_owned()
}

/// The binary built with this test, unless `MILLRACE_HOST` names another.
pub fn binary() -> PathBuf {
    let beside = || env::current_exe().unwrap().ancestors().nth(2).unwrap().join("host");
    env::var_os("MILLRACE_HOST").map_or_else(beside, PathBuf::from)
}

/// How many seeds a property test tries: `usual`, unless `MILLRACE_ROUNDS` asks for a longer search.
pub fn rounds(usual: u64) -> u64 {
    env::var("MILLRACE_ROUNDS").map_or(usual, |rounds| rounds.parse().unwrap())
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// A user's working folder, deleted at the end of the test.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self
    }

    pub fn append(&self, name: &str, contents: impl AsRef<[u8]>) {
        let mut file = fs::File::options().append(true).open(self.path(name)).unwrap();
        std::io::Write::write_all(&mut file, contents.as_ref()).unwrap();
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `program`, to be run here, with `host`'s cache and configuration kept out of the user's own.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(self.0.path());
        // These change what is printed.
        for variable in ["RUST_BACKTRACE", "NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE", "CI"] {
            command.env_remove(variable);
        }
        command.env("XDG_CACHE_HOME", target().join("tmp/cache")).env("XDG_CONFIG_HOME", self.path(".config"));
        command
    }

    /// `host` with these arguments, split as a shell would.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(binary());
        command.args(shlex::split(arguments).unwrap());
        command
    }

    pub fn start(&self, arguments: &str) -> Running {
        Running::start(self.command(arguments))
    }

    /// `fault` is one of those in `faults/disk.rs`.
    pub fn start_with_fault(&self, arguments: &str, fault: &str, step: u32) -> Running {
        let library = env::current_exe().unwrap().with_file_name("../examples/libdisk_faults.so");
        let library = library.canonicalize().expect("`cargo build --release --examples` builds it");
        let mut command = self.command(arguments);
        command.env("LD_PRELOAD", library).env(fault, step.to_string());
        Running::start(command)
    }

    #[track_caller]
    pub fn host(&self, arguments: &str) -> Finished {
        self.start(arguments).finish()
    }
}
