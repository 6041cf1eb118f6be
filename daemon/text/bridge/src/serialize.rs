//! Values as Python's `json.dumps` and `repr` write them.

use minijinja::value::ValueKind;
use minijinja::{Error, State, Value};

use crate::guard::{MAX_VALUE_BYTES, too_large};
use crate::python::{self, invalid};
use crate::{Mask, unmask};

pub(crate) struct Style<'a> {
    pub json: bool,
    pub ensure_ascii: bool,
    pub sort_keys: bool,
    pub indent: Option<&'a str>,
    pub comma: &'a str,
    pub colon: &'a str,
}

pub(crate) fn repr(state: &State, value: &Value) -> Result<String, Error> {
    let style = Style {
        json: false,
        ensure_ascii: false,
        sort_keys: false,
        indent: None,
        comma: ", ",
        colon: ": ",
    };
    write(state, value, &style)
}

pub(crate) fn write(state: &State, value: &Value, style: &Style) -> Result<String, Error> {
    let mut writer = Writer {
        state,
        style,
        masks: &python::masks(state),
        out: String::new(),
    };
    writer.value(value, 0)?;
    Ok(writer.out)
}

struct Writer<'a, 'template, 'env> {
    state: &'a State<'template, 'env>,
    style: &'a Style<'a>,
    masks: &'a [Mask],
    out: String,
}

impl Writer<'_, '_, '_> {
    fn push(&mut self, text: &str) -> Result<(), Error> {
        if self.out.len() + text.len() > MAX_VALUE_BYTES {
            return Err(too_large());
        }
        self.out.push_str(text);
        Ok(())
    }

    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        self.state.consume_fuel(1)?;
        let json = self.style.json;
        match value.kind() {
            ValueKind::None if json => self.push("null"),
            ValueKind::Bool if json => self.push(if value.is_true() { "true" } else { "false" }),
            ValueKind::Number if !value.is_integer() => {
                self.push(&float(f64::try_from(value.clone())?, json))
            }
            ValueKind::None | ValueKind::Bool | ValueKind::Number => self.push(&value.to_string()),
            ValueKind::String => self.string(value.as_str().unwrap_or_default()),
            ValueKind::Seq | ValueKind::Iterable | ValueKind::Map => self.container(value, depth),
            kind if json => Err(invalid(format!("{kind} is not JSON serializable"))),
            ValueKind::Undefined => self.push("Undefined"),
            _ => self.push(&value.to_string()),
        }
    }

    fn container(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        let is_map = value.kind() == ValueKind::Map;
        let mut items = value.try_iter()?.checked().collect::<Result<Vec<_>, _>>()?;
        if is_map && self.style.sort_keys {
            items.sort();
        }
        let (open, close) = match (is_map, value.is_tuple() && !self.style.json) {
            (true, _) => ("{", "}"),
            (_, true) => ("(", if items.len() == 1 { ",)" } else { ")" }),
            _ => ("[", "]"),
        };
        self.push(open)?;
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.push(self.style.comma)?;
            }
            self.new_line(depth + 1)?;
            if is_map {
                let quote = self.style.json && item.kind() != ValueKind::String;
                self.push(if quote { "\"" } else { "" })?;
                self.value(item, depth + 1)?;
                self.push(if quote { "\"" } else { "" })?;
                self.push(self.style.colon)?;
                self.value(&value.get_item(item)?, depth + 1)?;
            } else {
                self.value(item, depth + 1)?;
            }
        }
        if !items.is_empty() {
            self.new_line(depth)?;
        }
        self.push(close)
    }

    fn new_line(&mut self, depth: usize) -> Result<(), Error> {
        let Some(indent) = self.style.indent else {
            return Ok(());
        };
        self.push("\n")?;
        (0..depth).try_for_each(|_| self.push(indent))
    }

    fn string(&mut self, text: &str) -> Result<(), Error> {
        self.state.consume_fuel(text.len() as u64 / 8)?;
        let double = self.style.json || (text.contains('\'') && !text.contains('"'));
        let quote = if double { '"' } else { '\'' };
        self.out.push(quote);
        for c in text.chars() {
            // A placeholder is escaped only if what it stands for would be.
            match self.escape(unmask(self.masks, c), quote) {
                Some(escaped) => self.push(&escaped)?,
                None => self.push(c.encode_utf8(&mut [0; 4]))?,
            }
        }
        self.out.push(quote);
        Ok(())
    }

    fn escape(&self, c: char, quote: char) -> Option<String> {
        let json = self.style.json;
        let code = u32::from(c);
        Some(match c {
            _ if c == quote || c == '\\' => format!("\\{c}"),
            ' '..='~' => return None,
            '\n' => "\\n".into(),
            '\r' => "\\r".into(),
            '\t' => "\\t".into(),
            '\x08' if json => "\\b".into(),
            '\x0c' if json => "\\f".into(),
            _ if json && (c < ' ' || self.style.ensure_ascii) => {
                let mut units = [0; 2];
                let units = c.encode_utf16(&mut units).iter();
                units.fold(String::new(), |out, unit| format!("{out}\\u{unit:04x}"))
            }
            _ if json || is_printable(c) => return None,
            _ if code <= 0xff => format!("\\x{code:02x}"),
            _ if code <= 0xffff => format!("\\u{code:04x}"),
            _ => format!("\\U{code:08x}"),
        })
    }
}

/// Rust escapes the same classes as Python does, and also a combining mark that comes first.
fn is_printable(c: char) -> bool {
    format!("a{c}").escape_debug().count() == 2
}

/// The shortest digits that give the number back, with an exponent outside 1e-4 to 1e16.
fn float(number: f64, json: bool) -> String {
    if !number.is_finite() {
        let text = number.to_string();
        return match json {
            true => text.replace("inf", "Infinity"),
            false => text.to_lowercase(),
        };
    }
    let text = format!("{number:?}");
    match text.split_once('e') {
        Some((digits, exponent)) => match exponent.strip_prefix('-') {
            Some(exponent) => format!("{digits}e-{exponent:0>2}"),
            None => format!("{digits}e+{exponent:0>2}"),
        },
        None => text,
    }
}
