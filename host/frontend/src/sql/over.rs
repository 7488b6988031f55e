//! Functions with `OVER`, in a query or in the expression of a flag.

use std::collections::BTreeMap;

use anyhow::Result;
use millrace_arithmetic::ordered::SortKey;
use millrace_operator::{Edge, Frame, FramedFunction, OverFunction, Reading};
use millrace_plan::logical::{Operation, Ordered, OrderedTask};
use sqlparser::ast::{BinaryOperator as Binary, DataType, Expr, Function, TimezoneInfo, WindowSpec, WindowType};

use super::Planner;
use super::bind::is_over;
use super::expression::{binary, cast, field, has_part, number, parts, replace, text};
use super::facts::TimeLink;
use super::over_call::{has_frame_of_time, in_order_of_arrival, with_simpler_calls};
use super::query::Sort;
use super::relation::Relation;
use super::source::start;
use crate::builder::field_for;

/// Calls that see the same rows in the same order, and that one operator serves.
struct SameOrder {
    window: WindowSpec,
    are_framed: bool,
    calls: Vec<Function>,
}

/// How rows are partitioned and ordered, once that has fields.
pub struct Arrangement {
    partition: Vec<String>,
    sort: Vec<SortKey<String>>,
    /// The first sort key rises with the rows' times, and may lie at a fixed length from them.
    is_by_time: bool,
    is_by_exact_time: bool,
    /// All the rows of a partition have one time.
    is_for_one_time: bool,
    pub latest_first: bool,
}

impl Planner<'_, '_> {
    /// Plans every call with `OVER` in some expressions, and puts its field in its place.
    pub fn functions_over_rows(&mut self, relation: &mut Relation, mut expressions: Vec<&mut Expr>) -> Result<()> {
        let mut orders: Vec<SameOrder> = Vec::new();
        for expression in &mut expressions {
            replace(expression, &mut |part| anyhow::Ok(in_order_of_arrival(part, &relation.facts)))?;
            replace(expression, &mut |part| anyhow::Ok(with_simpler_calls(part)))?;
            replace(expression, &mut |part| {
                let Expr::Function(call @ Function { over: Some(WindowType::WindowSpec(window)), .. }) = part else {
                    return anyhow::Ok(None);
                };
                if parts(&mut part.clone()).into_iter().flatten().any(|inner| has_part(inner, is_over)) {
                    return Err(self.source.error(start(part), "one OVER cannot be inside another; use a subquery"));
                }
                let window = WindowSpec { window_frame: None, ..window.clone() };
                let are_framed = self.is_framed(call);
                match orders.iter_mut().find(|order| order.window == window && order.are_framed == are_framed) {
                    Some(order) if order.calls.contains(call) => {}
                    Some(order) => order.calls.push(call.clone()),
                    None => orders.push(SameOrder { window, are_framed, calls: vec![call.clone()] }),
                }
                Ok(Some(part.clone()))
            })?;
        }
        // Rows that have waited for later ones may no longer follow a watermark.
        orders.sort_by_key(|order| order.are_framed);
        let mut fields = BTreeMap::new();
        for order in &orders {
            let names = self.over(relation, order)?;
            fields.extend(order.calls.iter().map(|call| text(&Expr::Function(call.clone()))).zip(names));
        }
        let mut planned = |part: &Expr| {
            anyhow::Ok(if is_over(part) { fields.get(&text(part)).map(|name| field(name)) } else { None })
        };
        expressions.into_iter().try_for_each(|expression| replace(expression, &mut planned))
    }

    /// Returns the field of each call.
    fn over(
        &mut self,
        relation: &mut Relation,
        SameOrder { window, are_framed, calls }: &SameOrder,
    ) -> Result<Vec<String>> {
        let reaches_over_time = calls.iter().any(has_frame_of_time);
        // A number that a frame of time measures is an epoch.
        let sorted_by = |key: &Expr| match relation.facts.link(key) {
            None if reaches_over_time => cast(key.clone(), DataType::Timestamp(None, TimezoneInfo::None)),
            _ => key.clone(),
        };
        let sort = window.order_by.iter().map(|key| self.sort_key(key, sorted_by(&key.expr))).collect::<Result<_>>()?;

        let arrangement = self.arrange(relation, &window.partition_by, &sort)?;
        let (mut names, mut plain, mut framed) = (Vec::new(), Vec::new(), Vec::new());
        for call in calls {
            if *are_framed {
                framed.push(self.framed_function(relation, call)?);
            } else {
                plain.push(self.over_function(relation, call)?);
            }
            names.push(self.fresh(&field_for(&text(&Expr::Function(call.clone())))));
        }
        if *are_framed {
            self.add_framed(relation, arrangement, names.iter().cloned().zip(framed).collect())?;
        } else {
            self.add_over(relation, arrangement, names.iter().cloned().zip(plain).collect())?;
        }
        Ok(names)
    }

    pub fn arrange(&mut self, relation: &mut Relation, partition: &[Expr], sort: &Sort) -> Result<Arrangement> {
        let partition = partition.iter().map(|key| self.compute(relation, key, None)).collect::<Result<Vec<_>>>()?;
        let has_one_time = |relation: &Relation| {
            partition.iter().any(|key| relation.facts.of_field(key).is_some_and(TimeLink::tells_time))
        };
        let had_one_time = has_one_time(relation);
        // This may give the rows other times.
        let (sort, is_by_time) = self.order(relation, sort)?;
        let is_for_one_time = had_one_time && has_one_time(relation);
        let is_by_exact_time =
            is_by_time && relation.facts.of_field(&sort[0].field).is_some_and(|link| link.offset().is_some());
        // This is how Flink's scripts ask for the last row of each key.
        let is_attribute = |link: TimeLink| link.is_clock || self.is_for_flink() && link.offset() == Some(0);
        let latest_first = matches!(&sort[..], [key] if key.is_descending && relation.facts.of_field(&key.field).is_some_and(is_attribute));
        Ok(Arrangement { partition, sort, is_by_time, is_by_exact_time, is_for_one_time, latest_first })
    }

