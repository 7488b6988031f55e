//! Standard error: messages, the progress bar and the status line.

pub mod machine;

use std::collections::{BTreeSet, VecDeque};
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, OnceLock};

use clap::builder::styling::{AnsiColor, Style};
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use millrace_data::Time;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

/// Draws nothing unless standard error is a terminal.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
static SETTINGS: OnceLock<Settings> = OnceLock::new();
static WARNINGS: Mutex<VecDeque<(Time, String)>> = Mutex::new(VecDeque::new());
static SAID: AtomicU64 = AtomicU64::new(0);
const KEPT_WARNINGS: usize = 20;

#[derive(Clone, Copy, Default, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Debug,
    #[default]
    Info,
    Warning,
    Error,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Default)]
struct Settings {
    least: Level,
    format: Format,
    has_colour: bool,
}

pub fn configure(least: Level, format: Format) {
    // Clap asks the same of its own errors.
    let has_colour = anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never;
    SETTINGS.get_or_init(|| Settings { least, format, has_colour });
    if least > Level::Info || format == Format::Json {
        BARS.set_draw_target(ProgressDrawTarget::hidden());
    }
}

fn settings() -> Settings {
    SETTINGS.get().copied().unwrap_or_default()
}

pub fn shows(level: Level) -> bool {
    level >= settings().least
}

/// Messages quote users' data and plugins' text, which must not steer the terminal.
pub fn printable(text: &str) -> String {
    let mut safe = String::new();
    for letter in text.chars() {
        if letter.is_control() && letter != '\n' { safe.extend(letter.escape_default()) } else { safe.push(letter) }
    }
    safe
}

/// Whoever redraws part of the terminal learns from this that something was written below it.
pub fn messages_said() -> u64 {
    SAID.load(Ordering::Relaxed)
}

/// Writes one message. Only a JSON log has the `fields`.
pub fn say(level: Level, text: &str, fields: &[(&str, Value)]) {
    if !shows(level) {
        return;
    }
    SAID.fetch_add(1, Ordering::Relaxed);
    let (Settings { format, has_colour, .. }, text) = (settings(), printable(text));
    if level >= Level::Warning {
        let mut warnings = WARNINGS.lock();
        warnings.push_front((Time::now(), format!("{text:.1000}")));
        warnings.truncate(KEPT_WARNINGS);
    }
    let labelled = |label: &str, colour: AnsiColor| {
        let style = if has_colour { colour.on_default().bold() } else { Style::new() };
        format!("{style}{label}:{style:#} {text}\n")
    };
    let message = match (format, level) {
        (Format::Json, _) => {
            let time = millrace_sdk::Zone::UTC.local(Time::now()).to_string();
            let mut object = json!({ "time": time, "level": level, "message": text });
            fields.iter().for_each(|(name, value)| object[name] = value.clone());
            format!("{object}\n")
        }
        (Format::Text, Level::Error) => labelled("error", AnsiColor::Red),
        (Format::Text, Level::Warning) => labelled("warning", AnsiColor::Yellow),
        (Format::Text, Level::Info | Level::Debug) => format!("{text}\n"),
    };
    // With standard error closed, there is nowhere to report that.
    above_bars(|| _ = std::io::stderr().write_all(message.as_bytes()));
}

/// The latest warnings and errors, newest first.
pub fn recent_warnings() -> Vec<(Time, String)> {
    WARNINGS.lock().iter().cloned().collect()
}

/// A message for `--verbose`.
pub fn detail(text: &str) {
    say(Level::Debug, text, &[]);
}

pub fn line(text: &str) {
    say(Level::Info, text, &[]);
}

/// For a warning that several threads may give. Past a thousand different ones, some may repeat.
pub fn warn_once(text: &str) {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut given = GIVEN.lock();
    if given.len() > 1000 {
        given.clear();
    }
    if given.insert(text.into()) {
        warn(text);
    }
}

pub fn warn(text: &str) {
    say(Level::Warning, text, &[]);
}

/// Passes on a line of text that a node's process wrote, at the level that it had there.
pub fn relay(node: &str, line: &str) {
    let labelled = |(label, level)| Some((level, line.strip_prefix(label)?));
    let labels = [("warning: ", Level::Warning), ("error: ", Level::Error)];
    let (level, text) = labels.into_iter().find_map(labelled).unwrap_or((Level::Info, line));
    say(level, &format!("node {node}: {text}"), &[("node", node.into())]);
}

/// Runs something that writes to the terminal, with the bars out of its way.
pub fn above_bars<R>(write: impl FnOnce() -> R) -> R {
    BARS.suspend(write)
}

/// A bar that is cleared when it is dropped.
pub fn bar(length: Option<u64>, template: &str) -> ProgressBar {
    let bar = BARS.add(length.map_or_else(ProgressBar::no_length, ProgressBar::new));
    bar.set_style(ProgressStyle::with_template(template).expect("the template is well formed"));
    bar
}

/// A count with its noun, as in `1,024 records`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

/// At most so many letters of a text, and a mark if it has more.
pub fn shortened(text: &str, letters: usize) -> String {
    text.char_indices().nth(letters).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}
