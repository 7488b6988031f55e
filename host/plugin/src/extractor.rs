//! The extractor role, and recovery from an extractor's crashes.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use anyhow::{Context, Result, bail, ensure};
use millrace_console as console;
use millrace_data::LONGEST_RECORD;
use millrace_data::{Column, Field, Packed, Problem, Wanted};
use millrace_sdk::{Framing, FramingDetails, Layout, LengthPrefix};
use parking_lot::Mutex;
use wasmtime::component::ResourceAny;

use super::bindings::{extractor as wit, types};
use super::holes::WithoutHoles;
use super::sandbox::{Crash, Sandbox};
use super::{Configured, convert};

/// After this many crashes without a success between, or this many timeouts, the fault is not in the records.
const MOST_CRASHES: usize = 100;
const MOST_TIMEOUTS: usize = 3;
/// What narrowing one batch may gather.
const MOST_BYTES: usize = 128 << 20;
const MOST_CELLS: usize = 1 << 20;
const MOST_NAMES_IN_PATH: usize = 31;
const NO_PLUGIN: &str = "it is not Parquet, Arrow or Avro, as the other inputs are";

/// The plugins of which a skipped record has been shown.
static SHOWN_SKIPPING: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// The start of a split, and the extractor's answer to it. It lets any worker open the same parser.
pub struct Head {
    pub split: String,
    bytes: Vec<u8>,
    complete: bool,
    pub layout: Layout,
    /// The offset of the first record in the bytes given. The layout's own leaves out holes.
    pub start: usize,
    /// Whether NUL bytes between records are holes.
    pub is_text: bool,
}

impl Head {
    /// For a split that states its own fields.
    pub fn of_fields(split: String, schema: Vec<Field>) -> Arc<Self> {
        let (framing, details) = (Framing::Lines, FramingDetails::default());
        let layout = Layout { schema, framing, details, start: 0, time_formats: Vec::new() };
        Arc::new(Self { split, bytes: Vec::new(), complete: true, layout, start: 0, is_text: false })
    }

