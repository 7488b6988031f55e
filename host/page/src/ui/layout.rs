//! Where the graph's cards and arrows go, in pixels.

use std::ops::Range;

use dagre::graph::{Graph, GraphOptions};
use dagre::{EdgeLabel, LayoutOptions, NodeLabel, RankDir};
use millrace_plan::{Edge, Operation, Plan, Route, Vertex};
use serde::Serialize;

use super::job::Screen;

/// Laying out takes more than linear time, and nobody could follow more arrows.
const MOST_VERTICES: usize = 200;
/// These follow `page.css`. A letter is taken to be wide, so that a card is never too small.
const LETTER: f64 = 8.2;
const LINE: f64 = 18.0;
const PADDING: f64 = 22.0;
const LEAST_LETTERS: usize = 15;
const MOST_LETTERS: usize = 32;
const MOST_LINES: usize = 4;
const ROUTE_NAME: (f64, f64) = (62.0, 14.0);
/// Arrows that cross in a narrower gap are too steep to tell apart.
const CROSSING: f64 = 90.0;

#[derive(Serialize)]
pub struct Layout {
    /// For each vertex.
    cards: Vec<Card>,
    arrows: Vec<Arrow>,
}

#[derive(Serialize)]
struct Card {
    left: f64,
    top: f64,
    width: f64,
    height: f64,
}

#[derive(Serialize)]
struct Arrow {
    from: usize,
    to: usize,
    points: Vec<(f64, f64)>,
    /// `None` if rows stay on their worker.
    route: Option<&'static str>,
    /// Where that is written.
    route_at: (f64, f64),
}

impl Layout {
    /// `None` if the graph is too large.
    pub fn of(plan: &Plan, screen: Screen) -> Option<Self> {
        if plan.vertices.len() > MOST_VERTICES {
            return None;
        }
        let mut graph = Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: false });
        for (index, vertex) in plan.vertices.iter().enumerate() {
            let (width, height) = size_of_card(vertex);
            graph.set_node(index.to_string(), Some(NodeLabel { width, height, ..NodeLabel::default() }));
        }
        for (index, edge) in plan.edges.iter().enumerate() {
            let (width, height) = if edge.route == Route::Isolated { (0.0, 0.0) } else { ROUTE_NAME };
            let (along, across) = turned((width, height), screen);
            let (width, height) =
                turned((if may_cross(plan, edge) { along.max(CROSSING) } else { along }, across), screen);
            let label = EdgeLabel { width, height, label_offset: 2.0, ..EdgeLabel::default() };
            graph.set_edge(edge.from.to_string(), edge.to.to_string(), Some(label), Some(&index.to_string()));
        }
        let rankdir = if let Screen::Wide = screen { RankDir::LR } else { RankDir::TB };
        let options = LayoutOptions { rankdir, nodesep: 18.0, ranksep: 34.0, marginy: 2.0, ..LayoutOptions::default() };
        dagre::layout(&mut graph, Some(options));

        let card = |index: usize| {
            let &NodeLabel { x, y, width, height, .. } = graph.node(&index.to_string())?;
            Some(Card { left: x? - width / 2.0, top: y? - height / 2.0, width, height })
        };
        let cards: Vec<Card> = (0..plan.vertices.len()).map(card).collect::<Option<_>>()?;
        let ranks = Ranks::of(&cards, screen);
        let arrow = |index: usize| {
            let edge = &plan.edges[index];
            let laid = graph.edge(&edge.from.to_string(), &edge.to.to_string(), Some(&index.to_string()))?;
            Some(Arrow {
                from: edge.from,
                to: edge.to,
                points: ranks.route(
                    &Vec::from_iter(laid.points.iter().map(|point| (point.x, point.y))),
                    [
                        (&cards[edge.from], place_among(plan, index, |edge| (edge.from, edge.to), &cards, screen)),
                        (&cards[edge.to], place_among(plan, index, |edge| (edge.to, edge.from), &cards, screen)),
                    ],
                ),
                route: (edge.route != Route::Isolated).then(|| edge.route.name()),
                route_at: laid.x.zip(laid.y).unwrap_or_default(),
            })
        };
        let arrows = (0..plan.edges.len()).map(arrow).collect::<Option<_>>()?;
        Some(Self { cards, arrows })
    }
}

