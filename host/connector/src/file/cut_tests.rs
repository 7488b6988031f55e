use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use super::*;

fn records(framing: Framing, input: &[u8], boundary: usize) -> Result<Vec<(Vec<u8>, u64)>> {
    records_with(framing, &FramingDetails::default(), input, boundary)
}

/// The records and their lines, with the input arriving in two pieces that meet at `boundary`.
fn records_with(
    framing: Framing,
    details: &FramingDetails,
    input: &[u8],
    boundary: usize,
) -> Result<Vec<(Vec<u8>, u64)>> {
    let mut cutter = Cutter::new(framing, details, true, Between::Records);
    let (mut found, mut start, mut line) = (Vec::new(), 0, 1);
    for (end, at_end) in [(boundary, false), (input.len(), false), (input.len(), true)] {
        // With no boundary, it is all cut the slow way, for the others to be compared with.
        if boundary > 0 {
            let (plain, length) = cutter.plain_lines(&input[start..end], 1 + boundary % 50);
            found.extend(plain.iter().map(<[u8]>::to_vec).zip(line..));
            (start, line) = (start + length, line + plain.len() as u64);
        }
        while let Some(cut) = cutter.cut(&input[start..end], at_end)? {
            found.extend(cut.record.map(|record| (input[start..][record].to_vec(), line)));
            (start, line) = (start + cut.length, line + cut.line_breaks);
            // A checkpoint keeps no more than this of a cutter.
            cutter = Cutter::new(framing, details, true, cutter.between);
        }
    }
    Ok(found)
}

fn at_every_boundary(framing: Framing, input: &[u8]) -> Vec<Vec<u8>> {
    at_every_boundary_with(framing, &FramingDetails::default(), input)
}

fn at_every_boundary_with(framing: Framing, details: &FramingDetails, input: &[u8]) -> Vec<Vec<u8>> {
    let whole = records_with(framing, details, input, 0).unwrap();
    for boundary in 0..=input.len() {
        assert_eq!(records_with(framing, details, input, boundary).unwrap(), whole, "at {boundary}");
    }
    whole.into_iter().map(|(record, _)| record).collect()
}

#[test]
fn plain_lines_end_where_a_line_needs_thought() {
    for odd in ["\n", " \n", "a\r\n", "\0\0a\n", "a,\"b\nc\"\n", "é\n"] {
        for (framing, before) in
            [Framing::Lines, CSV].into_iter().flat_map(|framing| (0..20).map(move |n| (framing, n)))
        {
            let input = format!("{}{odd}{}", "1,2,three\n".repeat(before), "4,5\n".repeat(40));
            assert!(at_every_boundary(framing, input.as_bytes()).len() >= before + 40);
        }
    }
}

#[test]
fn plain_lines_may_have_quotes_and_carriage_returns() {
    let cells =
        ["a", "", "\"b,c\"", "\"d\"\"e\"", "\"\"", "long-enough-to-move-on", "f\"g", " \"h\"", "\"i\nj\"", "k\r"];
    for seed in 0..150 {
        let mut random = fastrand::Rng::with_seed(seed);
        let is_plain = seed % 3 == 0;
        let mut line = |_| {
            let choices = if is_plain || random.u8(..12) > 0 { 6 } else { cells.len() };
            let [one, other] = [(); 2].map(|()| cells[random.usize(..choices)]);
            format!("{one},{other}{}", if random.bool() { "\r\n" } else { "\n" })
        };
        let input = String::from_iter((0..25).map(&mut line));
        for framing in [Framing::Lines, CSV] {
            at_every_boundary(framing, input.as_bytes());
            let mut cutter = Cutter::new(framing, &FramingDetails::default(), true, Between::Records);
            let (_, length) = cutter.plain_lines(input.as_bytes(), 99);
            assert!(!is_plain || length + 128 > input.len(), "{input}");
        }
    }
}

const CSV: Framing = Framing::QuotedLines { delimiter: b',', quote: b'"' };

fn wrapped(path: &str) -> FramingDetails {
    FramingDetails { records_path: Some(path.into()), ..FramingDetails::default() }
}

fn csv_rows(bytes: &[u8]) -> Vec<csv::ByteRecord> {
    csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .from_reader(bytes)
        .byte_records()
        .map(Result::unwrap)
        .collect()
}

