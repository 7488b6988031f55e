//! The timely dataflow: an exchange and an operator for each level of the plan. A timestamp is a round.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::{Capability, Probe};
use timely::dataflow::{InputHandle, ProbeHandle, Stream};

use super::message::{Data, Envelope, Message};
use super::worker::Shared;
use crate::table::Time;

pub struct Dataflow {
    pub input: InputHandle<u64, CapacityContainerBuilder<Vec<Envelope>>>,
    probe: ProbeHandle<u64>,
}

impl Dataflow {
    pub fn new(timely: &mut timely::worker::Worker, shared: &Rc<RefCell<Shared>>, levels: usize) -> Self {
        let (mut input, probe) = (InputHandle::new(), ProbeHandle::new());
        timely.dataflow(|scope| {
            (1..=levels)
                .fold(input.to_stream(scope), |stream, level| operator(stream, level, level == levels, shared.clone()))
                .probe_with(&probe);
        });
        Self { input, probe }
    }

    /// The first round that is not complete at every level of every worker.
    pub fn unfinished(&self) -> u64 {
        self.probe.with_frontier(|frontier| frontier.first().copied().unwrap_or(u64::MAX))
    }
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
    shared: Rc<RefCell<Shared>>,
) -> Stream<'_, u64, Vec<Envelope>> {
    let mut builder = OperatorBuilder::new(format!("level {level}"), stream.scope());
    let mut input = builder.new_input(stream, Exchange::new(|(worker, _): &Envelope| *worker as u64));
    let (mut output, stream) = builder.new_output();
    builder.build(move |_| {
        let mut rounds = BTreeMap::<u64, Pending>::new();
        move |frontiers| {
            let (shared, mut output) = (&mut *shared.borrow_mut(), output.activate());
            input.for_each(|capability, envelopes: &mut Vec<Envelope>| {
                let Some(capability) = capability.retain_least(0) else { return };
                let round = *capability.time();
                let pending = rounds.entry(round).or_insert(Pending { capability, messages: Vec::new() });
                for (_, message) in envelopes.drain(..) {
                    shared.attempt(|shared| arrive(shared, level, round, message, &mut pending.messages));
                }
                if !shared.graph.outbox.is_empty() {
                    output.give(&pending.capability, &mut std::mem::take(&mut shared.graph.outbox));
                }
            });
            while let Some(entry) = rounds.first_entry().filter(|entry| !frontiers[0].less_equal(entry.key())) {
                let (round, Pending { capability, messages }) = entry.remove_entry();
                shared.attempt(|shared| complete(shared, level, is_last, round, messages));
                if !shared.graph.outbox.is_empty() {
                    output.give(&capability, &mut std::mem::take(&mut shared.graph.outbox));
                }
            }
        }
    });
    stream
}

fn arrive(shared: &mut Shared, level: usize, round: u64, message: Message, waiting: &mut Vec<Message>) -> Result<()> {
    match message {
        Message::Data { edge, .. } | Message::Watermark { edge, .. } if shared.graph.level_of(edge) > level => {
            shared.graph.outbox.push((shared.me, message));
        }
        // Early results from all workers are ranked together, a round at a time.
        Message::Data { data: Data::Rows(ref batch), .. } if batch.early => waiting.push(message),
        Message::Data { edge, data } => shared.graph.receive(edge, data, None)?,
        Message::Watermark { .. } | Message::Tick { .. } => waiting.push(message),
        Message::Status { sender, status, clock, sent } => {
            shared.leader.iter_mut().for_each(|leader| leader.exchanged += sent);
            waiting.extend((sender == 0).then_some(Message::Tick { clock }));
            shared.hear(sender, round, status)?;
        }
        Message::Report(report) => shared.leader.iter_mut().next().map_or(Ok(()), |leader| leader.take(*report))?,
    }
    Ok(())
}

fn complete(shared: &mut Shared, level: usize, is_last: bool, round: u64, messages: Vec<Message>) -> Result<()> {
    let mut now = Time::START;
    for message in messages {
        match message {
            Message::Data { edge, data } => shared.graph.receive(edge, data, None)?,
            Message::Watermark { edge, sender, time } => shared.graph.hear(edge, sender, time),
            Message::Tick { clock } => now = clock,
            Message::Status { .. } | Message::Report(_) => {}
        }
    }
    shared.advance(level, round, now, &[])?;
    if !is_last {
        shared.graph.outbox.push((shared.me, Message::Tick { clock: now }));
    }
    Ok(())
}
