//! The threads that may block: a small pool for files, and one for each pipe and blocking source.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::{Resource, getrlimit};

use super::board::{Board, State};
use super::feeder::SourceReader;
use super::spawn;
use crate::input::{Bookmark, FileReader, Location, Next, Place, Watcher};
use crate::job::{Dealing, Read, Split, Supply};
use crate::plugin::Extractor;
use crate::table::{Origin, Time};

static MOST_OPEN_FILES: LazyLock<usize> =
    LazyLock::new(|| getrlimit(Resource::Nofile).current.map_or(u64::MAX, |limit| limit / 4).clamp(1, 1024) as usize);
const CHUNK_RECORDS: usize = 8192;
/// Of more files than this, each one's first event is read alone to learn its place in time.
const FEW_FILES: usize = 8;
/// How often followed files are looked at, if they are few.
const FOLLOW_EVERY: Duration = Duration::from_millis(25);
const WATCH_EVERY: Duration = Duration::from_millis(500);

fn extractor(read: &Read) -> Extractor {
    Extractor::new(&read.extractor, &read.wanted)
}

pub fn start(board: &Arc<Board>, mut opened: BTreeMap<usize, FileReader>) -> Result<()> {
    let (plan, splits) = (&board.plan, board.lock().slots.len());
    for number in 0..splits {
        enlist(board, number, opened.remove(&number))?;
    }
    // Before the readers move on from the places that a checkpoint left.
    for (index, read) in plan.reads.iter().enumerate().filter(|_| board.seat.member == 0) {
        for feed in (0..read.feeds.len()).filter(|&feed| read.feeds[feed].reading.follow) {
            let watcher = watcher(board, index, feed);
            spawn(board, "file watcher", move |board| watch(board, watcher, index, feed))?;
        }
    }
    let has_files = plan.reads.iter().flat_map(|read| &read.feeds).any(|feed| feed.inputs.len() > feed.topics.len());
    let in_order = plan.reads.iter().any(|read| read.dealing == Dealing::ToFirst);
    for _ in 0..usize::from(has_files) * if in_order { 1 } else { board.seat.workers.min(8) } {
        spawn(board, "file reader", |board| read_files(board))?;
    }
    Ok(())
}

/// Gives a split to the pool or to a thread of its own, unless a worker or its topic's reader polls it.
fn enlist(board: &Arc<Board>, number: usize, opened: Option<FileReader>) -> Result<()> {
    let mut state = board.lock();
    let slot = &mut state.slots[number];
    let (read, reading) = (slot.split.read, board.plan.reads[slot.split.read].feeds[slot.split.feed].reading);
    match &slot.split.supply {
        _ if slot.has_ended => Ok(()),
        Supply::Source { blocking: false, .. } | Supply::Kafka(_) => Ok(()),
        Supply::Source { .. } => spawn(board, "source reader", move |board| read_source(board, number, read)),
        Supply::File(location) => {
            let place = if let Some(Bookmark::File(place)) = &slot.bookmark { place.clone() } else { Place::default() };
            let reader = opened.unwrap_or_else(|| FileReader::new(location.clone(), reading, place));
            if !matches!(location, Location::File(_)) {
                return spawn(board, "pipe reader", move |board| read_pipe(board, number, read, reader));
            }
            (slot.consumed, slot.reader) = (Some(reader.consumed()), Some((reader, Instant::now())));
            Ok(())
        }
    }
}

fn read_pipe(board: &Board, split: usize, read: usize, mut reader: FileReader) -> Result<()> {
    let mut extractor = extractor(&board.plan.reads[read]);
    loop {
        board.lock().marks.quiet(split, Time::now());
        match reader.next(&mut extractor, CHUNK_RECORDS)? {
            Next::Chunk(chunk) => {
                board.await_turn(split);
                board.deal(&mut board.lock(), split, chunk);
            }
            Next::Wait => std::thread::sleep(FOLLOW_EVERY),
            Next::End => break,
        }
    }
    board.lock().end(split);
    Ok(())
}

fn read_source(board: &Board, split: usize, read: usize) -> Result<()> {
    let mut source = SourceReader::open(board, split, &mut extractor(&board.plan.reads[read]))?;
    while !board.lock().is_stopping {
        board.lock().marks.quiet(split, Time::now());
        let (chunk, wait) = source.poll()?;
        if let Some(chunk) = chunk {
            board.await_turn(split);
            board.deal(&mut board.lock(), split, chunk);
        }
        let Some(wait) = wait else { break };
        board.lock().marks.quiet(split, Time::now());
        std::thread::sleep(wait);
    }
    board.lock().end(split);
    Ok(())
}

