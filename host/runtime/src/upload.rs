//! Copies a worker's new runs to the checkpoint's store, while the input goes on.

use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use millrace_checkpoint::{BlobStore, Deferred, Upload};
use millrace_plan::Plan;

use super::committer::join;
use super::message::UploadedRuns;

pub struct Uploader {
    plan: Arc<Plan>,
    thread: Option<JoinHandle<Result<UploadedRuns>>>,
    /// Those of the coordinator's node go with its commit instead.
    shares_files: bool,
}

impl Uploader {
    pub fn new(plan: Arc<Plan>, shares_files: bool) -> Self {
        Self { plan, thread: None, shares_files }
    }

    /// `file` names the worker's state file at the barrier. Each run comes with its vertex.
    pub fn start(
        &mut self,
        store: Arc<dyn BlobStore>,
        file: String,
        barrier: u64,
        runs: Vec<(usize, Deferred)>,
    ) -> Result<()> {
        // That of a barrier that failed. The runs that it copies are not copied again.
        let earlier = self.thread.take();
        let (plan, shares_files) = (self.plan.clone(), self.shares_files);
        let upload = move || {
            millrace_console::machine::run_in_background();
            earlier.map(join).transpose()?;
            let (mut upload, mut blobs) = (Upload::new(store.clone(), file), Vec::new());
            for (vertex, write) in runs {
                let context = || format!("cannot save the state of `{}`", plan.vertices[vertex].title);
                blobs.extend(write(&mut upload).with_context(context)?.map(|blob| (vertex, blob)));
            }
            if shares_files {
                store.share(&Vec::from_iter(&upload.written))?;
            }
            Ok(UploadedRuns { barrier, blobs })
        };
        self.thread = Some(std::thread::Builder::new().name("upload".into()).spawn(upload)?);
        Ok(())
    }

    pub fn is_busy(&self) -> bool {
        self.thread.is_some()
    }

    pub fn take_finished(&mut self) -> Result<Option<UploadedRuns>> {
        self.thread.take_if(|thread| thread.is_finished()).map(join).transpose()
    }
}
