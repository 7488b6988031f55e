//! Checkpoints: their formats, and the stores that keep them. It knows operators only by their names and blobs.

mod blob;
mod bucket;
mod envelope;
mod folder;
pub mod format1;
pub mod format2;
mod lease;
mod objects;
pub mod private;
mod state;
pub mod stored;
mod upload;

pub use blob::{BlobStore, BlobWriter, FolderStore, read_blob, try_read_blob};
pub use bucket::{is_checkpoint_object, local_folder};
pub use envelope::{Checkpoint, VERSION as FORMAT};
pub use folder::{
    CheckpointFolder, has_checkpoint_after, is_checkpoint_folder, read_checkpoint, staged_file_name, state_file_name,
};
pub use lease::{Lease, SharedStore};
pub use objects::{Objects, clear_member_folder, member_store, objects_of};
pub use state::{StateReader, StateWriter};
pub use upload::{Deferred, Upload};
