//! Where a set's files lie: on a disk, or in an object store.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use glob::{MatchOptions, Pattern};
use millrace_remote::s3::{self, Upload, Uploader};

use super::template::Template;
use crate::file::ownership::{is_marked_as_output, mark_as_output};
use crate::file::{make_room, require_within_root};

/// Past this many files, it is quicker to flush their whole file system.
const MOST_SYNCED_SINGLY: usize = 64;
const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: true, require_literal_separator: true, require_literal_leading_dot: true };

pub struct Folder {
    template: Template,
    /// `None` on a disk.
    remote: Option<s3::Address>,
    /// How the hidden names start of the files that are being written, or of the notes of their uploads.
    draft: String,
}

/// Who is writing a file. No two have the same draft.
#[derive(Clone, Copy)]
pub struct Owner {
    pub lease: Option<u64>,
    /// Numbered through all members.
    pub thread: usize,
}

/// Names come from checkpoints too.
pub fn require_within_folder(name: &str) -> Result<()> {
    ensure!(name.split('/').all(|part| part != ".."), "the name leaves its folder");
    Ok(())
}

pub fn local_matches(template: &Template) -> Vec<PathBuf> {
    let found = glob::glob_with(&(Pattern::escape(&template.folder) + &template.pattern()), MATCHING);
    found.into_iter().flatten().flatten().filter(|path| path.is_file()).collect()
}

impl Folder {
    pub fn new(template: Template) -> Result<Self> {
        let remote = s3::is_address(&template.folder).then(|| s3::Address::parse(&template.folder)).transpose()?;
        let draft = format!(".millrace-{:.16}", blake3::hash(template.pattern().as_bytes()).to_hex());
        Ok(Self { template, remote, draft })
    }

    pub fn is_local(&self) -> bool {
        self.remote.is_none()
    }

    pub fn address_of(&self, name: &str) -> String {
        [&self.template.folder, name].concat()
    }

    pub fn length_of(&self, name: &str) -> u64 {
        fs::metadata(self.address_of(name)).map_or(0, |about| about.len())
    }

    /// Where rows may wait. The system's temporary folder is often in memory, so it serves only if no other can.
    pub fn scratch(&self) -> Result<PathBuf> {
        if self.remote.is_some() {
            return Ok(std::env::temp_dir());
        }
        let folder = Path::new(".").join(&self.template.folder);
        fs::create_dir_all(&folder).with_context(|| format!("cannot write to {}", self.template.folder))?;
        Ok(folder)
    }

    /// Only a listing tells a bucket that is missing from an object that is.
    pub fn require_bucket(&self) -> Result<()> {
        self.remote.as_ref().map_or(Ok(()), |folder| folder.open()?.list(&folder.join(&self.draft).key).map(drop))
    }

    /// The addresses and lengths of the files whose names the set could give.
    pub fn existing(&self) -> Result<Vec<(String, u64)>> {
        let Some(folder) = &self.remote else {
            let with_length = |path: PathBuf| Some((path.to_str()?.into(), path.metadata().ok()?.len()));
            return Ok(local_matches(&self.template).into_iter().filter_map(with_length).collect());
        };
        let (bucket, pattern) = (folder.open()?, Pattern::new(&self.template.pattern())?);
        let mut objects = match self.template.fixed_name() {
            Some(name) => Vec::from_iter(bucket.find(&folder.join(name).key)?),
            None => bucket.list(&folder.key)?,
        };
        objects.retain(|object| {
            object.key.strip_prefix(&folder.key).is_some_and(|name| pattern.matches_with(name, MATCHING))
        });
        Ok(objects.into_iter().map(|object| (folder.with_key(object.key).to_string(), object.length)).collect())
    }

    /// Whether one of those was written by a job.
    pub fn is_output(&self, address: &str) -> Result<bool> {
        if self.remote.is_none() {
            return Ok(is_marked_as_output(address.as_ref()));
        }
        let address = s3::Address::parse(address)?;
        address.open()?.is_output(&address.key)
    }

    pub fn remove(&self, address: &str) -> Result<()> {
        if self.remote.is_none() {
            require_within_root(address.as_ref())?;
            return fs::remove_file(address).with_context(|| format!("cannot replace {address}"));
        }
        let address = s3::Address::parse(address)?;
        address.open()?.delete(&address.key)
    }

