//! What cargo cannot check of the layers. `docs/architecture.md` says what each crate is for.

use std::fs;
use std::path::{Path, PathBuf};

fn host_folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The crates in this folder whose own code, and not only their tests, may use a dependency.
fn users_of(dependency: &str) -> Vec<String> {
    let mut users = Vec::new();
    for entry in fs::read_dir(host_folder()).unwrap().map(Result::unwrap) {
        let Ok(manifest) = fs::read_to_string(entry.path().join("Cargo.toml")) else { continue };
        let manifest: toml::Table = manifest.parse().unwrap();
        if manifest.get("dependencies").is_some_and(|dependencies| dependencies.get(dependency).is_some()) {
            users.push(entry.file_name().into_string().unwrap());
        }
    }
    users
}

/// Each file of a crate that is not only tests, with its text up to any tests.
fn sources(layer: &str) -> Vec<(PathBuf, String)> {
    let mut sources = Vec::new();
    for entry in walkdir::WalkDir::new(host_folder().join(layer).join("src")).into_iter().map(Result::unwrap) {
        let name = entry.file_name().to_str().unwrap();
        if name.ends_with(".rs") && !name.ends_with("tests.rs") {
            let text = fs::read_to_string(entry.path()).unwrap();
            sources.push((entry.path().into(), text.split("#[cfg(test)]").next().unwrap().into()));
        }
    }
    assert!(!sources.is_empty(), "{layer} has no source");
    sources
}

#[test]
fn each_engine_is_named_by_one_layer_alone() {
    for (engine, owner) in [
        ("wasmtime", "plugin"),
        ("timely", "runtime"),
        ("rdkafka", "kafka"),
        ("tokio-postgres", "postgres"),
        ("parquet", "parquet"),
        ("apache-avro", "avro"),
    ] {
        assert_eq!(users_of(engine), [owner], "{engine}");
    }
}

#[test]
fn no_layer_depends_on_a_front_end_a_driver_or_the_bundled_plugins() {
    for dependency in ["frontend", "bundled", "avro", "kafka", "parquet", "postgres"] {
        let dependency = &format!("millrace-{dependency}");
        assert_eq!(users_of(dependency), Vec::<String>::new(), "{dependency}");
    }
}

#[test]
fn the_arithmetic_the_operators_and_the_runtime_never_read_the_clock_themselves() {
    for (path, text) in ["arithmetic", "operator", "runtime"].into_iter().flat_map(sources) {
        let reads_clock = ["Instant::now", "Time::now", ".elapsed()"].iter().any(|call| text.contains(call));
        assert!(!reads_clock || path.ends_with("runtime/src/clock.rs"), "{} reads the clock", path.display());
    }
}
