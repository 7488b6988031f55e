//! Plans the table that an input's changes describe.

use anyhow::Result;
use millrace_checkpoint::stored::signature::Work;
use millrace_data::field_index;
use millrace_operator::{ChangesSpec, InputChangesSpec, Layout};

use super::{Changes, Held};
use crate::logical;
use crate::planner::stream::Stream;
use crate::planner::{NewVertex, Planner};
use crate::{Operation, Route};

impl Planner<'_> {
    pub(in crate::planner) fn input_changes(
        &mut self,
        mut events: Stream,
        read: &logical::Read,
        changes: &ChangesSpec,
    ) -> Result<Stream> {
        let ChangesSpec { format, primary_key } = changes;
        let keys = match &primary_key[..] {
            [] => Vec::from_iter(0..events.schema.len()),
            names => names.iter().map(|name| field_index(&events.schema, name)).collect::<Result<_>>()?,
        };
        let is_one_log = read.reads_database() && events.is_live;
        let spec = InputChangesSpec {
            layout: Layout::matching(events.schema.clone(), keys.clone(), self.plan.zone.clone()),
            has_primary_key: !primary_key.is_empty(),
            is_live: events.is_live,
            is_one_log,
        };
        let by = if primary_key.is_empty() { String::new() } else { format!(" by {}", primary_key.join(", ")) };
        let vertex = NewVertex {
            role: "table".into(),
            label: format!("apply changes{by}"),
            operation: Operation::InputChanges(spec.into()),
        };
        let route = if is_one_log || keys.is_empty() { Route::AllToOne } else { Route::Changes(keys.clone()) };
        self.append(&mut events, route, vertex)?;
        let work = Work::Input(format.name().into());
        self.sign_changing(Held { work, inputs: &[&events], keys: &keys, expression: None, correct_for: None });
        let keys = Vec::from_iter((!primary_key.is_empty()).then(|| primary_key.clone()));
        let changes = events.is_live.then(|| Changes { is_of_input: true, ..Changes::after([], keys) });
        Ok(Stream { changes, correct_for: None, is_as_read: false, has_distinct_order: false, ..events })
    }
}
