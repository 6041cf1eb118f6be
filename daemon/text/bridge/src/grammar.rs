//! llguidance's matchers, over a vocabulary that C++ describes.

use std::sync::Arc;
use std::thread;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie};
use llguidance::{Matcher, ParserFactory};

use crate::{Result, Text};

pub(crate) fn factory(tokens: &[Text]) -> Result<ParserFactory> {
    let words: Vec<Vec<u8>> = tokens.iter().map(|token| token.get().to_vec()).collect();
    let count = u32::try_from(words.len())?;
    let trie = TokTrie::from(&TokRxInfo::new(count, count - 1), &words);
    // It forces no way of cutting text into tokens, so the model picks its own.
    let environment: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
    let mut factory = ParserFactory::new_simple(&environment)?;
    factory.quiet().limits_mut().verbose_errors = false;
    Ok(factory)
}

pub(crate) fn compile(
    factory: &ParserFactory,
    kind: &str,
    text: &str,
    stack_bytes: usize,
) -> Result<Matcher> {
    let work = || -> Result<Matcher> {
        let parser = factory.create_parser(TopLevelGrammar::from_tagged_str(kind, text)?)?;
        Ok(Matcher::new(Ok(parser)))
    };
    thread::scope(|scope| {
        let compiler = thread::Builder::new().stack_size(stack_bytes);
        let outcome = compiler.spawn_scoped(scope, work)?.join();
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

pub(crate) fn mask(matcher: &mut Matcher) -> Result<Vec<u8>> {
    let mask = matcher.compute_mask_or_eos()?;
    let mut bytes = vec![0; size_of_val(mask.as_slice())];
    for (place, word) in bytes.chunks_exact_mut(4).zip(mask.as_slice()) {
        place.copy_from_slice(&word.to_ne_bytes());
    }
    Ok(bytes)
}

pub(crate) fn take_text(matcher: &mut Matcher, text: &[u8]) -> Result<()> {
    let tokens = matcher.tok_env()?.tokenize_bytes(text);
    Ok(matcher.consume_tokens(&tokens)?)
}
