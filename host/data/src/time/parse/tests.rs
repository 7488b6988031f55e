use super::*;

const TEN: i64 = 1_709_287_200_000;

fn parser(formats: &[&str], zone: &str) -> TimeParser {
    TimeParser::new(formats.iter().map(|format| format.parse().unwrap()).collect(), crate::time::zone(zone).unwrap())
        .advising(FormatAdvice::Key("--time-format '{}'".into()))
}

#[test]
fn common_spellings_read_alike_in_any_order() {
    let spellings = [
        ("2024-03-01T10:00:05Z", 5000),
        ("2024-03-01T10:00:07.25Z", 7250),
        ("2024-03-01T10:00:07.123999+00:00", 7123),
        ("2024-03-01T10:00:07+01:00", 7000 - 3_600_000),
        ("2024-03-01 10:00:05,250", 5250),
        ("2024-03-01 11:00:05 +0100", 5000),
        ("2024-03-01 10:00:05 UTC", 5000),
        ("2024/03/01 10:00", 0),
        ("2024-03-01", -36_000_000),
        ("1709287205", 5000),
        ("1709287205.0019", 5001),
        ("1.709287205e9", 5000),
        ("1709287205001999999", 5001),
    ];
    let mut parser = parser(&[], "UTC");
    for (text, millis) in spellings.iter().flat_map(|first| spellings.iter().flat_map(move |second| [first, second])) {
        assert_eq!(parser.read(Value::Text(text)), Ok(Time(TEN + millis)), "{text}");
    }
}

#[test]
fn finer_times_are_floored_before_1970_too() {
    assert_eq!(parser(&["unix-us"], "UTC").read(Value::Whole(-1)), Ok(Time(-1)));
    assert_eq!(parser(&["unix"], "UTC").read("-0.0001".into()), Ok(Time(-1)));
    assert_eq!(parser(&[], "UTC").read("1969-12-31T23:59:59.9999Z".into()), Ok(Time(-1)));
    assert_eq!(parser(&[], "UTC").read("9999-12-31T23:59:59.999Z".into()), Ok(Time::LATEST));
    assert!(parser(&["unix"], "UTC").read(Value::Whole(1 << 62)).unwrap_err().contains("9999"));
}

#[test]
fn an_unknown_spelling_gets_the_patterns_that_fit() {
    let error = |text| parser(&[], "UTC").read(Value::Text(text)).unwrap_err();
    assert!(error("01/02/2024").ends_with("fit --time-format '%d/%m/%Y' or --time-format '%m/%d/%Y'"));
    assert!(error("13.02.2024 10:00").ends_with("fit --time-format '%d.%m.%Y %H:%M'"));
    assert!(error("5").contains("--time-format unix-ms"));
}

#[test]
fn a_short_year_does_not_pass_for_a_full_one() {
    let error = parser(&["%d/%m/%Y"], "UTC").read("13/03/24".into()).unwrap_err();
    assert!(error.ends_with("fit --time-format '%d/%m/%y'"), "{error}");
    assert_eq!(parser(&["%d/%m/%Y"], "UTC").read("01/01/0001".into()), Ok(Time(-62_135_596_800_000)));
}

#[test]
fn a_pattern_that_ends_in_the_name_of_utc_ignores_the_zone() {
    for name in [" GMT", " UTC", "Z"] {
        let mut parser = parser(&[&format!("%d %b %Y %H:%M{name}")], "Asia/Tokyo");
        assert_eq!(parser.read((&format!("01 Mar 2024 10:00{name}")).into()), Ok(Time(TEN)), "{name}");
    }
}

#[test]
fn an_epoch_that_a_spreadsheet_rounded_is_bad() {
    for text in ["1.70929E+12", "1.70929e+09", "1.709287e+09"] {
        assert!(parser(&[], "UTC").read(text.into()).unwrap_err().contains("lost its last digits"));
    }
}

#[test]
fn a_repeated_local_time_is_the_earlier_and_a_skipped_one_is_bad() {
    let mut parser = parser(&["%d.%m.%Y %H:%M"], "Europe/Berlin");
    assert_eq!(parser.read("27.10.2024 02:30".into()), parser.read("2024-10-27T00:30:00Z".into()));
    assert_eq!(parser.repeated.as_deref(), Some("27.10.2024 02:30"));
    assert!(parser.read("31.03.2024 02:30".into()).unwrap_err().contains("skip"));
}

/// Each text's time in UTC, or the error.
fn read_all<const N: usize>(mut parser: TimeParser, texts: [&str; N]) -> [String; N] {
    texts.map(|text| parser.read(text.into()).map_or_else(|error| error, |time| Value::Time(time).to_string()))
}

#[test]
fn a_compact_hour_is_no_epoch() {
    // Far enough ahead that the clock does not matter.
    let [hour, epoch] = read_all(parser(&[], "UTC"), ["2099030122", "2099000000"]);
    assert!(hour.contains("fit --time-format '%Y%m%d%H' or --time-format unix"), "{hour}");
    assert_eq!(epoch, "2036-07-06T23:33:20Z");
    assert_eq!(read_all(parser(&["%Y%m%d%H"], "UTC"), ["2024030122"]), ["2024-03-01T22:00:00Z"]);
}

