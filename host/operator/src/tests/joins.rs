//! Joins against a model that tries every pair.

use std::cell::RefCell;
use std::sync::Arc;

use millrace_arithmetic::join::{Bounds, JoinKind, JoinRules, LEFT, Overlap, RIGHT};
use millrace_data::{Batch, Time};

use super::schedule::{Event, Row, batch_of, check, events, layout, seeds};
use super::{Saved, output_of, roomy, storage_of};
use crate::{Data, FanOut, Join, JoinSpec, Lookup, LookupSpec, Operator, Port, SideColumn};

const VALUE: usize = 1;
const ID: usize = 2;

fn sides(events: &[Event]) -> [Vec<Event>; 2] {
    [LEFT, RIGHT].map(|side| events.iter().filter(|event| event.port == side).copied().collect())
}

/// The ids of each row's two sides.
fn model(events: &[Event], kind: JoinKind, meet: impl Fn(&Event, &Event) -> bool) -> Vec<[Option<i64>; 2]> {
    let ([lefts, rights], mut rows) = (sides(events), Vec::new());
    for left in &lefts {
        let matches = Vec::from_iter(rights.iter().filter(|right| meet(left, right)));
        match (kind, matches.is_empty()) {
            (JoinKind::Left | JoinKind::Full | JoinKind::Anti, true) | (JoinKind::Semi, false) => {
                rows.push([Some(left.id), None]);
            }
            (JoinKind::Semi | JoinKind::Anti, _) => {}
            _ => rows.extend(matches.iter().map(|right| [Some(left.id), Some(right.id)])),
        }
    }
    if matches!(kind, JoinKind::Right | JoinKind::Full) {
        let unmatched = rights.iter().filter(|right| !lefts.iter().any(|left| meet(left, right)));
        rows.extend(unmatched.map(|right| [None, Some(right.id)]));
    }
    rows
}

fn have_one_key(left: &Event, right: &Event, nulls_meet: bool) -> bool {
    left.key == right.key && (nulls_meet || left.key.is_some())
}

fn join(kind: JoinKind, bounds: Bounds, nulls_meet: bool) -> JoinSpec {
    JoinSpec {
        rules: JoinRules { nulls_meet, ..JoinRules::new(kind, bounds, [true; 2]) },
        sides: [layout(), layout()],
        may_defer: false,
        may_put_off: false,
        condition: None,
        outputs: [LEFT, RIGHT].map(|side| SideColumn { side, column: ID }).into(),
    }
}

#[test]
fn every_kind_of_join_gives_the_models_rows() {
    use JoinKind::*;
    for (seed, mut random) in seeds() {
        let (events, lowest) = (events(&mut random, 2), random.i64(-8..5));
        let [lowest, highest] = [lowest, lowest + random.i64(0..8)].map(|bound| (random.u8(..4) > 0).then_some(bound));
        let is_at_rest = random.u8(..3) == 0;
        let [lowest, highest] = if is_at_rest { [None; 2] } else { [lowest, highest] };
        let nulls_meet = random.bool();
        let meet = |left: &Event, right: &Event| {
            let gap = right.time - left.time;
            let is_within = lowest.is_none_or(|low| gap >= low) && highest.is_none_or(|high| gap <= high);
            have_one_key(left, right, nulls_meet) && is_within
        };
        for kind in [Inner, Left, Right, Full, Semi, Anti] {
            let random = RefCell::new(random.fork());
            // A job may be resumed to follow its input, or the other way round.
            let new = |storage: &_| {
                let may_defer = is_at_rest && random.borrow_mut().u8(..5) > 0;
                Join::new(&JoinSpec { may_defer, ..join(kind, Bounds { lowest, highest }, nulls_meet) }.into(), storage)
            };
            check(seed, &events, 2, new, model(&events, kind, meet).into_iter().map(Row::from).collect());
        }
    }
}

