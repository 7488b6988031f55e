//! What the page is given of a job.

use std::sync::{Arc, OnceLock};

use millrace_cluster::jobs::Snapshot;
use serde_json::{Value, json};

use super::layout::Layout;
use super::{chart, metrics};
use crate::monitor::{Diagnosis, Finding, Monitor};

#[derive(Clone, Copy)]
pub enum Screen {
    Wide,
    Narrow,
}

pub struct JobPage {
    pub monitor: Arc<Monitor>,
    /// For each kind of screen.
    layouts: [OnceLock<Option<Layout>>; 2],
}

impl JobPage {
    pub fn new(monitor: Arc<Monitor>) -> Self {
        Self { monitor, layouts: Default::default() }
    }

    pub fn status(&self, screen: Screen, end: Option<&Finding>) -> Value {
        let job = &self.monitor.job;
        let Diagnosis { verdict, outputs } = end.map_or_else(|| self.monitor.diagnosis(), |end| end.clone().into());
        json!({
            "verdict": verdict,
            "outputs": outputs,
            "job": self.monitor.status(),
            "chart": chart::of(&job.plan, &job.overview().excerpts.results, screen),
            "layout": self.layouts[screen as usize].get_or_init(|| Layout::of(&job.plan, screen)),
        })
    }

    /// For a submitted job, whose page is served by the nodes. It needs a stack of [`STACK_BYTES`](super::STACK_BYTES).
    pub fn snapshot(&self) -> Snapshot {
        let [wide, narrow] = [Screen::Wide, Screen::Narrow].map(|screen| self.status(screen, None).to_string());
        let metrics = metrics::encode(|registry| metrics::of_running(registry, &self.monitor));
        Snapshot { wide, narrow, metrics }
    }
}