    /// Every event has every field, so a batch of wide ones must be short to fit in the plugin's memory.
    pub fn most_records(&self) -> usize {
        MOST_CELLS / self.layout.schema.len().max(1)
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Extracted {
    pub rows: usize,
    /// One for each field of the split's own schema.
    pub columns: Vec<Column>,
    /// Each row's record; `None` if each record gave one row.
    pub origins: Option<Vec<u32>>,
    pub problems: Vec<Problem>,
    pub skipped: u32,
    /// For each field, whether any record mentioned it.
    pub seen: Vec<bool>,
}

struct Parser {
    /// Once this is gone, the parser is dropped when the next is opened.
    head: Weak<Head>,
    resource: ResourceAny,
    /// Its types may differ from the head's.
    schema: Vec<Field>,
}

struct Instance {
    sandbox: Sandbox,
    guest: wit::Guest,
    parsers: Vec<Parser>,
}

pub struct Extractor {
    /// `None` for files that hold typed columns, whose readers need only know what is wanted.
    configured: Option<Configured>,
    wanted: Wanted,
    /// Started when it is first needed, and again after a crash.
    instance: Option<Instance>,
    crashes: usize,
    timeouts: usize,
}

impl Extractor {
    pub fn new(configured: Option<&Configured>, wanted: &Wanted) -> Self {
        Self { configured: configured.cloned(), wanted: wanted.clone(), instance: None, crashes: 0, timeouts: 0 }
    }

    pub fn wanted(&self) -> &Wanted {
        &self.wanted
    }

    /// Changes what is asked for, on the same instance. Each head's parser is opened again when it is next needed.
    pub fn rewant(&mut self, wanted: &Wanted) {
        self.wanted = wanted.clone();
        for parser in self.instance.iter_mut().flat_map(|instance| &mut instance.parsers) {
            parser.head = Weak::new();
        }
    }

    fn plugin_name(&self) -> &str {
        self.configured.as_ref().map_or("", |configured| &configured.name)
    }

    fn instance(&mut self) -> Result<&mut Instance> {
        match &mut self.instance {
            Some(instance) => Ok(instance),
            vacant => {
                let configured = self.configured.as_ref().context(NO_PLUGIN)?;
                let mut sandbox = Sandbox::of(configured)?;
                let guest = sandbox
                    .bind(|store, instance| wit::GuestIndices::new(&configured.plugin.pre)?.load(store, instance))?;
                Ok(vacant.insert(Instance { sandbox, guest, parsers: Vec::new() }))
            }
        }
    }

    pub fn reads_text(&mut self) -> Result<bool> {
        if self.configured.is_none() {
            return Ok(false);
        }
        let Instance { sandbox, guest, .. } = self.instance()?;
        Ok(sandbox.call(async |store| guest.call_reads_text(store).await)?)
    }

    /// Answers `None` if the extractor wants more of the split's first bytes.
    pub fn read_head(&mut self, split: &str, bytes: &[u8], complete: bool) -> Result<Option<Arc<Head>>> {
        let is_text = self.reads_text()?;
        if is_text && let Some(filled) = WithoutHoles::of(bytes) {
            let complete = complete || filled.ends_in_long_hole();
            if filled.text.is_empty() && !complete {
                return Ok(None);
            }
            let Some((parser, layout)) = self.open(split, &filled.text, complete)? else { return Ok(None) };
            // Where records are cut by their sizes, a NUL is data.
            if !matches!(layout.framing, Framing::FixedSize(_) | Framing::LengthPrefixed(_)) {
                let start = filled.offset_in_head(layout.start);
                let head = Head { split: split.into(), bytes: filled.text, complete, layout, start, is_text };
                return self.keep(head, parser).map(Some);
            }
            self.instance()?.parsers.push(Parser { head: Weak::new(), resource: parser, schema: layout.schema });
        }
        let Some((parser, layout)) = self.open(split, bytes, complete)? else { return Ok(None) };
        let head = Head { split: split.into(), bytes: bytes.into(), complete, start: layout.start, layout, is_text };
        self.keep(head, parser).map(Some)
    }

    /// Keeps a parser for as long as its head is in use.
    fn keep(&mut self, head: Head, resource: ResourceAny) -> Result<Arc<Head>> {
        let head = Arc::new(head);
        let schema = head.layout.schema.clone();
        self.instance()?.parsers.push(Parser { head: Arc::downgrade(&head), resource, schema });
        Ok(head)
    }

    fn open(&mut self, split: &str, head: &[u8], complete: bool) -> Result<Option<(ResourceAny, Layout)>> {
        let settings = self.configured.as_ref().context(NO_PLUGIN)?.settings.lower();
        let request = wit::Request {
            split: split.into(),
            wanted: convert::lower_wanted(&self.wanted),
            head: head.into(),
            complete,
        };
        let Instance { sandbox, guest, parsers } = self.instance()?;
        for parser in parsers.extract_if(.., |parser| parser.head.strong_count() == 0) {
            sandbox.call(async |store| parser.resource.resource_drop_async(store).await)?;
        }
        let Some((parser, layout)) =
            sandbox.try_call(async |store| guest.parser().call_open(store, &settings, &request).await)?
        else {
            ensure!(!complete, "plugin `{}` wants more of the start of the input, but there is no more", sandbox.name);
            return Ok(None);
        };
        let layout = lift_layout(layout, head.len()).map_err(|cause| sandbox.malformed(cause))?;
        Ok(Some((parser, layout)))
    }

    /// Opens a parser for a head unless there is one, and returns its index among the instance's.
    fn parser(&mut self, head: &Arc<Head>) -> Result<usize> {
        if let Some(index) =
            self.instance()?.parsers.iter().rposition(|parser| parser.head.as_ptr() == Arc::as_ptr(head))
        {
            return Ok(index);
        }
        let opened = self.open(&head.split, &head.bytes, head.complete)?;
        let Some((resource, layout)) = opened.filter(|(_, layout)| is_same_but_for_types(layout, &head.layout)) else {
            bail!("plugin `{}` gave two different answers to the same start of {}", self.plugin_name(), head.split);
        };
        let parsers = &mut self.instance()?.parsers;
        parsers.push(Parser { head: Arc::downgrade(head), resource, schema: layout.schema });
        Ok(parsers.len() - 1)
    }

    /// A record that crashes the plugin comes back as a problem. With `past_crashes`, the records
    /// after it are extracted too. `records` is lent to the plugin and comes back as it was.
    pub fn extract(&mut self, head: &Arc<Head>, records: &mut Packed, past_crashes: bool) -> Result<Extracted> {
        let extracted = match self.attempt(head, records)? {
            Ok(extracted) => extracted,
            Err(_) => self.narrow(head, records, past_crashes)?,
        };
        if extracted.skipped > 0 {
            self.show_skipped(head, records, &extracted);
        }
        Ok(extracted)
    }

    /// The summary counts skipped records, and this shows one of them.
    fn show_skipped(&self, head: &Head, records: &Packed, extracted: &Extracted) {
        let Some(origins) = &extracted.origins else { return };
        let plugin = self.plugin_name();
        if !SHOWN_SKIPPING.lock().insert(plugin.into()) {
            return;
        }
        let bad = BTreeSet::from_iter(extracted.problems.iter().map(|problem| problem.index));
        let is_skipped = |index: &u32| origins.binary_search(index).is_err() && !bad.contains(index);
        if let Some((_, record)) = (0..).zip(records.iter()).find(|(index, _)| is_skipped(index)) {
            let record = String::from_utf8_lossy(record).replace('\n', " ");
            console::line(&format!("{}: plugin `{plugin}` skips records such as: {record:.200}", head.split));
        }
    }

    fn attempt(&mut self, head: &Arc<Head>, records: &mut Packed) -> Result<Result<Extracted, Crash>> {
        let index = self.parser(head)?;
        let Instance { sandbox, guest, parsers } = self.instance()?;
        let Parser { resource, schema, .. } = &parsers[index];
        let (data, ends) = std::mem::take(records).into_parts();
        let lent = types::Packed { data, ends };
        let answer = sandbox.call(async |store| guest.parser().call_extract(store, *resource, &lent).await);
        *records = Packed::from_own_parts(lent.data, lent.ends);
        match answer {
            Ok(events) => {
                let extracted = lift_events(events, schema, records.len()).map_err(|cause| sandbox.malformed(cause))?;
                (self.crashes, self.timeouts) = (0, 0);
                Ok(Ok(extracted))
            }
            Err(crash) => {
                self.instance = None;
                Ok(Err(crash))
            }
        }
    }

    /// Record by record, since halving would wait out a timeout at every step.
    fn narrow(&mut self, head: &Arc<Head>, records: &Packed, past_crashes: bool) -> Result<Extracted> {
        let fields = head.layout.schema.len();
        let mut all =
            Extracted { columns: vec![Column::default(); fields], seen: vec![false; fields], ..Extracted::default() };
        let mut origins = Vec::new();
        for (index, record) in (0..).zip(records.iter()) {
            match self.attempt(head, &mut Packed::from_iter([record]))? {
                Ok(one) => {
                    origins.extend(std::iter::repeat_n(index, one.rows));
                    all.columns.iter_mut().zip(&one.columns).for_each(|(column, more)| column.append(more));
                    all.seen.iter_mut().zip(one.seen).for_each(|(seen, more)| *seen |= more);
                    all.problems.extend(one.problems.into_iter().map(|problem| Problem { index, ..problem }));
                    all.skipped += one.skipped;
                    let size = 4 * origins.len() + all.columns.iter().map(Column::size).sum::<usize>();
                    ensure!(
                        size <= MOST_BYTES,
                        "plugin `{}` makes over 128 MiB of events from one batch",
                        self.plugin_name()
                    );
                }
                Err(crash) => {
                    self.crashes += 1;
                    self.timeouts += usize::from(crash.timed_out);
                    if self.crashes >= MOST_CRASHES || self.timeouts >= MOST_TIMEOUTS {
                        bail!("{crash}. It failed on {} records in a row, so the job stops", self.crashes);
                    }
                    all.problems.push(Problem { index, message: crash.to_string() });
                    if !past_crashes {
                        break;
                    }
                }
            }
        }
        Ok(Extracted { rows: origins.len(), origins: Some(origins), ..all })
    }
}

/// A head serves any extractor that wants the same fields, whatever their types.
fn is_same_but_for_types(one: &Layout, other: &Layout) -> bool {
    let Layout { schema, framing, details, start, time_formats } = one;
    let is_same_field = |(one, other): (&Field, &Field)| one.name == other.name && one.usage == other.usage;
    (framing, details, start, time_formats) == (&other.framing, &other.details, &other.start, &other.time_formats)
        && schema.len() == other.schema.len()
        && schema.iter().zip(&other.schema).all(is_same_field)
}

fn lift_layout(layout: wit::Layout, head_length: usize) -> Result<Layout> {
    ensure!(layout.start as usize <= head_length, "the records start past the end of the head");
    let mut details = FramingDetails::default();
    let framing = match layout.framing {
        wit::Framing::Lines => Framing::Lines,
        wit::Framing::QuotedLines(wit::Quoting { delimiter, quote, escape, comment }) => {
            ensure!(comment.as_deref() != Some(""), "the mark of a comment is empty");
            details.escape = escape;
            details.comment = comment;
            Framing::QuotedLines { delimiter, quote }
        }
        wit::Framing::JsonValues(records_path) => {
            let names = records_path.as_ref().map_or(0, |path| path.split('.').count());
            ensure!(names <= MOST_NAMES_IN_PATH, "the path to the records has over {MOST_NAMES_IN_PATH} names");
            details.records_path = records_path;
            Framing::JsonValues
        }
        wit::Framing::FixedSize(size) => {
            ensure!((1..=LONGEST_RECORD).contains(&(size as usize)), "a fixed size is 1 byte to 16 MiB, not {size}");
            Framing::FixedSize(size)
        }
        wit::Framing::LengthPrefixed(prefix) => Framing::LengthPrefixed(match prefix {
            wit::LengthPrefix::U8 => LengthPrefix::U8,
            wit::LengthPrefix::U16Be => LengthPrefix::U16Be,
            wit::LengthPrefix::U16Le => LengthPrefix::U16Le,
            wit::LengthPrefix::U32Be => LengthPrefix::U32Be,
            wit::LengthPrefix::U32Le => LengthPrefix::U32Le,
            wit::LengthPrefix::Varint => LengthPrefix::Varint,
        }),
    };
    Ok(Layout {
        schema: convert::lift_schema(layout.schema)?,
        framing,
        details,
        start: layout.start as usize,
        time_formats: layout.time_formats,
    })
}

fn lift_events(events: wit::Events, schema: &[Field], records: usize) -> Result<Extracted> {
    let rows = events.rows as usize;
    let origins = (rows != records || !events.origins.is_empty()).then_some(events.origins);
    let problems = convert::lift_problems(events.problems, records)?;
    if let Some(origins) = &origins {
        convert::check_origins(origins, rows, records)?;
        ensure!(origins.is_sorted(), "the origins decrease");
    }
    let has_events = |record| origins.as_ref().is_none_or(|origins| origins.binary_search(record).is_ok());
    ensure!(!problems.iter().any(|problem| has_events(&problem.index)), "a bad record has events");
    let mut seen = vec![rows > 0; schema.len()];
    for field in events.absent {
        if let Some(seen) = seen.get_mut(field as usize) {
            *seen = false;
        }
    }
    let columns = convert::lift_columns(events.columns, schema, rows, true)?;
    Ok(Extracted { rows, columns, origins, problems, skipped: events.skipped.min(records as u32), seen })
}
