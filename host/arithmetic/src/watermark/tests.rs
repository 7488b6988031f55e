use super::*;

const LIVE: Rules = Rules {
    correct_for: None,
    lag: Some(Duration(10)),
    learns_lag: false,
    gives_versions: false,
    live: true,
    is_idle_stated: true,
    idle: Some(Duration(1000)),
    max_lull: None,
    wall_clock_lag: None,
    max_ahead: Duration::HOUR,
};

fn splits(count: u32, rules: Rules) -> Watermarks {
    let read = ReadRules { is_open_ended: false, may_idle: true, meets: vec![0] };
    let mut marks = Watermarks::new([(read, Time::START)]);
    (0..count).for_each(|id| marks.add(SplitId(id), 0, rules, SplitMarks::default()));
    marks
}

fn two_steps(meet: bool, may_idle: bool) -> Watermarks {
    let meets = |read| if meet { vec![0, 1] } else { vec![read] };
    Watermarks::new([0, 1].map(|read| (ReadRules { is_open_ended: true, may_idle, meets: meets(read) }, Time::START)))
}

/// Returns the late times.
fn feed(marks: &mut Watermarks, split: u32, times: &[i64]) -> Vec<i64> {
    let times: Vec<Time> = times.iter().copied().map(Time).collect();
    marks.wake(SplitId(split));
    let test = marks.admit(SplitId(split), &times, *times.iter().max().unwrap());
    test.late_rows(&times).iter().map(|&(row, _)| times[row as usize].0).collect()
}

fn at(marks: &mut Watermarks, now: i64) -> i64 {
    marks.tick(Time(now), |_| false);
    marks.announce(0).0
}

#[test]
fn an_event_is_late_only_below_its_own_splits_watermark() {
    let mut marks = splits(2, LIVE);
    assert_eq!(feed(&mut marks, 0, &[100, 90, 89]), [89]);
    assert_eq!(feed(&mut marks, 1, &[20]), [0; 0]);
    assert_eq!(at(&mut marks, 0), 10);
    marks.finish(SplitId(1));
    assert_eq!(at(&mut marks, 0), 90);
    marks.finish(SplitId(0));
    assert_eq!(marks.announce(0), Time::END);
}

#[test]
fn an_idle_split_is_set_aside_and_wakes_behind_the_job() {
    let mut marks = splits(2, LIVE);
    feed(&mut marks, 0, &[500]);
    feed(&mut marks, 1, &[20]);
    marks.quiet(SplitId(1), Time(0));
    assert_eq!((at(&mut marks, 999), at(&mut marks, 1000)), (10, 490));
    assert_eq!(feed(&mut marks, 1, &[489, 490]), [489]);
    feed(&mut marks, 0, &[900]);
    assert_eq!(at(&mut marks, 5000), 490);
}

#[test]
fn an_idle_split_that_never_had_an_event_holds_nothing_back() {
    let mut marks = splits(2, LIVE);
    feed(&mut marks, 0, &[500]);
    marks.quiet(SplitId(0), Time(0));
    marks.quiet(SplitId(1), Time(0));
    assert_eq!((at(&mut marks, 999), at(&mut marks, 1000)), (Time::START.0, 490));
}

#[test]
fn with_every_split_idle_the_watermark_holds() {
    let mut marks = splits(1, LIVE);
    feed(&mut marks, 0, &[500]);
    marks.quiet(SplitId(0), Time(0));
    assert_eq!(at(&mut marks, 9000), 490);
    assert!(marks.is_idle(SplitId(0)));
    marks.hear_of_elsewhere(0, Some(Slowest { is_idle: false, watermark: Time(700), has_lag: true }));
    assert_eq!(at(&mut marks, 9000), 700);
}

#[test]
fn after_a_lull_the_watermark_keeps_pace_with_the_clock() {
    let mut marks = splits(1, Rules { max_lull: Some(Duration(300)), ..LIVE });
    feed(&mut marks, 0, &[50]);
    marks.quiet(SplitId(0), Time(7000));
    assert_eq!([7300, 7350, 9300].map(|now| at(&mut marks, now)), [40, 90, 2040]);
    assert_eq!(feed(&mut marks, 0, &[2039, 2040]), [2039]);
    assert_eq!(at(&mut marks, 9900), 2040);
}

#[test]
fn a_node_with_no_split_follows_one_that_the_clock_moves_on_another() {
    let (mut reader, mut other) = (splits(1, Rules { max_lull: Some(Duration(300)), ..LIVE }), two_steps(false, true));
    feed(&mut reader, 0, &[50]);
    reader.quiet(SplitId(0), Time(7000));
    for (now, watermark) in [(7350, 90), (9300, 2040), (9400, 2140)] {
        assert_eq!(at(&mut reader, now), watermark);
        other.hear_of_elsewhere(0, reader.slowest_here(0));
        assert_eq!(at(&mut other, now), watermark);
    }
    assert!(reader.is_idle(SplitId(0)));
}

