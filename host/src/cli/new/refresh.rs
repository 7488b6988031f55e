//! `host new --refresh`: replaces a project's copy of the SDK with this program's.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use millrace_console as console;
use millrace_plugin::Role;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Language, Mistake, WIT, placed, rust_sdk, templates, write_file};

const SDK: &str = "millrace-sdk";

pub fn refresh(project: &Path) -> Result<()> {
    let language = if project.join(SDK).join("Cargo.toml").exists() {
        refresh_rust(project)?;
        Language::Rust
    } else if project.join("millrace.py").exists() {
        refresh_glue(project, Language::Python, "py", "build.py")?;
        Language::Python
    } else if project.join("millrace.js").exists() {
        refresh_glue(project, Language::Js, "js", "package.json")?;
        Language::Js
    } else {
        let cause = anyhow!(
            "{} has no {SDK}/, millrace.py or millrace.js; name a folder that `host new` wrote",
            project.display()
        );
        return Err(Mistake(cause).into());
    };
    let enter = if project == Path::new(".") { String::new() } else { format!("cd {} && ", project.display()) };
    console::line(&format!("refreshed the SDK. Next:\n  {enter}{}", language.build_command()));
    Ok(())
}

fn refresh_rust(project: &Path) -> Result<()> {
    let sdk = project.join(SDK);
    require_own_copy(&sdk)?;
    edit(&project.join("Cargo.toml"), without_decimal_feature)?;
    for folder in ["src", "wit"].map(|folder| sdk.join(folder)) {
        if folder.exists() {
            fs::remove_dir_all(&folder).with_context(|| format!("cannot remove {}", folder.display()))?;
        }
    }
    rust_sdk().iter().try_for_each(|(path, text)| write_file(&project.join(path), text))?;
    for path in files_with(&project.join("src"), "**/*.rs", "accept_decimals!")? {
        console::line(&format!("delete `accept_decimals!()` from {}: every plugin takes decimals", path.display()));
    }
    Ok(())
}

fn refresh_glue(project: &Path, language: Language, extension: &str, build_file: &str) -> Result<()> {
    let has_glue = |role: &Role| project.join(format!("glue/{role}.{extension}")).exists();
    let roles = Vec::from_iter(Role::ALL.into_iter().filter(has_glue));
    if roles.is_empty() {
        return Err(Mistake(anyhow!("{} has no role's file in glue/", project.display())).into());
    }
    let wit = project.join("wit");
    require_own_copy(&wit)?;
    require_own_copy(&project.join("glue"))?;
    // Version 0.1 of the interface had a second world for processors.
    edit(&project.join(build_file), |text| Ok(text.replace("ordered-processor-plugin", "processor-plugin")))?;
    for path in files_with(&wit, "*.wit", "package millrace:plugin@")? {
        fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    let library = PathBuf::from(format!("millrace.{extension}"));
    let glue = roles.into_iter().flat_map(|role| templates(language, role));
    let glue = glue.filter(|(path, _)| path.starts_with("glue") || *path == library);
    glue.chain(placed("wit", &WIT)).try_for_each(|(path, text)| write_file(&project.join(path), text))
}

/// A link may lead to a checkout, or to another project's files.
fn require_own_copy(folder: &Path) -> Result<()> {
    if folder.is_symlink() {
        return Err(Mistake(anyhow!("{} is a link, and no copy; update what it leads to", folder.display())).into());
    }
    Ok(())
}

/// The files in a folder that match a pattern and hold some text.
fn files_with(folder: &Path, pattern: &str, text: &str) -> Result<Vec<PathBuf>> {
    let paths = glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(&folder.to_string_lossy())))?;
    Ok(paths.flatten().filter(|path| fs::read_to_string(path).is_ok_and(|all| all.contains(text))).collect())
}

/// Changes one of the user's files, if it is there and needs it.
fn edit(path: &Path, change: impl FnOnce(&str) -> Result<String>) -> Result<()> {
    if !path.exists() {
        return Ok(());
    }
    let unreadable = || format!("cannot read {}", path.display());
    let text = fs::read_to_string(path).with_context(unreadable)?;
    let changed = change(&text).with_context(unreadable)?;
    if changed == text { Ok(()) } else { write_file(path, &changed) }
}

/// Cuts each mention out of the text, so that its comments and layout stay.
fn without_decimal_feature(manifest: &str) -> Result<String> {
    let mut manifest = manifest.to_owned();
    loop {
        let found = find_decimal_feature(DeTable::parse(&manifest)?.get_ref(), "");
        let Some(Range { start, end }) = found else { return Ok(manifest) };
        // Only spaces and comments can lie between an element and its comma.
        let mut rest = manifest[end..].trim_start();
        while rest.starts_with('#') {
            rest = rest.split_once('\n').map_or("", |(_, next_lines)| next_lines.trim_start());
        }
        let end = rest.strip_prefix(',').map_or(end, |rest| manifest.len() - rest.trim_start_matches(' ').len());
        manifest.replace_range(start..end, "");
    }
}

/// Where a manifest's table, which has this name, asks for the SDK's feature `decimal`.
fn find_decimal_feature(table: &DeTable, name: &str) -> Option<Range<usize>> {
    table.iter().find_map(|(key, value)| {
        let mention = match (name, key.get_ref().as_ref(), value.get_ref()) {
            (_, key, DeValue::Table(inner)) => return find_decimal_feature(inner, key),
            (SDK, "features", _) => "decimal",
            ("features", ..) => "millrace-sdk/decimal",
            _ => return None,
        };
        let mut features = value.get_ref().as_array()?.iter();
        features.find(|feature| feature.get_ref().as_str() == Some(mention)).map(Spanned::span)
    })
}
