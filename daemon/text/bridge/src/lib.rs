//! The C interface that bridge.h declares and documents.

mod grammar;
mod guard;
mod python;
mod serialize;
mod template;
mod tokenizer;

use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use llguidance::{Matcher, ParserFactory};
use tokenizer::Tokenizer;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// A borrowed array. C++ may pass null for an empty one.
#[repr(C)]
struct Slice<T> {
    data: *const T,
    size: usize,
}

impl<T> Slice<T> {
    fn new(items: &[T]) -> Self {
        Self {
            data: items.as_ptr(),
            size: items.len(),
        }
    }

    fn get(&self) -> &[T] {
        if self.size == 0 {
            return &[];
        }
        // SAFETY: slices come only from our caller, who keeps them valid during the call.
        unsafe { std::slice::from_raw_parts(self.data, self.size) }
    }
}

type Text = Slice<u8>;

impl Text {
    fn utf8(&self) -> Result<&str> {
        Ok(std::str::from_utf8(self.get())?)
    }
}

#[repr(C)]
struct Sink {
    context: *mut c_void,
    write: extern "C" fn(*mut c_void, Text),
}

impl Sink {
    fn send(&self, bytes: &[u8]) {
        (self.write)(self.context, Text::new(bytes));
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Mask {
    placeholder: u32,
    original: u32,
}

/// The character that `c` stands in for, or itself.
fn unmask(masks: &[Mask], c: char) -> char {
    let mask = masks.iter().find(|mask| mask.placeholder == u32::from(c));
    mask.and_then(|mask| char::from_u32(mask.original))
        .unwrap_or(c)
}

#[repr(C)]
struct Token {
    id: u32,
    spelling: Text,
    normalized: Text,
    added: bool,
    special: bool,
}

#[repr(C)]
struct EncodeRequest {
    text: Text,
    start: bool,
    masks: Slice<Mask>,
    guarded: Slice<u32>,
}

#[repr(C)]
struct Node {
    kind: u8,
    text: Text,
}

#[repr(C)]
struct RenderRequest {
    source: Text,
    variables: Slice<Node>,
    masks: Slice<Mask>,
    unix_time: i64,
    format_time: extern "C" fn(i64, Text, *mut u8, *mut usize),
}

/// Turns a panic into an error. Its message may quote a prompt, so it is never printed.
fn contain<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| panic::set_hook(Box::new(|_| {})));
    panic::catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err("the library gave up on this input".into()))
}

fn answer(out: &Sink, result: Result<Vec<u8>>) -> bool {
    match &result {
        Ok(bytes) => out.send(bytes),
        Err(error) => out.send(error.to_string().as_bytes()),
    }
    result.is_ok()
}

fn attempt<T>(error: &Sink, work: impl FnOnce() -> Result<T>) -> Option<T> {
    contain(work)
        .inspect_err(|cause| error.send(cause.to_string().as_bytes()))
        .ok()
}

#[unsafe(no_mangle)]
extern "C" fn anelm_tokenizer_new(file: Text, recipe: Text, error: Sink) -> Option<Box<Tokenizer>> {
    attempt(&error, || Tokenizer::new(file.get(), recipe.get())).map(Box::new)
}

#[unsafe(no_mangle)]
extern "C" fn anelm_tokenizer_free(tokenizer: Option<Box<Tokenizer>>) {
    drop(tokenizer);
}

#[unsafe(no_mangle)]
extern "C" fn anelm_tokenizer_visit(
    tokenizer: &Tokenizer,
    context: *mut c_void,
    visit: extern "C" fn(*mut c_void, &Token),
) -> bool {
    contain(|| {
        tokenizer.visit(|token| visit(context, token));
        Ok(())
    })
    .is_ok()
}

#[unsafe(no_mangle)]
extern "C" fn anelm_tokenizer_encode(
    tokenizer: &Tokenizer,
    request: &EncodeRequest,
    out: Sink,
) -> bool {
    let ids = contain(|| tokenizer.encode(request));
    let bytes = ids.map(|ids| ids.into_iter().flat_map(u32::to_ne_bytes).collect());
    answer(&out, bytes)
}

#[unsafe(no_mangle)]
extern "C" fn anelm_template_render(request: &RenderRequest, out: Sink) -> bool {
    let text = contain(|| template::render(request));
    answer(&out, text.map(String::into_bytes))
}

#[unsafe(no_mangle)]
extern "C" fn anelm_grammars_new(tokens: Slice<Text>, error: Sink) -> Option<Box<ParserFactory>> {
    attempt(&error, || grammar::factory(tokens.get())).map(Box::new)
}

#[unsafe(no_mangle)]
extern "C" fn anelm_grammars_free(factory: Option<Box<ParserFactory>>) {
    drop(factory);
}

#[unsafe(no_mangle)]
extern "C" fn anelm_matcher_new(
    factory: &ParserFactory,
    kind: Text,
    text: Text,
    stack_bytes: usize,
    error: Sink,
) -> Option<Box<Matcher>> {
    let compile = || grammar::compile(factory, kind.utf8()?, text.utf8()?, stack_bytes);
    attempt(&error, compile).map(Box::new)
}

#[unsafe(no_mangle)]
extern "C" fn anelm_matcher_clone(matcher: &Matcher) -> Box<Matcher> {
    Box::new(matcher.clone())
}

#[unsafe(no_mangle)]
extern "C" fn anelm_matcher_free(matcher: Option<Box<Matcher>>) {
    drop(matcher);
}

#[unsafe(no_mangle)]
extern "C" fn anelm_matcher_mask(matcher: &mut Matcher, out: Sink) -> bool {
    answer(&out, contain(|| grammar::mask(matcher)))
}

#[unsafe(no_mangle)]
extern "C" fn anelm_matcher_take_token(matcher: &mut Matcher, token: u32, error: Sink) -> bool {
    attempt(&error, || Ok(matcher.consume_token(token)?)).is_some()
}

#[unsafe(no_mangle)]
extern "C" fn anelm_matcher_take_text(matcher: &mut Matcher, text: Text, error: Sink) -> bool {
    attempt(&error, || grammar::take_text(matcher, text.get())).is_some()
}
