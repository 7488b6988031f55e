//! Plans how an output is told of changes.

use anyhow::{Context, Result, bail};
use millrace_arithmetic::changes::ChangeFormat;
use millrace_arithmetic::ordered::{Order, SortKey, Top};
use millrace_checkpoint::stored::signature::Work;
use millrace_connector::Target;
use millrace_data::changes::DIFF;
use millrace_data::{Field, FieldType, FieldUse, field_index};
use millrace_operator::{ChangelogSpec, Encoding, Layout};

use super::Held;
use crate::logical::Write;
use crate::planner::sink::identity;
use crate::planner::stream::{Results, Stream};
use crate::planner::{NewVertex, Planner};
use crate::{Operation, Route};

/// What a sink must know of the changes that it gets.
#[derive(Default)]
pub struct OutputChanges {
    /// How many of the last columns are for the sink alone, and are not written.
    pub hidden: usize,
    /// The last column is below zero in a row that deletes its key.
    pub has_deletes: bool,
    /// The columns of a message's key, where the changes decide those.
    pub key: Option<Vec<usize>>,
    /// To deliver the changes since a checkpoint again, in other steps, could leave rows that are not true.
    pub needs_transactions: bool,
    /// They are all the rows that the output is to have, and not a stretch of windows that others may come before.
    pub is_whole_answer: bool,
    /// If the rows may be shown as a table that is kept up to date, the order of that.
    pub table_order: Option<Vec<SortKey<usize>>>,
}

/// The columns that the plan shows to tell the rows apart. If there is one row at most, they are all.
pub fn unique_key(stream: &Stream) -> Option<Vec<usize>> {
    if let Some(identity) = stream.results.as_ref().and_then(|results| identity(results, &stream.schema)) {
        return Some([identity.bounds, identity.keys].concat());
    }
    let columns =
        |key: &Vec<String>| key.iter().map(|name| field_index(&stream.schema, name).ok()).collect::<Option<Vec<_>>>();
    let key = stream.unique_keys().iter().find_map(columns)?;
    Some(if key.is_empty() { (0..stream.schema.len()).collect() } else { key })
}

