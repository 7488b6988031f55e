//! Makes strftime's patterns of Java's, which Flink takes, and of PostgreSQL's.

use super::Outcome;

/// Each run of one letter, with what it stands for.
#[rustfmt::skip]
const JAVA: &[(&str, &str)] = &[
    ("yyyy", "%Y"), ("uuuu", "%Y"), ("yy", "%y"),
    ("MMMM", "%B"), ("MMM", "%b"), ("MM", "%m"), ("M", "%-m"),
    ("dd", "%d"), ("d", "%-d"), ("DDD", "%j"),
    ("EEEE", "%A"), ("EEE", "%a"), ("E", "%a"),
    ("HH", "%H"), ("H", "%-H"), ("hh", "%I"), ("h", "%-I"), ("a", "%p"),
    ("mm", "%M"), ("m", "%-M"), ("ss", "%S"), ("s", "%-S"),
    ("SSSSSSSSS", "%9f"), ("SSSSSS", "%6f"), ("SSS", "%3f"),
    ("Z", "%z"), ("xx", "%z"), ("xxx", "%:z"),
];

/// The longer of two that start alike comes first. Names have the letter case of their pattern.
#[rustfmt::skip]
const POSTGRES_NAMES: &[(&str, &str)] = &[
    ("FMMonth", "%B"), ("FMDay", "%A"), ("Month", ""), ("MONTH", ""), ("Day", ""), ("DAY", ""),
    ("Mon", "%b"), ("MON", "%^b"), ("Dy", "%a"), ("DY", "%^a"),
    ("AM", "%p"), ("PM", "%p"), ("am", "%P"), ("pm", "%P"),
];
/// These may be in any letter case.
#[rustfmt::skip]
const POSTGRES_NUMBERS: &[(&str, &str)] = &[
    ("YYYY", "%Y"), ("IYYY", "%G"), ("YY", "%y"), ("IW", "%V"), ("Q", "%q"),
    ("FMMM", "%-m"), ("MM", "%m"), ("DDD", "%j"), ("FMDD", "%-d"), ("DD", "%d"),
    ("HH24", "%H"), ("HH12", "%I"), ("HH", "%I"), ("MI", "%M"), ("SSSS", ""), ("SS", "%S"), ("MS", "%3f"), ("US", "%6f"),
];

fn unsupported(part: &str, pattern: &str) -> String {
    format!("`{part:.20}` in the pattern `{pattern:.80}` is not supported; strftime and strptime take others")
}

fn push_text(text: &str, converted: &mut String) {
    converted.push_str(&text.replace('%', "%%"));
}

pub fn from_java(pattern: &str) -> Outcome<String> {
    let mut converted = String::new();
    let mut rest = pattern;
    while let Some(first) = rest.chars().next() {
        let length = if first == '\'' {
            let quoted = rest[1..].split('\'').next().unwrap_or_default();
            push_text(if quoted.is_empty() { "'" } else { quoted }, &mut converted);
            rest.len().min(quoted.len() + 2)
        } else if first.is_ascii_alphabetic() {
            let run = &rest[..rest.len() - rest.trim_start_matches(first).len()];
            converted += JAVA.iter().find(|(known, _)| *known == run).ok_or_else(|| unsupported(run, pattern))?.1;
            run.len()
        } else {
            push_text(&rest[..first.len_utf8()], &mut converted);
            first.len_utf8()
        };
        rest = &rest[length..];
    }
    Ok(converted)
}

pub fn from_postgres(pattern: &str) -> Outcome<String> {
    let mut converted = String::new();
    let mut rest = pattern;
    while let Some(first) = rest.chars().next() {
        let starts_with = |known: &str| rest.get(..known.len()).is_some_and(|start| start.eq_ignore_ascii_case(known));
        let name = POSTGRES_NAMES.iter().find(|(known, _)| rest.starts_with(known));
        let length = match name.or_else(|| POSTGRES_NUMBERS.iter().find(|(known, _)| starts_with(known))) {
            Some((known, "")) => return Err(unsupported(known, pattern)),
            Some((known, specifier)) => {
                converted += specifier;
                known.len()
            }
            None if first == '"' => {
                let quoted = rest[1..].split('"').next().unwrap_or_default();
                push_text(quoted, &mut converted);
                rest.len().min(quoted.len() + 2)
            }
            None if first.is_ascii_alphanumeric() => return Err(unsupported(rest, pattern)),
            None => {
                push_text(&rest[..first.len_utf8()], &mut converted);
                first.len_utf8()
            }
        };
        rest = &rest[length..];
    }
    Ok(converted)
}

/// For reading, where both engines have a function of one name. Java's days are `dd` beside months in capitals.
pub fn from_either(pattern: &str) -> Outcome<String> {
    let is_java = pattern.contains("yy")
        && pattern.contains('M')
        && !["DD", "MI", "Mon", "HH24"].iter().any(|part| pattern.contains(part));
    let converted = if is_java { from_java(pattern) } else { from_postgres(pattern) }?;
    if converted.matches("%m").count() > 1 {
        return Err(format!(
            "the pattern `{pattern:.80}` has the month twice; write yyyy-MM-dd HH:mm or YYYY-MM-DD HH24:MI"
        ));
    }
    Ok(converted)
}