/// Whether it is one of several both where it starts and where it ends.
fn may_cross(plan: &Plan, edge: &Edge) -> bool {
    plan.edges_to(edge.to).len() > 1 && plan.edges.iter().filter(|other| other.from == edge.from).count() > 1
}

/// A point as how far it is along the flow and across it, or the other way round.
fn turned((x, y): (f64, f64), screen: Screen) -> (f64, f64) {
    if let Screen::Wide = screen { (x, y) } else { (y, x) }
}

impl Card {
    /// What it covers along the flow, and across it.
    fn spans(&self, screen: Screen) -> [Range<f64>; 2] {
        let (start, size) = (turned((self.left, self.top), screen), turned((self.width, self.height), screen));
        [start.0..start.0 + size.0, start.1..start.1 + size.1]
    }
}

/// Where along a card's side an edge meets it, from 0 to 1. `ends` gives an edge's vertex on that side, and its other.
fn place_among(plan: &Plan, edge: usize, ends: fn(&Edge) -> (usize, usize), cards: &[Card], screen: Screen) -> f64 {
    let order = |edge: usize| (cards[ends(&plan.edges[edge]).1].spans(screen)[1].start, edge);
    let alike =
        Vec::from_iter((0..plan.edges.len()).filter(|&other| ends(&plan.edges[other]).0 == ends(&plan.edges[edge]).0));
    (1 + alike.iter().filter(|&&other| order(other) < order(edge)).count()) as f64 / (1 + alike.len()) as f64
}

/// The stretches along the flow that have cards. An arrow goes straight through those, and slants only between them.
struct Ranks {
    spans: Vec<Range<f64>>,
    screen: Screen,
}

impl Ranks {
    fn of(cards: &[Card], screen: Screen) -> Self {
        let mut spans = Vec::from_iter(cards.iter().map(|card| card.spans(screen)[0].clone()));
        spans.sort_by(|one, other| one.start.total_cmp(&other.start));
        spans.dedup_by(|next, rank| {
            let is_same = next.start < rank.end;
            if is_same {
                rank.end = rank.end.max(next.end);
            }
            is_same
        });
        Self { spans, screen }
    }

    fn around(&self, along: f64) -> Range<f64> {
        self.spans.iter().find(|span| span.contains(&along)).cloned().unwrap_or(along..along)
    }

    /// `laid` has a point in each rank that the arrow passes, and in each gap, besides its two ends.
    fn route(&self, laid: &[(f64, f64)], ends: [(&Card, f64); 2]) -> Vec<(f64, f64)> {
        let [(from, leaves), (to, arrives)] = ends.map(|(card, place)| {
            let [along, across] = card.spans(self.screen);
            (along, across.start + place * (across.end - across.start))
        });
        let mut points = vec![(from.end, leaves), (self.around(from.start).end, leaves)];
        for &point in laid.get(1..laid.len().saturating_sub(1)).unwrap_or_default() {
            let (along, across) = turned(point, self.screen);
            let rank = self.around(along);
            points.extend([(rank.start, across), (rank.end, across)]);
        }
        points.extend([(self.around(to.start).start, arrives), (to.start, arrives)]);
        points.dedup();
        points.into_iter().map(|point| turned(point, self.screen)).collect()
    }
}

/// It is as wide as its longest word, so that no word is broken.
fn size_of_card(vertex: &Vertex) -> (f64, f64) {
    let words = Vec::from_iter(vertex.label.split(' ').map(|word| word.chars().count()));
    let longest = words.iter().copied().fold(vertex.step.chars().count(), usize::max);
    let letters = longest.clamp(LEAST_LETTERS, MOST_LETTERS);
    let (mut lines, mut room) = (0, 0);
    for word in words {
        if word >= room {
            (lines, room) = (lines + word.div_ceil(letters).max(1), letters + 1);
        }
        room = room.saturating_sub(word + 1);
    }
    // Its step, its rates, how busy it is and its state; and for a join, what went unmatched.
    let other_lines = match vertex.operation {
        Operation::Join(_) | Operation::ChangingJoin(_) => 7,
        Operation::Accumulate(_) | Operation::Combine(_) | Operation::Ordered(_) | Operation::Sort(_) => 6,
        ref changing if changing.is_changing() => 6,
        _ => 5,
    };
    (PADDING + LETTER * letters as f64, PADDING + 8.0 + LINE * (lines.min(MOST_LINES) + other_lines) as f64)
}
