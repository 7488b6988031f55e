//! Millrace's `host`. `docs/architecture.md` explains how the modules fit.

mod aggregate;
mod checkpoint;
mod cli;
mod cluster;
mod console;
mod engine;
mod input;
mod job;
mod kafka;
mod meter;
mod output;
mod plugin;
mod table;
mod time;
mod ui;
mod watermark;
mod window;

/// Batches are freed on other threads than made them, which the system's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
