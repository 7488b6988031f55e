use std::cell::RefCell;
use std::collections::VecDeque;

use super::{Entry, Export, convert, describe, each, options, reporting, wit};
use crate::processor::StatePiece;
use crate::{Input, Plan, Processor, Rows, Table, Time};

wit_bindgen::generate!({
    path: "wit",
    world: "processor-plugin",
    with: { "millrace:plugin/types@0.2.0": crate::bindings::wit },
    pub_export_macro: true,
    export_macro_name: "export",
});

use exports::millrace::plugin::processor as role;

/// Large outputs leave in pieces of about this many bytes.
const PIECE_BYTES: usize = 4 << 20;

pub struct Operator<P>(RefCell<Running<P>>);

struct Running<P> {
    processor: P,
    plan: Plan,
    watermark: Time,
    unsent: VecDeque<role::Output>,
}

impl<P> Running<P> {
    /// Queues `rows` in pieces, the last with the new watermark, and returns the first.
    fn send(&mut self, mut rows: Rows, watermark: Time) -> Result<role::Output, String> {
        let (len, size) = (rows.len(), rows.table.size() + 4 * rows.origins.len());
        if rows.origins.len() != len {
            rows.origins.clear();
        }
        let piece = |table: Table, origins| role::Output {
            table: table.into(),
            origins,
            problems: Vec::new(),
            watermark: self.watermark.0,
            more: true,
        };
        if size <= PIECE_BYTES {
            self.unsent.push_back(piece(rows.table, rows.origins));
        } else {
            for part in Vec::from_iter(0..len as u32).chunks(len.div_ceil(size.div_ceil(PIECE_BYTES))) {
                let times = part.iter().filter_map(|&row| rows.table.times.get(row as usize)).copied().collect();
                let origins = part.iter().filter_map(|&row| rows.origins.get(row as usize)).copied().collect();
                let columns = rows.table.columns.iter().map(|column| column.take(part)).collect();
                self.unsent.push_back(piece(Table { times, columns }, origins));
            }
        }
        if let Some(last) = self.unsent.back_mut() {
            (last.problems, last.watermark, last.more) = (each(rows.problems), watermark.0, false);
        }
        self.watermark = watermark;
        self.next_piece()
    }

    fn next_piece(&mut self) -> Result<role::Output, String> {
        self.unsent.pop_front().ok_or_else(|| "there is no output to resume".into())
    }
}

impl<E: Entry<Plugin: Processor>> role::Guest for Export<E> {
    type Operator = Operator<E::Plugin>;

    fn describe() -> wit::Description {
        describe::<E>(E::Plugin::OPTIONS, "")
    }

    fn plan(settings: wit::Settings) -> Result<role::Needs, String> {
        let plan = reporting(|| E::Plugin::plan(&options(settings)?))?;
        Ok(role::Needs {
            reads: plan.reads.into(),
            adds: plan.extends.then(|| plan.writes.into_iter().map(|field| field.name).collect()),
            keyed: E::Plugin::KEYED,
            in_time_order: E::Plugin::IN_TIME_ORDER,
        })
    }
}

impl<P: Processor> role::GuestOperator for Operator<P> {
    fn open(settings: wit::Settings, input: wit::Schema) -> Result<(role::Operator, wit::Schema), String> {
        reporting(|| {
            let options = options(settings)?;
            let plan = P::plan(&options)?;
            let (processor, schema) = (P::open(options, &each(input))?, each(plan.writes.clone()));
            let running = Running { processor, plan, watermark: Time::START, unsent: VecDeque::new() };
            Ok((role::Operator::new(Self(RefCell::new(running))), schema))
        })
    }

    fn process(&self, input: role::Input) -> Result<role::Output, String> {
        let running = &mut *self.0.borrow_mut();
        let mut rows = Rows::new(&running.plan);
        reporting(|| {
            let (table, zone) = (convert::table(input.table)?, convert::zone(input.offsets));
            running.processor.process_table(&Input { groups: input.groups, ..Input::new(table, zone) }, &mut rows)
        })?;
        running.send(rows, running.watermark)
    }

    fn advance(&self, watermark: i64) -> Result<role::Output, String> {
        let running = &mut *self.0.borrow_mut();
        let mut rows = Rows::new(&running.plan);
        let watermark = reporting(|| running.processor.advance(Time(watermark), &mut rows))?;
        running.send(rows, watermark)
    }

    fn resume(&self) -> Result<role::Output, String> {
        self.0.borrow_mut().next_piece()
    }

    fn save(&self) -> Result<Vec<role::StatePiece>, String> {
        let lower =
            |StatePiece { group, timer, data }| role::StatePiece { group, timer: timer.map(|time| time.0), data };
        Ok(reporting(|| self.0.borrow_mut().processor.save())?.into_iter().map(lower).collect())
    }

    fn restore(&self, pieces: Vec<role::StatePiece>) -> Result<(), String> {
        let processor = &mut self.0.borrow_mut().processor;
        reporting(|| pieces.into_iter().try_for_each(|piece| processor.restore(piece.group, &piece.data)))
    }
}