    /// Removes what a crash left of files.
    pub fn clear_up(&self) -> Result<()> {
        match &self.remote {
            Some(folder) => {
                let notes = folder.open()?.list(&folder.join(&self.draft).key)?;
                notes.into_iter().try_for_each(|note| Uploader::new(&folder.with_key(note.key))?.clear_up())
            }
            None => {
                let drafts = glob::glob(&(Pattern::escape(&self.address_of(&self.draft)) + "*"))?;
                Ok(drafts.flatten().try_for_each(fs::remove_file)?)
            }
        }
    }

    /// It takes the place of any file of that name, when it is finished.
    pub fn create(&self, name: &str, Owner { lease, thread }: Owner) -> Result<OpenFile> {
        let draft = format!("{}-{}-{thread}", self.draft, lease.unwrap_or(0));
        if let Some(folder) = &self.remote {
            return Ok(OpenFile::Object(Uploader::new(&folder.join(&draft))?.create(folder.join(name).key)));
        }
        let (draft, path): (PathBuf, PathBuf) = (self.address_of(&draft).into(), self.address_of(name).into());
        require_within_root(&path)?;
        make_room(&path)?;
        let file = File::create(&draft)?;
        mark_as_output(&file, &path);
        Ok(OpenFile::Draft { file: BufWriter::new(file), draft, path })
    }

    /// Takes from a local file what a commit that was cut short has added.
    pub fn cut_back(&self, name: &str, length: u64) -> Result<()> {
        require_within_folder(name)?;
        if self.length_of(name) > length {
            require_within_root(self.address_of(name).as_ref())?;

            File::options().write(true).open(self.address_of(name))?.set_len(length)?;
        }
        Ok(())
    }

    /// A local file. If it has more than `start` bytes, the rest came from a commit that was cut short, and is written again.
    pub fn append_to(&self, name: &str, start: Option<u64>, lease: Option<u64>) -> Result<OpenFile> {
        let path = PathBuf::from(self.address_of(name));
        require_within_root(&path)?;
        make_room(&path)?;
        let mut file = File::options().create(true).write(true).append(lease.is_none()).truncate(false).open(&path)?;
        let (length, start) = (self.length_of(name), start.unwrap_or(u64::MAX));
        if length == 0 {
            mark_as_output(&file, &path);
        }
        if length > start && lease.is_none() {
            file.set_len(start)?;
        }
        file.seek(SeekFrom::Start(start.min(length)))?;
        Ok(OpenFile::Tail(BufWriter::new(file)))
    }
}

pub enum OpenFile {
    Tail(BufWriter<File>),
    Draft { file: BufWriter<File>, draft: PathBuf, path: PathBuf },
    Object(Upload),
}

impl OpenFile {
    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        match self {
            Self::Tail(_) => Ok(()),
            Self::Draft { draft, path, .. } => Ok(fs::rename(draft, path)?),
            Self::Object(upload) => upload.finish(),
        }
    }

    fn inner(&mut self) -> &mut dyn Write {
        match self {
            Self::Tail(file) | Self::Draft { file, .. } => file,
            Self::Object(upload) => upload,
        }
    }
}

impl Write for OpenFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner().flush()
    }
}

/// Local files that have been written, and would not yet outlast a loss of power.
#[derive(Default)]
pub struct Unsynced(Vec<PathBuf>);

impl Unsynced {
    pub fn add(&mut self, path: &str) {
        if self.0.len() <= MOST_SYNCED_SINGLY {
            self.0.push(Path::new(".").join(path));
        }
    }

    pub fn sync(self) -> io::Result<()> {
        if let Some(path) = self.0.get(MOST_SYNCED_SINGLY) {
            return Ok(rustix::fs::syncfs(File::open(path.with_file_name(""))?)?);
        }
        // Their folders may be new too. One that cannot be opened is not ours, and a file may have been taken away.
        let paths = BTreeSet::from_iter(self.0.iter().flat_map(|path| path.ancestors()));
        for opened in paths.into_iter().flat_map(File::open) {
            opened
                .sync_all()
                .or_else(|error| if error.kind() == ErrorKind::InvalidInput { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }
}
