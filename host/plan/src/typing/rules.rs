//! What each operation gives, for the types that it takes.

use millrace_arithmetic::join::{LEFT, RIGHT};
use millrace_data::time::TimeZone;
use millrace_data::{Field, FieldType};
use millrace_expression::{Program, Step, StepMistake};
use millrace_operator::{
    ConditionSpec, Encoding, JoinSpec, OverFunction, Ranking, Reading, SideColumn, Task, VertexTypes, WindowSpec,
};

use crate::Operation;

pub enum TypeError {
    Expression(StepMistake),
    /// The types of a join's key on its two sides.
    Key(FieldType, FieldType),
}

impl TypeError {
    pub fn into_message(self) -> String {
        match self {
            Self::Expression(StepMistake { mistake, .. }) => mistake.message,
            Self::Key(left, right) => {
                format!("a key of the type {left} cannot meet one of the type {right}; CAST one of them")
            }
        }
    }
}

/// `ports` has the types that come on each.
pub fn types_of(operation: &Operation, ports: Vec<Vec<FieldType>>, zone: &TimeZone) -> Result<VertexTypes, TypeError> {
    let mut types = VertexTypes { output: ports[0].clone(), inputs: ports.clone(), program: None };
    let input = &ports[0];
    match operation {
        Operation::Read(_)
        | Operation::Combine(_)
        | Operation::Sort(_)
        | Operation::Gather
        | Operation::Unique(_)
        | Operation::InputChanges(_) => {}
        Operation::Groups(spec) => types.output = window_results(&spec.windows, input),
        Operation::ChangingJoin(spec) => add_join(&spec.join, &ports, zone, &mut types)?,
        Operation::Ranked(spec) => match &spec.ranking {
            Ranking::Rows { .. } => {}
            Ranking::Numbered => types.output.push(FieldType::Whole),
            Ranking::Functions(spec) => return types_of(&Operation::Ordered(spec.clone()), ports, zone),
        },
        Operation::Changelog(spec) => match spec.encoding {
            Encoding::NewRows => {}
            Encoding::Diff | Encoding::Upsert => types.output.push(FieldType::Whole),
            Encoding::Debezium => {
                let member = |(field, ty): (&Field, &FieldType)| Field::new(&field.name, ty.clone());
                let row = FieldType::Struct(spec.layout.fields.iter().zip(input).map(member).collect());
                types.output = vec![row.clone(), row, FieldType::Text];
                types.output.extend(spec.layout.keys.iter().map(|&key| input[key].clone()));
            }
        },
        Operation::Compute(spec) => {
            let program = compile(&spec.steps, &spec.input, input.iter().cloned(), zone)?;
            types.output = spec.given.iter().map(|&column| program.fields()[column].ty.clone()).collect();
            types.program = Some(program.into());
        }
        Operation::Process(spec) => {
            let written = spec.written.iter().map(|field| field.ty.clone());
            if spec.needs.adds.is_none() {
                types.output.clear();
            }
            for (index, ty) in written.enumerate() {
                match spec.places.get(index).and_then(|&place| types.output.get_mut(place)) {
                    Some(replaced) => *replaced = ty,
                    None => types.output.push(ty),
                }
            }
            if let Some(column) = spec.gives_changes {
                types.output.remove(column);
            }
            take_as_text(&spec.spelled, &mut types);
        }
        Operation::Unnest(spec) => {
            let kept = spec.kept.iter().map(|&column| input[column].clone());
            types.output = kept.chain(spec.elements.types(&input[spec.array])).collect();
            types.output.extend(spec.has_ordinality.then_some(FieldType::Whole));
        }
        Operation::Retime(spec) if spec.keeps_type => {}
        Operation::Retime(spec) => types.output[spec.column] = FieldType::Time,
        Operation::Assign(_) => types.output.extend([FieldType::Time, FieldType::Time]),
        Operation::Join(spec) => add_join(spec, &ports, zone, &mut types)?,
        Operation::Lookup(spec) => {
            types.output.extend(spec.added.iter().map(|&column| spec.types[column].clone()));
            unite_keys([&spec.keys[LEFT], &spec.keys[RIGHT]], [input, &spec.held_types], &mut types)?;
            add_condition(spec.condition.as_ref(), [input, &spec.types], zone, &mut types)?;
        }
        Operation::Ordered(spec) => {
            take_as_text(&spec.spelled, &mut types);
            match &spec.task {
                Task::Slice { .. } | Task::Dedup { .. } => {}
                Task::Retime { spec, .. } => types.output[spec.column] = FieldType::Time,
                Task::Over(over) => {
                    let calls = over.calls.iter().map(|call| (&call.function, argument(call.arguments.value, input)));
                    types.output.extend(calls.map(|(function, argument)| over_result(function, argument)));
                }
                Task::Framed(framed) => types.output.extend(framed.calls.iter().map(|call| {
                    let argument = argument(call.arguments.value, input);
                    if let Reading::Aggregate(aggregate) = &call.function.reading {
                        aggregate.gives(argument)
                    } else {
                        argument.clone()
                    }
                })),
                Task::AsOf(as_of) => {
                    types.output = ports.concat();
                    unite_keys([&as_of.keys[LEFT], &as_of.keys[RIGHT]], [&ports[LEFT], &ports[RIGHT]], &mut types)?;
                }
            }
        }
        Operation::Accumulate(spec) => types.output = window_results(spec, input),
        Operation::Format { spelled, .. } => {
            take_as_text(spelled, &mut types);
            types.output = vec![FieldType::Bytes];
        }
        Operation::Write { spelled, .. } => take_as_text(spelled, &mut types),
    }
    Ok(types)
}

