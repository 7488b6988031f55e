//! Queries with their typed answers, plans and signatures, in the `sqllogictest` files beside this one.
//!
//! A `query` line has a letter for each column's type, by [`engine::Letter`]. After a change that is meant to alter
//! them, `MILLRACE_REWRITE=1` writes the answers that come out, to be reviewed with `git diff`.

mod engine;

use engine::Engine;
use sqllogictest::{Runner, default_normalizer, default_validator, strict_column_validator};

fn check(name: &str) {
    millrace_plugin::register_bundled(millrace_bundled::PLUGINS);
    let path = format!("tests/sql/{name}.slt");
    let mut runner = Runner::new(|| async { Ok(Engine::default()) });
    if std::env::var_os("MILLRACE_REWRITE").is_some() {
        let update = runner.update_test_file(path, " ", default_validator, default_normalizer, strict_column_validator);
        return futures::executor::block_on(update).unwrap();
    }
    runner.with_column_validator(strict_column_validator);
    if let Err(error) = runner.run_file(path) {
        panic!("{}", error.display(false));
    }
}

#[test]
fn columns_have_the_narrowest_type_that_loses_nothing() {
    check("inference");
}

#[test]
fn expressions_have_their_types_and_values() {
    check("expressions");
}

#[test]
fn functions_have_their_types_and_values() {
    check("functions");
}

#[test]
fn there_is_one_equality_and_one_order() {
    check("comparisons");
}

#[test]
fn plans_are_as_recorded() {
    check("plans");
}

#[test]
fn signatures_are_as_stored() {
    check("signatures");
}