#[test]
fn every_kind_of_lookup_gives_the_models_rows() {
    for (seed, mut random) in seeds() {
        let events = events(&mut random, 2);
        let [lefts, rights] = sides(&events);
        let (nulls_meet, has_low, has_high) = (random.bool(), random.bool(), random.bool());
        let overlap = Overlap { low: has_low.then_some([VALUE, VALUE]), high: has_high.then_some([VALUE, ID]) };
        // A null end is lowest here. It is the condition that turns such rows away.
        let meet = |left: &Event, right: &Event| {
            have_one_key(left, right, nulls_meet)
                && (!has_low || left.value.is_some() && right.value <= left.value)
                && (!has_high || left.value.is_some_and(|value| value <= right.id))
        };
        for kind in [JoinKind::Inner, JoinKind::Left, JoinKind::Semi, JoinKind::Anti] {
            let types = Vec::from_iter(layout().fields.into_iter().map(|field| field.ty));
            let spec = Arc::new(LookupSpec {
                nulls_meet,
                overlap: overlap.clone(),
                kind,
                keys: [vec![0], vec![0]],
                held_types: types.clone(),
                types,
                zone: layout().zone,
                condition: None,
                added: if kind.only_filters() { Vec::new() } else { vec![ID] },
                is_unique: false,
                name: "table".into(),
                source: None,
                table: Default::default(),
            });
            spec.install(batch_of(&rights).table.into()).unwrap();
            let row = |[left, right]: [Option<i64>; 2]| {
                [events[left.unwrap() as usize].row(), vec![right; spec.added.len()]].concat()
            };
            let expected = model(&events, kind, meet).into_iter().map(row).collect();
            check(seed, &lefts, 1, |_| FanOut::new(Lookup::new(&spec, true)), expected);
        }
    }
}

fn of_one_key(port: usize, ids: std::ops::Range<i64>) -> Data {
    Data::Rows(batch_of(&Vec::from_iter(ids.map(|id| Event { port, time: id, key: Some(1), value: None, id }))))
}

#[test]
fn a_key_that_matches_a_million_rows_gives_them_a_round_at_a_time() {
    let mut operator = Join::new(&join(JoinKind::Inner, Bounds::default(), false).into(), &roomy());
    output_of(|context| {
        (0..250).for_each(|batch| {
            operator.accept(Port(RIGHT), of_one_key(RIGHT, 4000 * batch..4000 * (batch + 1)), context).unwrap()
        });
        operator.accept(Port(LEFT), of_one_key(LEFT, 0..2), context).unwrap();
    });
    let mut rounds = Vec::new();
    while rounds.is_empty() || operator.has_backlog() {
        let output = output_of(|context| _ = operator.advance(&[Time::START; 2], Time::START, context).unwrap());
        rounds.push(output.iter().map(Data::len).sum::<usize>());
    }
    assert_eq!(rounds.iter().sum::<usize>(), 2_000_000);
    assert!(rounds.iter().all(|&rows| rows < 200_000), "{rounds:?}");
}

#[test]
fn rows_that_one_worker_saved_whole_still_meet_others_after_the_runs_of_another() {
    let spec = Arc::new(JoinSpec { may_defer: true, ..join(JoinKind::Inner, Bounds::default(), false) });
    let give = |operator: &mut Join, port, ids: std::ops::Range<i64>, watermark| {
        let events = Vec::from_iter(ids.map(|id| Event { port, time: 0, key: Some(id), value: None, id }));
        let output = output_of(|context| {
            operator.accept(Port(port), Data::Rows(batch_of(&events)), context).unwrap();
            while operator.advance(&[watermark; 2], Time::START, context).is_ok() && operator.has_backlog() {}
        });
        output.iter().map(Data::len).sum::<usize>()
    };
    let mut workers = [(); 2].map(|()| Join::new(&spec, &roomy()));
    give(&mut workers[0], LEFT, 0..100, Time::START);
    give(&mut workers[1], LEFT, 100..200, Time::START);
    workers[1].spill().unwrap();
    let mut resumed = Saved::of_workers(&mut workers).restore(Join::new(&spec, &storage_of(1)), 0, 1);
    assert_eq!(give(&mut resumed, RIGHT, 0..200, Time::END), 200);
}

#[test]
fn rows_are_dropped_as_the_watermark_passes() {
    let mut operator =
        Join::new(&join(JoinKind::Full, Bounds { lowest: Some(0), highest: Some(50) }, false).into(), &roomy());
    let mut sizes = Vec::new();
    for start in (0..100_000).step_by(1000) {
        output_of(|context| {
            for port in [LEFT, RIGHT] {
                let event = |id| Event { port, time: id, key: Some(id), value: None, id };
                let batch: Batch = batch_of(&Vec::from_iter((start..start + 1000).map(event)));
                operator.accept(Port(port), Data::Rows(batch), context).unwrap();
            }
            operator.advance(&[Time(start + 1000); 2], Time::START, context).unwrap();
        });
        sizes.push(operator.size());
    }
    let largest = |sizes: &[usize]| sizes.iter().copied().max().unwrap();
    assert!(largest(&sizes[50..]) <= 2 * largest(&sizes[..10]), "{sizes:?}");
}
