//! Finds the messages of an IPC file or stream, and reads one, within limits that the library does not set.

use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, anyhow, bail, ensure};
use arrow_buffer::{Buffer, MutableBuffer};
use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::reader::read_footer_length;
use arrow_ipc::{Block, Endianness, MessageHeader, root_as_footer, root_as_message};
use arrow_schema::Schema;
use millrace_connector::file::Contents;

const MAGIC: &[u8] = b"ARROW1";
/// It stands before the length of a message's metadata, except in streams from before 2019.
const CONTINUATION: [u8; 4] = [0xFF; 4];
const MOST_METADATA_BYTES: u64 = 64 << 20;
/// A batch is decoded whole.
const MOST_BATCH_BYTES: u64 = 4 << 30;
/// Nulls, and structs with no members, take no bytes however many they are.
const MOST_FREE_VALUES: u64 = 1 << 27;
const DAMAGED: &str = "it is not Arrow, or is damaged or still being written";

#[derive(Clone, Copy)]
pub struct Message {
    pub block: Block,
    pub is_dictionary: bool,
}

impl Message {
    pub fn length(&self) -> u64 {
        (self.block.metaDataLength() as u64).saturating_add(self.block.bodyLength() as u64)
    }

    pub fn read(&self, contents: &Contents) -> Result<Buffer> {
        require_within_limit(self.length())?;
        let bytes = read(contents, self.block.offset() as u64, self.length())?;
        let (metadata, body) = bytes.split_at_checked(self.block.metaDataLength() as usize).context(DAMAGED)?;
        let message = parse(metadata)?;
        let of_dictionary = message.header_as_dictionary_batch().and_then(|dictionary| dictionary.data());
        let batch = message.header_as_record_batch().or(of_dictionary).context(DAMAGED)?;
        let mut decoded = body.len() as u64;
        if batch.compression().is_some() {
            for buffer in batch.buffers().iter().flatten().filter(|buffer| buffer.length() > 0) {
                let length = body.get(buffer.offset() as usize..).and_then(<[u8]>::first_chunk).context(DAMAGED)?;
                decoded = decoded.saturating_add(i64::from_le_bytes(*length).max(0) as u64);
            }
        }
        require_within_limit(decoded)?;
        let mut lengths = batch.nodes().into_iter().flatten().map(|node| node.length()).chain([batch.length()]);
        ensure!(lengths.all(|length| length as u64 <= MOST_FREE_VALUES + 8 * decoded), DAMAGED);
        Ok(bytes)
    }
}

fn require_within_limit(bytes: u64) -> Result<()> {
    ensure!(bytes <= MOST_BATCH_BYTES, "one of its batches is over the limit of 4 GiB; write it in smaller ones");
    Ok(())
}

/// The bytes are aligned as arrays need them.
fn read(contents: &Contents, start: u64, length: u64) -> Result<Buffer> {
    ensure!(start.saturating_add(length) <= contents.length()?, DAMAGED);
    let mut bytes = MutableBuffer::from_len_zeroed(length as usize);
    contents.read_exact_at(&mut bytes, start)?;
    Ok(bytes.into())
}

fn parse(metadata: &[u8]) -> Result<arrow_ipc::Message<'_>> {
    let prefix = if metadata.starts_with(&CONTINUATION) { 8 } else { 4 };
    root_as_message(metadata.get(prefix..).context(DAMAGED)?).map_err(|_| anyhow!(DAMAGED))
}

fn schema_of(stored: Option<arrow_ipc::Schema>) -> Result<Schema> {
    let stored = stored.context(DAMAGED)?;
    ensure!(stored.endianness() == Endianness::Little, "it was written on a big-endian machine");
    Ok(try_fb_to_schema(stored)?)
}

pub struct Index {
    pub schema: Schema,
    /// In the order in which they are to be read.
    pub messages: Vec<Message>,
}

impl Index {
    pub fn of(contents: &Contents) -> Result<Self> {
        let start = read(contents, 0, MAGIC.len() as u64)?;
        ensure!(!start.starts_with(b"FEA1"), "it is Feather of version 1; save it again with a newer library");
        if *start == *MAGIC { Self::of_file(contents) } else { Self::of_stream(contents) }
    }

    fn of_file(contents: &Contents) -> Result<Self> {
        let end = contents.length()?.checked_sub(10).context(DAMAGED)?;
        let length = read_footer_length(read(contents, end, 10)?.as_slice().try_into()?).ok().context(DAMAGED)? as u64;
        ensure!(length <= MOST_METADATA_BYTES.min(end), DAMAGED);
        let footer = read(contents, end - length, length)?;
        let footer = root_as_footer(&footer).map_err(|_| anyhow!(DAMAGED))?;
        let dictionaries =
            footer.dictionaries().into_iter().flatten().map(|&block| Message { block, is_dictionary: true });
        let batches =
            footer.recordBatches().into_iter().flatten().map(|&block| Message { block, is_dictionary: false });
        Ok(Self { schema: schema_of(footer.schema())?, messages: dictionaries.chain(batches).collect() })
    }

    fn of_stream(contents: &Contents) -> Result<Self> {
        let word = |offset| anyhow::Ok(<[u8; 4]>::try_from(read(contents, offset, 4)?.as_slice())?);
        let end = contents.length()?;
        let mut schema = None;
        let mut messages = Vec::new();
        let mut offset = 0;
        while offset != end {
            let prefix = if word(offset)? == CONTINUATION { 8 } else { 4 };
            let length = prefix + u64::from(u32::from_le_bytes(word(offset + prefix - 4)?));
            if length == prefix {
                ensure!(
                    offset + prefix == end,
                    "more follows the end of its stream; give each stream a file of its own"
                );
                break;
            }
            ensure!(length <= MOST_METADATA_BYTES, DAMAGED);
            let metadata = read(contents, offset, length)?;
            let message = parse(&metadata)?;
            let block = Block::new(offset as i64, length as i32, message.bodyLength());
            match (message.header_type(), &schema) {
                (MessageHeader::Schema, None) => schema = Some(schema_of(message.header_as_schema())?),
                (MessageHeader::DictionaryBatch, Some(_)) => messages.push(Message { block, is_dictionary: true }),
                (MessageHeader::RecordBatch, Some(_)) => messages.push(Message { block, is_dictionary: false }),
                _ => bail!(DAMAGED),
            }
            offset = (offset + length).saturating_add(message.bodyLength() as u64);
        }
        Ok(Self { schema: schema.context(DAMAGED)?, messages })
    }
}
