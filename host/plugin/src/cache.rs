//! Keeps compiled code between runs. It is native code, so only a folder that is the user's alone will do.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use millrace_console as console;
use wasmtime::Engine;
use wasmtime::component::Component;

/// Past this, the entries that have gone longest unused are removed. Each build of a Python plugin adds tens of MiB.
const MOST_BYTES: u64 = 1 << 30;

static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(private_folder);

/// Where the cache is, if this user has a place for one.
pub fn location() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("millrace"))
}

/// Where fetched plugins are kept too.
pub fn folder() -> Option<&'static Path> {
    FOLDER.as_deref()
}

fn private_folder() -> Option<PathBuf> {
    let folder = location()?;
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    let about = fs::metadata(&folder).ok()?;
    if about.uid() != rustix::process::geteuid().as_raw() || about.mode() & 0o077 != 0 {
        console::warn(&format!(
            "compiled plugins are not cached, since {} is not private; `chmod 700` it",
            folder.display()
        ));
        return None;
    }
    Some(folder)
}

pub fn compile(engine: &Engine, name: &str, wasm: &[u8]) -> Result<Component> {
    let compiler = BuildHasherDefault::<DefaultHasher>::new().hash_one(engine.precompile_compatibility_hash());
    let path = FOLDER.as_ref().map(|folder| folder.join(format!("{}-{compiler:016x}", blake3::hash(wasm))));
    if let Some(component) = path.as_deref().and_then(|path| read(engine, path)) {
        return Ok(component);
    }
    let bar = console::bar(None, "{spinner} compiling {msg}, once ({elapsed})").with_message(name.to_owned());
    bar.enable_steady_tick(Duration::from_millis(100));
    if bar.is_hidden() && wasm.len() > 4 << 20 {
        console::line(&format!("compiling {name}, once"));
    }
    let component = Component::new(engine, wasm);
    bar.finish_and_clear();
    let component = component?;
    if let Some(path) = path {
        // A cache that cannot be written only makes the next start slower.
        _ = write(&component, &path);
    }
    Ok(component)
}

fn read(engine: &Engine, path: &Path) -> Option<Component> {
    let entry = fs::read(path).ok()?;
    let (code, checksum) = entry.split_last_chunk::<32>()?;
    if blake3::hash(code) != *checksum {
        return None;
    }
    _ = fs::File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    // SAFETY: only this user can write here, and the checksum shows that this is what `write` wrote.
    unsafe { Component::deserialize(engine, code) }.ok()
}

/// The rename lets other runs see the entry whole or not at all.
fn write(component: &Component, path: &Path) -> Result<()> {
    let (folder, code) = (path.with_file_name(""), component.serialize()?);
    let mut file = tempfile::NamedTempFile::new_in(&folder)?;
    file.write_all(&code)?;
    file.write_all(blake3::hash(&code).as_bytes())?;
    file.persist(path)?;
    prune(&folder)
}

fn prune(folder: &Path) -> Result<()> {
    // Another run may be pruning too.
    let entries = fs::read_dir(folder)?.flatten().filter_map(|entry| Some((entry.path(), entry.metadata().ok()?)));
    let mut entries = Vec::from_iter(entries);
    entries.sort_by_key(|(_, about)| Reverse(about.modified().ok()));
    let mut bytes = 0;
    for (path, about) in entries {
        bytes += about.len();
        if bytes > MOST_BYTES {
            _ = fs::remove_file(path);
        }
    }
    Ok(())
}
