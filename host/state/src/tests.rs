//! Spines against a model that keeps every entry in a map.

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use fastrand::Rng;
use millrace_checkpoint::stored::Blob;
use millrace_checkpoint::{BlobWriter, FolderStore, StateReader, StateWriter, Upload, state_file_name};
use millrace_data::{Time, partitions_of};

use super::*;

/// By position and key: the expiry and the value.
type Model = BTreeMap<(Position, Vec<u8>), (Time, Vec<u8>)>;

fn storage(disk: Option<u64>) -> Arc<Storage> {
    Storage::new(Limits { memory: 40_000, disk, folders: vec![std::env::temp_dir()], workers: 1 })
}

/// Keys share hashes, and a few values are longer than a section.
fn random_entries(random: &mut Rng, count: usize, times: i64, expiry: Time) -> Model {
    let mut entry = |_| {
        let number = random.u64(..6000);
        let position = Position { time: Time(random.i64(0..times)), hash: Rng::with_seed(number / 2).u64(..) };
        let length = if random.u16(..3000) == 0 { 200_000 } else { random.usize(..200) };
        ((position, number.to_be_bytes().into()), (expiry, vec![random.u8(..); length]))
    };
    (0..count).map(&mut entry).collect()
}

fn seal(spine: &mut Spine, entries: &Model) {
    let entries = entries.clone();
    let write = move |writer: &mut RunWriter| {
        let mut all = entries.iter();
        all.try_for_each(|((position, key), (expiry, value))| {
            writer.push(Entry { position: *position, expiry: *expiry, key, value })
        })
    };
    spine.seal(write).unwrap();
}

fn read_rest(reader: &mut Reader) -> anyhow::Result<Model> {
    let mut read = Model::new();
    while let Some(Entry { position, expiry, key, value }) = reader.peek() {
        let key = (position, key.to_vec());
        assert!(read.last_key_value().is_none_or(|(last, _)| *last < key), "an entry is out of order");
        read.insert(key, (expiry, value.into()));
        reader.advance()?;
    }
    Ok(read)
}

fn read_all(spine: &mut Spine) -> anyhow::Result<Model> {
    let mut reader = spine.reader()?;
    reader.seek(Position::FIRST, Position::LAST)?;
    read_rest(&mut reader)
}