#[test]
fn the_hour_24_ends_its_day() {
    for (format, text) in [
        ("unix", "2024-02-24T24:00:00Z"),
        ("unix", "2024-02-24 24:00"),
        ("%d.%m.%y %H:%M", "24.02.24 24:00"),
        ("%Y%m%d%H", "2024022424"),
        ("%Y %m %d %H", "2024 2 24 24"),
    ] {
        assert_eq!(read_all(parser(&[format], "UTC"), [text]), ["2024-02-25T00:00:00Z"]);
    }
    let [midnight, later] = read_all(parser(&[], "UTC"), ["2024-12-31 24:00:00", "2024-12-31 24:00:01"]);
    assert_eq!(midnight, "2025-01-01T00:00:00Z");
    assert!(later.contains("is not a time"), "{later}");
}

#[test]
fn a_skipped_midnight_is_the_start_of_its_day() {
    let texts = ["2024-09-08", "2024-09-07 24:00", "2024-09-08 00:00:00", "2024-09-08 00:00:30"];
    let [starts @ .., later] = read_all(parser(&[], "America/Santiago"), texts);
    assert_eq!(starts, ["2024-09-08T04:00:00Z"; 3]);
    assert!(later.contains("skip"), "{later}");
    assert!(read_all(parser(&[], "Pacific/Apia"), ["2011-12-30"])[0].contains("skip"));
}

#[test]
fn an_abbreviation_is_read_in_the_jobs_zone_only() {
    let texts = ["2024-10-27 02:30:00 CEST", "2024-10-27 02:30:01 CET", "Sun Oct 27 02:30:02 CET 2024"];
    assert_eq!(
        read_all(parser(&["%a %b %d %T %Z %Y"], "Europe/Berlin"), texts),
        ["2024-10-27T00:30:00Z", "2024-10-27T01:30:01Z", "2024-10-27T01:30:02Z"]
    );
    let texts = ["2024-03-01 10:00:00 GMT", "2024-03-01 11:00:00 +0100 CET"];
    assert_eq!(read_all(parser(&[], "Asia/Tokyo"), texts), ["2024-03-01T10:00:00Z"; 2]);
    for (zone, text) in [("UTC", "2024-01-01 10:00 CET"), ("Europe/Berlin", "2024-07-01 10:00 CET")] {
        assert!(read_all(parser(&[], zone), [text])[0].contains("--tz"));
    }
    assert!(parser(&[], "UTC").read("2024-03-01 10:00:00 PM".into()).is_err());
}

#[test]
fn a_bare_year_needs_its_pattern() {
    assert!(read_all(parser(&[], "UTC"), ["2024"])[0].contains("fit --time-format '%Y'"));
    assert_eq!(parser(&["%Y"], "UTC").read(Value::Whole(1970)), Ok(Time(0)));
}

#[test]
fn a_stated_year_is_carried_across_new_year_and_the_leap_day() {
    let from = |year: &str| parser(&["%b %e %R"], "Europe/Berlin").starting_in(year.parse().ok());
    let texts = ["Dec 31 23:59", "Jan  1 00:01", "Dec 31 23:58", "Feb 28 24:00", "Feb 29 12:00"];
    assert_eq!(
        read_all(from("2023"), texts).map(|time| time.replace(":00Z", "")),
        ["2023-12-31T22:59", "2023-12-31T23:01", "2023-12-31T22:58", "2024-02-28T23:00", "2024-02-29T11:00"]
    );
    assert!(read_all(from("2023"), ["Feb 29 12:00"])[0].ends_with("--year"));
}

#[test]
fn a_weekday_must_suit_the_year() {
    let read = |year: &str| parser(&["%a %b %e"], "UTC").starting_in(year.parse().ok()).read("Fri Mar 1".into());
    assert_eq!(read("2024"), Ok(Time(TEN - 36_000_000)));
    assert!(read("2023").unwrap_err().ends_with("--year"));
}

#[test]
fn the_nanoseconds_past_the_millisecond_can_be_told() {
    for (formats, value, nanos) in [
        (&[][..], Value::Text("2024-03-01T10:00:59.500900Z"), 900_000),
        (&[], Value::Text(" 2024-03-01 10:00:59,123456789 +0100"), 456_789),
        (&[], Value::Text("2024-03-01T10:00:59Z"), 0),
        (&[], Value::Text("20240301T100059.0001Z"), 100_000),
        (&[], Value::Text("1709287205.0019"), 900_000),
        (&[], Value::Float(1_709_287_205.000_25), 250_000),
        (&[], Value::Text("1709287205001.5"), 500_000),
        (&[], Value::Whole(1_709_287_205_001_002), 2000),
        (&[], Value::Whole(1_709_287_205_001_999_999), 999_999),
        (&[], Value::Text("soon"), 0),
        (&["unix-us"], Value::Whole(-1), 999_000),
        (&["unix"], Value::Text("-0.0001"), 900_000),
        (&["%m%d %T%.f"], Value::Text("0301 10:00:05.120034"), 34_000),
    ] {
        assert_eq!(parser(formats, "UTC").nanos_past_millisecond(value), nanos, "{value}");
    }
}
