//! The rows of one key, and where the frames of the next one to be given lie among them.

use std::collections::VecDeque;

use millrace_arithmetic::aggregate::{Event, Rolling};
use millrace_data::{EventOrder, Origin, OwnedValue, Time, Value, heap_size};

use super::{Edge, FramedCall, FramedSpec, Given, Reading};
use crate::ordered::range;

pub struct Row {
    pub order: EventOrder,
    /// Counts its key's groups of peers.
    pub group: u64,
    /// In the first sort key, if some frame has a range.
    pub position: f64,
    /// Those of its fields, and then two for each aggregate, as that takes them.
    pub values: Box<[OwnedValue]>,
}

impl Row {
    pub fn size(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.values) + self.values.iter().map(heap_size).sum::<usize>()
    }
}

/// A call's frame, in the numbers of the key's rows. None of them ever falls.
#[derive(Clone, Default)]
pub struct Cursor {
    pub start: u64,
    /// Just past its last row.
    pub end: u64,
    /// An aggregate has had the rows before this.
    pub taken: u64,
    /// What has been found in a frame that has no start, and so is the answer for good.
    pub found: Option<OwnedValue>,
}

/// What is known of the rows that are still to come.
#[derive(Clone, Copy)]
pub struct Known {
    pub watermark: Time,
    /// There are none.
    pub is_closed: bool,
}

#[derive(Default)]
pub struct Partition {
    pub rows: VecDeque<Row>,
    /// The number of the first of those, and of the first that has not been given.
    pub first: u64,
    pub waiting: u64,
    pub cursors: Vec<Cursor>,
    /// Among the groups of all keys, that of its last row.
    last_group: u64,
    pub has_decimal_positions: bool,
}

impl Partition {
    /// Without its rows.
    pub fn size(spec: &FramedSpec) -> usize {
        size_of::<Self>() + 3 * size_of::<Row>() + spec.calls.len() * size_of::<Cursor>()
    }

    pub fn bytes_in_rows(&self) -> usize {
        self.rows.iter().map(Row::size).sum()
    }

    fn row(&self, number: u64) -> Option<&Row> {
        self.rows.get(number.checked_sub(self.first)? as usize)
    }