fn part(model: &Model, is_in: impl Fn(Position) -> bool) -> Model {
    model
        .iter()
        .filter(|((position, _), _)| is_in(*position))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

fn save(spine: &Spine, store: &Arc<FolderStore>, round: u64) -> (Vec<Blob>, Upload) {
    let mut file = BlobWriter::new(store.clone(), state_file_name(1, round, 0));
    let mut state = StateWriter::new(&mut file);
    spine.save(&mut state);
    let mut upload = Upload::new(store.clone(), state_file_name(1, round, 0));
    (state.finish().1.into_iter().filter_map(|write| write(&mut upload).unwrap()).collect(), upload)
}

fn restore(store: &FolderStore, blobs: &[Blob], worker: usize, workers: usize) -> Spine {
    let mut spine = Spine::new("test", Access::Searched, &storage(None));
    spine
        .restore(&StateReader { store, blobs, partitions: partitions_of(worker, workers), is_untyped: false })
        .unwrap();
    spine
}

#[test]
fn searches_and_scans_find_each_keys_newest_entry_through_merges_and_expiry() {
    for seed in 0..12 {
        let (mut random, is_searched) = (Rng::with_seed(seed), seed % 2 == 0);
        let mut spine =
            Spine::new("test", if is_searched { Access::Searched } else { Access::Scanned }, &storage(None));
        let mut model = Model::new();
        for round in 0..30 {
            let count = random.usize(..1500);
            let mut entries = random_entries(&mut random, count, if is_searched { 1 } else { 9 }, Time(round));
            seal(&mut spine, &entries);
            model.append(&mut entries);
            let floor = Time(round - random.i64(0..60));
            spine.expire_before(floor);
            model.retain(|_, (expiry, _)| *expiry >= floor);

            let mut reader = spine.reader().unwrap();
            if is_searched {
                let mut hashes = Vec::from_iter((0..20).map(|step| Rng::with_seed(170 * step + round as u64).u64(..)));
                hashes.sort_unstable();
                for hash in hashes {
                    reader.find(hash).unwrap();
                    assert!(
                        read_rest(&mut reader).unwrap() == part(&model, |position| position.hash == hash),
                        "seed {seed}"
                    );
                }
            } else {
                let lowest = random.u64(..);
                let (hashes, times) = (lowest..=random.u64(lowest..), Time(random.i64(0..5))..=Time(random.i64(4..10)));
                reader = reader.restricted(&hashes);
                reader.seek(Position::first_at(*times.start()), Position::last_at(*times.end())).unwrap();
                let expected =
                    part(&model, |position| hashes.contains(&position.hash) && times.contains(&position.time));
                assert!(read_rest(&mut reader).unwrap() == expected, "seed {seed}");
            }
        }
        assert!(read_all(&mut spine).unwrap() == model, "seed {seed}");
        spine.expire_before(Time(30));
        assert_eq!(spine.bytes(), 0);
    }
}

#[test]
fn a_run_is_uploaded_once_and_each_worker_restores_its_own_partitions() {
    let folder = tempfile::tempdir().unwrap();
    let (store, mut random) = (Arc::new(FolderStore(folder.path().into())), Rng::with_seed(1));
    let mut spine = Spine::new("test", Access::Searched, &storage(None));
    let mut model = Model::new();
    for round in 0..2 {
        let mut entries = random_entries(&mut random, 3000, 1, Time(0));
        seal(&mut spine, &entries);
        model.append(&mut entries);
        let (blobs, upload) = save(&spine, &store, round);
        assert_eq!((blobs.len(), upload.written.len()), (round as usize + 1, 1));
        for worker in 0..3 {
            let expected = part(&model, |position| partitions_of(worker, 3).contains(&position.partition()));
            assert!(read_all(&mut restore(&store, &blobs, worker, 3)).unwrap() == expected);
        }
    }
}

#[test]
fn a_worker_opens_no_run_that_has_only_the_partitions_of_others() {
    let folder = tempfile::tempdir().unwrap();
    let store = Arc::new(FolderStore(folder.path().into()));
    let mut spine = Spine::new("test", Access::Searched, &storage(None));
    let entries = random_entries(&mut Rng::with_seed(3), 3000, 1, Time(0));
    seal(&mut spine, &part(&entries, |position| partitions_of(1, 3).contains(&position.partition())));
    let (blobs, _) = save(&spine, &store, 0);
    assert_eq!([0, 1, 2].map(|worker| restore(&store, &blobs, worker, 3).is_empty()), [true, false, true]);
}

#[test]
fn damage_to_any_byte_of_a_run_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let (store, mut random) = (Arc::new(FolderStore(folder.path().into())), Rng::with_seed(2));
    let mut spine = Spine::new("test", Access::Searched, &storage(None));
    seal(&mut spine, &random_entries(&mut random, 3000, 1, Time(0)));
    let (blobs, _) = save(&spine, &store, 0);
    let file = std::fs::File::options().read(true).write(true).open(folder.path().join(&blobs[0].at.file)).unwrap();
    let length = blobs[0].at.offset;
    for offset in (0..200).map(|_| random.u64(..length)).chain(length - 40..length) {
        let mut byte = [0];
        file.read_exact_at(&mut byte, offset).unwrap();
        file.write_all_at(&[byte[0] ^ 4], offset).unwrap();
        let error = read_all(&mut restore(&store, &blobs, 0, 1)).map(drop).expect_err("the damage went unseen");
        assert!(error.to_string().contains(&format!("{} is damaged", blobs[0].at.file)), "{error}");
        file.write_all_at(&byte, offset).unwrap();
    }
}

#[test]
fn the_limit_of_the_disk_counts_only_the_runs_that_are_held() {
    let mut spine = Spine::new("test", Access::Scanned, &storage(Some(2_000_000)));
    let entries = |round| Model::from([((Position::default(), Vec::new()), (Time(round), vec![0; 400_000]))]);
    for round in 0..10 {
        seal(&mut spine, &entries(round));
        spine.settle().unwrap();
        spine.expire_before(Time(round));
    }
    let mut add = |round| {
        seal(&mut spine, &entries(round));
        spine.settle()
    };
    assert!((10..15).try_for_each(&mut add).unwrap_err().to_string().contains("--max-disk"));
}

#[test]
fn entries_are_merged_a_number_of_times_that_grows_with_the_logarithm_of_the_state() {
    let (mut sizes, mut written) = (Vec::new(), 0);
    for _ in 0..4096 {
        sizes.push(1 << 20);
        let merged: u64 = sizes.split_off(sizes.len() - runs_to_merge(&sizes, 3)).into_iter().sum();
        sizes.extend((merged > 0).then_some(merged));
        written += merged >> 20;
        assert!(sizes.len() <= 16, "{sizes:?}");
    }
    assert!(written <= 8 * 4096, "{written}");
    assert_eq!(runs_to_merge(&[1 << 30, 1 << 30, 10, 10, 10], 3), 3);
}