fn add_join(
    spec: &JoinSpec,
    ports: &[Vec<FieldType>],
    zone: &TimeZone,
    types: &mut VertexTypes,
) -> Result<(), TypeError> {
    let sides = [&ports[LEFT][..], &ports[RIGHT]];
    types.output = spec.outputs.iter().map(|output| of_side(sides, output)).collect();
    unite_keys([&spec.sides[LEFT].keys, &spec.sides[RIGHT].keys], sides, types)?;
    add_condition(spec.condition.as_ref(), sides, zone, types)
}

fn compile(
    steps: &[Step],
    fields: &[Field],
    types: impl Iterator<Item = FieldType>,
    zone: &TimeZone,
) -> Result<Program, TypeError> {
    let typed = Vec::from_iter(fields.iter().zip(types).map(|(field, ty)| Field { ty, ..field.clone() }));
    Program::compile(steps, &typed, zone).map_err(TypeError::Expression)
}

fn take_as_text(columns: &[usize], types: &mut VertexTypes) {
    columns.iter().for_each(|&column| types.inputs[0][column] = FieldType::Text);
}

fn of_side(sides: [&[FieldType]; 2], &SideColumn { side, column }: &SideColumn) -> FieldType {
    sides[side][column].clone()
}

fn add_condition(
    condition: Option<&ConditionSpec>,
    sides: [&[FieldType]; 2],
    zone: &TimeZone,
    types: &mut VertexTypes,
) -> Result<(), TypeError> {
    if let Some(ConditionSpec { columns, fields, filter }) = condition {
        let read = columns.iter().map(|column| of_side(sides, column));
        types.program = Some(compile(std::slice::from_ref(filter), fields, read, zone)?.into());
    }
    Ok(())
}

/// Each side's types as its rows are held: a date that is to meet a time is one, and so is any other date that meets that.
pub fn held_types(keys: [&[usize]; 2], sides: [&[FieldType]; 2]) -> [Vec<FieldType>; 2] {
    let [mut left, mut right] = sides.map(<[_]>::to_vec);
    let pairs = || keys[LEFT].iter().copied().zip(keys[RIGHT].iter().copied());
    while let Some((one, other)) = pairs().find(|&(one, other)| {
        matches!((&left[one], &right[other]), (FieldType::Date, FieldType::Time) | (FieldType::Time, FieldType::Date))
    }) {
        left[one] = FieldType::Time;
        right[other] = FieldType::Time;
    }
    [left, right]
}

/// Keys of any two types meet by their values, but for a time, which meets only a time or the start of a date.
fn unite_keys(keys: [&[usize]; 2], sides: [&[FieldType]; 2], types: &mut VertexTypes) -> Result<(), TypeError> {
    let held = held_types(keys, sides);
    for (side, other) in [(LEFT, RIGHT), (RIGHT, LEFT)] {
        for (&key, _) in keys[side].iter().zip(keys[other]).filter(|&(_, &key)| held[other][key] == FieldType::Time) {
            match (&sides[side][key], types.inputs.get_mut(side)) {
                (FieldType::Time | FieldType::Null | FieldType::Any, _) => {}
                (FieldType::Date, Some(port)) => port[key] = FieldType::Time,
                (ty, _) => return Err(TypeError::Key(ty.clone(), FieldType::Time)),
            }
        }
    }
    Ok(())
}

fn argument(column: Option<usize>, input: &[FieldType]) -> &FieldType {
    column.map_or(&FieldType::Null, |column| &input[column])
}

fn over_result(function: &OverFunction, argument: &FieldType) -> FieldType {
    match function {
        OverFunction::RowNumber | OverFunction::Rank | OverFunction::DenseRank => FieldType::Whole,
        OverFunction::Lag(..) | OverFunction::LastWith { .. } => argument.clone(),
        OverFunction::Aggregate(aggregate, _) => aggregate.gives(argument),
    }
}

/// Its bounds, its keys, its aggregates, and whether a row is final.
fn window_results(spec: &WindowSpec, input: &[FieldType]) -> Vec<FieldType> {
    let mut results = if spec.window.shape.is_totals() { Vec::new() } else { vec![FieldType::Time; 2] };
    results.extend(spec.keys.iter().map(|&key| input[key].clone()));
    let aggregates = spec.window.aggregates.iter().zip(&spec.arguments);
    results.extend(aggregates.map(|(aggregate, arguments)| aggregate.gives(argument(arguments.value, input))));
    results.extend(spec.early.map(|_| FieldType::Boolean));
    results
}
