//! A PostgreSQL server on loopback, with its default settings but for a log that can be followed.

use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::process::Process;
use crate::rig::home;

/// The server refuses to be root.
const NOBODY: u32 = 65534;

pub struct Postgres {
    folder: TempDir,
    port: u16,
}

impl Postgres {
    pub fn start() -> Result<Self> {
        let server = Self { folder: TempDir::new()?, port: TcpListener::bind("127.0.0.1:0")?.local_addr()?.port() };
        if server.folder.path().metadata()?.uid() == 0 {
            chown(&server.folder, Some(NOBODY), None)?;
        }
        server.run("initdb", &["-D", "data", "-U", "bench", "-A", "trust", "-E", "UTF8", "--no-locale"])?;
        let settings = format!("-h 127.0.0.1 -p {} -k '' -c wal_level=logical", server.port);
        server.run("pg_ctl", &["start", "-D", "data", "-l", "log", "-o", &settings])?;
        Ok(server)
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Result<Command> {
        let mut command = Command::new(home().with_file_name("servers/bin").join(program));
        command.args(arguments).current_dir(&self.folder).uid(self.folder.path().metadata()?.uid());
        Ok(command)
    }

    fn run(&self, program: &str, arguments: &[&str]) -> Result<String> {
        let output = self
            .command(program, arguments)?
            .output()
            .context("PostgreSQL is not installed; run `make target/servers/installed`")?;
        ensure!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    pub fn query(&self, sql: &str) -> Result<String> {
        self.run("psql", &["-AtX", "-h", "127.0.0.1", "-p", &self.port.to_string(), "-c", sql, "postgres", "bench"])
    }

    /// It runs the statements that are written to it.
    pub fn client(&self) -> Result<Process> {
        let arguments = ["-qX", "-h", "127.0.0.1", "-p", &self.port.to_string(), "postgres", "bench"];
        Process::start(self.command("psql", &arguments)?.stdin(Stdio::piped()))
    }

    pub fn address(&self, table: &str) -> String {
        format!("postgres://bench@127.0.0.1:{}/postgres?table={table}", self.port)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        _ = self.run("pg_ctl", &["stop", "-D", "data", "-m", "immediate"]);
    }
}
