//! Bounds what a template may do.
//!
//! minijinja's fuel pays for steps and for new bytes, but not for depth or sharing: forty rounds
//! of `x = [x, x]` cost little and take forever to print, and a long enough chain overflows the
//! stack as it is dropped. So a check is compiled in wherever a value is made.

use std::time::{Duration, Instant};

use minijinja::machinery::{Instruction, Instructions};
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, State, Value};

use crate::python::{self, invalid};

/// Of the output, and of any value with its shared parts counted each time.
pub(crate) const MAX_VALUE_BYTES: usize = 64 << 20;
/// The bytes of data that one fuel pays for in minijinja.
pub(crate) const BYTES_PER_FUEL: usize = 64;
const ITEM_BYTES: usize = 32;
const MAX_DEPTH: usize = 100;
const MAX_RECURSION: usize = 250;
const BASE_FUEL: usize = 2_000_000;
const FUEL_PER_NODE: usize = 500;
const MAX_FUEL: usize = 16_000_000;
/// For work that fuel undercharges, such as comparing long strings.
const MAX_TIME: Duration = Duration::from_secs(10);

/// Filters that no template can name, and their places in the engine's cache of filters.
const MADE: (&str, u8) = ("<made>", 45);
const STORED: (&str, u8) = ("<stored>", 46);
const READ: (&str, u8) = ("<read>", 47);
const CONCAT: (&str, u8) = ("<concat>", 48);
const UNCACHED: u8 = !0;

pub(crate) fn too_large() -> Error {
    invalid(format!("a value exceeds {} MiB", MAX_VALUE_BYTES >> 20))
}

/// Pays beforehand for making or reading `bytes`.
pub(crate) fn charge(state: &State, bytes: usize) -> Result<(), Error> {
    state.consume_fuel((bytes / BYTES_PER_FUEL) as u64)
}

/// Sets the limits for one rendering, whose variables have so many nodes and bytes.
pub(crate) fn install(env: &mut Environment, nodes: usize, bytes: usize) {
    let fuel = (BASE_FUEL + nodes * FUEL_PER_NODE + bytes).min(MAX_FUEL);
    env.set_fuel(Some(fuel as u64));
    env.set_recursion_limit(MAX_RECURSION);
    let deadline = Instant::now() + MAX_TIME;
    let in_time = move || {
        if Instant::now() > deadline {
            return Err(invalid("it takes too long"));
        }
        Ok(())
    };
    env.add_filter(MADE.0, move |state: &State, value: Value| {
        in_time()?;
        // A lazy sequence hides the chain of those that it was made from.
        let value = match value.kind() {
            ValueKind::Iterable => collect(state, &value)?,
            _ => value,
        };
        measure(state, &value, 0).map(|_| value)
    });
    env.add_filter(STORED.0, |state: &State, value: Value| {
        measure(state, &value, 1).map(|_| value)
    });
    env.add_filter(READ.0, move |state: &State, value: Value| {
        in_time()?;
        if is_mutable(&value) {
            measure(state, &value, 0)?;
        }
        Ok::<_, Error>(value)
    });
    env.add_filter(CONCAT.0, |state: &State, left: &Value, right: &Value| {
        let (left, right) = (python::str(state, left)?, python::str(state, right)?);
        Ok::<_, Error>([left, right].concat())
    });
}

