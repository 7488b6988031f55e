//! What a node answers users' commands and other nodes' questions with.

use std::sync::Arc;

use anyhow::{Result, bail};

use crate::client::ask;
use crate::jobs::{Snapshot, State, Status};
use crate::node::Node;
use crate::protocol::{Answer, Purpose, Request};

impl Node {
    pub(crate) fn answer(self: &Arc<Self>, request: Request) -> Result<Answer> {
        if let Some(member) = request.job().and_then(|name| self.stand_in(name)) {
            return ask(&member, &self.secret, &Purpose::Request(request));
        }
        match request {
            Request::Members => Ok(self.members()),
            Request::Jobs => Ok(Answer::Jobs(self.jobs())),
            Request::RequireStore(store, lease) => self.policy.require_store(&store, lease).map(|()| Answer::Done),
            Request::Status(name) => self.status(&name).map(|status| Answer::Status(status.into())),
            Request::Page(name) => self.page(&name).map(Answer::Page),
            Request::Log(name) => self.log(&name),
            Request::Submit(name, submission) => self.submit(&name, &submission),
            Request::Stop(name) => self.stop(&name),
            Request::Remove(name) => self.remove(&name),
        }
    }

    /// If this node does not see a job's store, a member that does.
    fn stand_in(&self, name: &str) -> Option<String> {
        let store = self.catalog.get(name)?.store;
        self.policy.require_store(&store, 1).err()?;
        let question = Purpose::Request(Request::RequireStore(store, 1));
        let sees_it = |member: &String| matches!(ask(member, &self.secret, &question), Ok(Answer::Done));
        self.own_and_other_members().1.into_iter().find(sees_it)
    }

    pub(crate) fn jobs(self: &Arc<Self>) -> Vec<(String, Status)> {
        let status = |name: &String| {
            self.status(name).or_else(|_| match self.answer(Request::Status(name.clone()))? {
                Answer::Status(status) => Ok(*status),
                Answer::Refused(cause) => bail!(cause),
                _ => bail!("a node gave another kind of answer"),
            })
        };
        let unknown = |error| Status { state: State::Failed, cause: Some(format!("{error:#}")), ..Status::default() };
        self.catalog.names().into_iter().map(|name| (name.clone(), status(&name).unwrap_or_else(unknown))).collect()
    }

    /// A job that runs has it at its coordinator.
    pub(crate) fn snapshot(self: &Arc<Self>, name: &str, status: &Status) -> Option<Snapshot> {
        let request = Request::Page(name.into());
        let answer = match status.nodes.first().filter(|&first| *first != self.own_and_other_members().0) {
            Some(coordinator) if status.state == State::Running => {
                ask(coordinator, &self.secret, &Purpose::Request(request))
            }
            _ => self.answer(request),
        };
        if let Ok(Answer::Page(page)) = answer { page } else { None }
    }
}
