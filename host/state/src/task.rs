//! A run that is being written on another thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};

use crate::WriteError;
use crate::run::{RunFile, RunWriter};

/// `None` if there were no entries. An error is kept as text, since its spine and a checkpoint may both wait for it.
type Outcome = Result<Option<Arc<RunFile>>, String>;

/// The work is given up once nothing is left that could wait for it.
#[derive(Clone)]
pub struct Task(Arc<OnceLock<Outcome>>);

impl Task {
    pub fn spawn(
        name: &str,
        mut writer: RunWriter,
        write: impl FnOnce(&mut RunWriter) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let task = Self(Arc::default());
        let outcome = Arc::downgrade(&task.0);
        let watched = outcome.clone();
        writer.stop_unless(move || watched.strong_count() > 0);
        std::thread::Builder::new().name(name.into()).spawn(move || {
            millrace_console::machine::run_in_background();
            let written = catch_unwind(AssertUnwindSafe(|| write(&mut writer).and_then(|()| writer.finish_file())))
                .unwrap_or_else(|_| Err(anyhow!("state could not be written, for a fault in Millrace itself")));
            if let Some(outcome) = outcome.upgrade() {
                _ = outcome.set(written.map_err(|error| format!("{error:#}")));
            }
        })?;
        Ok(task)
    }

    pub fn is_finished(&self) -> bool {
        self.0.get().is_some()
    }

    pub fn wait(&self) -> Result<Option<Arc<RunFile>>> {
        self.0.wait().clone().map_err(|cause| WriteError(cause).into())
    }
}
