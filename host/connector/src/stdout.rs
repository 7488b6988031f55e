//! Standard output.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use millrace_console as console;
use millrace_data::Table;

use super::format::Encoder;
use super::live_table::{LiveTable, LiveTableSpec};
use super::{Sink, SinkWriter, WriterContext};

/// Whoever read standard output has stopped, as `head` does. It ends the job, but is no failure.
#[derive(Debug)]
pub struct Closed;

impl std::fmt::Display for Closed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("standard output was closed")
    }
}

impl std::error::Error for Closed {}

/// It is not buffered, since it is given whole batches.
pub struct Stdout {
    file: File,
    is_terminal: bool,
}

impl Stdout {
    pub fn open() -> Result<Self> {
        let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        Ok(Self { is_terminal: file.is_terminal(), file })
    }

    pub fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    /// In lines and columns, if it is a terminal that says.
    pub fn size(&self) -> Option<(usize, usize)> {
        let size = rustix::termios::tcgetwinsize(&self.file).ok().filter(|size| size.ws_row > 0 && size.ws_col > 0)?;
        Some((size.ws_row.into(), size.ws_col.into()))
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let mut write = || self.file.write_all(bytes);
        match if self.is_terminal { console::above_bars(write) } else { write() } {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Closed.into()),
            written => written.context("cannot write to standard output"),
        }
    }
}

#[derive(Default)]
pub struct StdoutSink {
    /// If the rows are changes that a terminal may show as a table.
    pub live_table: Option<LiveTableSpec>,
}

impl Sink for StdoutSink {
    fn writer(&self, context: WriterContext) -> Result<Box<dyn SinkWriter>> {
        let stdout = Stdout::open()?;
        Ok(match &self.live_table {
            Some(spec) if stdout.is_terminal => Box::new(LiveTable::new(spec.clone(), stdout)),
            _ => Box::new(StdoutWriter { stdout, encoder: context.format.open(false)? }),
        })
    }
}

struct StdoutWriter {
    stdout: Stdout,
    encoder: Encoder,
}

impl SinkWriter for StdoutWriter {
    fn write(&mut self, table: Table) -> Result<()> {
        self.stdout.write(&self.encoder.encode(table)?.into_bytes())
    }

    fn finish(&mut self) -> Result<()> {
        self.stdout.write(&self.encoder.finish()?)
    }
}
