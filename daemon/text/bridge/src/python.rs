//! Python's behaviour, where minijinja and its `pycompat` methods differ from it.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs, from_args};
use minijinja::{Environment, Error, ErrorKind, State, Value};
use minijinja_contrib::pycompat;

use crate::guard::{BYTES_PER_FUEL, charge, measure};
use crate::{Mask, serialize};

pub(crate) fn invalid(detail: impl Into<Cow<'static, str>>) -> Error {
    Error::new(ErrorKind::InvalidOperation, detail)
}

/// The placeholders in this rendering's variables.
struct Masks(Arc<[Mask]>);

impl std::fmt::Debug for Masks {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("masks")
    }
}

impl minijinja::value::Object for Masks {}

const MASKS: &str = "<masks>";

pub(crate) fn masks(state: &State) -> Arc<[Mask]> {
    let masks = state.lookup(MASKS);
    masks
        .and_then(|masks| Some(masks.downcast_object_ref::<Masks>()?.0.clone()))
        .unwrap_or_default()
}

pub(crate) fn install(env: &mut Environment, masks: Arc<[Mask]>) {
    env.add_global(MASKS, Value::from_object(Masks(masks)));
    // Jinja2 has none of these but pprint, which prints differently there.
    for name in ["chain", "lines", "pprint", "split", "zip"] {
        env.remove_filter(name);
    }
    env.remove_global("debug");
    env.set_formatter(|out, state, value| Ok(out.write_str(&str(state, value)?)?));
    env.set_unknown_method_callback(call_method);
    env.add_filter("tojson", tojson);
    env.add_filter("string", |state: &State, value: &Value| {
        str(state, value).map(Cow::into_owned)
    });
    env.add_filter(
        "trim",
        |state: &State, value: &Value, chars: Option<&str>| {
            strip(state, &str(state, value)?, "strip", chars)
        },
    );
    env.add_test("iterable", is_collection);
    env.add_test("sequence", is_collection);
}

fn is_collection(value: &Value) -> bool {
    use ValueKind::{Iterable, Map, Seq, String, Undefined};
    matches!(value.kind(), Undefined | String | Seq | Map | Iterable)
}

/// Python's `str(value)`.
pub(crate) fn str<'v>(state: &State, value: &'v Value) -> Result<Cow<'v, str>, Error> {
    match value.as_str() {
        Some(text) => Ok(Cow::Borrowed(text)),
        None if value.is_undefined() => Ok(Cow::Borrowed("")),
        None => serialize::repr(state, value).map(Cow::Owned),
    }
}

fn tojson(state: &State, value: &Value, arguments: Rest<ValueOrKwargs>) -> Result<String, Error> {
    let arguments = arguments.into_values();
    let (positional, named): (&[Value], Kwargs) = from_args(&arguments)?;
    let argument = |index: usize, name| match positional.get(index) {
        Some(value) => Ok(Some(value.clone()).filter(|value| !value.is_none())),
        None => named.get::<Option<Value>>(name),
    };
    let ensure_ascii = argument(0, "ensure_ascii")?.is_some_and(|flag| flag.is_true());
    let indent = match argument(1, "indent")? {
        Some(text) if text.kind() == ValueKind::String => Some(text.to_string()),
        Some(width) => {
            let width = usize::try_from(i64::try_from(width)?).unwrap_or(0);
            charge(state, width)?;
            Some(" ".repeat(width))
        }
        None => None,
    };
    let (comma, colon) = match argument(2, "separators")? {
        Some(pair) => (
            pair.get_item_by_index(0)?.to_string(),
            pair.get_item_by_index(1)?.to_string(),
        ),
        None if indent.is_some() => (",".into(), ": ".into()),
        None => (", ".into(), ": ".into()),
    };
    let sort_keys = argument(3, "sort_keys")?.is_some_and(|flag| flag.is_true());
    named.assert_all_used()?;
    let style = serialize::Style {
        json: true,
        ensure_ascii,
        sort_keys,
        indent: indent.as_deref(),
        comma: &comma,
        colon: &colon,
    };
    serialize::write(state, value, &style)
}

fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

fn strip(state: &State, text: &str, method: &str, chars: Option<&str>) -> Result<String, Error> {
    charge(state, chars.map_or(0, str::len) * BYTES_PER_FUEL)?;
    let chars: Option<BTreeSet<char>> = chars.map(|chars| chars.chars().collect());
    let unwanted = |c| chars.as_ref().map_or(is_space(c), |set| set.contains(&c));
    Ok(match method {
        "lstrip" => text.trim_start_matches(unwanted),
        "rstrip" => text.trim_end_matches(unwanted),
        _ => text.trim_matches(unwanted),
    }
    .to_owned())
}

fn split(state: &State, text: &str, method: &str, arguments: &[Value]) -> Result<Value, Error> {
    let (separator, most, named): (Option<&str>, Option<i64>, Kwargs) = from_args(arguments)?;
    let separator = separator.or(named.get("sep")?);
    let most = most.or(named.get("maxsplit")?);
    named.assert_all_used()?;
    if separator == Some("") {
        return Err(invalid("empty separator"));
    }
    let backwards = method == "rsplit";
    let most = most.and_then(|most| usize::try_from(most).ok());
    let mut parts = Vec::new();
    let mut rest = text;
    loop {
        state.consume_fuel(1)?;
        if separator.is_none() {
            rest = match backwards {
                true => rest.trim_end_matches(is_space),
                false => rest.trim_start_matches(is_space),
            };
            if rest.is_empty() {
                break;
            }
        }
        let halves = match (separator, backwards) {
            _ if most == Some(parts.len()) => None,
            (Some(separator), false) => rest.split_once(separator),
            (Some(separator), true) => rest.rsplit_once(separator).map(|(a, b)| (b, a)),
            (None, false) => rest.split_once(is_space),
            (None, true) => rest.rsplit_once(is_space).map(|(a, b)| (b, a)),
        };
        parts.push(Value::from(halves.map_or(rest, |(part, _)| part)));
        match halves {
            Some((_, remainder)) => rest = remainder,
            None => break,
        }
    }
    if backwards {
        parts.reverse();
    }
    Ok(Value::from(parts))
}

/// No less than what `text.format(arguments)` makes, and any number in `text` may be a width.
fn format_bound(state: &State, text: &str, arguments: &[Value]) -> Result<usize, Error> {
    let mut field = 0usize;
    for argument in arguments {
        field = field.max(measure(state, argument, 0)?);
    }
    let widths = text
        .split('{')
        .skip(1)
        .flat_map(|rest| rest.split('}').next())
        .flat_map(|spec| spec.split(|c: char| !c.is_ascii_digit()))
        .filter(|digits| !digits.is_empty())
        .map(|digits| digits.parse().unwrap_or(usize::MAX));
    let fields = field.saturating_mul(text.matches('{').count());
    Ok(widths.fold(fields, usize::saturating_add))
}

fn call_method(
    state: &mut State,
    value: &Value,
    method: &str,
    arguments: &[Value],
) -> Result<Value, Error> {
    if let Some(text) = value.as_str() {
        match method {
            "strip" | "lstrip" | "rstrip" => {
                let (chars,) = from_args(arguments)?;
                return strip(state, text, method, chars).map(Value::from);
            }
            "split" | "rsplit" => return split(state, text, method, arguments),
            "removeprefix" => {
                let (prefix,): (&str,) = from_args(arguments)?;
                return Ok(Value::from(text.strip_prefix(prefix).unwrap_or(text)));
            }
            "removesuffix" => {
                let (suffix,): (&str,) = from_args(arguments)?;
                return Ok(Value::from(text.strip_suffix(suffix).unwrap_or(text)));
            }
            // pycompat allocates for these before it charges.
            "format" => charge(state, format_bound(state, text, arguments)?)?,
            "splitlines" => state.consume_fuel(text.lines().count() as u64)?,
            _ => {}
        }
    }
    pycompat::unknown_method_callback(state, value, method, arguments)
}
