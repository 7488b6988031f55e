//! Operators on their own, with their state passed between any number of workers.

mod joins;
mod ordered;
mod schedule;
mod windows;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use millrace_arithmetic::aggregate::Takes;
use millrace_arithmetic::ordered::Order;
use millrace_arithmetic::window::{ShapeSpec, Window};
use millrace_checkpoint::stored::Blob;
use millrace_checkpoint::{BlobStore, BlobWriter, FolderStore, Upload, state_file_name};
use millrace_data::time::TimeZone;
use millrace_data::{Column, FieldType, Table, partitions_of};
use millrace_state::{Limits, Storage};

use super::*;

fn storage_of(memory: usize) -> Arc<Storage> {
    Storage::new(Limits { memory, disk: None, folders: vec![std::env::temp_dir()], workers: 1 })
}

fn roomy() -> Arc<Storage> {
    storage_of(1 << 30)
}

/// Counts the bytes that are read.
struct Store {
    folder: tempfile::TempDir,
    bytes_read: AtomicU64,
}

impl Store {
    fn new() -> Arc<Self> {
        Arc::new(Self { folder: tempfile::tempdir().unwrap(), bytes_read: AtomicU64::new(0) })
    }
}

impl BlobStore for Store {
    fn append(&self, file: &str, bytes: &[u8]) -> Result<()> {
        FolderStore(self.folder.path().into()).append(file, bytes)
    }

    fn read(&self, file: &str, offset: u64, length: u64) -> Result<Vec<u8>> {
        self.bytes_read.fetch_add(length, Ordering::Relaxed);
        FolderStore(self.folder.path().into()).read(file, offset, length)
    }
}

struct Saved {
    store: Arc<Store>,
    blobs: Vec<Blob>,
}

impl Saved {
    fn of<O: Operator>(operator: &mut O) -> Self {
        Self::of_workers(std::slice::from_mut(operator))
    }

    fn of_workers<O: Operator>(operators: &mut [O]) -> Self {
        Self::in_store(Store::new(), 1, operators)
    }

    /// A run is saved once, so all the checkpoints of an operator must be in one store.
    fn in_store<O: Operator>(store: Arc<Store>, round: u64, operators: &mut [O]) -> Self {
        let name = state_file_name(1, round, 0);
        let mut file = BlobWriter::new(store.clone(), name.clone());
        let mut state = StateWriter::new(&mut file);
        operators.iter_mut().for_each(|operator| operator.save(&mut state).unwrap());
        let (mut blobs, runs) = state.finish();
        let mut upload = Upload::new(store.clone(), name);
        blobs.extend(runs.into_iter().filter_map(|write| write(&mut upload).unwrap()));
        file.flush().unwrap();
        Self { store, blobs }
    }

    fn restore<O: Operator>(&self, mut operator: O, worker: usize, workers: usize) -> O {
        let state = StateReader {
            store: &*self.store,
            blobs: &self.blobs,
            partitions: partitions_of(worker, workers),
            is_untyped: false,
        };
        operator.restore(&state).unwrap();
        operator
    }
}

fn output_of(call: impl FnOnce(&mut Context)) -> Vec<Data> {
    let (mut diagnostics, split_name) = (Diagnostics::default(), |_| String::new());
    let numbers = vec![FieldType::Number; 8];
    let types = VertexTypes { inputs: vec![numbers.clone(); 2], output: numbers, program: None };
    let mut context = Context {
        title: "",
        types: &types,
        zone: &TimeZone::UTC,
        chunk: None,
        split_name: &split_name,
        guess: None,
        is_time_used: true,
        is_cut_short: false,
        is_step_open: false,
        has_early: false,
        diagnostics: &mut diagnostics,
        output: Vec::new(),
    };
    call(&mut context);
    context.output
}

/// Each row that the operator gives once its input ends, as its values with spaces between.
fn final_rows(operator: &mut dyn Operator) -> Vec<String> {
    let mut rows = Vec::new();
    for data in output_of(|context| while operator.advance(&[Time::END], Time::START, context).unwrap() < Time::END {})
    {
        let Data::Rows(batch) = data else { panic!("it gave partial results") };
        let text = |value: millrace_data::Value| if value.is_null() { "null".into() } else { value.to_string() };
        rows.extend(batch.table.rows().map(|row| Vec::from_iter(row.values().map(text)).join(" ")));
    }
    rows
}

