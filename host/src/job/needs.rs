//! Works back from the outputs to what each node must give, so that extractors read nothing else.

use super::graph::{Node, Task};
use super::plan::Dealing;
use super::step::Routing;
use crate::aggregate::Takes;
use crate::output::Target;
use crate::table::{Field, FieldType, FieldUse, Wanted};

/// How a field should be extracted. The highest demand wins, since the host can make the lower from it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Demand {
    /// As written, unless someone wants more.
    Label,
    Any,
    Number,
    Text,
    Time,
}

impl From<FieldType> for Demand {
    fn from(ty: FieldType) -> Self {
        match ty {
            FieldType::Whole | FieldType::Float | FieldType::Number => Self::Number,
            FieldType::Text => Self::Text,
            FieldType::Time => Self::Time,
            FieldType::Bytes | FieldType::Boolean | FieldType::Any => Self::Any,
        }
    }
}

#[derive(Clone, Default)]
pub struct Need {
    fields: Vec<(String, Demand)>,
    /// Every other field too.
    pub all: bool,
    /// The fields that a plugin has made the key.
    default_keys: bool,
    /// The rows' times.
    pub times: bool,
    pub dealing: Dealing,
}

impl Need {
    pub fn add(&mut self, name: &str, demand: Demand) {
        match self.fields.iter_mut().find(|(known, _)| known == name) {
            Some((_, known)) => *known = demand.max(*known),
            None => self.fields.push((name.into(), demand)),
        }
    }

    fn add_keys(&mut self, keys: &Option<Vec<String>>) {
        self.default_keys |= keys.is_none();
        keys.iter().flatten().for_each(|key| self.add(key, Demand::Text));
    }

    fn merge(&mut self, other: &Self) {
        other.fields.iter().for_each(|(name, demand)| self.add(name, *demand));
        self.all |= other.all;
        self.default_keys |= other.default_keys;
        self.times |= other.times;
        self.dealing = self.dealing.max(other.dealing);
    }

    pub fn names(&self, field: &str) -> bool {
        self.fields.iter().any(|(name, _)| name == field)
    }

    pub fn includes(&self, field: &Field) -> bool {
        self.all || self.names(&field.name) || self.default_keys && field.usage == FieldUse::Key
    }

    pub fn wanted(&self) -> Wanted {
        let field = |(name, demand): &(String, Demand)| match demand {
            Demand::Label | Demand::Text => Field::text(name),
            Demand::Any => Field::new(name, FieldType::Any),
            Demand::Number => Field::number(name),
            Demand::Time => Field::new(name, FieldType::Time),
        };
        Wanted { fields: self.fields.iter().map(field).collect(), all: self.all }
    }
}

/// For each node, what it needs of its inputs and what is needed of it.
pub fn needs(nodes: &[Node]) -> Vec<(Need, Need)> {
    let mut needs = vec![(Need::default(), Need::default()); nodes.len()];
    for (index, node) in nodes.iter().enumerate().rev() {
        let need = need_of(node, &needs[index].1);
        node.inputs.iter().for_each(|&input| needs[input].1.merge(&need));
        needs[index].0 = need;
    }
    needs
}

fn need_of(node: &Node, after: &Need) -> Need {
    let mut need = Need::default();
    match &node.task {
        Task::Read { .. } | Task::Top(_) => need.merge(after),
        Task::Process { needs, routing, .. } => {
            if let Some(adds) = &needs.adds {
                need.merge(after);
                need.fields.retain(|(name, _)| !adds.contains(name));
            }
            needs.reads.fields.iter().for_each(|field| need.add(&field.name, field.ty.into()));
            need.all |= needs.reads.all;
            need.times |= after.times;
            need.dealing = after.dealing.max(if needs.keyed { Dealing::BySplit } else { Dealing::Freely });
            if needs.keyed || *routing == Some(Routing::Partitioned) {
                need.add_keys(&node.keys);
            }
        }
        Task::Reduce { shape, aggregates } => {
            need.add_keys(&node.keys);
            need.times = !shape.is_totals() || aggregates.iter().any(|aggregate| aggregate.function.needs_time());
            for aggregate in aggregates {
                let demand = match aggregate.function.takes {
                    Takes::Labels => Demand::Label,
                    Takes::Values | Takes::Comparables => Demand::Any,
                    Takes::Numbers => Demand::Number,
                };
                aggregate.field.iter().for_each(|field| need.add(field, demand));
            }
        }
        Task::Write { target, .. } => {
            need.add_keys(&node.keys);
            need.all = true;
            need.dealing = if matches!(target, Target::Folder(_)) { Dealing::BySplit } else { Dealing::ToFirst };
        }
    }
    need
}
