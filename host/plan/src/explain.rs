//! Draws a plan.

use std::fmt::Write;

use millrace_connector::{Polling, Split};

use super::logical::Lag;
use super::{Affinity, Edge, Operation, Placement, Plan, Read, Route};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Notation {
    Text,
    Mermaid,
    Dot,
}

/// Which of a node's workers get a vertex's rows.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Spread {
    /// It keeps the order of the input.
    FirstWorker,
    /// All, before the first puts what they give in order.
    Ahead,
    All,
}

struct Shape {
    label: String,
    /// The shapes before it, each with its route.
    inputs: Vec<(usize, &'static str)>,
}

impl Plan {
    pub fn explain(&self, workers: usize, notation: Notation) -> String {
        let shapes = self.shapes(workers);
        let mut text = String::new();
        for (index, Shape { label, inputs }) in (1..).zip(&shapes) {
            let label: String = label.chars().map(|letter| if letter.is_control() { ' ' } else { letter }).collect();
            let edges = inputs.iter().map(|&(from, route)| (from + 1, route));
            _ = match notation {
                Notation::Text => {
                    let edges: String = edges.map(|(from, route)| format!("\n      from {from}, {route}")).collect();
                    writeln!(text, "{index:>3}. {label}{edges}")
                }
                Notation::Mermaid => {
                    let plain = |letter: char| letter.is_alphanumeric() || " ,.:/-_()".contains(letter);
                    let escape =
                        |letter| if plain(letter) { letter.to_string() } else { format!("#{};", u32::from(letter)) };
                    let edges: String =
                        edges.map(|(from, route)| format!("\n  v{from} -->|{route}| v{index}")).collect();
                    writeln!(text, "  v{index}[\"{}\"]{edges}", label.chars().map(escape).collect::<String>())
                }
                Notation::Dot => {
                    let edges: String =
                        edges.map(|(from, route)| format!("\n  v{from} -> v{index} [label=\"{route}\"];")).collect();
                    writeln!(
                        text,
                        "  v{index} [label=\"{}\"];{edges}",
                        label.replace('\\', "\\\\").replace('"', "\\\"")
                    )
                }
            };
        }
        match notation {
            Notation::Text => text,
            Notation::Mermaid => format!("flowchart TD\n{text}"),
            Notation::Dot => format!("digraph job {{\n  node [shape=box];\n{text}}}\n"),
        }
    }

    fn spreads(&self) -> Vec<Spread> {
        let mut spreads = Vec::new();
        for (index, vertex) in self.vertices.iter().enumerate() {
            let of_edge = |edge: &Edge| match (spreads[edge.from], &self.vertices[edge.from].operation) {
                _ if edge.route != Route::Isolated => Spread::All,
                (Spread::Ahead, &Operation::Read(read)) if !self.runs_ahead(&self.reads[read]) => Spread::FirstWorker,
                (Spread::Ahead, _) if !vertex.is_stateless() => Spread::FirstWorker,
                (before, _) => before,
            };
            let spread = match vertex.operation {
                Operation::Read(read) if self.reads[read].affinity == Affinity::FirstWorker => {
                    let mut splits = self.splits.iter().filter(|split| split.read == read);
                    if splits.any(|split| split.kind.polling() == Polling::Inline) {
                        Spread::FirstWorker
                    } else {
                        Spread::Ahead
                    }
                }
                _ => self.edges_to(index).iter().map(of_edge).max().unwrap_or(Spread::All),
            };
            spreads.push(spread);
        }
        spreads
    }

    fn shapes(&self, workers: usize) -> Vec<Shape> {
        let (mut shapes, mut last_of) = (Vec::new(), Vec::new());
        let spreads = self.spreads();
        for (index, vertex) in self.vertices.iter().enumerate() {
            let edges = self.edges.iter().filter(|edge| edge.to == index);
            let mut inputs: Vec<_> = edges.map(|edge| (last_of[edge.from], edge.route.name())).collect();
            let step = if vertex.step.is_empty() { String::new() } else { format!("{}: ", vertex.step) };
            let edges_are_dealt = self.edges_to(index).iter().any(|edge| matches!(edge.route, Route::Dealt(_)));
            let running = match spreads[index] {
                _ if vertex.placement == Placement::FirstWorker => "1 worker in all".into(),
                _ if edges_are_dealt => {
                    let place = if vertex.placement == Placement::EveryMember { "per node" } else { "in all" };
                    format!(
                        "up to {} {place}",
                        millrace_console::count(vertex.parallelism.min(workers) as u64, "worker")
                    )
                }
                Spread::FirstWorker => "1 worker per node".into(),
                Spread::Ahead | Spread::All => {
                    format!("{} per node", millrace_console::count(vertex.parallelism.min(workers) as u64, "worker"))
                }
            };
            let own = format!("{} ({running})", vertex.label);
            let labels = match &vertex.operation {
                Operation::Read(read) => {
                    let [source, watermarks] = describe(&self.reads[*read], *read, &self.splits);
                    vec![source, own, watermarks]
                }
                Operation::Write { output, .. } => vec![own, format!("sink {}", self.outputs[*output].target)],
                _ => vec![own],
            };
            for label in labels {
                let inputs = std::mem::replace(&mut inputs, vec![(shapes.len(), "isolated")]);
                shapes.push(Shape { label: format!("{step}{label}"), inputs });
            }
            last_of.push(shapes.len() - 1);
        }
        shapes
    }
}

fn describe(read: &Read, index: usize, splits: &[Split]) -> [String; 2] {
    let splits: Vec<_> = splits.iter().filter(|split| split.read == index).collect();
    let names = read.inputs.iter().map(|input| input.source.name());
    let source = format!(
        "source {} ({})",
        Vec::from_iter(names).join(", "),
        millrace_console::count(splits.len() as u64, "split")
    );
    // The splits that are still to come are live.
    let lags = splits.iter().map(|split| read.rules_for(split).lag).chain([read.lag_if(read.is_open_ended())]);
    let watermarks = match (&read.extract.time, lags.flatten().max()) {
        (Some(time), Some(_)) if matches!(read.lag, Lag::Default) => {
            format!("watermarks per split on {time}, lag learned")
        }
        (Some(time), Some(lag)) => format!("watermarks per split on {time}, lag {lag}"),
        _ => "watermarks: none until the end".into(),
    };
    [source, watermarks]
}
