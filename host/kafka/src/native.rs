//! What librdkafka tells and its Rust wrapper does not: a topic's id, and the topic and offset of an event.
//!
//! Every pointer here is librdkafka's, and lives as long as the [`Owned`] that it was read from.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char};
use std::ptr::{NonNull, null, null_mut};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use millrace_connector::kafka::Subscription;
use millrace_data::Time;
use rdkafka::bindings as c;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::types::RDKafka;

/// A pointer, and the function that frees it.
struct Owned<T>(NonNull<T>, unsafe extern "C" fn(*mut T));

impl<T> Owned<T> {
    fn new(pointer: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        NonNull::new(pointer).map(|pointer| Self(pointer, destroy))
    }

    fn get(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: it is freed only here.
        unsafe { self.1(self.get()) }
    }
}

unsafe fn text<'a>(pointer: *const c_char) -> &'a [u8] {
    if pointer.is_null() { &[] } else { unsafe { CStr::from_ptr(pointer) }.to_bytes() }
}

unsafe fn string(pointer: *const c_char) -> String {
    String::from_utf8_lossy(unsafe { text(pointer) }).into()
}

unsafe fn bytes<'a, T>(pointer: *const T, length: usize) -> Option<&'a [u8]> {
    (!pointer.is_null()).then(|| unsafe { std::slice::from_raw_parts(pointer.cast(), length) })
}

/// The header in which Confluent's clients may put what would otherwise start a value.
const SCHEMA_ID: &[u8] = b"__value_schema_id";

pub struct Message<'a>(&'a c::rd_kafka_message_t);

// SAFETY, for all of these: a message owns what it points to.
impl<'a> Message<'a> {
    pub fn topic(&self) -> &'a [u8] {
        unsafe { text(c::rd_kafka_topic_name(self.0.rkt)) }
    }

    /// The value, with any id of its schema at its start, even if a header has that.
    pub fn value_for(&self, subscription: &Subscription) -> Option<Cow<'a, [u8]>> {
        let value = self.value()?;
        let id = subscription
            .registry
            .as_ref()
            .and_then(|_| self.headers().filter(|(name, _)| *name == SCHEMA_ID).last()?.1);
        Some(id.map_or(value.into(), |id| [id, value].concat().into()))
    }

    pub fn partition(&self) -> i32 {
        self.0.partition
    }

    pub fn offset(&self) -> i64 {
        self.0.offset
    }

    /// A tombstone has none. An empty one is a message like any other.
    pub fn value(&self) -> Option<&'a [u8]> {
        unsafe { bytes(self.0.payload, self.0.len) }
    }

    pub fn key(&self) -> Option<&'a [u8]> {
        unsafe { bytes(self.0.key, self.0.key_len) }
    }

    pub fn time(&self) -> Option<Time> {
        Some(Time(unsafe { c::rd_kafka_message_timestamp(self.0, null_mut()) })).filter(|&time| time != Time(-1))
    }

    pub fn headers(&self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> {
        let mut headers = null_mut();
        let found = Code::from(unsafe { c::rd_kafka_message_headers(self.0, &mut headers) }) == Code::NoError;
        let count = if found { unsafe { c::rd_kafka_header_cnt(headers) } } else { 0 };
        (0..count).map(move |index| unsafe {
            let (mut name, mut value, mut length) = (null(), null(), 0);
            c::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut length);
            (text(name), bytes(value, length))
        })
    }
}

pub enum Event<'a> {
    Message(Message<'a>),
    /// The partition has no more messages for now, and its next will have at least this offset.
    End {
        topic: &'a [u8],
        partition: i32,
        offset: i64,
    },
    /// `place` names its partition, if it has one.
    Error {
        code: Code,
        reason: String,
        place: String,
    },
    Other,
}

pub struct Queue(Owned<c::rd_kafka_queue_t>);

// SAFETY: librdkafka's queues have locks of their own.
unsafe impl Send for Queue {}
unsafe impl Sync for Queue {}

impl Queue {
    /// # Safety
    /// The consumer must outlive it.
    pub unsafe fn of_consumer(consumer: *mut RDKafka) -> Option<Self> {
        Owned::new(unsafe { c::rd_kafka_queue_get_consumer(consumer) }, c::rd_kafka_queue_destroy).map(Self)
    }

    fn next(&self, timeout: Duration) -> Option<Owned<c::rd_kafka_event_t>> {
        // SAFETY: the queue is alive.
        Owned::new(
            unsafe { c::rd_kafka_queue_poll(self.0.get(), timeout.as_millis() as i32) },
            c::rd_kafka_event_destroy,
        )
    }

