//! Whether a job can go on rightly with wider types: what it has done with the earlier values must still hold.

use millrace_arithmetic::aggregate::Takes;
use millrace_connector::{Format, SCHEMA_FORMATS};
use millrace_data::{Field, FieldType};
use millrace_operator::{Arguments, Task, VertexTypes};

use super::Typing;
use crate::{Operation, Plan, Vertex};

/// What a vertex does with a column's values.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Key,
    Order,
    Number,
    /// They are in rows that will be taken back, which must then be the same.
    TakenBack,
    /// They go to an output whose columns have their types for good. One that had none in the plan takes any number.
    Stored {
        had_type: bool,
    },
}

impl Use {
    fn survives(self, old: &FieldType, new: &FieldType) -> bool {
        match (self, old, new) {
            _ if old == new || *old == FieldType::Null => true,
            (Self::Stored { had_type: true }, ..) => false,
            // A whole number is spelled in only one way.
            (Self::Key, FieldType::Whole, FieldType::Text) => true,
            (Self::Number, FieldType::Boolean | FieldType::Text, FieldType::Any) => true,
            _ => old.is_number() && new.is_number(),
        }
    }

    fn cause(self, title: &str) -> String {
        match self {
            Self::Key => format!("`{title}` has taken those for keys, without their spelling"),
            Self::Order => format!("`{title}` has put those in order"),
            Self::Number => format!("`{title}` needs numbers"),
            Self::TakenBack => format!("`{title}` must take those back as they came"),
            Self::Stored { .. } => format!("the column of `{title}` has its type already"),
        }
    }
}

/// Each with its port and its column.
fn uses(plan: &Plan, vertex: &Vertex) -> Vec<(Use, usize, usize)> {
    let each =
        |used: Use, port: usize, columns: &[usize]| Vec::from_iter(columns.iter().map(|&column| (used, port, column)));
    let of_arguments = |arguments: &Arguments| {
        let used = |(column, takes): (usize, &Takes)| match takes {
            Takes::Keys | Takes::Typed(_) => Some((Use::Key, 0, column)),
            Takes::Comparables => Some((Use::Order, 0, column)),
            Takes::Numbers => Some((Use::Number, 0, column)),
            Takes::Anything | Takes::Values => None,
        };
        Vec::from_iter(arguments.columns().filter_map(used))
    };
    let taken_back = |port: usize, fields: &[Field]| each(Use::TakenBack, port, &Vec::from_iter(0..fields.len()));
    match &vertex.operation {
        Operation::Accumulate(spec) => {
            each(Use::Key, 0, &spec.keys).into_iter().chain(spec.arguments.iter().flat_map(of_arguments)).collect()
        }
        Operation::Join(spec) => {
            [0, 1].into_iter().flat_map(|side| each(Use::Key, side, &spec.sides[side].keys)).collect()
        }
        Operation::Ordered(spec) if let Task::AsOf(as_of) = &spec.task => {
            [0, 1].into_iter().flat_map(|side| each(Use::Key, side, &as_of.keys[side])).collect()
        }
        Operation::Ordered(spec) => {
            let mut uses = each(Use::Key, 0, &spec.layout.keys);
            uses.extend(spec.order.keys.iter().map(|key| (Use::Order, 0, key.field)));
            if let Task::Over(over) = &spec.task {
                uses.extend(over.calls.iter().flat_map(|call| of_arguments(&call.arguments)));
            }
            if let Task::Framed(framed) = &spec.task {
                uses.extend(framed.calls.iter().flat_map(|call| of_arguments(&call.arguments)));
            }
            uses
        }
        Operation::Groups(spec) if !spec.takes_changes => {
            let arguments = spec.windows.arguments.iter().flat_map(of_arguments);
            each(Use::TakenBack, 0, &spec.windows.keys).into_iter().chain(arguments).collect()
        }
        Operation::Groups(spec) => taken_back(0, &spec.windows.input),
        Operation::ChangingJoin(spec) => {
            [0, 1].into_iter().flat_map(|side| taken_back(side, &spec.join.sides[side].fields)).collect()
        }
        Operation::InputChanges(spec) if !spec.is_live => each(Use::Key, 0, &spec.layout.keys),
        Operation::InputChanges(spec) => taken_back(0, &spec.layout.fields),
        Operation::Ranked(spec) if !spec.is_for_early => taken_back(0, &spec.layout.fields),
        Operation::Changelog(spec) if spec.takes_changes && !vertex.has_early => taken_back(0, &spec.layout.fields),
        Operation::Process(spec) => each(Use::Key, 0, &spec.keys),
        &Operation::Write { output, .. } => {
            let output = &plan.outputs[output];
            let has_schema = matches!(&output.format, Format::Plugin { formatter, .. } if SCHEMA_FORMATS.contains(&formatter.name.as_str()));
            let fields = if has_schema || output.sink.fixes_types() { output.format.schema() } else { &[] };
            let used = |field: &Field| Use::Stored { had_type: field.ty != FieldType::Null };
            fields.iter().enumerate().map(|(column, field)| (used(field), 0, column)).collect()
        }
        _ => Vec::new(),
    }
}

/// Each use that the wider types would give another meaning, with its vertex.
fn broken_uses<'p>(plan: &'p Plan, old: &Typing, new: &Typing) -> Vec<(Use, usize, &'p Vertex)> {
    let mut broken = Vec::new();
    for (index, vertex) in plan.vertices.iter().enumerate() {
        let (old, new) = (&old.vertices[index], &new.vertices[index]);
        for (used, port, column) in uses(plan, vertex) {
            if !used.survives(&old.inputs[port][column], &new.inputs[port][column]) {
                broken.push((used, index, vertex));
            }
        }
        let orderings = |types: &VertexTypes| types.program.as_ref().map_or(0, |program| program.text_orderings());

        if orderings(new) > orderings(old) {
            broken.push((Use::Order, index, vertex));
        }
    }
    broken
}

/// For each vertex, whether no row reaches it before all input has ended.
fn waits_for_end(plan: &Plan) -> Vec<bool> {
    let mut waits: Vec<bool> = Vec::new();
    for index in 0..plan.vertices.len() {
        let gives_nothing_yet = |from: usize| {
            waits[from]
                || matches!(&plan.vertices[from].operation, Operation::Combine(spec) if spec.window.shape.is_totals() && spec.early.is_none())
        };
        let edges = plan.edges_to(index);
        waits.push(!edges.is_empty() && edges.iter().all(|edge| gives_nothing_yet(edge.from)));
    }
    waits
}

pub(super) fn require_same_meaning(plan: &Plan, old: &Typing, new: &Typing) -> Result<(), String> {
    let waits = waits_for_end(plan);
    // With several inputs, one may have ended while another is still read.
    let has_had_rows = |index: usize| !waits[index] || plan.reads_of_vertices()[index].len() > 1;
    let matters = |&(used, index, _): &(Use, usize, &Vertex)| {
        matches!(used, Use::Stored { .. } | Use::Number) || has_had_rows(index)
    };
    broken_uses(plan, old, new)
        .into_iter()
        .find(matters)
        .map_or(Ok(()), |(used, _, vertex)| Err(used.cause(&vertex.title)))
}

pub(super) fn reorders(plan: &Plan, old: &Typing, new: &Typing) -> bool {
    broken_uses(plan, old, new).iter().any(|(used, ..)| *used == Use::Order)
}
