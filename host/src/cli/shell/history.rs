//! What was typed in earlier shells.

use std::path::PathBuf;

use millrace_frontend::without_secrets;
use rustyline::history::{FileHistory, History as _};
use rustyline::{Config, Editor, Helper};

pub const LENGTH: usize = 1000;

/// A shell works without its file, so no failure to read or write that is told.
pub struct History(Option<PathBuf>);

impl History {
    pub fn load(editor: &mut Editor<impl Helper, FileHistory>) -> Self {
        let path = dirs::state_dir().map(|folder| folder.join("millrace/history"));
        path.iter().for_each(|path| _ = editor.load_history(path));
        Self(path)
    }

    /// What may be a password is saved as stars.
    pub fn save(&self, entry: &str) -> Option<()> {
        let path = self.0.as_ref()?;
        std::fs::create_dir_all(path.parent()?).ok()?;
        let mut added = FileHistory::with_config(&Config::builder().max_history_size(LENGTH).ok()?.build());
        added.add(&without_secrets(entry)).ok()?;
        added.append(path).ok()
    }
}
