//! The cache of compiled code.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::time::SystemTime;

use crate::support::{Finished, Folder, Running, guest};

fn start(folder: &Folder, arguments: &str) -> Running {
    let mut command = folder.command(arguments);
    command.env("XDG_CACHE_HOME", folder.path("cache"));
    Running::start(command)
}

#[track_caller]
fn inspect(folder: &Folder) -> Finished {
    let run = start(folder, "inspect num").finish().ok();
    assert!(run.stdout.starts_with("num "), "{}", run.stdout);
    run
}

fn entries(folder: &Folder) -> Vec<PathBuf> {
    fs::read_dir(folder.path("cache/millrace")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn concurrent_runs_leave_one_entry_that_the_next_run_uses() {
    let folder = Folder::new();
    for run in [(); 4].map(|()| start(&folder, "inspect num")) {
        assert_eq!(run.finish().ok().stderr, "");
    }
    let [entry] = &entries(&folder)[..] else { panic!("{:?}", entries(&folder)) };
    let written = entry.metadata().unwrap().ino();
    inspect(&folder);
    assert_eq!(entry.metadata().unwrap().ino(), written);
    assert_eq!(folder.path("cache/millrace").metadata().unwrap().mode() & 0o777, 0o700);
}

#[test]
fn damaged_entry_is_compiled_again() {
    let folder = Folder::new();
    inspect(&folder);
    let entry = entries(&folder).remove(0);
    let mut damaged = fs::read(&entry).unwrap();
    damaged[5000] ^= 1;
    for contents in [&damaged[..], &[]] {
        fs::write(&entry, contents).unwrap();
        inspect(&folder);
        assert!(fs::read(&entry).unwrap() != contents);
    }
}

#[test]
fn folder_that_others_can_enter_is_not_used() {
    let folder = Folder::new();
    fs::create_dir_all(folder.path("cache/millrace")).unwrap();
    fs::set_permissions(folder.path("cache/millrace"), Permissions::from_mode(0o777)).unwrap();
    inspect(&folder).says(&["not private", "chmod 700"]);
    assert!(entries(&folder).is_empty());
}

#[test]
fn plugins_run_without_a_cache() {
    inspect(Folder::new().write("cache", "a file where the folder would be"));
}

#[test]
fn entries_longest_unused_go_past_a_gibibyte() {
    let folder = Folder::new();
    folder.write("cache/millrace/old", "").write("cache/millrace/recent", "");
    fs::set_permissions(folder.path("cache/millrace"), Permissions::from_mode(0o700)).unwrap();
    for (name, used) in [("old", SystemTime::UNIX_EPOCH), ("recent", SystemTime::now())] {
        let file = File::create(folder.path("cache/millrace").join(name)).unwrap();
        file.set_len(600 << 20).and_then(|()| file.set_modified(used)).unwrap();
    }
    inspect(&folder);
    assert!(entries(&folder).len() == 2 && !folder.path("cache/millrace/old").exists());
}

#[test]
fn slow_compile_is_announced_once() {
    let folder = Folder::new();
    folder.write(
        "big.wasm",
        wat::parse_str(format!(r#"(component (@custom "pad" "{}"))"#, "x".repeat(5 << 20))).unwrap(),
    );
    let announces = || start(&folder, "inspect big.wasm").finish().stderr.contains("compiling big.wasm");
    assert_eq!([announces(), announces()], [true, false]);
}

#[test]
fn no_plugin_may_write_to_the_cache() {
    let job = format!("run --plugin {} --allow-write unruly=.", guest("unruly"));
    start(&Folder::new(), &job).finish().exits(2).says(&["holds the cache", "narrower"]);
}
