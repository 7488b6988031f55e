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
fn a_file_of_thousands_of_columns_is_read() {
    let line = |cell: fn(usize) -> String| Vec::from_iter((0..5000).map(cell)).join(",") + "\n";
    let text = line(|column| format!("c{column}")) + &line(|column| column.to_string());
    let folder = Folder::new();
    assert!(folder.write("wide.csv", &text).host("run --input wide.csv --format csv").ok().stdout == text);
}

#[test]
fn each_file_has_its_own_columns_and_delimiter() {
    let folder = Folder::new();
    folder.write("in/a.csv", "k,v\nx,1\n").write("in/b.csv", "V;other;K\n2,5;7;x\n");
    assert_eq!(folder.host("run --input in --key k --agg sum:v --format csv").ok().stdout, "k,sum_v\nx,3.5\n");
    assert_eq!(folder.host("run --input in --format csv").ok().stdout, "k,v,other\nx,1.0,\nx,2.5,7\n");
    folder.write("in/c.csv", "k,w\nx,1\n");
    assert_eq!(
        folder.host("run --input in --agg count --agg count:v --format csv").ok().stdout,
        "count,count_v\n3,2\n"
    );
    folder.host("run --input in --agg sum:z").exits(2).says(&["in/a.csv", "`z`", "k, v"]);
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
    assert_eq!(results_of("a.csv", "k;v\nx;1.234\nx;7,5\n", "--agg max:v"), ["1234.0"]);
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
        ("city,land\nBonn,NW,\nUlm,BW,\nKiel,SH,\n", "--agg count", "taken to be `Bonn, NW, `"),
        ("k,v\na,5\n#b,6\nc,7\n", "--agg sum:v", "csv.comment=#"),
        ("k,v\n,kWh\na,5\nb,6\n", "--agg count", "csv.skip=1"),
        ("k,v\na,$9.00\nb,$100.00\n", "--agg max:v", "letter by letter"),
    ] {
        let run = run_on("a.csv", text, &format!("{flags} --quiet --workers 3")).ok().says(&["warning", words]);
        assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
    }
    let clean = format!("Fares, March\n{FARES}2024-03-02 00:00:00,\"two\nlines\",1\n");
    assert_eq!(run_on("a.csv", clean, "--agg max:at --agg max:city --quiet").ok().stderr, "");
}

#[test]
fn a_row_of_totals_is_neither_added_nor_dropped_unasked() {
    let text = "k,v\na,5\nb,6\nTOTAL,11\n";
    run_on("a.csv", text, "--agg sum:v").exits(1).says(&["line 4", "`TOTAL`", "csv.totals=skip"]);
    assert_eq!(results_of("a.csv", text, "--agg sum:v --set csv.totals=skip"), ["11"]);
    assert_eq!(results_of("a.csv", text, "--agg sum:v --set csv.totals=keep"), ["22"]);
}

