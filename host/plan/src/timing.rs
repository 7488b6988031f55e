//! Where in a plan time matters, and what is incomplete if the job is stopped.

use millrace_arithmetic::join::{LEFT, RIGHT};
use millrace_connector::Target;
use millrace_data::time::Duration;
use millrace_operator::Task;

use crate::{Edge, Operation, Plan, Vertex};

/// How long a table of versions that has nothing to read holds back an as-of join, unless the job says.
const WAIT_FOR_VERSIONS: Duration = Duration(5000);

/// What becomes of some rows, on all the ways that they go.
#[derive(Clone, Copy, Default)]
pub struct TimeUses {
    /// They reach a window, a bounded join or an order, for which a row can be late.
    timed: bool,
    /// They reach the right side of an as-of join.
    as_versions: bool,
    /// They reach an output or totals without meeting either.
    pub untimed: bool,
}

impl TimeUses {
    const TIMED: Self = Self { timed: true, as_versions: false, untimed: false };
    const VERSIONS: Self = Self { timed: false, as_versions: true, untimed: false };
    const UNTIMED: Self = Self { timed: false, as_versions: false, untimed: true };

    pub fn any_timed(self) -> bool {
        self.timed || self.as_versions
    }

    fn add(&mut self, other: Self) {
        self.timed |= other.timed;
        self.as_versions |= other.as_versions;
        self.untimed |= other.untimed;
    }
}

#[derive(Clone, Copy, Default)]
pub struct Timing {
    /// Those of the rows on each port, and of those that it gives.
    pub ports: [TimeUses; 2],
    pub output: TimeUses,
    /// Some watermark before it is a guess.
    pub follows_guess: bool,
    /// If the input is cut short, what it gives then is wrong. An output is so only if it keeps its rows.
    pub needs_whole_input: bool,
}

impl Plan {
    pub(crate) fn add_timing(&mut self) {
        for index in (0..self.vertices.len()).rev() {
            let ports = [LEFT, RIGHT].map(|port| uses_on_port(&self.vertices[index], port));
            self.vertices[index].timing.ports = ports;
            for (from, port) in Vec::from_iter(self.edges_to(index).iter().map(|edge| (edge.from, edge.port.0))) {
                self.vertices[from].timing.output.add(ports[port]);
            }
        }
        for read in &mut self.reads {
            let uses = self.vertices[read.vertex].timing.output;
            read.rules.gives_versions = uses.as_versions && !uses.timed;
            if read.rules.gives_versions && !read.rules.is_idle_stated {
                read.rules.idle = Some(WAIT_FOR_VERSIONS);
            }
        }
        let reads = self.reads_of_vertices();
        let mut is_windowed = Vec::new();
        for (index, reads) in reads.iter().enumerate() {
            let (vertex, edges) = (&self.vertices[index], self.edges_to(index));
            let any_before = |test: &dyn Fn(usize) -> bool| edges.iter().any(|Edge { from, .. }| test(*from));
            let follows_guess =
                self.makes_guess(vertex) || any_before(&|from| self.vertices[from].timing.follows_guess);
            let has_windows = matches!(vertex.operation, Operation::Assign(_)) || any_before(&|from| is_windowed[from]);
            let is_live = reads.iter().any(|&read| self.reads[read].is_live);
            let needs_whole_input = match vertex.operation {
                Operation::Write { output, .. } if self.outputs[output].target == Target::Stdout => false,
                _ => {
                    needs_whole_input(vertex, is_live, has_windows)
                        || any_before(&|from| self.vertices[from].timing.needs_whole_input)
                }
            };
            is_windowed.push(has_windows);
            let timing = &mut self.vertices[index].timing;
            *timing = Timing { follows_guess, needs_whole_input, ..*timing };
        }
    }

    /// Whether a stop with no checkpoint leaves rows out of some output.
    pub fn withholds_partial_results(&self) -> bool {
        self.vertices
            .iter()
            .any(|vertex| matches!(vertex.operation, Operation::Write { .. }) && vertex.timing.needs_whole_input)
    }

    fn makes_guess(&self, vertex: &Vertex) -> bool {
        match &vertex.operation {
            &Operation::Read(read) => self.reads[read].is_live && self.reads[read].rules_if(true).may_guess(),
            Operation::Ordered(spec) => matches!(spec.task, Task::Retime { lag: None, .. }),
            _ => false,
        }
    }
}

fn uses_on_port(vertex: &Vertex, port: usize) -> TimeUses {
    let after = vertex.timing.output;
    // A row that has been held is no longer known to be late, so it must not go on to where that matters.
    let through_state = if after.any_timed() { TimeUses::TIMED } else { TimeUses::UNTIMED };
    match &vertex.operation {
        Operation::Write { .. } => TimeUses::UNTIMED,
        Operation::Accumulate(spec) if spec.window.shape.is_totals() => TimeUses::UNTIMED,
        Operation::Accumulate(_) => TimeUses::TIMED,
        Operation::Process(spec) if spec.needs.keyed => TimeUses::TIMED,
        Operation::Join(spec) if spec.rules.bounds != Default::default() => TimeUses::TIMED,
        Operation::Join(_) => through_state,
        Operation::Groups(spec) if spec.correct_for.is_some() => TimeUses::TIMED,
        Operation::ChangingJoin(spec) if spec.correct_for.is_some() && spec.join.rules.bounds != Default::default() => {
            TimeUses::TIMED
        }
        Operation::ChangingJoin(spec) if spec.correct_for.is_some() => through_state,
        Operation::Ranked(spec) if spec.correct_for.is_some() => TimeUses::TIMED,
        Operation::InputChanges(_) | Operation::Groups(_) | Operation::ChangingJoin(_) | Operation::Ranked(_) => {
            TimeUses::UNTIMED
        }
        Operation::Ordered(spec) => match spec.task {
            Task::AsOf(_) if port == RIGHT => TimeUses::VERSIONS,
            Task::Retime { .. } => TimeUses::UNTIMED,
            _ if spec.uses_time() => TimeUses::TIMED,
            _ if !spec.order.time_leads => TimeUses::UNTIMED,
            _ => through_state,
        },
        Operation::Retime(spec) if spec.least_shift.is_none() => TimeUses::UNTIMED,
        _ => after,
    }
}

/// Live input has no other end than a stop, so what waits for its end is then as whole as it can be.
fn needs_whole_input(vertex: &Vertex, is_live: bool, has_windows: bool) -> bool {
    match &vertex.operation {
        Operation::Combine(spec) => !spec.window.shape.is_totals() || !is_live,
        Operation::Join(spec) => [LEFT, RIGHT].into_iter().any(|side| spec.rules.kind.keeps_unmatched(side)),
        Operation::InputChanges(spec) => !spec.is_live,
        Operation::Groups(spec) => spec.correct_for.is_some(),
        Operation::ChangingJoin(spec) => {
            spec.correct_for.is_some()
                && [LEFT, RIGHT].into_iter().any(|side| spec.join.rules.kind.keeps_unmatched(side))
        }
        Operation::Process(spec) => spec.needs.keyed,
        Operation::Ordered(spec) => match spec.task {
            _ if !spec.order.time_leads => !is_live,
            Task::AsOf(_) | Task::Framed(_) => true,
            Task::Over(_) | Task::Slice { limit: Some(_), .. } => has_windows,
            Task::Slice { .. } | Task::Dedup { .. } | Task::Retime { .. } => false,
        },
        _ => false,
    }
}
