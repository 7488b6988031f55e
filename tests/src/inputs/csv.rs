use super::{FARES, assert_reads_as_fares, results_of, run_on};
use crate::support::Folder;

#[test]
fn the_delimiter_is_found() {
    for delimiter in [";", "\t", "|", ", ", " | "] {
        assert_reads_as_fares("a.csv", FARES.replace(',', delimiter), "");
    }
    assert_reads_as_fares("a.TSV", FARES.replace(',', "\t"), "");
    assert_reads_as_fares("a.csv", FARES.replace(',', "^"), "--set csv.delimiter=^");
}

#[test]
fn a_decimal_comma_is_read_where_commas_do_not_part_cells() {
    for delimiter in [";", "\t", "|"] {
        assert_reads_as_fares("a.csv", FARES.replace(',', delimiter).replace('.', ","), "");
    }
    let quoted = FARES.replace("2.5", "\"2,5\"");
    run_on("a.csv", &quoted, "--agg sum:fare").exits(1).says(&["line 2", "`2,5`", "csv.decimal=comma"]);
    assert_reads_as_fares("a.csv", quoted, "--set csv.decimal=comma");
}

#[test]
fn any_line_end_will_do() {
    for text in [FARES.replace('\n', "\r\n"), FARES.replace('\n', "\r"), FARES.trim_end().into()] {
        assert_reads_as_fares("a.csv", format!("\u{feff}{text}"), "");
    }
}

#[test]
fn titles_blank_rows_and_the_case_of_the_header_do_not_matter() {
    let body = FARES.replace("at,city,fare", " At ,\"CITY\",Fare").replace("4\n", "4\n,,\n\n  \n");
    for title in ["Fares, March\n\n", "\n\n", "sep=,\n", "Fares,,\n,,\n", "fare\n", "\"Fares of\nMarch\"\n"] {
        assert_reads_as_fares("a.csv", format!("{title}{body}"), "");
    }
    assert_eq!(results_of("a.csv", format!("Fares, March\n\n{FARES}"), "--agg count"), ["3"]);
    assert_eq!(results_of("a.csv", format!("fare\n{FARES}"), "--agg sum:fare"), ["7.5"]);
}

#[test]
fn quoted_line_breaks_survive_the_ends_of_chunks() {
    let rows: String = (0..30_000).map(|row| format!("\"a,\"\"{}\"\"\r\nb\",{row}\r\n", row % 2)).collect();
    let rows = run_on("a.csv", format!("k,v\r\n{rows}"), "--key k --agg count --workers 3 --format json").rows();
    let expected = |key: &str| serde_json::json!({ "k": key, "count": 15_000 });
    assert_eq!(rows, [expected("a,\"0\"\r\nb"), expected("a,\"1\"\r\nb")]);
}

#[test]
fn a_file_without_a_header_needs_its_columns_named() {
    let body = FARES.split_once('\n').unwrap().1;
    run_on("a.csv", body, "--agg count").exits(2).says(&["looks like data", "csv.columns"]);
    run_on("a.csv", body, "--agg sum:fare").exits(2).says(&["`fare`", "csv.columns"]);
    assert_reads_as_fares("a.csv", body, "--set csv.columns=at,city,fare");
}

#[test]
fn each_file_has_its_own_columns_and_delimiter() {
    let folder = Folder::new();
    folder.write("in/a.csv", "k,v\nx,1\n").write("in/b.csv", "V;other;K\n2,5;7;x\n");
    assert_eq!(folder.host("run --input in --key k --agg sum:v --format csv").ok().stdout, "k,sum_v\nx,3.5\n");
    assert_eq!(folder.host("run --input in --format csv").ok().says(&["`other`"]).stdout, "k,v\nx,1\nx,2.5\n");
    folder.write("in/c.csv", "k,w\nx,1\n");
    folder.host("run --input in --key k --agg sum:v").exits(1).says(&["in/c.csv", "`v`", "k, w"]);
}

#[test]
fn the_header_of_a_joined_file_is_skipped_and_counted() {
    let run =
        run_on("a.csv", format!("{FARES}\u{feff}{}", FARES.to_uppercase()), "--agg count").ok().says(&["1 skipped"]);
    assert_eq!(run.stdout, "count\n6\n");
}

#[test]
fn a_row_of_the_wrong_width_is_bad() {
    run_on("a.csv", "k,v\nx,1\nx,1,5\n", "--agg sum:v").exits(1).says(&["a.csv, line 3", "3 cells", "has 2"]);
    run_on("a.csv", "k,v\n\"x\ny\",1\nx\n", "--key k --agg count").exits(1).says(&["a.csv, line 4"]);
}

