//! What has been fetched, by digest. A cache that cannot be read or written only makes the next start slower.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::time::SystemTime;

use super::{Address, Digest};

pub struct Cache<'a>(Option<&'a Path>);

fn name_of_content(digest: Digest) -> String {
    format!("sha256-{}", digest.hex())
}

fn name_of_latest(address: &Address) -> String {
    format!("latest-{}", address.fingerprint().hex())
}

impl<'a> Cache<'a> {
    pub fn in_folder(folder: Option<&'a Path>) -> Self {
        Self(folder)
    }

    pub fn get(&self, digest: Digest) -> Option<Vec<u8>> {
        self.read(&name_of_content(digest)).filter(|content| Digest::of(content) == digest)
    }

    pub fn put(&self, digest: Digest, content: &[u8]) {
        self.write(&name_of_content(digest), content);
    }

    /// What an address with no digest gave last.
    pub fn latest(&self, address: &Address) -> Option<Digest> {
        String::from_utf8(self.read(&name_of_latest(address))?).ok()?.parse().ok()
    }

    pub fn note_latest(&self, address: &Address, digest: Digest) {
        self.write(&name_of_latest(address), digest.to_string().as_bytes());
    }

    /// The folder's owner removes the entries that have gone longest unused.
    fn read(&self, name: &str) -> Option<Vec<u8>> {
        let path = self.0?.join(name);
        _ = fs::File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        fs::read(path).ok()
    }

    /// The rename lets other runs see the entry whole or not at all.
    fn write(&self, name: &str, content: &[u8]) -> Option<()> {
        let mut file = tempfile::NamedTempFile::new_in(self.0?).ok()?;
        file.write_all(content).ok()?;
        file.persist(self.0?.join(name)).ok().map(drop)
    }
}
