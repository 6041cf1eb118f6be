//! Renders a chat template in the environment that transformers gives it.

use std::collections::BTreeMap;
use std::sync::Arc;

use minijinja::machinery::{self, CodeGenerator, Token};
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Value};

use crate::{Node, RenderRequest, Result, Text, guard, python};

const NAME: &str = "template";
const MAX_SOURCE_BYTES: usize = 256 << 10;
// The compiler recurses once for each link in a chain of operators or of `elif`s.
const MAX_TAG_TOKENS: usize = 1024;
const MAX_ELIFS: usize = 512;
const MAX_REFUSAL_CHARS: usize = 1000;

pub(crate) fn render(request: &RenderRequest) -> Result<String> {
    let syntax = SyntaxConfig::builder()
        .trim_blocks(true)
        .lstrip_blocks(true)
        .build()?;
    let source = prepare(request.source.utf8()?, &syntax)?;
    let mut generator = CodeGenerator::new(NAME, &source);
    generator.compile_stmt(&machinery::parse(&source, NAME, syntax)?);
    let instructions = guard::instrument(&generator.finish().0)?;

    let nodes = request.variables.get();
    let variables = read_value(&mut nodes.iter())?.ok_or("no variables")?;
    let bytes = nodes.iter().map(|node| node.text.size).sum();

    let mut env = Environment::new();
    python::install(&mut env, Arc::from(request.masks.get()));
    guard::install(&mut env, nodes.len(), bytes);
    env.add_function("raise_exception", raise_exception);
    let (now, format_time) = (request.unix_time, request.format_time);
    env.add_function("strftime_now", move |format: &str| {
        let mut text = [0; 1024];
        let mut size = text.len();
        format_time(
            now,
            Text::new(format.as_bytes()),
            text.as_mut_ptr(),
            &raw mut size,
        );
        String::from_utf8_lossy(&text[..size]).into_owned()
    });

    let mut text = String::new();
    machinery::eval(
        &env,
        &instructions,
        variables,
        &BTreeMap::new(),
        &mut machinery::make_string_output(&mut text),
        AutoEscape::None,
    )
    .map_err(|error| explain(&error))?;
    if text.len() > guard::MAX_VALUE_BYTES {
        return Err(guard::too_large().to_string().into());
    }
    Ok(text)
}

/// Marks an error as the template's own refusal.
#[derive(Debug)]
struct Refusal;

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("raise_exception")
    }
}

impl std::error::Error for Refusal {}

fn raise_exception(message: &Value) -> std::result::Result<Value, Error> {
    Err(python::invalid(message.to_string()).with_source(Refusal))
}

fn explain(error: &Error) -> String {
    let refused = std::error::Error::source(error).is_some_and(|cause| cause.is::<Refusal>());
    let words = match error.detail() {
        Some(detail) if refused => detail.to_owned(),
        _ if error.kind() == ErrorKind::OutOfFuel => "it takes too much work".to_owned(),
        _ => error.to_string(),
    };
    words.chars().take(MAX_REFUSAL_CHARS).collect()
}

/// Refuses a source too deep to compile, ends its lines as Jinja2 does, and turns transformers'
/// `generation` blocks, which only mark spans for training, into plain scopes.
fn prepare(source: &str, syntax: &SyntaxConfig) -> Result<String> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(format!("it is longer than {} KiB", MAX_SOURCE_BYTES >> 10).into());
    }
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let mut prepared = String::new();
    let (mut copied, mut tag_tokens, mut elifs, mut opens_block) = (0, 0, 0, false);
    for token in machinery::tokenize(&source, false, syntax.clone()) {
        let (token, span) = token?;
        match token {
            Token::BlockStart | Token::VariableStart => tag_tokens = 0,
            Token::Ident("elif") if opens_block => elifs += 1,
            Token::Ident(name @ ("generation" | "endgeneration")) if opens_block => {
                prepared.push_str(&source[copied..span.start_offset as usize]);
                prepared.push_str(&name.replace("generation", "with"));
                copied = span.end_offset as usize;
            }
            Token::Str(_) | Token::String(_) | Token::Comma | Token::Colon => {}
            _ => tag_tokens += 1,
        }
        if tag_tokens > MAX_TAG_TOKENS || elifs > MAX_ELIFS {
            return Err(format!("line {} is too complex", span.start_line).into());
        }
        opens_block = matches!(token, Token::BlockStart);
    }
    prepared.push_str(&source[copied..]);
    Ok(prepared)
}

/// The next value, or none at the end of a container. Our caller has bounded the depth.
fn read_value(nodes: &mut std::slice::Iter<Node>) -> Result<Option<Value>> {
    let node = nodes.next().ok_or("a value is cut short")?;
    let text = node.text.utf8()?;
    Ok(Some(match node.kind {
        b'n' => Value::from(()),
        b't' | b'f' => Value::from(node.kind == b't'),
        b's' => Value::from(text),
        b'#' => match (text.parse::<i64>(), text.parse::<i128>()) {
            (Ok(small), _) => Value::from(small),
            (_, Ok(large)) => Value::from(large),
            _ => Value::from(text.parse::<f64>()?),
        },
        b'[' => {
            let mut items = Vec::new();
            while let Some(item) = read_value(nodes)? {
                items.push(item);
            }
            Value::from(items)
        }
        b'{' => {
            let mut pairs = Vec::new();
            while let Some(key) = read_value(nodes)? {
                pairs.push((key, read_value(nodes)?.ok_or("a key has no value")?));
            }
            Value::from_pairs(pairs)
        }
        _ => return Ok(None),
    }))
}