fn json() -> impl Strategy<Value = Value> {
    let text = || r#"[a\\"\[\]{},\n é]{0,6}"#;
    prop_oneof![text().prop_map(Value::from), any::<i16>().prop_map(Value::from), Just(Value::Null)].prop_recursive(
        3,
        12,
        3,
        move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec((text(), inner), 0..3).prop_map(Value::from_iter),
            ]
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn quoted_lines_are_the_csv_crates_rows(text in r#"[a,"\r\n]{0,40}"#) {
        // The crate takes the end of input for a closing quote, and the cutter refuses it.
        prop_assume!(records(CSV, text.as_bytes(), 0).is_ok());
        let rows: Vec<_> = at_every_boundary(CSV, text.as_bytes()).iter().map(|record| csv_rows(record)).collect();
        prop_assert!(rows.iter().all(|rows| rows.len() == 1));
        prop_assert_eq!(rows.concat(), csv_rows(text.as_bytes()));
    }

    #[test]
    fn lines_are_those_of_the_standard_library(text in "([aé ]{0,4}(\n|\r\n)){0,8}a?") {
        let expected: Vec<&[u8]> = text.lines().filter(|line| !line.trim().is_empty()).map(str::as_bytes).collect();
        prop_assert_eq!(at_every_boundary(Framing::Lines, text.as_bytes()), expected);
    }

    #[test]
    fn json_values_are_serde_jsons(values in prop::collection::vec(json(), 0..4), layout in 0..3) {
        let objects: Vec<Value> = values.iter().map(|value| serde_json::json!({ "v": value })).collect();
        let (text, expected) = match layout {
            0 => (serde_json::to_string(&values).unwrap(), values),
            1 => (serde_json::to_string_pretty(&values).unwrap(), values),
            _ => (objects.iter().map(|object| format!("{object:#}")).collect(), objects),
        };
        let found = at_every_boundary(Framing::JsonValues, text.as_bytes());
        prop_assert_eq!(found.iter().map(|record| serde_json::from_slice::<Value>(record).unwrap()).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn wrapped_records_are_the_elements_at_the_path(values in prop::collection::vec(json(), 0..4), other in json()) {
        let nested = serde_json::json!({ "b": [0], "x": other, "a": { "y": "b", "z": { "b": [0] }, "b": values }, "y": other });
        let dotted = serde_json::json!({ "a": other, "a.b": values, "a.b.c": [0] });
        for text in [format!("{nested:#}\n{dotted}"), format!("[{dotted},{nested}]")] {
            let found = at_every_boundary_with(Framing::JsonValues, &wrapped("a.b"), text.as_bytes());
            let found = Vec::from_iter(found.iter().map(|record| serde_json::from_slice::<Value>(record).unwrap()));
            prop_assert_eq!(found, [values.clone(), values.clone()].concat());
        }
    }

    #[test]
    fn lengths_cut_records(expected in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..200), 0..3), kind in 0..6usize) {
        use LengthPrefix::*;
        let prefix = [U8, U16Be, U16Le, U32Be, U32Le, Varint][kind];
        let encode = |size: u8| match prefix {
            U16Be => vec![0, size],
            U16Le => vec![size, 0],
            U32Be => vec![0, 0, 0, size],
            U32Le => vec![size, 0, 0, 0],
            Varint if size >= 128 => vec![size, 1],
            U8 | Varint => vec![size],
        };
        let input: Vec<u8> = expected.iter().flat_map(|record| [encode(record.len() as u8), record.clone()].concat()).collect();
        prop_assert_eq!(at_every_boundary(Framing::LengthPrefixed(prefix), &input), expected);
    }
}

#[test]
fn a_record_knows_its_line() {
    let lines = |framing, text: &str| {
        records(framing, text.as_bytes(), 0).unwrap().iter().map(|&(_, line)| line).collect::<Vec<_>>()
    };
    assert_eq!(lines(CSV, "a\r\n\r\n1, \"b\r\nc\"\rd"), [1, 3, 5]);
    assert_eq!(lines(Framing::JsonValues, "[\n{\n},\n\n{}]"), [2, 5]);
}

#[test]
fn an_input_cut_short_is_refused() {
    for (framing, text) in [
        (CSV, "a,\"b"),
        (Framing::JsonValues, "[{},{}"),
        (Framing::JsonValues, "{\"a\":"),
        (Framing::FixedSize(2), "abc"),
    ] {
        assert!(records(framing, text.as_bytes(), 0).is_err(), "{text}");
    }
}

#[test]
fn a_wrapper_without_its_array_or_its_end_is_refused() {
    for text in [r#"{"b":[]}"#, r#"{"a":{}}"#, r#"{"a":"x"}"#, r#"{"a":[]}{}"#, r#"{"a":[1]"#, r#"{"a":[1"#, "1", "]"] {
        assert!(records_with(Framing::JsonValues, &wrapped("a"), text.as_bytes(), 0).is_err(), "{text}");
    }
    assert!(at_every_boundary_with(Framing::JsonValues, &wrapped("a"), br#"{"a":null} {"a":[]} []"#).is_empty());
}

#[test]
fn escaped_quotes_and_those_in_comments_open_and_close_nothing() {
    let details = FramingDetails { escape: Some(b'\\'), comment: Some("//".into()), records_path: None };
    let rows = [r#""5\"",a"#, r#"//,"\"#, r#""a\\",b"#, "a\\\nb", r#"a\,"b"#, "\"\\\"\n//\""];
    assert_eq!(at_every_boundary_with(CSV, &details, rows.join("\r\n").as_bytes()), rows.map(str::as_bytes));
}

#[test]
fn a_hole_is_no_part_of_the_record_after_it() {
    for framing in [Framing::Lines, CSV, Framing::JsonValues] {
        assert_eq!(at_every_boundary(framing, b"\0\0\x001\n\0\x002\n\0"), [b"1", b"2"]);
    }
    let mut binary = Cutter::new(Framing::Lines, &FramingDetails::default(), false, Between::Records);
    assert_eq!(binary.cut(b"\0a\n", true).unwrap().unwrap().record, Some(0..2));
}
