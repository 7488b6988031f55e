//! A run that is being written on another thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use crossbeam_channel::Receiver;

use crate::WriteError;
use crate::run::{RunFile, RunWriter};

/// `None` if there were no entries. An error is kept as text, since its spine and a checkpoint may both wait for it.
type Outcome = Result<Option<Arc<RunFile>>, String>;

/// The work is given up once nothing is left that could wait for it.
#[derive(Clone)]
pub struct Task(Arc<Awaited>);

/// The outcome is sent rather than shared, so that a thread that is slow to end holds no disk.
struct Awaited {
    sent: Receiver<Outcome>,
    received: OnceLock<Outcome>,
}

impl Task {
    pub fn spawn(
        name: &str,
        mut writer: RunWriter,
        write: impl FnOnce(&mut RunWriter) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let (sender, sent) = crossbeam_channel::bounded(1);
        let task = Self(Arc::new(Awaited { sent, received: OnceLock::new() }));
        let watched = Arc::downgrade(&task.0);
        writer.stop_unless(move || watched.strong_count() > 0);
        std::thread::Builder::new().name(name.into()).spawn(move || {
            millrace_console::machine::run_in_background();
            let written = catch_unwind(AssertUnwindSafe(|| write(&mut writer).and_then(|()| writer.finish_file())))
                .unwrap_or_else(|_| Err(anyhow!("state could not be written, for a fault in Millrace itself")));
            _ = sender.send(written.map_err(|error| format!("{error:#}")));
        })?;
        Ok(task)
    }

    pub fn is_finished(&self) -> bool {
        self.0.received.get().is_some() || !self.0.sent.is_empty()
    }

    pub fn wait(&self) -> Result<Option<Arc<RunFile>>> {
        let receive = || self.0.sent.recv().expect("the thread sends its outcome, even after a panic");
        self.0.received.get_or_init(receive).clone().map_err(|cause| WriteError(cause).into())
    }
}
