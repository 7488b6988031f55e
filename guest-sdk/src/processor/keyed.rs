use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::state::{Change, form_of, is_form_of};
use crate::{Field, FieldUse, Input, OptionSpec, OwnedValue, Plan, Processor, Result, Row, Rows, Saved, Time, Value};

/// Saved state leaves the plugin in pieces of about this many bytes.
const PIECE_BYTES: usize = 1 << 20;
/// A piece starts with this and its state's form. One that an older SDK saved has neither.
const MARK: &[u8] = b"\xffmillrace state\xff";

/// A processor with state by key. It gets all the rows of its keys,
/// and the SDK saves the state by partition. Export it as `export_processor!(Keyed<MyType>)`.
///
/// ```
/// use millrace_sdk::{Field, Key, Keyed, KeyedProcessor, NoOptions, Plan, Result, Row, Rows, Time, testing};
///
/// struct Numbered;
///
/// impl KeyedProcessor for Numbered {
///     type Options = NoOptions;
///     type State = u64;
///
///     fn plan(_: &NoOptions) -> Result<Plan> {
///         Ok(Plan::reads([]).adds([Field::number("nth")]))
///     }
///
///     fn open(_: NoOptions, _fields: &[Field]) -> Result<Self> {
///         Ok(Numbered)
///     }
///
///     fn process(&mut self, row: Row, key: &mut Key<u64>, rows: &mut Rows) -> Result<()> {
///         key.state += 1;
///         rows.extend(row, [key.state.into()]);
///         Ok(())
///     }
/// }
///
/// millrace_sdk::export_processor!(Keyed<Numbered>);
///
/// let table = testing::table(["a", "b", "a"].map(|user| (Time(0), [user.into()])));
/// let rows = testing::process::<Keyed<Numbered>>(NoOptions {}, &[Field::text("user").key()], &table);
/// assert_eq!(rows.unwrap(), [["1"], ["1"], ["2"]]);
/// ```
pub trait KeyedProcessor: Sized + 'static {
    /// A serde struct with a field for each of [`OPTIONS`](Self::OPTIONS).
    type Options: DeserializeOwned;
    /// What is remembered for each key.
    type State: Default + Serialize + DeserializeOwned;

    /// The options that users can set.
    const OPTIONS: &[OptionSpec] = &[];
    /// If so, rows wait for the watermark, and a key's rows and timers come in order of time. Otherwise rows come at
    /// once, each split's in their order.
    const IN_TIME_ORDER: bool = false;
    /// Raise this when the state comes to mean something else. A change of its type is noticed without.
    const STATE_VERSION: u32 = 0;

    /// Says which fields it reads, besides the keys, and which it writes.
    fn plan(options: &Self::Options) -> Result<Plan>;

    /// Starts on rows with these fields: those of the plan in its order, then the keys.
    fn open(options: Self::Options, fields: &[Field]) -> Result<Self>;

    /// Takes a row of a key. An error makes it a bad record, without output; changes to the key stay.
    fn process(&mut self, row: Row<'_>, key: &mut Key<Self::State>, rows: &mut Rows) -> Result<()>;

    /// Runs once the watermark has passed the `time` given to [`Key::wake_at`]: every row up to
    /// that time has come. It may emit rows at that time or later. At the end of input every timer
    /// runs, so a processor that sets a new one each time must stop when `watermark` is [`Time::END`].
    fn wake(&mut self, _time: Time, _watermark: Time, _key: &mut Key<Self::State>, _rows: &mut Rows) -> Result<()> {
        Ok(())
    }

    /// Makes a state of one that was saved with another type or version. Without this, such a checkpoint is refused.
    fn migrate(saved: Saved<'_, '_>) -> Result<Self::State> {
        Err(saved.refusal())
    }
}

/// One key and what is remembered for it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Key<S> {
    /// The key's state, which starts as the default.
    pub state: S,
    values: Vec<OwnedValue>,
    timer: Option<Time>,
    #[serde(skip)]
    partition: u32,
    #[serde(skip)]
    forgotten: bool,
}

impl<S> Key<S> {
    /// The values of the key fields, in their [plain](Value::plain) forms.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Value<'_>> {
        self.values.iter().map(|value| value.get().plain())
    }

    /// Sets the key's one timer, replacing any earlier one.
    pub fn wake_at(&mut self, time: Time) {
        self.timer = Some(time);
    }

    /// Drops the key's state and timer once this call returns.
    pub fn forget(&mut self) {
        self.forgotten = true;
    }
}

type Name = Rc<[OwnedValue]>;

/// Makes a [`KeyedProcessor`] a [`Processor`].
pub struct Keyed<P: KeyedProcessor> {
    processor: P,
    key_fields: Vec<usize>,
    keys: HashMap<Name, Key<P::State>>,
    timers: BTreeSet<(Time, Name)>,
    form: String,
}