/// Rows of a key and a value, all at one time.
fn rows(keys: std::ops::Range<i64>, value: i64) -> Data {
    let keys = Column::of_wholes(keys.collect());
    let (times, values) = (vec![Time(0); keys.len()], Column::of_wholes(vec![value; keys.len()]));
    Data::Rows(Batch::of(Table { times, columns: vec![keys, values] }))
}

fn totals(aggregates: &[&str]) -> Arc<WindowSpec> {
    windows_of(ShapeSpec::Totals, aggregates)
}

fn combiner(spec: &Arc<WindowSpec>) -> Combine {
    Combine::new(spec, &roomy()).unwrap()
}

fn windows_of(shape: ShapeSpec, aggregates: &[&str]) -> Arc<WindowSpec> {
    let shape = shape.in_zone(&TimeZone::UTC).unwrap();
    let parsed = aggregates.iter().map(|text| text.parse().unwrap()).collect();
    Arc::new(WindowSpec {
        has_row_for_none: false,
        time_column: None,
        zone: TimeZone::UTC,
        window: Arc::new(Window { shape, key_count: 1, aggregates: parsed, top: None }),
        input: vec![Field::number("k"), Field::number("v")],
        keys: vec![0],
        arguments: vec![
            Arguments { takes: [Takes::Numbers, Takes::Numbers], value: Some(1), rank: None };
            aggregates.len()
        ],
        calls: aggregates.iter().map(ToString::to_string).collect(),
        early: None,
    })
}

fn feed(combine: &mut Combine, spec: &Arc<WindowSpec>, data: Data) {
    let mut accumulate = Accumulate::new(spec, false);
    let shipped = output_of(|context| {
        accumulate.accept(Port(0), data, context).unwrap();
        accumulate.flush(context).unwrap();
    });
    output_of(|context| shipped.into_iter().for_each(|data| combine.accept(Port(0), data, context).unwrap()));
}

#[test]
fn many_workers_restore_each_key_once_and_copy_each_run_once() {
    const KEYS: i64 = 250_000;
    let spec = totals(&["sum:v"]);
    let mut combine = combiner(&spec);
    feed(&mut combine, &spec, rows(0..KEYS, 7));
    let saved = Saved::of(&mut combine);
    let storage = roomy();
    let mut workers =
        Vec::from_iter((0..8).map(|worker| saved.restore(Combine::new(&spec, &storage).unwrap(), worker, 8)));
    let mut restored = Vec::from_iter(workers.iter_mut().flat_map(|worker| final_rows(worker)));
    let mut expected = Vec::from_iter((0..KEYS).map(|key| format!("{key} 7")));
    restored.sort();
    expected.sort();
    assert!(restored == expected);
    let stored = millrace_checkpoint::stored::size_of_state(&saved.blobs);
    assert!(saved.store.bytes_read.load(Ordering::Relaxed) < 2 * stored);
}

#[test]
fn aggregates_find_their_state_by_call_and_a_new_one_gives_no_partial_figure() {
    let (old, new) = (totals(&["min:v", "sum:v"]), totals(&["sum:v", "max:v"]));
    for spills in [false, true] {
        let mut combine = combiner(&old);
        feed(&mut combine, &old, rows(0..1, 5));
        if spills {
            combine.spill().unwrap();
        }
        let mut changed = Saved::of(&mut combine).restore(combiner(&new), 0, 1);
        feed(&mut changed, &new, rows(0..1, 2));
        assert_eq!(final_rows(&mut Saved::of(&mut changed).restore(combiner(&new), 0, 1)), ["0 7 null"]);
    }
}

#[test]
fn waiting_rows_are_shared_out_and_find_their_columns_by_name() {
    let sort = |fields: &[&str], key| {
        let fields = fields.iter().map(ToString::to_string).collect();
        Sort::new(&Arc::new(SortSpec { order: Order { keys: vec![key], top: None }, fields }), &roomy())
    };
    for spills in [false, true] {
        let mut first = sort(&["k", "v"], 0);
        output_of(|context| first.accept(Port(0), rows(0..4, 9), context).unwrap());
        if spills {
            first.spill().unwrap();
        }
        let saved = Saved::of(&mut first);
        let mut restored = Vec::from_iter(
            (0..3).flat_map(|worker| final_rows(&mut saved.restore(sort(&["v", "new", "k"], 2), worker, 3))),
        );
        restored.sort();
        assert_eq!(restored, ["9 null 0", "9 null 1", "9 null 2", "9 null 3"]);
    }
}