    pub fn poll<T>(&self, timeout: Duration, take: impl FnOnce(Event) -> T) -> Option<T> {
        let owned = self.next(timeout)?;
        // SAFETY: the event and its partition are freed only after `take` has returned.
        unsafe {
            let (event, kind) = (owned.get(), c::rd_kafka_event_type(owned.get()));
            if kind == c::RD_KAFKA_EVENT_FETCH {
                let message = c::rd_kafka_event_message_next(event).as_ref();
                return Some(take(message.map_or(Event::Other, |message| Event::Message(Message(message)))));
            }
            if kind != c::RD_KAFKA_EVENT_ERROR {
                return Some(take(Event::Other));
            }
            let owner = Owned::new(c::rd_kafka_event_topic_partition(event), c::rd_kafka_topic_partition_destroy);
            Some(take(match (c::rd_kafka_event_error(event).into(), owner.as_ref().map(|place| &*place.get())) {
                (Code::PartitionEOF, Some(place)) => {
                    Event::End { topic: text(place.topic), partition: place.partition, offset: place.offset }
                }
                (code, place) => Event::Error {
                    code,
                    reason: string(c::rd_kafka_event_error_string(event)),
                    place: place.map_or(String::new(), |place| {
                        format!("{}, partition {}: ", string(place.topic), place.partition)
                    }),
                },
            }))
        }
    }
}

/// The offset after a partition's last message, committed or not, as the last fetch was told.
pub fn high_watermark<C: rdkafka::ClientContext>(
    client: &rdkafka::client::Client<C>,
    topic: &[u8],
    partition: i32,
) -> Option<i64> {
    let topic = CString::new(topic).ok()?;
    let mut low = 0;
    let mut high = 0;
    // SAFETY: the client outlives the call, which only reads what it has cached.
    let code = unsafe {
        c::rd_kafka_get_watermark_offsets(client.native_ptr(), topic.as_ptr(), partition, &mut low, &mut high)
    };
    (Code::from(code) == Code::NoError).then_some(high)
}

pub struct Description {
    pub name: String,
    pub id: Option<String>,
    pub partitions: i32,
}

/// Those of the topics that exist. `None` if no broker answers in time. It makes no topic.
pub fn describe<C: rdkafka::ClientContext>(
    client: &rdkafka::client::Client<C>,
    names: &[String],
    patience: Duration,
) -> Result<Option<Vec<Description>>> {
    if names.is_empty() {
        return Ok(Some(Vec::new()));
    }
    let names: Vec<CString> = names.iter().map(|name| CString::new(&**name)).collect::<Result<_, _>>()?;
    let mut pointers = Vec::from_iter(names.iter().map(|name| name.as_ptr()));
    // SAFETY: the client outlives the call, and the request copies its arguments.
    unsafe {
        let (client, lost) = (client.native_ptr(), "librdkafka is out of memory");
        let queue = Queue(Owned::new(c::rd_kafka_queue_new(client), c::rd_kafka_queue_destroy).context(lost)?);
        let topics = c::rd_kafka_TopicCollection_of_topic_names(pointers.as_mut_ptr(), pointers.len());
        let topics = Owned::new(topics, c::rd_kafka_TopicCollection_destroy).context(lost)?;
        c::rd_kafka_DescribeTopics(client, topics.get(), null(), queue.0.get());
        let answer =
            queue.next(patience).filter(|answer| Code::from(c::rd_kafka_event_error(answer.get())) == Code::NoError);
        let Some(answer) = answer else { return Ok(None) };
        let mut count = 0;
        let all =
            c::rd_kafka_DescribeTopics_result_topics(c::rd_kafka_event_DescribeTopics_result(answer.get()), &mut count);
        (0..count).filter_map(|index| description(*all.add(index)).transpose()).collect::<Result<_>>().map(Some)
    }
}

unsafe fn description(topic: *const c::rd_kafka_TopicDescription_t) -> Result<Option<Description>> {
    // SAFETY: the caller holds the answer that has it.
    unsafe {
        let (name, error) =
            (string(c::rd_kafka_TopicDescription_name(topic)), c::rd_kafka_TopicDescription_error(topic));
        match c::rd_kafka_error_code(error).into() {
            Code::NoError => {}
            Code::UnknownTopicOrPartition | Code::LeaderNotAvailable => return Ok(None),
            code => bail!("{name}: {code}"),
        }
        let (id, mut partitions) = (c::rd_kafka_TopicDescription_topic_id(topic), 0);
        c::rd_kafka_TopicDescription_partitions(topic, &mut partitions);
        let halves = [c::rd_kafka_Uuid_most_significant_bits(id), c::rd_kafka_Uuid_least_significant_bits(id)];
        let id = (halves != [0, 0]).then(|| format!("{:016x}{:016x}", halves[0], halves[1]));
        Ok(Some(Description { name, id, partitions: partitions as i32 }))
    }
}

/// The one of so many partitions that the default partitioner chooses for a key.
pub fn partition_of_key(key: &[u8], partitions: usize) -> u32 {
    let (key, length, partitions) = (key.as_ptr().cast(), key.len(), partitions.max(1) as i32);
    // SAFETY: it only hashes the key, and uses neither the topic nor the two opaque pointers.
    unsafe { c::rd_kafka_msg_partitioner_murmur2(null(), key, length, partitions, null_mut(), null_mut()) as u32 }
}