/// The same program with the checks in it, and with `~` printing as Python does.
pub(crate) fn instrument<'s>(program: &Instructions<'s>) -> Result<Instructions<'s>, Error> {
    use Instruction as I;
    let apply = |(name, slot), arguments| I::ApplyFilter(name, Some(arguments), slot);
    let mut checked = Instructions::new(program.name(), program.source());
    let mut starts = Vec::new();
    let mut size = 0;
    for (index, step) in (0..).map_while(|index| Some((index, program.get(index)?))) {
        let step = step.clone();
        let reads_attribute = matches!(program.get(index + 1), Some(I::GetAttr(_) | I::SetAttr(_)));
        let steps = match step {
            I::StringConcat => vec![apply(CONCAT, 2)],
            I::SetAttr(_) => vec![I::Swap, apply(STORED, 1), I::Swap, step],
            // A loop keeps the argument of `loop.changed`.
            I::CallMethod("changed", Some(2)) => vec![apply(STORED, 1), step],
            I::CallMethod("changed", _) => return Err(invalid("changed() takes one value")),
            I::ApplyFilter(name, arguments, slot) if slot >= MADE.1 => {
                vec![I::ApplyFilter(name, arguments, UNCACHED), apply(MADE, 1)]
            }
            I::Add
            | I::Mul
            | I::Slice
            | I::BuildList(_)
            | I::BuildTuple(_)
            | I::BuildMap(_)
            | I::ApplyFilter(..)
            | I::CallFunction(..)
            | I::CallMethod(..)
            | I::CallObject(_) => vec![step, apply(MADE, 1)],
            I::Lookup(_) if !reads_attribute => vec![step, apply(READ, 1)],
            I::Iterate(_) | I::Eq | I::Ne | I::Lt | I::Lte | I::Gt | I::Gte | I::In => {
                vec![step, apply(READ, 1)]
            }
            _ => vec![step],
        };
        starts.push(size);
        let line = program.get_line(index).unwrap_or(0) as u16;
        for step in steps {
            size = checked.add_with_line(step, line) + 1;
        }
    }
    starts.push(size);
    for index in 0..size {
        if let Some(
            I::Iterate(target)
            | I::Jump(target)
            | I::JumpIfFalse(target)
            | I::JumpIfFalseOrPop(target)
            | I::JumpIfTrueOrPop(target)
            | I::BuildMacro(_, target, _),
        ) = checked.get_mut(index)
        {
            *target = starts[*target as usize];
        }
    }
    Ok(checked)
}

fn collect(state: &State, lazy: &Value) -> Result<Value, Error> {
    let mut items = Vec::new();
    for item in lazy.try_iter()?.checked() {
        if items.len() * ITEM_BYTES > MAX_VALUE_BYTES {
            return Err(too_large());
        }
        state.consume_fuel(1)?;
        items.push(item?);
    }
    Ok(Value::from(items))
}

/// Namespaces and loops change after they are made, so one inside a value could close a cycle.
fn is_mutable(value: &Value) -> bool {
    value.as_object().is_some_and(|object| {
        let name = object.type_name();
        name.ends_with("::Namespace") || name.ends_with("::Loop")
    })
}

/// The size of a value that lies `depth` containers down, or an error if it is out of bounds.
pub(crate) fn measure(state: &State, value: &Value, depth: usize) -> Result<usize, Error> {
    let (mut items, mut bytes) = (0, 0);
    walk(value, depth, &mut items, &mut bytes)?;
    state.consume_fuel(items / 2)?;
    Ok(bytes)
}

fn walk(value: &Value, depth: usize, items: &mut u64, bytes: &mut usize) -> Result<(), Error> {
    *items += 1;
    *bytes += ITEM_BYTES + value.as_str().map_or(0, str::len);
    if *bytes > MAX_VALUE_BYTES {
        return Err(too_large());
    }
    let Some(object) = value.as_object() else {
        return Ok(());
    };
    if depth > MAX_DEPTH {
        return Err(invalid("a value is nested too deeply"));
    }
    if depth > 0 && is_mutable(value) {
        return Err(invalid("a namespace or loop cannot be put inside a value"));
    }
    if value.kind() == ValueKind::Map {
        for (key, item) in object.try_iter_pairs().into_iter().flatten() {
            walk(&key, depth + 1, items, bytes)?;
            walk(&item, depth + 1, items, bytes)?;
        }
    } else {
        for item in object.try_iter().into_iter().flatten() {
            walk(&item, depth + 1, items, bytes)?;
        }
    }
    Ok(())
}
