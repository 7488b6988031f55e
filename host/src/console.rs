//! Standard error: messages and the progress bar.

use std::io::Write;
use std::sync::LazyLock;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

/// Draws nothing unless standard error is a terminal.
static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Messages quote users' data and plugins' text, which must not steer the terminal.
pub fn printable(text: &str) -> String {
    let mut safe = String::new();
    for letter in text.chars() {
        if letter.is_control() && letter != '\n' { safe.extend(letter.escape_default()) } else { safe.push(letter) }
    }
    safe
}

pub fn line(text: &str) {
    let safe = printable(text) + "\n";
    // With standard error closed, there is nowhere to report that.
    above_bars(|| _ = std::io::stderr().write_all(safe.as_bytes()));
}

pub fn warn(text: &str) {
    line(&format!("warning: {text}"));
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