#[test]
fn a_number_that_reads_two_ways_is_bad_whatever_wants_it() {
    for flags in ["--agg sum:v", "--agg min:v", "--agg max:v", "--agg first:v", "--where 'v > 5' --agg count"] {
        for text in ["k;v\nx;1,234\nx;7\n", "k;v\nx;1.234\nx;7\n", "k,v\nx,\"1,234\"\nx,7\n"] {
            run_on("a.csv", text, flags).exits(1).says(&["line 2", "`v`", "csv.decimal"]);
        }
    }
    assert_eq!(results_of("a.csv", "k;v\nx;1.234\nx;7\n", "--agg max:v --set csv.decimal=comma"), ["1234"]);
    assert_eq!(results_of("a.csv", "k;v\nx;1.234\nx;7,5\n", "--agg max:v"), ["1234"]);
    assert_eq!(results_of("a.csv", "k;v\nx;1.234\nx;7.5\n", "--agg min:v"), ["1.234"]);
}

#[test]
fn no_column_takes_its_decimal_mark_from_another() {
    let text = "version;qty\n2.1;1.234\n2.2;2.500\n";
    run_on("a.csv", text, "--agg last:version --agg sum:qty").exits(1).says(&["`qty`", "csv.decimal"]);
}

#[test]
fn what_may_have_been_meant_otherwise_gets_one_warning() {
    for (text, flags, words) in [
        ("k;v\na;1.234 €\nb;2.500 €\n", "--let \"n=replace(v, '€', '')\" --agg sum:n", "groups thousands"),
        ("name,role\nann,admin\nbob,user\ncy,admin\n", "--key user --agg count", "taken to be `bob, user`"),
        ("city,n\nBonn,5,\nUlm,6,\nKiel,7,\n", "--agg count", "taken to be `Bonn, 5, `"),
        ("k,v\na,5\nb,6\nTOTAL,11\n", "--agg sum:v", "`TOTAL`"),
        ("k\tv\n\"big\t1\nx\t2\n12\"\t3\n", "--agg sum:v", "csv.quotes=false"),
        ("k,v\na,$9.00\nb,$100.00\n", "--agg max:v", "letter by letter"),
    ] {
        let run = run_on("a.csv", text, &format!("{flags} --quiet --workers 3")).ok().says(&["warning", words]);
        assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
    }
    let clean = format!("Fares, March\n{FARES}2024-03-02 00:00:00,\"two\nlines\",1\n");
    assert_eq!(run_on("a.csv", clean, "--agg max:at --agg max:city --quiet").ok().stderr, "");
}

#[test]
fn a_row_of_data_is_not_taken_for_a_header_that_is_missing_or_unreadable() {
    run_on("a.csv", "5\n6\n7\n", "--agg sum:column_1").exits(2).says(&["looks like data"]);
    run_on("a.csv", b"Stadt;Gr\xf6\xdfe\nBonn;5\nUlm;6\n", "--agg count").exits(2).says(&["--encoding"]);
}

#[test]
fn keys_stay_as_written_and_an_empty_one_is_null() {
    assert_eq!(
        results_of("a.csv", "k,v\n007,1\n7,1\n7.0,1\n,1\n", "--key k --agg count"),
        [",1", "007,1", "7,1", "7.0,1"]
    );
}

#[test]
fn a_marker_for_missing_values_must_be_named() {
    run_on("a.csv", "k,v\nx,NA\nx,2\n", "--agg avg:v").exits(1).says(&["`NA`", "csv.null"]);
    assert_eq!(results_of("a.csv", "k,v\nx,NA\nx,2\n", "--agg avg:v --agg count:v --set csv.null=NA"), ["2.0,1"]);
}

#[test]
fn a_stray_quote_swallows_no_rows() {
    let text = "k,v\n\"x,1\ny,2\n\"z,3\n";
    run_on("a.csv", text, "--agg sum:v").exits(1).says(&["line 2", "csv.quotes=false"]);
    assert_eq!(results_of("a.csv", text, "--agg sum:v --set csv.quotes=false"), ["6"]);
}

#[test]
fn a_name_that_the_header_repeats_is_asked_for_by_place() {
    run_on("a.csv", "v,v\n1,2\n", "--agg sum:v").exits(2).says(&["more than once", "column_1 or column_2"]);
    assert_eq!(results_of("a.csv", "v,v\n1,2\n", "--agg sum:column_2"), ["2"]);
}