#[test]
fn two_stray_quotes_do_not_swallow_the_rows_between_them() {
    let text = "k\tv\n\"big\t1\nx\t2\n12\"\t3\n";
    run_on("a.csv", text, "--agg sum:v").exits(1).says(&["line 2", "csv.quotes=false"]);
    assert_eq!(results_of("a.csv", text, "--agg sum:v --set csv.quotes=false"), ["6"]);
    assert_eq!(results_of("a.csv", "k,v\n\"Main St 5, Apt 2\nSpringfield\",5\n", "--agg sum:v"), ["5"]);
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

#[test]
fn there_may_be_several_markers_and_numbers_match_by_value() {
    let flags = "--agg avg:v --agg count:v --set csv.null=-999 --set csv.null=NA --set csv.null=0";
    assert_eq!(results_of("a.csv", "k,v\na,4\nb,-999\nc,NA\nd,-999.00\ne,false\n", flags), ["2.0,2"]);
    assert_eq!(results_of("a.csv", "k;v\na;2,5\nb;-999,0\n", flags), ["2.5,1"]);
}

#[test]
fn a_value_that_another_replaces_gets_a_warning_unless_it_is_the_job_files() {
    let run = run_on("a.csv", "k;v\na;1\n", "--agg sum:v --set csv.delimiter=, --set csv.delimiter=;");
    assert_eq!(run.ok().says(&["warning", "`csv.delimiter` takes one value"]).stdout, "sum_v\n1\n");

    let folder = Folder::new();
    let job = "[steps.a]\ninput = 'a.csv'\noptions = { null = 1 }\nagg = 'sum:v'\nformat = 'csv'\n";
    folder.write("a.csv", "k,v\na,1\nb,2\nc,4\n").write("job.toml", job);
    let run = folder.host("run job.toml --set csv.null=2 --quiet").ok();
    assert_eq!((&*run.stdout, &*run.stderr), ("sum_v\n5\n", ""));
}

#[test]
fn a_delimiter_may_end_the_rows_the_header_or_both() {
    for (header, row) in [("", ";"), (";", ""), (";", ";")] {
        let text = format!("k;n{header}\na;1{row}\nb;2{row}\nc;3{row}\n");
        assert_eq!(run_on("a.csv", &text, "").ok().stdout, "k,n\na,1\nb,2\nc,3\n", "{text}");
        assert_eq!(results_of("a.csv", &text, "--agg count"), ["3"], "{text}");
        assert_eq!(results_of("a.csv", &text, "--agg sum:n"), ["6"], "{text}");
    }
    assert_eq!(results_of("a.csv", "a;1;\nb;2;\n", "--agg sum:n --set csv.columns=k,n"), ["3"]);
}

#[test]
fn a_delimiter_in_a_cell_is_not_taken_for_one_that_ends_the_row() {
    let text = "name,note\nAnn,hi\nSmith, John,\nBob,\n";
    run_on("a.csv", text, "--key note --agg count").exits(1).says(&["line 3", "csv.trailing=true"]);
    assert_eq!(results_of("a.csv", text, "--agg count:note --set csv.trailing=true"), ["2"]);
}

#[test]
fn backslash_escapes_must_be_named() {
    for (cell, meant) in [
        (r#""say \"hi\"""#, "say \"hi\""),
        (r#""5\"""#, "5\""),
        (r#""a\",b""#, "a\",b"),
        (r"a\,b", "a,b"),
        ("\"a\\\"\nb\"", "a\"\nb"),
    ] {
        let text = format!("k,v\n{cell},1\n");
        run_on("a.csv", &text, "--key k --agg sum:v").exits(1).says(&["csv.escape"]);
        let rows = run_on("a.csv", &text, r"--key k --agg sum:v --set 'csv.escape=\' --format json").rows();
        assert_eq!(rows, [serde_json::json!({ "k": meant, "sum_v": 1 })]);
    }
}

#[test]
fn comments_are_skipped_whatever_they_hold() {
    let text = format!("// at,city,fare\n{}// end", FARES.replace("4\n", "4\n//,\"odd\n"));
    assert_reads_as_fares("a.csv", text, "--set csv.comment=//");
    run_on("a.csv", "k,v\na,1\n# note\nb,2\n", "--agg sum:v").exits(1).says(&["line 3", "csv.comment=#"]);
    assert_eq!(results_of("a.csv", "# no rows\nk,v\n# end\n", "--key k --agg count --set csv.comment=#"), [""; 0]);
}

#[test]
fn a_fields_comment_is_the_header() {
    for (fields, row) in [("#Fields: k n", "a 2"), ("#Fields: k n", "a\t2"), ("#fields\tk\tn", "a\t2")] {
        let text = format!("#Version: 1.0\r\n{fields}\r\n#Date: 1\r\n{row}\r\n{fields}\r\n{row}\r\n");
        assert_eq!(results_of("a.csv", &text, "--key k --agg sum:n --set csv.comment=#"), ["a,4"], "{text}");
        for flags in ["--key k --agg sum:n", "--agg count"] {
            run_on("a.csv", &text, flags).exits(2).says(&["csv.comment=#"]);
        }
    }
    let changed = "#Fields: a b\n1 2\n#Fields: b a\n2 1\n";
    run_on("a.csv", changed, "--agg sum:a --set csv.comment=#").exits(1).says(&["line 3", "fields change"]);
}

#[test]
fn a_row_of_units_must_be_skipped() {
    let text = FARES.replace("fare\n", "fare\nUTC,,EUR/m3\n");
    for flags in ["--agg sum:fare", "--time at --window tumbling:1h"] {
        run_on("a.csv", &text, flags).exits(1).says(&["line 2", "units", "csv.skip=1"]);
    }
    assert_reads_as_fares("a.csv", &text, "--set csv.skip=1");
    assert_eq!(results_of("a.csv", text.repeat(2), "--agg sum:fare --set csv.skip=1"), ["15.0"]);
    for first in ["1e0", "true"] {
        assert_eq!(results_of("a.csv", format!("k,v\na,{first}\nb,0.5\n"), "--agg sum:v"), ["1.5"]);
    }
}

#[test]
fn a_time_may_lie_in_any_number_of_columns() {
    let flags = "--time YY+MM+DD+hh+mm --time-format '%Y %m %d %H %M' --window tumbling:1m";
    let results = results_of("a.csv", "mm,hh,DD,MM,YY\n30,10,1,3,2024\n", flags);
    assert_eq!(results, ["2024-03-01T10:30:00Z,2024-03-01T10:31:00Z,1"]);
}

#[test]
fn quotes_give_the_same_cells_in_a_plain_batch_as_in_any_other() {
    let cells = [
        ("a", Some("a")),
        (" a ", Some("a")),
        ("", None),
        ("\"\"", None),
        ("\"b\"", Some("b")),
        ("\",\"", Some(",")),
        ("\"over sixty-four bytes, so that it lies across the stretches that are searched, at once\"", None),
        ("\" c\"", Some(" c")),
        ("\"c \"", Some("c ")),
        ("\"d\"\"e\"", Some("d\"e")),
        ("f\"g", Some("f\"g")),
        (" \"h,i\"", Some("h,i")),
        ("\"j\nk\"", Some("j\nk")),
    ];
    for seed in 0..crate::support::rounds(20) {
        let mut random = fastrand::Rng::with_seed(seed);
        // Most files have only the plain kinds, and perhaps one other.
        let other = random.usize(..cells.len());
        let mut pick = || cells[if random.u8(..40) == 0 { other } else { random.usize(..7) }];
        let rows = Vec::from_iter((0..100).map(|_| [pick(), pick()]));
        let line = |(id, [x, y]): (usize, &[(&str, _); 2])| format!("\"{id}\",{},{}\n", x.0, y.0);
        let text = format!("id,x,y\n{}", String::from_iter(rows.iter().enumerate().map(line)));
        let value = |(written, value): (&str, Option<&str>)| {
            serde_json::json!(value.or(Some(written.trim_matches('"')).filter(|text| !text.is_empty())))
        };
        let found = Folder::new().write("a.csv", text).host("run --input a.csv --format json").rows();
        let found = Vec::from_iter(found.iter().map(|row| [row["x"].clone(), row["y"].clone()]));
        assert_eq!(found, Vec::from_iter(rows.iter().map(|row| row.map(value))), "seed {seed}");
    }
}