impl Planner<'_> {
    /// `None` if the rows are written as they are.
    pub(in crate::planner) fn encoding_of(&self, stream: &Stream, write: &Write) -> Result<Option<Encoding>> {
        let is_table = matches!(write.target, Target::Database(_));
        let has_key = !write.primary_key.is_empty() || unique_key(stream).is_some();
        Ok(Some(match (write.changes, &write.target) {
            (None | Some(ChangeFormat::Upsert), _) if is_table && stream.changes.is_none() && !stream.has_early => {
                return Ok(None);
            }
            (Some(ChangeFormat::Diff), _) => Encoding::Diff,
            (Some(ChangeFormat::Upsert), _) => Encoding::Upsert,
            (Some(ChangeFormat::Debezium), _) => Encoding::Debezium,
            (None, _) if stream.has_early && is_table && has_key => Encoding::Upsert,
            (None, _) if stream.has_early => Encoding::NewRows,
            (None, _) if stream.changes.is_none() => return Ok(None),
            (None, Target::Stdout | Target::Nowhere) => Encoding::Diff,
            (None, Target::Database(_) | Target::Topic(_)) => Encoding::Upsert,
            (None, target) => {
                let advice = match &self.step().location {
                    Some(location) if self.step().name != crate::logical::Step::MAIN => {
                        let kind = if location.is_sql { "table" } else { "step" };
                        format!("{}, the {kind}'s form of --changes", self.step().spell("changes", "diff"))
                    }
                    _ => "--changes diff".into(),
                };
                bail!(
                    "the rows change as input comes, and {target} cannot take one back; to write the changes, add {advice} (or upsert, or debezium)"
                )
            }
        }))
    }

    /// The stream then has plain rows, which spell its changes.
    pub(in crate::planner) fn changelog(
        &mut self,
        stream: &mut Stream,
        write: &Write,
        encoding: Encoding,
    ) -> Result<OutputChanges> {
        let is_topic = matches!(write.target, Target::Topic(_));
        let is_keyed_sink = is_topic || matches!(write.target, Target::Database(_));
        let key = self.output_key(stream, write, encoding)?;
        let keys = key.clone().unwrap_or_else(|| (0..stream.schema.len()).collect());
        let changes = stream.changes.clone();
        let unlimited =
            |Order { keys, top }: Order| Order { keys, top: top.map(|top| Top { limit: usize::MAX, ..top }) };
        let spec = ChangelogSpec {
            layout: Layout::matching(stream.schema.clone(), keys.clone(), self.plan.zone.clone()),
            encoding,
            order: stream.order.clone().filter(|_| write.target.needs_order()).map(unlimited),
            takes_changes: changes.is_some() || stream.has_early && encoding != Encoding::NewRows,
        };
        let route = match write.target.needs_order() {
            true => Route::AllToOne,
            false if spec.takes_changes => Route::by_match(&keys),
            false => Route::Isolated,
        };
        let name = match encoding {
            Encoding::Diff => ChangeFormat::Diff.name(),
            Encoding::Upsert => ChangeFormat::Upsert.name(),
            Encoding::Debezium => ChangeFormat::Debezium.name(),
            Encoding::NewRows => "new rows",
        };
        let vertex = NewVertex {
            role: "changes".into(),
            label: format!("give changes as {name}"),
            operation: Operation::Changelog(spec.into()),
        };
        self.append(stream, route, vertex)?;
        self.describe("format of changes", write.changes.map(ChangeFormat::name));
        // A corrected window replaces that of its key, whatever an earlier version of the job has written.
        let is_whole_answer = changes.is_some() && stream.correct_for.is_none();
        if is_whole_answer || changes.is_some() && encoding != Encoding::Upsert {
            // Another table would lack the rows that do not change again.
            let table = if let Target::Database(database) = &write.target { database.table() } else { "" };
            let held = Held {
                work: Work::Output { form: name.into(), table: table.into() },
                inputs: &[stream],
                keys: &keys,
                expression: None,
                correct_for: None,
            };
            self.sign_changing(held);
        }

        let is_one_row = stream.unique_keys().contains(&Vec::new());
        let mut output = OutputChanges {
            needs_transactions: changes
                .as_ref()
                .is_some_and(|changes| changes.may_delete || is_one_row || encoding != Encoding::Upsert),
            is_whole_answer: is_whole_answer && encoding == Encoding::Upsert,
            ..OutputChanges::default()
        };
        if let (Some(changes), None, Target::Stdout) = (&changes, write.changes, &write.target) {
            let column = |key: &SortKey<String>| Some(key.of(field_index(&stream.schema, &key.field).ok()?));
            let asked = changes.order.iter().map_while(column);
            output.table_order = Some(asked.chain(keys.iter().copied().map(SortKey::ascending)).collect());
        }
        match encoding {
            Encoding::NewRows => {}
            Encoding::Upsert if is_keyed_sink => {
                if stream.results.as_ref().and_then(|results| identity(results, &stream.schema)).is_none() {
                    let names = keys.iter().map(|&key| stream.schema[key].name.clone()).collect();
                    stream.results =
                        write.primary_key.is_empty().then_some(Results { keys: names, bounds: Vec::new(), grid: None });
                }
                stream.schema.push(Field::new(DIFF, FieldType::Whole));
                output = OutputChanges { hidden: 1, has_deletes: true, key: key.filter(|_| is_topic), ..output };
            }
            Encoding::Diff | Encoding::Upsert => {
                if field_index(&stream.schema, DIFF).is_ok() {
                    bail!(
                        "the rows have a column `{DIFF}`, which is the name of the one that tells their changes; give it another"
                    );
                }
                stream.schema.push(Field::new(DIFF, FieldType::Whole));
                stream.results = None;
                output.key = key.filter(|_| is_topic);
            }
            Encoding::Debezium => {
                let key_fields = Vec::from_iter(
                    keys.iter().map(|&key| Field { usage: FieldUse::Value, ..stream.schema[key].clone() }),
                );
                let envelope = ["before", "after", "op"].map(|name| Field::new(name, FieldType::Null));
                let Stream { from, is_live, has_pipe, .. } = std::mem::take(stream);
                *stream = self.with_types(Stream {
                    from,
                    schema: [&envelope[..], &key_fields].concat(),
                    is_live,
                    has_pipe,
                    ..Stream::default()
                });
                output.hidden = if is_topic { key.map_or(0, |key| key.len()) } else { 0 };
                stream.project(&Vec::from_iter(0..envelope.len() + output.hidden));
                output.key = Some((envelope.len()..stream.schema.len()).collect());
            }
        }
        *stream = Stream { changes: None, has_early: false, order: None, is_in_order: false, ..stream.clone() };
        Ok(output)
    }

    /// A declared key that the plan does not show to be unique is made so, since a deletion would take another row with it.
    fn output_key(&mut self, stream: &mut Stream, write: &Write, encoding: Encoding) -> Result<Option<Vec<usize>>> {
        if write.primary_key.is_empty() {
            let key = unique_key(stream);
            if key.is_none() && encoding == Encoding::Upsert {
                bail!(
                    "{} takes changes by key, and nothing shows which columns tell these rows apart; select those, \
                     declare a PRIMARY KEY (--primary-key), or add --changes diff",
                    write.target
                );
            }
            return Ok(key);
        }
        let key: Vec<usize> = write
            .primary_key
            .iter()
            .map(|name| field_index(&stream.schema, name))
            .collect::<Result<_>>()
            .with_context(|| self.step().at("primary-key"))?;
        let is_unique = unique_key(stream).is_some_and(|own| own.iter().all(|column| key.contains(column)))
            || stream.unique_keys().iter().any(|own| own.iter().all(|name| write.primary_key.contains(name)));
        if stream.changes.is_some() && !is_unique && encoding != Encoding::Diff {
            self.one_row_for_each(stream, &key)?;
        }
        Ok(Some(key))
    }
}
