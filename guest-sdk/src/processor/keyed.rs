use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::state::{Change, form_of, is_form_of};
use crate::{Field, FieldUse, Input, OptionSpec, OwnedValue, Plan, Processor, Result, Row, Rows, Saved, Time, Value};

/// About this much saved state leaves the plugin in one call.
const SAVED_AT_ONCE: usize = 1 << 20;
/// A piece starts with this and its state's form. One that an older SDK saved has neither.
const MARK: &[u8] = b"\xffmillrace state\xff";

/// A processor with state by key. It gets all the rows of its keys,
/// and the SDK saves their state. Only that lasts: a new instance takes over when the state goes to disk.
/// Export it as `export_processor!(Keyed<MyType>)`.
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
    group: u64,
    /// Whether the host has it in any form, and whether as it is now.
    #[serde(skip)]
    was_saved: bool,
    #[serde(skip)]
    is_unchanged: bool,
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

/// As `wit/processor.wit` describes it.
#[derive(Debug, PartialEq)]
pub struct StatePiece {
    /// The number of its keys' group.
    pub group: u64,
    /// The earliest of their timers.
    pub timer: Option<Time>,
    /// Empty if it has no keys.
    pub data: Vec<u8>,
}

type Name = Rc<[OwnedValue]>;

/// Makes a [`KeyedProcessor`] a [`Processor`].
pub struct Keyed<P: KeyedProcessor> {
    processor: P,
    key_fields: Vec<usize>,
    keys: HashMap<Name, Key<P::State>>,
    timers: BTreeSet<(Time, Name)>,
    form: String,
    /// What its own pieces start with.
    header: Vec<u8>,
    /// The groups that a saved key has left.
    vacated: HashSet<u64>,
    /// What is left of the save under way: each group with its keys, or with none.
    unsaved: Option<Vec<(u64, Option<Name>)>>,
}

impl<P: KeyedProcessor> Keyed<P> {
    /// Runs `call` on a key, then files the changes to its timer. Without a `group`, it stays in its own.
    fn with_key(
        &mut self,
        name: Name,
        group: Option<u64>,
        call: impl FnOnce(&mut P, &mut Key<P::State>) -> Result<()>,
    ) -> Result<()> {
        let key = self.keys.entry(name.clone()).or_insert_with(|| Key {
            state: P::State::default(),
            values: name.to_vec(),
            timer: None,
            group: 0,
            was_saved: false,
            is_unchanged: false,
            forgotten: false,
        });
        if let Some(group) = group.filter(|&group| group != key.group) {
            self.vacated.extend(key.was_saved.then_some(key.group));
            key.group = group;
        }
        key.is_unchanged = false;
        let before = key.timer;
        let result = call(&mut self.processor, key);
        let after = key.timer.filter(|_| !key.forgotten);
        if key.forgotten {
            self.vacated.extend(key.was_saved.then_some(key.group));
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
        self.with_key(name, None, |processor, key| processor.wake(time, watermark, key, rows))
    }

    /// The groups that have changed, with all their keys, in order.
    fn changes(&mut self) -> Vec<(u64, Option<Name>)> {
        let mut changes = Vec::from_iter(self.vacated.iter().map(|&group| (group, None)));
        let mut changed = std::mem::take(&mut self.vacated);
        changed.extend(self.keys.values().filter(|key| !key.is_unchanged).map(|key| key.group));
        if !changed.is_empty() {
            let keys = self.keys.iter().filter(|(_, key)| !key.is_unchanged || changed.contains(&key.group));
            changes.extend(keys.map(|(name, key)| (key.group, Some(name.clone()))));
        }
        changes.sort_unstable_by_key(|&(group, _)| group);
        changes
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
        Ok(Self {
            processor,
            key_fields,
            keys: HashMap::new(),
            timers: BTreeSet::new(),
            header: [MARK, &bincode::serialize(&form)?].concat(),
            form,
            vacated: HashSet::new(),
            unsaved: None,
        })
    }

    fn process(&mut self, row: Row<'_>, rows: &mut Rows) -> Result<()> {
        self.with_key(self.name_of(row), None, |processor, key| processor.process(row, key, rows))
    }

    fn process_table(&mut self, input: &Input, rows: &mut Rows) -> Result<()> {
        for (row, &group) in input.table.rows().zip(&input.groups) {
            let name = self.name_of(row);
            while P::IN_TIME_ORDER
                && let Some(time) = self.keys.get(&name).and_then(|key| key.timer).filter(|&time| time < row.time())
            {
                self.wake(time, name.clone(), row.time(), rows)?;
            }
            rows.attempt(row, |rows| {
                self.with_key(name, Some(group), |processor, key| processor.process(row, key, rows))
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

    fn save(&mut self) -> Result<Vec<StatePiece>> {
        let mut unsaved = self.unsaved.take().unwrap_or_else(|| self.changes());
        let (mut pieces, mut bytes) = (Vec::new(), 0);
        while let Some(&(group, _)) = unsaved.last().filter(|_| bytes < SAVED_AT_ONCE) {
            let mut piece = StatePiece { group, timer: None, data: Vec::new() };
            while let Some((_, name)) = unsaved.pop_if(|(own, _)| *own == group) {
                let Some(key) = name.and_then(|name| self.keys.get_mut(&name)) else { continue };
                if piece.data.is_empty() {
                    piece.data.extend(&self.header);
                }
                bincode::serialize_into(&mut piece.data, key)?;
                piece.timer = piece.timer.into_iter().chain(key.timer).min();
                key.was_saved = true;
                key.is_unchanged = true;
            }
            bytes += size_of_val(&piece) + piece.data.len();
            pieces.push(piece);
        }
        self.unsaved = (!pieces.is_empty()).then_some(unsaved);
        Ok(pieces)
    }

    fn restore(&mut self, group: u64, mut piece: &[u8]) -> Result<()> {
        let is_unchanged = piece.starts_with(&self.header);
        let mut form: Option<String> = None;
        if let Some(rest) = piece.strip_prefix(MARK) {
            piece = rest;
            form = Some(bincode::deserialize_from(&mut piece)?);
        }
        let is_same = is_unchanged
            || form.as_ref().map_or(P::STATE_VERSION == 0, |form| is_form_of::<P::State>(form, P::STATE_VERSION));
        let change = (!is_same).then(|| Change::new(form, self.form.clone()));
        while !piece.is_empty() {
            let state = match &change {
                None => bincode::deserialize_from(&mut piece)?,
                Some(change) => change.migrate(&mut piece, P::migrate)?,
            };
            let (values, timer) = bincode::deserialize_from(&mut piece)?;
            let key = Key { state, values, timer, group, was_saved: true, is_unchanged, forgotten: false };
            let name: Name = key.values.as_slice().into();
            self.timers.extend(key.timer.map(|time| (time, name.clone())));
            self.keys.insert(name, key);
        }
        Ok(())
    }
}
