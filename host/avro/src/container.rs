//! A container file's header and blocks. The library's own reader ends without a word at a block of no records, and at a file
//! that is cut within a block's count.

use std::io::{BufRead, BufReader, Read};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::types::Value;
use apache_avro::{Codec, Schema};
use avro_types::Uuids;
use millrace_connector::file::Cursor;

/// The most that one block may hold, unpacked. Writers make them of some 64 KiB.
const LARGEST_BLOCK: usize = 256 << 20;
const MAGIC: [u8; 4] = *b"Obj\x01";

pub struct Container {
    input: BufReader<Cursor>,
    pub schema: Schema,
    codec: Codec,
    /// It follows the header and each block.
    marker: [u8; 16],
}

#[derive(Default)]
pub struct Block {
    /// How many are still to be read from `data`.
    pub records: u64,
    pub data: std::io::Cursor<Vec<u8>>,
}

fn read_value(schema: &Schema, input: &mut impl Read) -> Result<Value> {
    Ok(GenericDatumReader::builder(schema).build()?.read_value(input)?)
}

fn read_count(input: &mut impl Read) -> Result<u64> {
    let Value::Long(count) = read_value(&Schema::Long, input)? else { bail!("a count is no number") };
    count.try_into().context("a count is below zero")
}

fn read_array<const N: usize>(input: &mut impl Read) -> Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

impl Container {
    pub fn open(cursor: Cursor) -> Result<Self> {
        const DAMAGED: &str = "it is not an Avro container file, or is damaged";
        apache_avro::util::max_allocation_bytes(LARGEST_BLOCK);
        let mut input = BufReader::with_capacity(64 << 10, cursor);
        ensure!(read_array(&mut input).context(DAMAGED)? == MAGIC, DAMAGED);
        let of_metadata = avro_types::parse(serde_json::json!({ "type": "map", "values": "bytes" }), Uuids::AsText)?;
        let Value::Map(metadata) = read_value(&of_metadata, &mut input).context(DAMAGED)? else { bail!(DAMAGED) };
        let marker = read_array(&mut input).context(DAMAGED)?;
        let text = |name: &str| match metadata.get(name) {
            Some(Value::Bytes(bytes)) => str::from_utf8(bytes).ok(),
            _ => None,
        };
        let schema = serde_json::from_str(text("avro.schema").context(DAMAGED)?).context(DAMAGED)?;
        let schema = avro_types::parse(schema, Uuids::AsText).context("its schema cannot be read")?;
        let codec = text("avro.codec").unwrap_or("null");
        let codec = Codec::from_str(codec)
            .ok()
            .with_context(|| format!("it is packed with {codec:.40}, which is not built in"))?;
        Ok(Self { input, schema, codec, marker })
    }

    /// `None` at the end of the file.
    pub fn next_block(&mut self) -> Result<Option<Block>> {
        if self.input.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let records = read_count(&mut self.input)?;
        let length = read_count(&mut self.input)?;
        ensure!(length <= LARGEST_BLOCK as u64, "a block is over 256 MiB");
        // Records of no bytes could otherwise be claimed without end.
        ensure!(records <= LARGEST_BLOCK as u64, "a block has too many records");
        let mut data = Vec::new();
        self.input.by_ref().take(length).read_to_end(&mut data)?;
        ensure!(read_array(&mut self.input)? == self.marker, "a block does not end in the file's marker");
        if records == 0 {
            return Ok(Some(Block::default()));
        }
        self.codec.decompress(&mut data)?;
        Ok(Some(Block { records, data: std::io::Cursor::new(data) }))
    }
}
