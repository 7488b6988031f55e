//! The tables, views and settings of a shell so far. They go before every statement.

use std::io::{Seek, Write, stderr};
use std::process::{Command, Stdio};

use anyhow::Result;
use millrace_frontend::{Piece, Purpose};

use crate::cli::handover::own_program;
use crate::cli::signals::PARENT;

#[derive(Clone)]
struct Definition {
    name: String,
    text: String,
    words: Vec<String>,
}

/// Each definition comes after those that it uses.
#[derive(Clone, Default)]
pub struct Session(Vec<Definition>);

impl Session {
    /// Returns the exit status.
    pub fn execute(&mut self, Piece { text, purpose, words, .. }: Piece) -> Result<i32> {
        let name = match purpose {
            Purpose::Run => return Ok(self.command(text)?.status()?.code().unwrap_or(1)),
            Purpose::DefineIfNew(name) if self.0.iter().any(|known| known.name == name) => return Ok(0),
            Purpose::Define(name) | Purpose::DefineIfNew(name) => name,
        };
        let changed = self.with(Definition { name, text: text.into(), words });
        // A script must do something, for its definitions to be checked.
        let trial = changed.command("SELECT 1")?.stdout(Stdio::null()).output()?;
        if trial.status.success() {
            *self = changed;
        } else {
            stderr().write_all(&trial.stderr)?;
        }
        Ok(trial.status.code().unwrap_or(1))
    }

    /// The new one may use any other, so it goes last, but for those that used the one that it replaces.
    fn with(&self, new: Definition) -> Self {
        let replaced = self.0.iter().position(|known| known.name == new.name).unwrap_or(self.0.len());
        let (mut before, mut moved) = (self.0[..replaced].to_vec(), vec![new]);
        for later in self.0.iter().skip(replaced + 1) {
            let is_user = moved.iter().any(|used| later.words.contains(&used.name));
            if is_user { &mut moved } else { &mut before }.push(later.clone());
        }
        Self([before, moved].concat())
    }

    /// It has the shell's own flags. Other users can see those, but not its input, which may hold a password.
    fn command(&self, statement: &str) -> Result<Command> {
        let mut script = tempfile::tempfile()?;
        self.0.iter().try_for_each(|definition| writeln!(script, "{};", definition.text))?;
        script.write_all(statement.as_bytes())?;
        script.rewind()?;
        let mut command = Command::new(own_program()?);
        command.args(std::env::args_os().skip(1)).arg("-").env(PARENT, std::process::id().to_string()).stdin(script);
        Ok(command)
    }
}
