//! The timely dataflow: an exchange and an operator for each level of the plan. A timestamp is a round.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use timely::communication::Push;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels;
use timely::dataflow::channels::pact::DistributorPact;
use timely::dataflow::channels::pushers::exchange::Distributor;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::{Capability, Probe};
use timely::dataflow::{InputHandle, ProbeHandle, Stream};
use timely::progress::Stamp;

use super::inbox::Inbox;
use super::message::{Envelope, Message};

pub struct Dataflow {
    input: InputHandle<u64, CapacityContainerBuilder<Vec<Envelope>>>,
    probe: ProbeHandle<u64>,
}

impl Dataflow {
    pub fn new(timely: &mut timely::worker::Worker, inbox: &Rc<RefCell<Inbox>>, levels: usize) -> Self {
        let (mut input, probe) = (InputHandle::new(), ProbeHandle::new());
        timely.dataflow(|scope| {
            (1..=levels)
                .fold(input.to_stream(scope), |stream, level| operator(stream, level, level == levels, inbox.clone()))
                .probe_with(&probe);
        });
        Self { input, probe }
    }

    /// The round that is being fed.
    pub fn round(&self) -> u64 {
        *self.input.time()
    }

    pub fn close_round(&mut self, mut envelopes: Vec<Envelope>) {
        self.input.send_batch(&mut envelopes);
        self.input.advance_to(self.round() + 1);
    }

    /// The first round that is not complete at every level of every worker.
    pub fn unfinished(&self) -> u64 {
        self.probe.with_frontier(|frontier| frontier.first().copied().unwrap_or(u64::MAX))
    }
}

/// Sends envelopes to their workers. Timely's own exchange keeps a buffer for each pair of workers, which for many
/// workers is far more than their messages take.
struct ByRecipient;

type Parcel<T> = channels::Message<T, Vec<Envelope>>;

impl Distributor<Vec<Envelope>> for ByRecipient {
    fn partition<T: Clone, P: Push<Parcel<T>>>(
        &mut self,
        envelopes: &mut Vec<Envelope>,
        stamp: &Stamp<T>,
        workers: &mut [P],
    ) {
        // The sort is stable, so each worker gets its messages in their order.
        envelopes.sort_by_key(|envelope| envelope.to);
        while let Some(to) = envelopes.last().map(|envelope| envelope.to) {
            let mut parcel = Vec::from_iter(envelopes.drain(envelopes.partition_point(|envelope| envelope.to < to)..));
            Parcel::push_at(&mut parcel, stamp.clone(), &mut workers[to]);
        }
    }

    fn flush<T: Clone, P: Push<Parcel<T>>>(&mut self, _: &Stamp<T>, _: &mut [P]) {}
}

/// What waits for a round to be complete.
struct Pending {
    capability: Capability<u64>,
    messages: Vec<Message>,
}

fn operator(
    stream: Stream<'_, u64, Vec<Envelope>>,
    level: usize,
    is_last: bool,
    inbox: Rc<RefCell<Inbox>>,
) -> Stream<'_, u64, Vec<Envelope>> {
    let mut builder = OperatorBuilder::new(format!("level {level}"), stream.scope());
    let mut input = builder.new_input(stream, DistributorPact(|_| ByRecipient));
    let (mut output, stream) = builder.new_output();
    builder.build(move |_| {
        let mut rounds = BTreeMap::<u64, Pending>::new();
        move |frontiers| {
            let (inbox, mut output) = (&mut *inbox.borrow_mut(), output.activate());
            input.for_each(|capability, envelopes: &mut Vec<Envelope>| {
                let Some(capability) = capability.retain_least(0) else { return };
                let round = *capability.time();
                let pending = rounds.entry(round).or_insert(Pending { capability, messages: Vec::new() });
                for Envelope { message, .. } in envelopes.drain(..) {
                    inbox.attempt(|inbox| inbox.arrive(level, round, message, &mut pending.messages));
                }
                if let mut envelopes = inbox.graph.take_outbox()
                    && !envelopes.is_empty()
                {
                    output.give(&pending.capability, &mut envelopes);
                }
            });
            while let Some(entry) = rounds.first_entry().filter(|entry| !frontiers[0].less_equal(entry.key())) {
                let (round, Pending { capability, messages }) = entry.remove_entry();
                inbox.attempt(|inbox| inbox.complete(level, is_last, round, messages));
                if let mut envelopes = inbox.graph.take_outbox()
                    && !envelopes.is_empty()
                {
                    output.give(&capability, &mut envelopes);
                }
            }
        }
    });
    stream
}