    /// Keeps a stretch of the rows of each partition: those after `offset`, and no more than `limit`.
    pub fn keep_numbered(
        &mut self,
        relation: &mut Relation,
        arrangement: Arrangement,
        offset: u64,
        limit: Option<u64>,
    ) -> Result<()> {
        let name = self.fresh("row_number");
        self.add_over(relation, arrangement, vec![(name.clone(), OverFunction::RowNumber)])?;
        let after = (offset > 0).then(|| binary(field(&name), Binary::Gt, number(offset)));
        let within = limit.map(|limit| binary(field(&name), Binary::LtEq, number(offset.saturating_add(limit))));
        self.filter(relation, after.into_iter().chain(within).collect())
    }

    pub fn add_over(
        &mut self,
        relation: &mut Relation,
        arrangement: Arrangement,
        calls: Vec<(String, OverFunction)>,
    ) -> Result<()> {
        let reach = |(_, function): &(String, OverFunction)| match function {
            OverFunction::Aggregate(_, Frame::Range(Some(reach))) => Some(*reach as i64),
            _ => None,
        };
        let reaches = Vec::from_iter(calls.iter().map(reach));
        let needs_peers = calls.iter().any(|(_, function)| function.looks_at_peers());
        let names = Vec::from_iter(calls.iter().map(|(name, _)| name.clone()));
        let only_numbers =
            matches!(calls[..], [(_, OverFunction::RowNumber | OverFunction::Rank | OverFunction::DenseRank)]);
        let task = OrderedTask::Over { calls, horizon: arrangement.horizon(&reaches) };
        let node = self.add_ordered(relation, arrangement, task, needs_peers, reaches.iter().any(Option::is_some))?;
        relation.facts.0.extend(names.iter().cloned().map(|name| (name, None)));
        relation.numbering = only_numbers.then(|| (node, names[0].clone()));
        Ok(())
    }

    pub fn add_framed(
        &mut self,
        relation: &mut Relation,
        arrangement: Arrangement,
        calls: Vec<(String, FramedFunction)>,
    ) -> Result<()> {
        let Arrangement { is_for_one_time, is_by_exact_time, .. } = arrangement;
        let functions = || calls.iter().map(|(_, function)| function);
        let needs_all = |function: &FramedFunction| {
            function.end == Edge::Unbounded && matches!(function.reading, Reading::Last(_) | Reading::Aggregate(_))
        };
        let keeps_current = relation.is_live && !is_for_one_time && functions().any(needs_all);
        let may_wait_for_ever =
            !is_for_one_time && !functions().all(|function| function.ends_in_time(is_by_exact_time));
        let reach = |function: &FramedFunction| match [function.start, function.end] {
            [Edge::Range(first), Edge::Range(_) | Edge::Groups(0)] => Some((-first).max(0.0).ceil() as i64),
            [Edge::Groups(0), Edge::Range(_)] => Some(0),
            _ => None,
        };
        let horizon = arrangement.horizon(&Vec::from_iter(functions().map(reach)));
        let has_ranges =
            functions().flat_map(|function| [function.start, function.end]).any(|edge| matches!(edge, Edge::Range(_)));
        relation.facts.0.extend(calls.iter().map(|(name, _)| (name.clone(), None)));
        let task = OrderedTask::Framed { calls, horizon, is_for_one_time, is_by_exact_time };
        let node = self.add_ordered(relation, arrangement, task, false, has_ranges)?;
        self.node(node).keeps_current |= keeps_current;
        if relation.is_live && may_wait_for_ever {
            relation.forget_times();
        }
        Ok(())
    }

    /// With `has_ranges`, the first sort key is measured, and so stays a key even if it is the time.
    fn add_ordered(
        &mut self,
        relation: &mut Relation,
        arrangement: Arrangement,
        task: OrderedTask,
        needs_peers: bool,
        has_ranges: bool,
    ) -> Result<usize> {
        let needs_no_order = arrangement.sort.is_empty() && !needs_peers;
        let time_leads = arrangement.is_by_time || arrangement.is_for_one_time || needs_no_order;

        let Arrangement { partition, mut sort, is_by_time, is_for_one_time, latest_first, .. } = arrangement;
        if is_by_time && !has_ranges {
            sort.remove(0);
        } else if !time_leads && sort.is_empty() {
            // All of a partition's rows are peers, and need be together only with each other.
            sort.extend(partition.iter().map(|key| SortKey::ascending(key.clone())));
        }
        let has_no_watermark = relation.is_live && !relation.is_timed;
        let ordered = Ordered {
            partition,
            time_leads,
            is_by_time,
            sort,
            latest_first,
            has_no_watermark,
            top: None,
            highest_rank: None,
            is_for_one_time,
            task,
        };
        let node = self.append(relation, "sql", Operation::Ordered(ordered))?;
        self.node(node).keeps_current = !time_leads && relation.is_live;
        Ok(node)
    }
}

impl Arrangement {
    /// How long after its last row a key matters, given how far back in the first sort key each call reaches.
    fn horizon(&self, reaches: &[Option<i64>]) -> Option<i64> {
        match reaches.iter().copied().collect::<Option<Vec<_>>>() {
            _ if self.is_for_one_time => Some(0),
            Some(reaches) if self.is_by_exact_time => reaches.into_iter().max(),
            _ => None,
        }
    }
}