#[test]
fn splits_that_come_and_go_between_announcements_move_the_watermark() {
    for learns_lag in [false, true] {
        let (mut marks, rules) = (two_steps(false, true), Rules { lag: Some(Duration::SECOND), learns_lag, ..LIVE });
        (0..2).for_each(|id| marks.add(SplitId(id), 0, rules, SplitMarks::default()));
        feed(&mut marks, 1, &[9000]);
        marks.finish(SplitId(1));
        assert_eq!(marks.announce(0), Time::START);
        feed(&mut marks, 0, &[5000]);
        marks.finish(SplitId(0));
        assert_eq!(marks.announce(0), Time(8000));

        // One that another node reads is done here from the start.
        marks.add(SplitId(2), 0, rules, SplitMarks { watermark: Time(20_000), ..SplitMarks::default() });
        marks.finish(SplitId(2));
        assert_eq!(marks.announce(0), Time(8000));
    }
}

#[test]
fn a_wall_clock_lag_needs_no_events_and_spares_input_at_rest() {
    let rules = Rules { wall_clock_lag: Some(Duration(100)), ..LIVE };
    assert_eq!(at(&mut splits(1, rules), 7000), 6900);
    assert_eq!(at(&mut splits(1, Rules { live: false, ..rules }), 7000), i64::MIN);
}

#[test]
fn no_split_waits_for_another_branch_or_for_one_without_a_lag() {
    for (meet, lag, is_held) in [(true, LIVE.lag, true), (false, LIVE.lag, false), (true, None, false)] {
        let mut marks = two_steps(meet, true);
        marks.add(SplitId(0), 0, Rules { live: false, ..LIVE }, SplitMarks::default());
        marks.add(SplitId(1), 1, Rules { lag, ..LIVE }, SplitMarks::default());
        marks.admit(SplitId(0), &vec![Time(900); 2 * MOST_AHEAD], Time(900));
        assert_eq!(marks.is_held(SplitId(0), Allowance::Own), is_held);
    }
}

#[test]
fn a_split_far_ahead_waits_for_the_slowest_which_never_waits() {
    let mut marks = splits(2, Rules { live: false, ..LIVE });
    marks.admit(SplitId(0), &vec![Time(100); 2 * MOST_AHEAD], Time(100));
    marks.admit(SplitId(1), &vec![Time(900); 2 * MOST_AHEAD], Time(900));
    assert_eq!([0, 1].map(|split| marks.is_held(SplitId(split), Allowance::Own)), [false, true]);
    marks.admit(SplitId(0), &[Time(900)], Time(900));
    assert!(!marks.is_held(SplitId(1), Allowance::Own));
}

#[test]
fn an_empty_step_follows_only_a_step_that_it_meets_and_only_if_it_may_idle() {
    for (meet, may_idle, expected) in [(true, true, Time(490)), (false, true, Time::START), (true, false, Time::START)]
    {
        let mut marks = two_steps(meet, may_idle);
        marks.add(SplitId(0), 0, LIVE, SplitMarks::default());
        feed(&mut marks, 0, &[500]);
        assert_eq!(marks.announce(1), expected);
    }
}

#[test]
fn a_split_that_may_not_idle_holds_the_watermark_for_good() {
    let mut marks = splits(2, Rules { idle: None, ..LIVE });
    feed(&mut marks, 0, &[500]);
    feed(&mut marks, 1, &[20]);
    marks.quiet(SplitId(1), Time(0));
    assert_eq!(at(&mut marks, 1_000_000_000), 10);
}

#[test]
fn a_split_that_was_set_aside_by_default_is_late_only_by_its_own_lag() {
    let mut marks = splits(2, Rules { is_idle_stated: false, ..LIVE });
    feed(&mut marks, 0, &[500]);
    feed(&mut marks, 1, &[20]);
    marks.quiet(SplitId(1), Time(0));
    assert_eq!(at(&mut marks, 1000), 490);
    assert_eq!(feed(&mut marks, 1, &[9, 10, 300]), [9]);
}

#[test]
fn a_learned_lag_makes_no_event_late_and_promises_nothing_near_until_the_backlog_is_read() {
    let mut marks = splits(1, Rules { learns_lag: true, ..LIVE });
    assert_eq!(feed(&mut marks, 0, &[10_000]), [0; 0]);
    assert!(at(&mut marks, 0) < 0);
    assert_eq!(feed(&mut marks, 0, &[7000, 20_000]), [0; 0]);
    marks.quiet(SplitId(0), Time(0));
    assert_eq!(at(&mut marks, 1), 14_000);
    assert_eq!(feed(&mut marks, 0, &[100]), [0; 0]);
}
