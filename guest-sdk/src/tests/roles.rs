use crate::extractor::extract;
use crate::formatter::Writer;
use crate::{
    Events, Extractor, Field, Formatter, Input, Key, Keyed, KeyedProcessor, NoOptions, Opened, Output, Packed, Plan,
    Processor, Record, Records, Request, Result, Row, Rows, Table, Time, Value, Zone, testing,
};

/// Each letter of a record is an event; `_` is one that lacks the field, and `!` an error.
struct Letters;

impl Extractor for Letters {
    type Options = NoOptions;

    fn open(_: NoOptions, _: &Request) -> Result<Opened<Self>> {
        Ok(Opened::new(Self, [Field::text("letter")]))
    }

    fn extract(&mut self, record: Record, events: &mut Events) -> Result<()> {
        for letter in record.text()?.matches(|_| true) {
            match letter {
                "!" => return Err("bad".into()),
                "_" => events.begin().absent(),
                _ => events.push([letter.into()]),
            }
        }
        Ok(())
    }
}

#[test]
fn each_event_is_traced_to_its_record() {
    let choices = ["", "a", "bc", "!", "d!", "ef!"];
    for records in (0..6 * 6 * 6).map(|n| [n % 6, n / 6 % 6, n / 36].map(|choice| choices[choice])) {
        let events = extract(&mut Letters, 1, &Packed::from_iter(records));
        let origins = if events.origins.is_empty() { Vec::from_iter(0..events.rows) } else { events.origins };
        let good = (0..).zip(records).filter(|(_, record)| !record.ends_with('!'));
        let expected = good.flat_map(|(index, record)| record.matches(|_| true).map(move |text| (index, text.into())));
        assert!(origins.into_iter().zip(events.columns[0].iter()).eq(expected), "{records:?}");
        assert_eq!(events.problems.len(), records.iter().filter(|record| record.ends_with('!')).count());
    }
}

#[test]
fn bad_record_has_no_say_in_which_fields_are_absent() {
    for (records, is_absent) in [(["a", "_!"], false), (["_!", "a"], false), (["a!", "_"], true), (["_", "a"], false)] {
        let events = extract(&mut Letters, 1, &Packed::from_iter(records));
        assert_eq!(events.absences[0] >= events.rows, is_absent, "{records:?}");
    }
}

#[test]
fn letter_split_between_two_records_is_not_text() {
    assert_eq!(extract(&mut Letters, 1, &Packed::from_iter("é".as_bytes().chunks(1))).problems.len(), 2);
}

#[test]
fn typed_record_comes_back_whole_or_not_at_all() {
    struct Pairs;
    impl Extractor for Pairs {
        type Options = NoOptions;

        fn open(_: NoOptions, _: &Request) -> Result<Opened<Self>> {
            Ok(Opened::new(Self, [Field::text("name"), Field::number("n")]))
        }

        fn extract(&mut self, record: Record, events: &mut Events) -> Result<()> {
            let (name, n): (String, u8) = record.decode()?;
            events.push([(&name).into(), n.into()]);
            Ok(())
        }
    }
    let mut records = Records::default();
    records.encode(&("rye", 7_u8)).unwrap();
    let record = records.packed.get(0);
    assert_eq!(testing::extract::<Pairs>(NoOptions {}, [record]).unwrap(), [["rye", "7"]]);
    for damaged in [&record[1..], &[record, &[0]].concat(), &[0xff; 12]] {
        assert!(testing::extract::<Pairs>(NoOptions {}, [damaged]).is_err());
    }
}

/// Emits each key's count of rows 10 ms after its last one.
struct Bursts;

impl KeyedProcessor for Bursts {
    type Options = NoOptions;
    type State = u32;

    fn plan(_: &NoOptions) -> Result<Plan> {
        Ok(Plan::reads([]).emits([Field::text("key"), Field::number("rows")]))
    }

    fn open(_: NoOptions, _: &[Field]) -> Result<Self> {
        Ok(Self)
    }

    fn process(&mut self, row: Row, key: &mut Key<u32>, _: &mut Rows) -> Result<()> {
        key.state += 1;
        key.wake_at(row.time().plus(10));
        Ok(())
    }

    fn wake(&mut self, time: Time, _: Time, key: &mut Key<u32>, rows: &mut Rows) -> Result<()> {
        rows.push(time, key.values().chain([key.state.into()]));
        key.forget();
        Ok(())
    }
}

