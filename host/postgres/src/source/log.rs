//! What a server sends of its log, in version 1 of `pgoutput`.

use bytes::Buf;

#[derive(Clone, Copy)]
pub enum Cell<'a> {
    Null,
    /// A large value that an update has left as it was.
    Unchanged,
    Text(&'a [u8]),
}

pub struct LoggedColumn {
    pub name: String,
    pub is_key: bool,
    pub type_id: u32,
    pub modifier: i32,
}

pub enum Event<'a> {
    /// All that was committed before this position has been sent.
    Keepalive {
        position: u64,
        wants_reply: bool,
    },
    /// With the position of its commit. All that was committed before that has been sent.
    Begin(u64),
    /// With the position just after it.
    Commit(u64),
    /// It comes before a table's first change, and again when its columns may have changed.
    Columns {
        table: u32,
        columns: Vec<LoggedColumn>,
    },
    /// By default, an update has no old row unless its key has changed, and an old row has only its key.
    Change {
        table: u32,
        old: Option<Vec<Cell<'a>>>,
        new: Option<Vec<Cell<'a>>>,
    },
    Truncate(Vec<u32>),
    Other,
}

fn text<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    let text = bytes.split_off(..=memchr::memchr(0, bytes)?)?;
    str::from_utf8(&text[..text.len() - 1]).ok()
}

fn row<'a>(bytes: &mut &'a [u8]) -> Option<Vec<Cell<'a>>> {
    let count = bytes.try_get_u16().ok()?;
    let mut cell = || match bytes.try_get_u8().ok()? {
        b'n' => Some(Cell::Null),
        b'u' => Some(Cell::Unchanged),
        b't' => {
            let length = bytes.try_get_u32().ok()?;
            bytes.split_off(..length as usize).map(Cell::Text)
        }
        _ => None,
    };
    (0..count).map(|_| cell()).collect()
}

fn columns(bytes: &mut &[u8]) -> Option<Vec<LoggedColumn>> {
    let _schema_name_and_identity = (text(bytes)?, text(bytes)?, bytes.try_get_u8().ok()?);
    let count = bytes.try_get_u16().ok()?;
    let mut column = || {
        let is_key = bytes.try_get_u8().ok()? & 1 != 0;
        let name = text(bytes)?.into();
        Some(LoggedColumn { is_key, name, type_id: bytes.try_get_u32().ok()?, modifier: bytes.try_get_i32().ok()? })
    };
    (0..count).map(|_| column()).collect()
}

impl<'a> Event<'a> {
    /// Takes the body of a message of copied data. `None` if that is damaged.
    pub fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        let bytes = &mut bytes;
        if bytes.try_get_u8().ok()? == b'k' {
            return Some(Self::Keepalive { position: bytes.try_get_u64().ok()?, wants_reply: *bytes.last()? != 0 });
        }
        // Two positions, and the server's clock.
        bytes.split_off(..24)?;
        Some(match bytes.try_get_u8().ok()? {
            b'B' => Self::Begin(bytes.try_get_u64().ok()?),
            b'C' => Self::Commit(bytes.get(9..)?.try_get_u64().ok()?),
            b'R' => Self::Columns { table: bytes.try_get_u32().ok()?, columns: columns(bytes)? },
            b'I' | b'U' | b'D' => {
                let (table, mut old, mut new) = (bytes.try_get_u32().ok()?, None, None);
                while let Ok(kind) = bytes.try_get_u8() {
                    *(if kind == b'N' { &mut new } else { &mut old }) = Some(row(bytes)?);
                }
                Self::Change { table, old, new }
            }
            b'T' => {
                let (count, _options) = (bytes.try_get_u32().ok()?, bytes.try_get_u8().ok()?);
                Self::Truncate((0..count).map(|_| bytes.try_get_u32().ok()).collect::<Option<_>>()?)
            }
            _ => Self::Other,
        })
    }
}

/// Tells the server how far its log has been received, and up to where it need no longer keep it, and asks for a
/// keepalive. With `confirmed` zero, a server that shuts down does not wait for a checkpoint.
pub fn status_update(received: u64, confirmed: u64) -> Vec<u8> {
    let (applied, clock) = (confirmed, 0);
    let words = [received, confirmed, applied, clock].into_iter().flat_map(u64::to_be_bytes);
    [b'r'].into_iter().chain(words).chain([1]).collect()
}

/// As the server spells a position.
pub fn spelled(position: u64) -> String {
    format!("{:X}/{:X}", position >> 32, position as u32)
}

pub fn parse_position(text: &str) -> Option<u64> {
    let (high, low) = text.split_once('/')?;
    Some(u64::from_str_radix(high, 16).ok()? << 32 | u64::from_str_radix(low, 16).ok()?)
}