    fn value(&self, number: u64, column: Option<usize>) -> Value<'_> {
        self.row(number).zip(column).map_or(Value::Null, |(row, column)| row.values[column].get())
    }

    fn count(&self) -> u64 {
        self.first + self.rows.len() as u64
    }

    pub fn first_waiting(&self) -> Option<Time> {
        self.row(self.waiting).map(|row| row.order.time)
    }

    /// `group` tells the row's peers among the rows of all keys.
    pub fn push(&mut self, row: Row, group: u64, spec: &FramedSpec) {
        let is_new_group = std::mem::replace(&mut self.last_group, group) != group;
        let group = self.rows.back().map_or(0, |last| last.group + u64::from(is_new_group));
        self.cursors.resize(spec.calls.len(), Cursor::default());
        self.rows.push_back(Row { group, ..row });
    }

    /// How a row lies to an edge of the frame of the first that waits.
    fn lies_to(&self, number: u64, edge: Edge) -> Option<std::cmp::Ordering> {
        let (row, own) = (self.row(number)?, self.row(self.waiting)?);
        match edge {
            Edge::Unbounded => None,
            Edge::Rows(rows) => Some((i128::from(number) - i128::from(self.waiting)).cmp(&rows.into())),
            Edge::Groups(groups) => Some((i128::from(row.group) - i128::from(own.group)).cmp(&groups.into())),
            Edge::Range(distance) => {
                row.position.partial_cmp(&range::moved(own.position, distance, self.has_decimal_positions))
            }
        }
    }

    /// Whether the key has had every row up to an edge.
    fn has_reached(&self, edge: Edge, spec: &FramedSpec, known: Known) -> bool {
        let last = self.lies_to(self.count() - 1, edge);
        match edge {
            _ if known.is_closed => true,
            Edge::Unbounded => false,
            // Peers come together.
            Edge::Rows(_) | Edge::Groups(_) => last.is_some_and(|last| last.is_ge()),
            Edge::Range(distance) => {
                let has_passed = |time: Time| time.plus(distance.ceil() as i64 + 1) < known.watermark;
                last.is_some_and(|last| last.is_gt()) || spec.is_by_time && self.first_waiting().is_some_and(has_passed)
            }
        }
    }

    /// Moves the cursors to the frames of the first row that waits. Answers whether it can be given.
    pub fn find_frames(&mut self, spec: &FramedSpec, known: Known) -> bool {
        self.waiting < self.count()
            && spec.calls.iter().enumerate().all(|(index, call)| self.find_frame(index, call, spec, known))
    }

    fn find_frame(&mut self, index: usize, call: &FramedCall, spec: &FramedSpec, known: Known) -> bool {
        let function = &call.function;
        let Cursor { mut start, mut end, .. } = self.cursors[index];
        while self.lies_to(start, function.start).is_some_and(|place| place.is_lt()) {
            start += 1;
        }
        if function.end == Edge::Unbounded {
            end = self.count();
        }
        while self.lies_to(end, function.end).is_some_and(|place| place.is_le()) {
            end += 1;
        }
        let is_found = self.cursors[index].found.is_some();
        let wanted = match function.reading {
            _ if is_found => None,
            Reading::Nth(_, place) => Some(start.saturating_add(place - 1)),
            Reading::FirstWith { .. } => {
                // The rows without a marker are of no use to any later frame either.
                while start < end && self.value(start, call.arguments.rank).is_null() {
                    start += 1;
                }
                Some(start)
            }
            Reading::Last(_) | Reading::Aggregate(_) => None,
        };
        let wanted = wanted.filter(|&wanted| wanted < end);
        if function.start == Edge::Unbounded
            && let Some(wanted) = wanted
        {
            self.cursors[index].found = Some(self.value(wanted, call.arguments.value).into());
        }
        let cursor = &mut self.cursors[index];
        cursor.start = start;
        cursor.end = end;
        is_found || wanted.is_some() || self.has_reached(function.end, spec, known)
    }

    /// Gives the first row that waits, whose frames have been found.
    pub fn give(
        &mut self,
        spec: &FramedSpec,
        (key, aggregates): (u32, &mut [Option<Box<dyn Rolling>>]),
        given: &mut Given,
    ) {
        let Some(row) = self.row(self.waiting) else { return };
        let width = spec.input.len();
        given.table.times.push(row.order.time);
        given.nanos.push(row.order.nanos);
        given.origins.push(row.order.origin);
        given.bytes += row.size();
        let (own, added) = given.table.columns.split_at_mut(width);
        own.iter_mut().zip(&row.values).for_each(|(column, value)| column.push(value.get()));

        let mut first_argument = width;
        for (index, ((call, aggregate), column)) in spec.calls.iter().zip(aggregates).zip(added).enumerate() {
            let size_before = column.size();
            let Cursor { start, end, taken, found } = &self.cursors[index];
            let at = |number: u64| {
                if (*start..*end).contains(&number) { self.value(number, call.arguments.value) } else { Value::Null }
            };
            match (&call.function.reading, aggregate) {
                _ if let Some(found) = found => column.push(found.get()),
                (Reading::Nth(_, place), _) => column.push(at(start.saturating_add(place - 1))),
                (Reading::FirstWith { .. }, _) => column.push(at(*start)),
                (Reading::Last(_), _) => column.push(at(end.wrapping_sub(1))),
                (Reading::Aggregate(function), Some(aggregate)) => {
                    for number in *taken.max(start)..*end {
                        let leaves_after = (call.function.start != Edge::Unbounded).then_some(number as f64);
                        aggregate.push(
                            key,
                            leaves_after,
                            self.event(number, first_argument, call, function.needs_time()),
                        );
                    }
                    aggregate.drop_before(key, *start as f64);
                    aggregate.result(key, column);
                    first_argument += 2;
                }
                (Reading::Aggregate(_), None) => unreachable!("each aggregate has its states"),
            }
            given.bytes += column.size() - size_before;
            self.cursors[index].taken = self.cursors[index].end;
        }
        self.waiting += 1;
    }

    /// A function such as `first` goes by the order of the rows, and not by their times.
    fn event(&self, number: u64, first_argument: usize, call: &FramedCall, needs_time: bool) -> Event<'_> {
        let time = self.row(number).filter(|_| needs_time).map_or(Time(0), |row| row.order.time);
        Event {
            value: self.value(number, Some(first_argument)),
            rank: call.arguments.rank.map(|_| self.value(number, Some(first_argument + 1))),
            order: EventOrder { time, nanos: 0, origin: Origin(number) },
        }
    }

    /// Returns their bytes. The last row always stays, since the next one's group follows from it.
    pub fn drop_unneeded(&mut self, spec: &FramedSpec) -> usize {
        let needed_from = |(cursor, call): (&Cursor, &FramedCall)| match (&call.function.reading, call.function.start) {
            _ if cursor.found.is_some() => cursor.end,
            (Reading::Aggregate(_), Edge::Unbounded) => cursor.taken,
            (_, Edge::Unbounded) => cursor.end.saturating_sub(1),
            _ => cursor.start.min(cursor.end),
        };
        let needed = self.cursors.iter().zip(&spec.calls).map(needed_from).fold(self.waiting, u64::min);
        let count = needed.min(self.count().saturating_sub(1)).saturating_sub(self.first);
        self.first += count;
        let bytes = self.rows.drain(..count as usize).map(|row| row.size()).sum();
        self.rows.shrink_to(4 * self.rows.len());
        bytes
    }
}
