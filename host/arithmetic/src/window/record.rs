//! One partial result as the bytes of an entry on disk: for each aggregate, its stored state after that one's length.
//! A state that has had no event has no bytes.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use millrace_data::Time;
use millrace_data::varint::{put_counted, take_counted};

use super::{Partials, Piece, Window};

#[derive(Clone)]
pub struct RecordCodec {
    window: Arc<Window>,
    /// For each aggregate, the stored form of a state that has had no event.
    empty: Vec<Vec<u8>>,
    state: Vec<u8>,
}

impl RecordCodec {
    pub fn new(window: &Arc<Window>) -> Result<Self> {
        let mut empty = Vec::new();
        for mut states in window.states() {
            let mut bytes = Vec::new();
            states.store.resize(1);
            states.store.encode(0, &mut bytes)?;
            empty.push(bytes);
        }
        Ok(Self { window: window.clone(), empty, state: Vec::new() })
    }

    pub fn window(&self) -> &Arc<Window> {
        &self.window
    }

    pub fn encode(&mut self, partials: &Partials, index: u32, record: &mut Vec<u8>) -> Result<()> {
        (0..self.empty.len()).try_for_each(|aggregate| self.encode_state(partials, aggregate, index, record))
    }

    /// The same, but a state that has shards is left out. Each of those goes to `take`, as a record of its own.
    pub fn encode_sharded(
        &mut self,
        partials: &Partials,
        index: u32,
        record: &mut Vec<u8>,
        mut take: impl FnMut(u16, &[u8]),
    ) -> Result<()> {
        for (aggregate, states) in partials.states.iter().enumerate() {
            let Some(shards) = states.store.encode_shards(index)? else {
                self.encode_state(partials, aggregate, index, record)?;
                continue;
            };
            put_counted(&[], record);
            for (shard, state) in shards {
                self.state.clear();
                for other in 0..self.empty.len() {
                    put_counted(if other == aggregate { &state } else { &[] }, &mut self.state);
                }
                take(shard, &self.state);
            }
        }
        Ok(())
    }

    fn encode_state(&mut self, partials: &Partials, aggregate: usize, index: u32, record: &mut Vec<u8>) -> Result<()> {
        self.state.clear();
        partials.states[aggregate].store.encode(index, &mut self.state)?;
        put_counted(if self.state == self.empty[aggregate] { &[] } else { &self.state }, record);
        Ok(())
    }

    pub fn empty_piece(&self) -> Piece {
        Piece::empty(self.empty.len())
    }

    /// Takes one record from the start of some bytes, and adds it to a piece.
    pub fn decode(&self, span: Range<Time>, key: &[u8], record: &mut &[u8], piece: &mut Piece) -> Result<()> {
        piece.spans.push(span);
        piece.keys.push_encoded(key);
        for (states, empty) in piece.states.iter_mut().zip(&self.empty) {
            let state = take_counted(record).context("the saved states do not fit their keys")?;
            states.extend_from_slice(if state.is_empty() { empty } else { state });
        }
        Ok(())
    }
}
