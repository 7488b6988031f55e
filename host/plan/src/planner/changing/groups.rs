//! Plans totals and windows whose results change.

use std::sync::Arc;

use anyhow::{Result, ensure};
use millrace_arithmetic::window::ShapeSpec;
use millrace_checkpoint::stored::signature::Work;
use millrace_operator::{GroupsSpec, WindowSpec};

use super::{Changes, Held};
use crate::logical::Aggregate;
use crate::planner::stream::Stream;
use crate::planner::{NewVertex, Planner};
use crate::{Operation, Route, signature};

impl Planner<'_> {
    /// Whether the results are given as they change, and not once each.
    pub(in crate::planner) fn groups_change(&self, input: &Stream, aggregate: &Aggregate) -> bool {
        input.changes.is_some()
            || match aggregate.shape {
                ShapeSpec::Totals => input.is_live && self.node().keeps_current && aggregate.early.is_none(),
                _ => input.correct_for.is_some(),
            }
    }

    /// `results` has all but their vertex. `label` says what they are.
    pub(in crate::planner) fn changing_groups(
        &mut self,
        input: &Stream,
        results: Stream,
        (aggregate, windows): (&Aggregate, Arc<WindowSpec>),
        label: String,
    ) -> Result<Stream> {
        let correct_for = input.correct_for.filter(|_| aggregate.shape != ShapeSpec::Totals);
        ensure!(
            aggregate.early.is_none() || correct_for.is_some(),
            "--early has no use for rows that change, whose results are given as they change; leave it out"
        );
        let takes_changes = input.changes.is_some();
        let spec = GroupsSpec {
            windows: windows.clone(),
            takes_changes,
            correct_for,
            longest_window: aggregate.shape.longest_length(),
        };
        let label = correct_for.map_or(format!("keep {label}"), |span| format!("{label}, corrected for {span}"));
        let vertex = NewVertex { role: "groups".into(), label, operation: Operation::Groups(spec.into()) };
        let vertex = self.add_vertex(&[(input, Route::by_match(&windows.keys))], vertex)?;
        let mut calls = windows.calls.clone();
        calls.extend(aggregate.early.map(|_| "final".into()));
        calls.extend(windows.window.aggregates.iter().filter_map(|spec| Some(spec.declared()?.state_form.clone())));
        // What is kept of a group is another thing if its aggregate can take rows out.
        let retracting = windows
            .window
            .aggregates
            .iter()
            .filter_map(|spec| spec.declared())
            .filter(|own| own.retracts && takes_changes);
        calls.extend(retracting.map(|own| format!("{} retracts", own.name)));
        let window = signature::of_window(aggregate.shape, self.zone_name()).into();
        let work = Work::Groups { window, calls, takes_changes };
        self.sign_changing(Held { work, inputs: &[input], keys: &windows.keys, expression: None, correct_for });

        let identity = results.results.iter().flat_map(|own| own.bounds.iter().flatten().chain(&own.keys));
        let changes = Changes {
            may_delete: takes_changes || matches!(aggregate.shape, ShapeSpec::Sessions { .. }),
            ..Changes::after([input], vec![identity.cloned().collect()])
        };
        Ok(Stream { from: vec![(vertex, None)], changes: Some(changes), correct_for, has_early: false, ..results })
    }
}
