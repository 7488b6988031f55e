//! Files and pipes: as chunks of records, and as outputs.

mod checksum;
mod contents;
mod cut;
mod emptying;
mod follow;
mod locate;
mod new_objects;
mod objects;
mod offset;
pub(crate) mod ownership;
mod paths;
mod reader;
mod sink;
mod source;
mod stream;
mod version;
mod writer;
mod writers;

pub use contents::{Contents, Cursor};
pub use follow::most_open_files;
pub(crate) use locate::confined;
pub use locate::{Location, input_in, locate_readable};
pub use offset::FileOffset;
pub use paths::confine_to;
pub(crate) use paths::require_within_root;
pub(crate) use paths::resolved_folder;
pub use paths::{NOWHERE, covers, make_room, resolve};
pub use sink::FileSink;
pub use source::FileSource;
pub use stream::Encoding;
pub use version::Version;
