use std::cmp::Ordering;
use std::hash::{BuildHasher, RandomState};

use crate::{Column, ColumnParts, OwnedValue, Packed, Time, Value, Zone};

const EACH_KIND: [Value; 8] = [
    Value::Null,
    Value::Boolean(true),
    Value::Whole(-7),
    Value::Float(0.5),
    Value::Time(Time(9)),
    Value::Text("é"),
    Value::Bytes(&[0xff]),
    Value::Whole(1 << 100),
];

fn triples() -> impl Iterator<Item = [Value<'static>; 3]> {
    (0..512).map(|n| [n % 8, n / 8 % 8, n / 64].map(|kind| EACH_KIND[kind]))
}

#[test]
fn any_mix_of_kinds_crosses_the_boundary_unchanged() {
    for values in triples() {
        let crossed = Column::try_from(ColumnParts::from(Column::from_iter(values))).unwrap();
        assert_eq!(Vec::from_iter(crossed.iter()), values);
        assert_eq!(Vec::from_iter(crossed.take(&[2, 0]).iter()), [values[2], values[0]]);
    }
}

#[test]
fn truncated_column_takes_any_kind_next() {
    for (values, next) in triples().flat_map(|values| EACH_KIND.map(|next| (values, next))) {
        for kept in 0..=3 {
            let mut column = Column::from_iter(values);
            column.truncate(kept);
            column.append(&Column::from_iter([next]));
            column.push(values[0]);
            let crossed = Column::try_from(ColumnParts::from(column)).unwrap();
            assert_eq!(Vec::from_iter(crossed.iter()), [&values[..kept], &[next, values[0]]].concat());
        }
    }
}

#[test]
fn every_column_that_passes_the_check_can_be_read() {
    let kinds = (0..=8).flat_map(|a| (0..=8).flat_map(move |b| [vec![], vec![a], vec![a, b], vec![a, b, a]]));
    let mut passed = 0;
    for (kinds, words) in kinds.flat_map(|kinds| (0..4).map(move |words| (kinds.clone(), words))) {
        for ends in [vec![], vec![2], vec![1, 2], vec![0, 2], vec![2, 1], vec![0, 0, 2]] {
            let data = if ends.is_empty() { vec![] } else { "é".into() };
            let Ok(column) = Column::try_from(ColumnParts {
                kinds: kinds.clone(),
                words: vec![1; words],
                data,
                ends,
                nanos: Vec::new(),
            }) else {
                continue;
            };
            assert!(column.iter().filter_map(Value::as_text).all(|text| text.is_empty() || text == "é"));
            passed += 1;
        }
    }
    assert!(passed > 0);
}

#[test]
fn ends_must_cut_all_the_data() {
    assert!(Packed::from_parts(b"abc".into(), vec![1, 3]).is_ok());
    for ends in [vec![], vec![1, 2], vec![1, 4], vec![4, 3]] {
        assert!(Packed::from_parts(b"abc".into(), ends).is_err());
    }
}

#[test]
fn whole_numbers_and_floats_compare_exactly() {
    let large = 1 << 53;
    assert_eq!(Value::Whole(large + 1).compare(Value::Float(large as f64)), Ordering::Greater);
    assert_eq!(Value::Float(f64::NAN).compare(Value::Whole(i128::MAX)), Ordering::Greater);
}

#[test]
fn equal_values_hash_alike() {
    let hasher = RandomState::new();
    for (whole, float) in [(0, -0.0), (2, 2.0), (1 << 100, 2_f64.powi(100)), (i128::MIN, -(2_f64.powi(127)))] {
        let (whole, float) = (OwnedValue::Whole(whole), OwnedValue::Float(float));
        assert_eq!(whole, float);
        assert_eq!(hasher.hash_one(whole), hasher.hash_one(float));
    }
}

#[test]
fn only_finite_numbers_are_read() {
    assert_eq!(Value::parse_number("18446744073709551616"), Some(Value::Whole(1 << 64)));
    assert_eq!(["inf", "NaN", "1e999", "", "1,5"].map(Value::parse_number), [None; 5]);
}

#[test]
fn times_print_across_leap_days_and_the_whole_range() {
    for (time, text) in [
        (Time::EARLIEST, "0001-01-01T00:00:00Z"),
        (Time(-1), "1969-12-31T23:59:59.999Z"),
        (Time(951_782_400_000), "2000-02-29T00:00:00Z"),
        (Time(4_107_542_400_000), "2100-03-01T00:00:00Z"),
        (Time::LATEST, "9999-12-31T23:59:59.999Z"),
    ] {
        assert_eq!(Value::Time(time).to_string(), text);
    }
}

#[test]
fn offset_changes_at_its_own_instant() {
    let zone = Zone::new(vec![(Time::START, -12_600), (Time(0), 3600)]);
    assert_eq!(zone.local(Time(-1000)).to_string(), "1969-12-31T20:29:59-03:30");
    assert_eq!(zone.local(Time(0)).to_string(), "1970-01-01T01:00:00+01:00");
}

