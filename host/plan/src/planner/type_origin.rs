//! Where a column's type comes from.

use std::fmt;

use millrace_data::FieldType;
use millrace_expression::Step;

use crate::catalog::InputCatalog;
use crate::logical::{LogicalPlan, Operation};

#[derive(Clone, Copy)]
pub enum TypeOrigin {
    Declared,
    /// The table's time is a `TIMESTAMP`, however it is written.
    EventTime,
    /// That of a typed file, a database, or a plugin.
    Schema,
    Values,
    Path,
    Expression,
}

impl fmt::Display for TypeOrigin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Declared => "declared",
            Self::EventTime => "event time",
            Self::Schema => "schema",
            Self::Values => "inferred",
            Self::Path => "path",
            Self::Expression => "computed",
        })
    }
}

/// Follows a field of a node back to the input that gives it, if one gives it unchanged.
pub fn type_origin(job: &LogicalPlan, catalog: &InputCatalog, node: usize, field: &str) -> TypeOrigin {
    let mut pending = vec![(node, field)];
    let mut seen = std::collections::BTreeSet::new();
    while let Some((index, mut field)) = pending.pop() {
        if !seen.insert((index, field)) {
            continue;
        }
        let node = &job.nodes[index];
        match &node.operation {
            Operation::Read(read) | Operation::Table(read) if read.type_of(field).is_some() => {
                return TypeOrigin::Declared;
            }
            Operation::Read(read) => {
                let Some(schema) = catalog.reads.get(&job.steps[node.step].name) else { continue };
                match schema.fields.iter().find(|own| own.name == field) {
                    _ if read.time.field.as_deref() == Some(field) && !read.time.keeps_type => {
                        return TypeOrigin::EventTime;
                    }
                    _ if schema.path_fields.iter().any(|own| own == field) => return TypeOrigin::Path,
                    Some(own) if own.ty == FieldType::Any => return TypeOrigin::Values,
                    Some(_) => return TypeOrigin::Schema,
                    None => continue,
                }
            }
            Operation::Table(_) => match catalog.tables.get(&index) {
                Some(table) if table.path_fields.iter().any(|own| own == field) => return TypeOrigin::Path,
                Some(table) if table.inferred.iter().any(|own| own == field) => return TypeOrigin::Values,
                Some(table) if table.fields.iter().any(|own| own.name == field) => return TypeOrigin::Schema,
                _ => continue,
            },
            Operation::Select(renames) => match renames.iter().find(|rename| rename.name == field) {
                Some(rename) => field = &rename.source,
                None => continue,
            },
            Operation::Compute(chain)
                if chain.iter().any(|one| matches!(&one.step, Step::Let { name, .. } if name == field)) =>
            {
                return TypeOrigin::Expression;
            }
            Operation::Aggregate(_) if !node.keys.iter().flatten().any(|key| key == field) => {
                return TypeOrigin::Expression;
            }
            Operation::Join(join) | Operation::Lookup(join)
                if let Some(rename) = join.right.known.iter().find(|rename| rename.name == field) =>
            {
                pending = Vec::from_iter(node.ports[1].iter().map(|&right| (right, rename.source.as_str())));
                continue;
            }
            _ => {}
        }
        pending.extend(node.ports.iter().flatten().rev().map(|&before| (before, field)));
    }
    TypeOrigin::Expression
}
