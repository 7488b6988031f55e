//! Cargo builds a binary for testing only if its own package has a test like this. The rest are in `tests/`.

#[test]
fn version_is_the_packages() {
    let output = std::process::Command::new(env!("CARGO_BIN_EXE_host")).arg("--version").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains(env!("CARGO_PKG_VERSION")));
}
