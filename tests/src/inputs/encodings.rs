use super::{FARES, FARES_JOB, assert_reads_as_fares, gzip, results_of, run_on};

fn utf_16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

fn latin(text: &str) -> Vec<u8> {
    text.chars().map(|letter| u8::try_from(letter).unwrap()).collect()
}

#[test]
fn a_byte_order_mark_names_the_encoding() {
    let marked = format!("\u{feff}{FARES}");
    assert_reads_as_fares("a.csv", utf_16(&marked, u16::to_le_bytes), "");
    assert_reads_as_fares("a.csv.gz", gzip(utf_16(&marked, u16::to_be_bytes)), "");
    assert_reads_as_fares("a.csv", marked, "--encoding windows-1252");
}

#[test]
fn another_encoding_must_be_named() {
    run_on("a.csv", latin(FARES), FARES_JOB).exits(1).says(&["line 2", "--encoding"]);
    assert_reads_as_fares("a.csv", latin(FARES), "--encoding latin-1");
    run_on("a.csv", utf_16(FARES, u16::to_le_bytes), FARES_JOB).exits(2).says(&["--encoding"]);
    assert_reads_as_fares("a.csv", utf_16(FARES, u16::to_le_bytes), "--encoding utf-16le");
    run_on("a.jsonl", latin("{\"k\":\"ö\"}"), "--key k").exits(1).says(&["--encoding"]);
    run_on("a.csv", FARES, "--encoding runic").exits(2).says(&["`runic`", "windows-1252"]);
}

#[test]
fn letters_survive_the_ends_of_buffers() {
    let text = [b"k\n".as_slice(), &b"\x93\x8c\x8b\x9e\n".repeat(100_000)].concat();
    assert_eq!(results_of("a.csv", text, "--encoding shift_jis --key k --agg count"), ["東京,100000"]);
}

#[test]
fn bytes_that_the_named_encoding_lacks_make_a_bad_record() {
    let flags = "--encoding shift_jis --key k --agg count";
    run_on("a.csv", b"k\na\n\xff\nb\n", flags).exits(1).says(&["line 3", "--encoding"]);
    run_on("a.csv", b"k\na\nb\x93", flags).exits(1).says(&["line 3"]);
}