impl<P: KeyedProcessor> Keyed<P> {
    /// Runs `call` on a key, then files the changes to its timer.
    fn with_key(
        &mut self,
        name: Name,
        partition: u32,
        call: impl FnOnce(&mut P, &mut Key<P::State>) -> Result<()>,
    ) -> Result<()> {
        let key = self.keys.entry(name.clone()).or_insert_with(|| Key {
            state: P::State::default(),
            values: name.to_vec(),
            timer: None,
            partition,
            forgotten: false,
        });
        let before = key.timer;
        let result = call(&mut self.processor, key);
        let after = key.timer.filter(|_| !key.forgotten);
        if key.forgotten {
            self.keys.remove(&name);
        }
        if before != after {
            if let Some(time) = before {
                self.timers.remove(&(time, name.clone()));
            }
            self.timers.extend(after.map(|time| (time, name)));
        }
        result
    }

    fn name_of(&self, row: Row<'_>) -> Name {
        let value = |&field: &usize| match row.exact(field) {
            Value::Text("") => OwnedValue::Null,
            Value::Json(json) => Value::Text(&crate::nested_order::canonical(json)).into(),
            value => value.canonical().into(),
        };
        self.key_fields.iter().map(value).collect()
    }

    /// Runs a key's timer.
    fn wake(&mut self, time: Time, name: Name, watermark: Time, rows: &mut Rows) -> Result<()> {
        self.timers.remove(&(time, name.clone()));
        self.keys.entry(name.clone()).and_modify(|key| key.timer = None);
        self.with_key(name, 0, |processor, key| processor.wake(time, watermark, key, rows))
    }
}

impl<P: KeyedProcessor> Processor for Keyed<P> {
    type Options = P::Options;
    const OPTIONS: &[OptionSpec] = P::OPTIONS;
    const KEYED: bool = true;
    const IN_TIME_ORDER: bool = P::IN_TIME_ORDER;

    fn plan(options: &P::Options) -> Result<Plan> {
        P::plan(options)
    }

    fn open(options: P::Options, fields: &[Field]) -> Result<Self> {
        let key_fields = (0..fields.len()).filter(|&index| fields[index].usage == FieldUse::Key).collect();
        let (processor, form) = (P::open(options, fields)?, form_of::<P::State>(P::STATE_VERSION));
        Ok(Self { processor, key_fields, keys: HashMap::new(), timers: BTreeSet::new(), form })
    }

    fn process(&mut self, row: Row<'_>, rows: &mut Rows) -> Result<()> {
        self.with_key(self.name_of(row), 0, |processor, key| processor.process(row, key, rows))
    }

    fn process_table(&mut self, input: &Input, rows: &mut Rows) -> Result<()> {
        for (row, &partition) in input.table.rows().zip(&input.partitions) {
            let name = self.name_of(row);
            while P::IN_TIME_ORDER
                && let Some(time) = self.keys.get(&name).and_then(|key| key.timer).filter(|&time| time < row.time())
            {
                self.wake(time, name.clone(), row.time(), rows)?;
            }
            rows.attempt(row, |rows| {
                self.with_key(name, partition, |processor, key| processor.process(row, key, rows))
            });
        }
        Ok(())
    }

    fn advance(&mut self, watermark: Time, rows: &mut Rows) -> Result<Time> {
        while let Some((time, name)) = self.timers.first().filter(|(time, _)| *time < watermark).cloned() {
            self.wake(time, name, watermark, rows)?;
        }
        Ok(watermark)
    }

    fn save(&self) -> Result<Vec<(u32, Vec<u8>)>> {
        let (mut pieces, mut open) = (Vec::new(), BTreeMap::<u32, Vec<u8>>::new());
        let header = [MARK, &bincode::serialize(&self.form)?].concat();
        for key in self.keys.values() {
            let piece = open.entry(key.partition).or_insert_with(|| header.clone());
            bincode::serialize_into(&mut *piece, key)?;
            if piece.len() >= PIECE_BYTES {
                pieces.extend(open.remove_entry(&key.partition));
            }
        }
        pieces.extend(open);
        Ok(pieces)
    }

    fn restore(&mut self, partition: u32, mut piece: &[u8]) -> Result<()> {
        let mut form: Option<String> = None;
        if let Some(rest) = piece.strip_prefix(MARK) {
            piece = rest;
            form = Some(bincode::deserialize_from(&mut piece)?);
        }
        let is_same =
            form.as_ref().map_or(P::STATE_VERSION == 0, |form| is_form_of::<P::State>(form, P::STATE_VERSION));
        let change = (!is_same).then(|| Change::new(form, self.form.clone()));
        while !piece.is_empty() {
            let state = match &change {
                None => bincode::deserialize_from(&mut piece)?,
                Some(change) => change.migrate(&mut piece, P::migrate)?,
            };
            let (values, timer) = bincode::deserialize_from(&mut piece)?;
            let key = Key { state, values, timer, partition, forgotten: false };
            let name: Name = key.values.as_slice().into();
            self.timers.extend(key.timer.map(|time| (time, name.clone())));
            self.keys.insert(name, key);
        }
        Ok(())
    }
}
