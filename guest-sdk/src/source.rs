use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{OptionSpec, Packed, Result};

/// Produces records. One value of this type reads one split.
///
/// ```
/// use millrace_sdk::{Next, NoOptions, Records, Result, Source, Splits, testing};
///
/// struct Countdown(u32);
///
/// impl Source for Countdown {
///     type Options = NoOptions;
///     type Position = u32;
///     const RECORD_TYPE: &str = "json";
///
///     fn splits(_: NoOptions, _workers: u32) -> Result<Splits<u32>> {
///         Ok(Splits::new([2]))
///     }
///
///     fn open(_: NoOptions, left: u32) -> Result<Self> {
///         Ok(Countdown(left))
///     }
///
///     fn next(&mut self, records: &mut Records) -> Result<Next> {
///         if self.0 == 0 {
///             return Ok(Next::Done);
///         }
///         records.push(format!(r#"{{"left":{}}}"#, self.0));
///         self.0 -= 1;
///         Ok(Next::More)
///     }
///
///     fn position(&self) -> u32 {
///         self.0
///     }
/// }
///
/// millrace_sdk::export_source!(Countdown);
///
/// assert_eq!(testing::read(&mut Countdown(2), 10).unwrap(), [br#"{"left":2}"#, br#"{"left":1}"#]);
/// ```
pub trait Source: Sized + 'static {
    /// A serde struct with a field for each of [`OPTIONS`](Self::OPTIONS).
    type Options: DeserializeOwned;
    /// A place in a split: all that [`open`](Self::open) needs to go on from there.
    type Position: Serialize + DeserializeOwned;

    /// The options that users can set.
    const OPTIONS: &[OptionSpec] = &[];
    /// The type of the records. With `json`, the bundled extractor reads them.
    const RECORD_TYPE: &str = "";
    /// Whether [`next`](Self::next) may sleep or wait for I/O. Each split then gets a thread.
    const BLOCKING: bool = false;

    /// Lists the splits by their starting positions.
    fn splits(options: Self::Options, workers: u32) -> Result<Splits<Self::Position>>;

    /// Starts reading at a position.
    fn open(options: Self::Options, position: Self::Position) -> Result<Self>;

    /// Pushes the next record, if there is one. An error fails the job.
    fn next(&mut self, records: &mut Records) -> Result<Next>;

    /// The position after the last record pushed.
    fn position(&self) -> Self::Position;
}

/// The splits of a source. Each has its own order and watermark.
#[derive(Debug)]
#[non_exhaustive]
pub struct Splits<P> {
    /// Each split's name and starting position.
    pub starts: Vec<(String, P)>,
    /// Records arrive as they happen, so the clock rules and a default lag apply.
    pub live: bool,
}

impl<P> Splits<P> {
    /// Splits at rest, named by their index.
    pub fn new(starts: impl IntoIterator<Item = P>) -> Self {
        Self::named(starts.into_iter().enumerate().map(|(index, start)| (index.to_string(), start)))
    }

    /// Splits at rest, with names for messages.
    pub fn named(starts: impl IntoIterator<Item = (String, P)>) -> Self {
        Self { starts: starts.into_iter().collect(), live: false }
    }

    /// Says whether the splits are live.
    pub fn live(self, live: bool) -> Self {
        Self { live, ..self }
    }
}

/// When a source wants to be called again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// At once.
    More,
    /// After this long: there is nothing yet.
    Wait(Duration),
    /// Never: the split has ended.
    Done,
}

/// Collects a source's records.
#[derive(Debug, Default)]
pub struct Records(pub(crate) Packed);

impl Records {
    /// Adds a record.
    #[inline]
    pub fn push(&mut self, record: impl AsRef<[u8]>) {
        self.0.push(record.as_ref());
    }

    /// Adds a record that an extractor reads with [`Record::decode`](crate::Record::decode).
    ///
    /// ```
    /// use millrace_sdk::{Events, Record, Records, Result, Time};
    ///
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// struct Trade<'a> {
    ///     at: Time,
    ///     symbol: &'a str,
    /// }
    ///
    /// // In the source:
    /// fn next(records: &mut Records) -> Result<()> {
    ///     records.encode(&Trade { at: Time::now(), symbol: "MILL" })
    /// }
    ///
    /// // In the extractor:
    /// fn extract(record: Record, events: &mut Events) -> Result<()> {
    ///     let Trade { at, symbol } = record.decode()?;
    ///     events.push([at.into(), symbol.into()]);
    ///     Ok(())
    /// }
    /// # next(&mut Records::default()).unwrap();
    /// ```
    #[inline(always)]
    pub fn encode<T: Serialize>(&mut self, record: &T) -> Result<()> {
        let size = bincode::serialized_size(record)? as usize;
        Ok(self.0.push_with(size, |room| bincode::serialize_into(room, record))?)
    }
}

/// Calls a source until a batch is full or the source has nothing more.
pub(crate) fn poll<S: Source>(source: &mut S, max_records: usize, max_bytes: usize) -> Result<(Packed, Next)> {
    let mut records = Records(Packed::with_capacity(max_records, max_bytes.min(16 * max_records)));
    let next = fill(source, &mut records, max_records, max_bytes)?;
    Ok((records.0, next))
}

/// Apart from its caller, so that the loop has the registers to itself.
#[inline(never)]
fn fill<S: Source>(source: &mut S, records: &mut Records, max_records: usize, max_bytes: usize) -> Result<Next> {
    let started = S::BLOCKING.then(Instant::now);
    for _ in 0..max_records {
        let next = source.next(records)?;
        // The next call of a blocking source may wait, and must not hold back what is here.
        let may_block = started.is_some_and(|at| !records.0.is_empty() || at.elapsed() > Duration::from_millis(1));
        if next != Next::More || may_block || records.0.len() >= max_records || records.0.data.len() >= max_bytes {
            return Ok(next);
        }
    }
    Ok(Next::More)
}
