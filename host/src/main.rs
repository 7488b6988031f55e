//! Millrace's `host`. `docs/architecture.md` explains how its crates fit.

mod cli;

/// Batches are freed on other threads than made them, which the system's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    millrace_plugin::register_bundled(millrace_bundled::PLUGINS);
    register_connectors();
    let status = cli::main();
    // Threads are still running, and C's exit handlers would free OpenSSL's state under Kafka's.
    signal_hook::low_level::exit(status)
}

fn register_connectors() {
    #[cfg(feature = "avro")]
    millrace_avro::register();
    #[cfg(feature = "kafka")]
    millrace_kafka::register();
    #[cfg(feature = "parquet")]
    millrace_parquet::register();
    #[cfg(feature = "postgres")]
    millrace_postgres::register();
}