/// Takes each row's time, key and group.
fn bursts(rows: &[(i64, Value, u64)]) -> Keyed<Bursts> {
    let mut keyed = Keyed::open(NoOptions {}, &[Field::text("key").key()]).unwrap();
    let table = testing::table(rows.iter().map(|&(time, key, _)| (Time(time), [key])));
    let input = Input { table, zone: Zone::UTC, groups: rows.iter().map(|row| row.2).collect(), ..Input::default() };
    keyed.process_table(&input, &mut Rows::new(&Bursts::plan(&NoOptions {}).unwrap())).unwrap();
    keyed
}

fn advance(keyed: &mut Keyed<Bursts>, watermark: Time) -> Vec<String> {
    let mut rows = Rows::new(&Bursts::plan(&NoOptions {}).unwrap());
    keyed.advance(watermark, &mut rows).unwrap();
    rows.table.rows().map(|row| format!("{} {}={}", row.time().0, row.get(0), row.get(1))).collect()
}

#[test]
fn timer_runs_once_the_watermark_has_passed_it() {
    let mut keyed = bursts(&[(0, "a".into(), 0), (1, "b".into(), 0), (5, "a".into(), 0)]);
    assert_eq!(advance(&mut keyed, Time(15)), ["11 b=1"]);
    assert_eq!(advance(&mut keyed, Time(16)), ["15 a=2"]);
    assert_eq!(keyed.save().unwrap(), []);
}

#[test]
fn keys_group_as_the_hosts_do() {
    let mut keyed = bursts(&[Value::Null, "".into(), 2.into(), 2.0.into()].map(|key| (0, key, 0)));
    assert_eq!(advance(&mut keyed, Time::END), ["10 =2", "10 2=2"]);
}

#[test]
fn saved_groups_can_go_to_different_instances() {
    let saved = bursts(&[(0, "a".into(), 3), (1, "b".into(), 8), (2, "a".into(), 3)]).save().unwrap();
    let resumed = saved.iter().map(|piece| {
        let mut keyed = bursts(&[]);
        keyed.restore(piece.group, &piece.data).unwrap();
        (piece.group, piece.timer, advance(&mut keyed, Time::END).concat())
    });
    assert_eq!(Vec::from_iter(resumed), [(8, Some(Time(11)), "11 b=1".into()), (3, Some(Time(12)), "12 a=2".into())]);
}

#[test]
fn only_the_groups_that_have_changed_are_saved_and_each_of_those_whole() {
    let mut keyed = bursts(&[(0, "a".into(), 1), (5, "b".into(), 2), (9, "c".into(), 2), (20, "d".into(), 3)]);
    let mut timers_saved_after = |watermark| {
        advance(&mut keyed, Time(watermark));
        let pieces = keyed.save().unwrap();
        assert_eq!(keyed.save().unwrap(), []);
        Vec::from_iter(pieces.iter().map(|piece| (piece.group, piece.timer.map(|time| time.0), piece.data.is_empty())))
    };
    assert_eq!(timers_saved_after(0).len(), 3);
    assert_eq!(timers_saved_after(1), []);
    assert_eq!(timers_saved_after(16), [(2, Some(19), false), (1, None, true)]);
}

#[test]
fn failed_row_takes_back_its_output() {
    let (table, mut rows) = (testing::table([(Time(0), []); 2]), Rows::new(&Plan::reads([]).adds([Field::text("t")])));
    for (row, outcome) in table.rows().zip([Err("bad".into()), Ok(())]) {
        rows.attempt(row, |rows| {
            rows.extend(row, ["x".into()]);
            outcome
        });
    }
    assert_eq!((rows.origins, rows.table.columns[0].len(), rows.problems[0].index), (vec![1], 1, 0));
}

struct Brackets;

impl Formatter for Brackets {
    type Options = NoOptions;

    fn open(_: NoOptions, _: &[Field]) -> Result<Self> {
        Ok(Self)
    }

    fn header(&mut self, output: &mut Output) -> Result<()> {
        output.push("[");
        Ok(())
    }

    fn row(&mut self, row: Row, output: &mut Output) -> Result<()> {
        output.value(row.get(0));
        Ok(())
    }

    fn footer(&mut self, output: &mut Output) -> Result<()> {
        output.push("]");
        Ok(())
    }
}

#[test]
fn header_is_written_once_and_belongs_to_no_row() {
    let table = testing::table([(Time(0), [1.into()]), (Time(0), [22.into()])]);
    let mut writer = Writer { formatter: Brackets, has_header: false };
    let [first, second] = [(); 2].map(|()| writer.write(&table, Zone::UTC).unwrap());
    assert_eq!((first.data, first.start, first.ends), (b"[122".into(), 1, vec![2, 4]));
    assert_eq!(second.data, b"122");
    assert_eq!(testing::format::<Brackets>(NoOptions {}, &[], &Table::new(1)).unwrap(), "[]");
}
