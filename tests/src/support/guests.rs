//! Builds the example plugins and the test guests.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use super::{repository, target};

static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    // The folder and flags of the host's build script, so that the SDK is compiled once.
    let folder = target().join("plugins");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository()).env("CARGO_ENCODED_RUSTFLAGS", "-Ctarget-feature=+simd128");
    cargo.args(["build", "--target=wasm32-wasip2", "--profile=plugin"]);
    for package in
        ["examples/plugins", "tests/guests"].iter().flat_map(|all| repository().join(all).read_dir().unwrap())
    {
        cargo.arg("--package").arg(package.unwrap().file_name());
    }
    let output = cargo.arg("--target-dir").arg(&folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    folder.join("wasm32-wasip2/plugin")
});

/// The path of the component built from this package, quoted for a command line.
pub fn guest(package: &str) -> String {
    let path = BUILT.join(package.replace('-', "_")).with_extension("wasm");
    shlex::try_quote(path.to_str().unwrap()).unwrap().into_owned()
}
