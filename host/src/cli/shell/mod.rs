//! `host sql` with no query. Each statement runs in a process of its own, which Ctrl-C can end.

mod completion;
mod history;
mod session;

use std::io::{IsTerminal, Read, stdin};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use completion::Words;
use history::History;
use millrace_console as console;
use millrace_frontend::pieces;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use session::Session;
use signal_hook::consts::SIGINT;

use super::{JobArguments, Mistake};

const GREETING: &str = "End a statement with `;`. Tab completes, Ctrl-C ends a query, and Ctrl-D leaves.";
const LONGEST_SCRIPT: u64 = 1 << 20;

pub fn read_script() -> Result<String> {
    let mut script = String::new();
    stdin().take(LONGEST_SCRIPT + 1).read_to_string(&mut script).context("cannot read SQL from standard input")?;
    ensure!(script.len() as u64 <= LONGEST_SCRIPT, "the SQL on standard input is over the limit of 1 MiB");
    Ok(script)
}

pub fn run(arguments: JobArguments) -> Result<()> {
    if arguments.step.output.is_some() || arguments.options.checkpoint.is_some() {
        return Err(Mistake(anyhow!(
            "--output and --checkpoint are for one query; give it, in quotes, after `host sql`"
        ))
        .into());
    }
    let mut session = Session::default();
    if stdin().is_terminal() {
        return converse(session, &arguments);
    }
    for piece in pieces(&read_script().map_err(Mistake)?) {
        match session.execute(piece)? {
            0 => {}
            status => signal_hook::low_level::exit(status),
        }
    }
    Ok(())
}

fn converse(mut session: Session, arguments: &JobArguments) -> Result<()> {
    // The terminal sends Ctrl-C to the statement's process too.
    signal_hook::flag::register(SIGINT, Arc::default())?;
    let config = Config::builder().completion_type(CompletionType::List).max_history_size(history::LENGTH)?.build();
    let mut editor: Editor<Words, FileHistory> = Editor::with_config(config)?;
    editor.set_helper(Some(Words::new(&arguments.tables)));
    let history = History::load(&mut editor);
    console::line(GREETING);
    loop {
        let entry = match editor.readline("millrace> ") {
            Ok(entry) if is_farewell(&entry) => return Ok(()),
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        };
        editor.add_history_entry(entry.trim())?;
        history.save(entry.trim());
        for piece in pieces(&entry) {
            let text = piece.text;
            if session.execute(piece)? != 0 {
                break;
            }
            editor.helper_mut().into_iter().for_each(|words| words.learn(text));
        }
    }
}

/// As other shells spell it.
fn is_farewell(entry: &str) -> bool {
    ["exit", "quit", "\\q", ".exit", ".quit"].contains(&entry.trim().trim_end_matches(';').to_lowercase().as_str())
}