/// The file to read next: the one furthest behind that is free and not too far ahead.
fn choose(board: &Board, state: &mut State) -> Option<usize> {
    let (now, is_full) = (Instant::now(), state.open_files >= *MOST_OPEN_FILES);
    let is_ready = |&split: &usize| {
        let slot = &state.slots[split];
        let awaits_watermark =
            slot.rules.lag.is_some() && slot.dealt > slot.admitted && state.marks.of(split) == Time::START;
        let may_read =
            |(reader, due): &(FileReader, Instant)| *due <= now && (!is_full || reader.is_open() || reader.follows());
        !slot.has_ended && !awaits_watermark && slot.reader.as_ref().is_some_and(may_read)
    };
    let marks = &state.marks;
    let firsts = |read| [marks.active(read).find(is_ready), marks.idle(read).find(is_ready)];
    let mut candidates = Vec::from_iter((0..board.plan.reads.len()).flat_map(firsts).flatten());
    candidates.sort_by_key(|&split| (!marks.is_idle(split), marks.of(split)));
    candidates.into_iter().find(|&split| {
        // With no room to open the slowest file, those that are open must go on to their ends.
        let is_held = !is_full && state.marks.is_held(split, true);
        if is_held {
            state.marks.wake(split);
        }
        !is_held
    })
}

fn read_files(board: &Board) -> Result<()> {
    let mut extractors: Vec<Extractor> = board.plan.reads.iter().map(extractor).collect();
    let counts_as_open = |reader: &FileReader| usize::from(reader.is_open() && !reader.follows());
    let mut state = board.lock();
    while !state.is_stopping {
        let chosen = if board.has_room(&state) { choose(board, &mut state) } else { None };
        let Some((split, (mut reader, _))) = chosen.and_then(|split| Some((split, state.slots[split].reader.take()?)))
        else {
            board.changed.wait_for(&mut state, FOLLOW_EVERY);
            continue;
        };
        let (slot, files) = (&state.slots[split], state.slots.len());
        let (read, peeks) = (slot.split.read, slot.rules.lag.is_some() && slot.dealt == 0 && files > FEW_FILES);
        state.open_files -= counts_as_open(&reader);
        drop(state);

        let next = reader.next(&mut extractors[read], if peeks { 1 } else { CHUNK_RECORDS })?;
        if peeks && !reader.follows() {
            reader.suspend();
        }

        state = board.lock();
        state.open_files += counts_as_open(&reader);
        let mut due = Instant::now();
        match next {
            Next::Chunk(chunk) => board.deal(&mut state, split, chunk),
            Next::Wait => {
                state.marks.quiet(split, Time::now());
                due += FOLLOW_EVERY * (1 + files as u32 / 25).min(40);
            }
            Next::End => {
                state.end(split);
                continue;
            }
        }
        state.slots[split].reader = Some((reader, due));
    }
    Ok(())
}

fn watcher(board: &Board, read: usize, feed: usize) -> Watcher {
    let state = board.lock();
    let files = state.slots.iter().filter(|slot| slot.split.read == read).filter_map(|slot| {
        let place = if let Some(Bookmark::File(place)) = &slot.bookmark { Some(place) } else { None };
        Some((slot.split.location()?.path()?, place, slot.has_ended && slot.owner.is_some()))
    });
    Watcher::new(board.plan.reads[read].feeds[feed].inputs.clone(), files)
}

fn watch(board: &Arc<Board>, mut watcher: Watcher, read: usize, feed: usize) -> Result<()> {
    loop {
        let started = Instant::now();
        for (location, renamed) in watcher.look() {
            let number = board.add(Split { read, feed, supply: Supply::File(location) }, None, true);
            anyhow::ensure!(number < Origin::SPLITS, "the job has over {} files", Origin::SPLITS);
            // As a split that is done, it is still known after a checkpoint.
            if let Some(place) = renamed {
                let mut state = board.lock();
                state.slots[number].bookmark = Some(Bookmark::File(place));
                state.end(number);
            }
            enlist(board, number, None)?;
        }
        std::thread::sleep(WATCH_EVERY.max(20 * started.elapsed()));
    }
}