#[test]
fn bulk_loops_do_each_value_once_and_in_order() {
    for count in 0..40 {
        let values = Vec::from_iter(0..count);
        assert_eq!(crate::bulk::generate(count, |index| index), values);
        assert_eq!(crate::bulk::map(&values, usize::to_string), Vec::from_iter(values.iter().map(usize::to_string)));
        assert_eq!(
            crate::bulk::positions(&values, |value| value % 3 == 0),
            Vec::from_iter((0..count as u32).step_by(3))
        );
    }
}

#[test]
fn strings_are_arrays_only_if_each_has_that_length() {
    for count in 2..70u8 {
        let arrays = Vec::from_iter((0..count).map(|index| [index; 3]));
        assert_eq!(crate::Packed::of_arrays(arrays.clone()).arrays(), Some(&arrays[..]));
        for short in 0..count - 1 {
            let length = |index| 3 - usize::from(index == short) + usize::from(index == short + 1);
            assert_eq!(
                crate::Packed::from_iter((0..count).map(|index| vec![index; length(index)])).arrays::<3>(),
                None
            );
        }
    }
}

#[test]
fn spans_of_any_length_are_copied_exactly() {
    let source = Vec::from_iter(0..100);
    let spans = Vec::from_iter((0..=100).flat_map(|end| (0..=end).map(move |start| [start, end])));
    let expected = spans.iter().map(|&[start, end]| &source[start as usize..end as usize]);
    assert_eq!(crate::Packed::of_spans(&source, &spans), crate::Packed::from_iter(expected));
}

#[test]
fn a_byte_that_is_not_text_is_found_anywhere() {
    for place in 0..600 {
        let bytes = Vec::from_iter((0..600).map(|index| if index == place { 0xFF } else { b'a' }));
        assert_eq!(crate::Column::of_texts(crate::Packed::from_iter([bytes])), None, "{place}");
    }
}

#[test]
fn floats_print_as_rust_prints_them() {
    let powers = (-6..19).map(|power| 10_f64.powi(power)).flat_map(|ten| [ten.next_down(), ten, ten.next_up()]);
    let scattered = (1..20_000).map(|n| f64::from(n).powi(n % 7 - 2) / 7.0);
    let binary = (1..40).flat_map(|bits| (1..2000_u32).map(move |n| f64::from(n.pow(2) + 1) / 2_f64.powi(bits)));
    for float in
        powers.chain(scattered).chain(binary).chain([0.0, f64::MAX, f64::INFINITY]).flat_map(|float| [float, -float])
    {
        assert_eq!(Value::Float(float).to_string(), format!("{float:?}"));
    }
}

#[test]
fn gathered_values_are_those_at_the_indexes() {
    let values = Vec::from_iter((0..100).map(|index| index * 3));
    for gap in 0..100 {
        let indexes = Vec::from_iter((0..100).filter(|&index| index != gap).chain([gap; 20]));
        assert_eq!(crate::bulk::gather(&values, &indexes), Vec::from_iter(indexes.iter().map(|index| index * 3)));
    }
}

/// Each form of a column must hold the values of a plain list, through any steps.
#[test]
fn a_column_is_a_list_of_values_in_any_form() {
    let decimal = |units, scale| Value::from(crate::Decimal::new(units, scale));
    let families = [
        vec![Value::from(1), (-2).into(), Value::Null],
        vec![decimal(150, 2), decimal(-1, 2), Value::Null, decimal(7, 1), decimal(1 << 70, 2)],
        vec!["a".into(), "".into(), Value::Null, "é".into()],
        vec![crate::Time(5).into(), crate::PreciseTime { time: crate::Time(5), nanos: 9 }.into(), 0.5.into()],
    ];
    let mut state = 1u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    for _ in 0..3000 {
        let (mut column, mut list) = (Column::default(), Vec::<Value>::new());
        let usual = below(families.len());
        for _ in 0..8 {
            let family = &families[if below(4) == 0 { below(families.len()) } else { usual }];
            let family = &family[..1 + below(family.len())];
            let codes = Vec::from_iter((0..below(9)).map(|_| below(family.len())));
            let (values, entries) = (codes.iter().map(|&code| family[code]), Column::from_iter(family.iter().copied()));
            let step = below(6);
            match step {
                0 => values.clone().for_each(|value| column.push(value)),
                1 | 2 if entries.suits_dictionary() => {
                    column.append(&Column::of_codes(&entries.into(), codes.iter().map(|&code| code as i64).collect()))
                }
                1 | 2 => column.append(&values.clone().collect()),
                _ => {
                    let rows = Vec::from_iter((0..list.len()).map(|_| below(list.len()) as u32));
                    match step {
                        3 => {
                            (column, list) = (column.take(&rows), rows.iter().map(|&row| list[row as usize]).collect())
                        }
                        4 => column = crate::ColumnParts::from(column).try_into().unwrap(),
                        _ => {
                            list.truncate(codes.len());
                            column.truncate(codes.len());
                        }
                    }
                }
            }
            list.extend(values.filter(|_| step < 3));
            assert_eq!(format!("{:?}", Vec::from_iter(column.iter())), format!("{list:?}"));
            for kind in crate::Kind::ALL {
                assert_eq!(column.has(|own| own == kind), list.iter().any(|value| value.kind() == kind), "{list:?}");
            }
        }
    }
}
