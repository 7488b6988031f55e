//! Plans what depends on an order in which any row may still come or go.

use anyhow::{Context, Result, bail};
use millrace_arithmetic::ordered::{Order, RowOrder, SortKey, Top};
use millrace_checkpoint::stored::signature::{self as stored, Kind, Work};
use millrace_data::{Field, field_index};
use millrace_operator::{Cut, Layout, OrderedSpec, OverFunction, RankedSpec, Ranking};

use super::{Changes, Held};
use crate::logical::{self, OrderedTask};
use crate::planner::stream::Stream;
use crate::planner::{NewVertex, Planner};
use crate::{Operation, Route, signature};

fn only_function(task: &OrderedTask) -> Option<&(String, OverFunction)> {
    if let OrderedTask::Over { calls, .. } = task
        && let [call] = &calls[..]
    {
        Some(call)
    } else {
        None
    }
}

fn names(schema: &[Field], columns: &[usize]) -> Vec<String> {
    columns.iter().map(|&column| schema[column].name.clone()).collect()
}

impl Planner<'_> {
    /// `spec` is how the rows would be handled if they were all there.
    pub(in crate::planner) fn changing_order(
        &mut self,
        mut stream: Stream,
        ordered: &logical::Ordered,
        mut spec: OrderedSpec,
    ) -> Result<Stream> {
        let partition = names(&stream.schema, &spec.layout.keys);
        let mut own = self.ranked_spec(&stream, spec.layout.keys.clone(), spec.order.clone());
        let mut keys = stream.unique_keys();
        (own.cut, own.ranking) = match (&ordered.task, only_function(&ordered.task), ordered.highest_rank) {
            (OrderedTask::Slice { offset: 0, limit: None }, ..) => {
                let changes = stream.changes.get_or_insert_default();
                changes.order = if ordered.time_leads { Vec::new() } else { ordered.sort.clone() };
                return Ok(Stream { order: None, is_in_order: false, ..stream });
            }
            (&OrderedTask::Slice { offset, limit }, ..) => {
                (limit.map_or(Cut::None, |limit| Cut::Rows(offset.saturating_add(limit))), Ranking::Rows { offset })
            }
            (OrderedTask::Dedup { span: Some(_), .. }, ..) => {
                bail!("dedup-for cannot take rows that change; leave it out")
            }
            (&OrderedTask::Dedup { passes_nulls, .. }, ..) => {
                own.passes_nulls = passes_nulls;
                (Cut::Rows(1), Ranking::Rows { offset: 0 })
            }
            (_, Some((name, OverFunction::RowNumber)), _) => {
                keys.push([&partition[..], std::slice::from_ref(name)].concat());
                (ordered.top.map_or(Cut::None, |top| Cut::Rows(top as u64)), Ranking::Numbered)
            }
            (_, function, highest) => {
                let cut = match (function, highest) {
                    (Some((_, OverFunction::Rank)), Some(highest)) => Cut::Rank(highest),
                    (Some((_, OverFunction::DenseRank)), Some(highest)) => Cut::DenseRank(highest),
                    _ => Cut::None,
                };
                (spec.arrives_in_order, spec.order.compares_values) = (false, true);
                (cut, Ranking::Functions(spec.into()))
            }
        };
        if own.cut == Cut::Rows(1) && !own.passes_nulls {
            keys.insert(0, partition.clone());
        }
        own.is_for_one_time = ordered.is_for_one_time;
        // A row that comes late may move any other of its key.
        own.correct_for = stream.correct_for.filter(|_| ordered.is_for_one_time);
        let sort = ordered.sort.iter().filter(|_| !ordered.is_by_time).cloned();
        let order = Vec::from_iter(partition.into_iter().map(SortKey::ascending).chain(sort));
        self.add_ranked(&mut stream, own, signature::of_ordered(ordered))?;
        stream.changes.iter_mut().for_each(|changes| (changes.keys, changes.order) = (keys.clone(), order.clone()));
        Ok(stream)
    }

    /// Keeps the rows of each window that are highest in a column. Of early results, it ranks just those.
    pub(in crate::planner) fn changing_top(&mut self, stream: &mut Stream, Order { keys, top }: &Order) -> Result<()> {
        let Top { limit, column } = top.context("a top has a rank")?;
        let bounds = stream.results.as_ref().map(|results| results.bounds.iter().cloned().collect::<Option<Vec<_>>>());
        let bounds = bounds
            .flatten()
            .context("--top needs the window's bounds and keys as they are; give --let-result other names")?;
        let partition = bounds.iter().map(|name| field_index(&stream.schema, name)).collect::<Result<_>>()?;
        let highest = SortKey { is_descending: true, ..SortKey::ascending(column) };
        let by_key = keys.iter().map(|&key| SortKey { nulls_come_first: true, ..SortKey::ascending(key) });
        let order = RowOrder { keys: [highest].into_iter().chain(by_key).collect(), ..RowOrder::default() };
        let shown = Vec::from_iter(
            bounds
                .into_iter()
                .map(SortKey::ascending)
                .chain(order.keys.iter().map(|key| key.of(stream.schema[key.field].name.clone()))),
        );
        let spec = RankedSpec {
            cut: Cut::Rows(limit as u64),
            takes_changes: true,
            is_for_early: stream.has_early,
            correct_for: stream.correct_for,
            is_for_one_time: true,
            ..self.ranked_spec(stream, partition, order)
        };
        if stream.has_early {
            let label = format!("top {limit} of early results");
            let vertex = NewVertex { role: "early-top".into(), label, operation: Operation::Ranked(spec.into()) };
            return self.append(stream, Route::AllToOne, vertex);
        }
        let kind = first_rows(&stream.schema, &spec.order, limit);
        self.add_ranked(stream, spec, kind)?;
        stream.changes.iter_mut().for_each(|changes| changes.order = shown.clone());
        Ok(())
    }

    /// Leaves one row for each value of some columns.
    pub(super) fn one_row_for_each(&mut self, stream: &mut Stream, keys: &[usize]) -> Result<()> {
        let order = RowOrder { latest_first: true, ..RowOrder::default() };
        let kind = first_rows(&stream.schema, &order, 1);
        let spec = RankedSpec { cut: Cut::Rows(1), ..self.ranked_spec(stream, keys.into(), order) };
        self.add_ranked(stream, spec, kind)
    }

    fn ranked_spec(&self, stream: &Stream, keys: Vec<usize>, order: RowOrder) -> RankedSpec {
        RankedSpec {
            layout: Layout::matching(stream.schema.clone(), keys, self.plan.zone.clone()),
            order,
            cut: Cut::None,
            ranking: Ranking::Rows { offset: 0 },
            takes_changes: stream.changes.is_some(),
            passes_nulls: false,
            is_for_early: false,
            correct_for: None,
            is_for_one_time: false,
        }
    }

    fn add_ranked(&mut self, stream: &mut Stream, spec: RankedSpec, mut order: Kind) -> Result<()> {
        if let (Kind::Ordered { order, .. }, Cut::Rows(most) | Cut::Rank(most) | Cut::DenseRank(most)) =
            (&mut order, spec.cut)
        {
            order.top = Some(most as usize);
        }
        let (keys, correct_for) = (spec.layout.keys.clone(), spec.correct_for);

        let work = Work::Ranked { order: order.into(), takes_changes: spec.takes_changes };
        let label = signature::changing_summary(&work, &names(&stream.schema, &keys));
        let vertex = NewVertex { role: "rank".into(), label, operation: Operation::Ranked(spec.into()) };
        self.append(stream, Route::by_match(&keys), vertex)?;
        self.sign_changing(Held { work, inputs: &[stream], keys: &keys, expression: None, correct_for });
        stream.changes = Some(Changes::after([&*stream], stream.unique_keys()));
        *stream = Stream {
            correct_for,
            has_early: false,
            order: None,
            rank: None,
            is_in_order: false,
            is_as_read: false,
            ..stream.clone()
        };
        Ok(())
    }
}

fn first_rows(schema: &[Field], order: &RowOrder, limit: usize) -> Kind {
    let by = order.keys.iter().map(|key| stored::SortKey {
        field: schema[key.field].name.clone(),
        is_descending: key.is_descending,
        nulls_come_first: key.nulls_come_first,
    });
    let order = stored::Order { time_leads: order.keys.is_empty(), by: by.collect(), top: Some(limit) };
    Kind::Ordered { task: stored::Task::Slice { offset: 0 }, order }
}
