//! Shell completions and man pages, made from the definitions of the flags.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::Cli;

/// They are for the name that it was called by, since a DNS tool is also named `host`.
pub fn print_completions(shell: Shell) -> Result<()> {
    let called = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let is_plain = |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let name = called.file_name().and_then(|name| name.to_str()).filter(is_plain).unwrap_or("host");
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), name, &mut script);
    super::print(&String::from_utf8(script)?)
}

pub fn write_man_pages(folder: &Path) -> Result<()> {
    let mut host = Cli::command().disable_help_subcommand(true);
    host.build();
    for command in host.get_subcommands().filter(|command| !command.is_hide_set()).chain([&host]) {
        let source = concat!("Millrace ", env!("CARGO_PKG_VERSION"));
        let man = Man::new(command.clone()).source(source);
        let mut page = Vec::new();
        man.render(&mut page)?;
        page.extend(examples(command).to_roff().bytes());
        let path = folder.join(man.get_filename());
        fs::write(&path, page).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

fn examples(command: &Command) -> Roff {
    let mut roff = Roff::new();
    roff.control("SH", ["EXAMPLES"]).control("nf", []);
    for example in command.get_before_help().map(ToString::to_string).unwrap_or_default().lines().skip(1) {
        roff.text([roman(example.trim())]);
    }
    roff.control("fi", []);
    roff
}
