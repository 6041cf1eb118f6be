//! The stages of `tokenizers`, run one by one so that masks can be undone between them.

use serde_json::{Value, from_slice, from_value};
use tokenizers::{
    AddedToken, AddedVocabulary, Model, ModelWrapper, NormalizerWrapper, OffsetReferential,
    OffsetType, PreTokenizedString, PreTokenizer, PreTokenizerWrapper,
};

use crate::{EncodeRequest, Result, Text, Token, unmask};

struct Stages {
    normalizer: Option<NormalizerWrapper>,
    pre_tokenizer: Option<PreTokenizerWrapper>,
}

impl Stages {
    fn new(mut json: Value) -> Result<Self> {
        Ok(Self {
            normalizer: from_value(json["normalizer"].take())?,
            pre_tokenizer: from_value(json["pre_tokenizer"].take())?,
        })
    }
}

/// `ModelWrapper` copies the whole vocabulary twice to learn its type, so the usual one skips it.
fn read_model(mut json: Value) -> Result<ModelWrapper> {
    let is_bpe = json["type"] == "BPE";
    let Some(fields) = json.as_object_mut().filter(|_| is_bpe) else {
        return Ok(from_value(json)?);
    };
    // `BPE` can read this key only from borrowed text.
    fields.remove("type");
    Ok(ModelWrapper::BPE(from_value(json)?))
}

pub(crate) struct Tokenizer {
    model: ModelWrapper,
    added: AddedVocabulary,
    start: Stages,
    continuation: Option<Stages>,
}

// C++ shares one among its threads.
const _: fn(&Tokenizer) -> &(dyn Send + Sync) = |tokenizer| tokenizer;

impl Tokenizer {
    pub fn new(file: &[u8], recipe: &[u8]) -> Result<Self> {
        let mut recipe: Value = from_slice(recipe)?;
        let mut model = from_slice::<Value>(file)?["model"].take();
        if let (Some(model), Some(changes)) =
            (model.as_object_mut(), recipe["model"].as_object_mut())
        {
            model.append(changes);
        }
        let model = read_model(model)?;
        let start = Stages::new(recipe["start"].take())?;
        let continuation = recipe
            .get_mut("continuation")
            .map(|stages| Stages::new(stages.take()))
            .transpose()?;
        let tokens: Vec<AddedToken> = from_value(recipe["added_tokens"].take())?;
        let mut added = AddedVocabulary::new();
        added.add_tokens(tokens, &model, start.normalizer.as_ref())?;
        Ok(Self {
            model,
            added,
            start,
            continuation,
        })
    }

    pub fn visit(&self, mut visit: impl FnMut(&Token)) {
        let mut emit = |id, spelling: &str, normalized: &str, added, special| {
            visit(&Token {
                id,
                spelling: Text::new(spelling.as_bytes()),
                normalized: Text::new(normalized.as_bytes()),
                added,
                special,
            });
        };
        for (spelling, id) in self.model.get_vocab() {
            emit(id, &spelling, &spelling, false, false);
        }
        for (&id, token) in self.added.get_added_tokens_decoder() {
            let normalized = self.added.simple_id_to_token(id).unwrap_or_default();
            let special = self.added.is_special_token(&token.content);
            emit(id, &token.content, &normalized, true, special);
        }
    }

    pub fn encode(&self, request: &EncodeRequest) -> Result<Vec<u32>> {
        let text = request.text.utf8()?;
        let mut ids = Vec::new();
        let mut pieces = self.match_added(&self.start, text);
        if let Some(continuation) = self.continuation.as_ref().filter(|_| !request.start) {
            // Only the text before the first added token continues what came earlier.
            let end = pieces
                .get_splits(OffsetReferential::Original, OffsetType::Byte)
                .into_iter()
                .find(|(_, _, tokens)| tokens.is_some())
                .map_or(text.len(), |(_, (start, _), _)| start);
            let head = self.match_added(continuation, &text[..end]);
            self.tokenize(continuation, head, request, &mut ids)?;
            pieces.split(|index, piece| Ok((index > 0).then_some(piece)))?;
        }
        self.tokenize(&self.start, pieces, request, &mut ids)?;
        Ok(ids)
    }

    fn match_added(&self, stages: &Stages, text: &str) -> PreTokenizedString {
        self.added
            .extract_and_normalize(stages.normalizer.as_ref(), text)
    }

    fn tokenize(
        &self,
        stages: &Stages,
        mut pieces: PreTokenizedString,
        request: &EncodeRequest,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        let masks = request.masks.get();
        if !masks.is_empty() {
            pieces.normalize(|piece| {
                piece.map(|c| unmask(masks, c));
                Ok(())
            })?;
        }
        if let Some(pre_tokenizer) = &stages.pre_tokenizer {
            pre_tokenizer.pre_tokenize(&mut pieces)?;
        }
        let guarded = request.guarded.get();
        for (piece, _, matched) in pieces.get_splits(OffsetReferential::Original, OffsetType::None)
        {
            if let Some(tokens) = matched {
                ids.extend(tokens.iter().map(|token| token.id));
                continue;
            }
            for token in self.model.tokenize(piece)? {
                // The unknown token also stands for text that does not spell it.
                let spelled = piece.get(token.offsets.0..token.offsets.1) == Some(&token.value);
                if !(spelled && guarded.binary_search(&token.id).is_ok()) {
                    ids.push(token.id);
                    continue;
                }
                for c in token.value.chars() {
                    let tokens = self.model.tokenize(c.encode_utf8(&mut [0; 4]))?;
                    ids.extend(tokens.iter().map(|token| token.id));
                }
            }
        }
        Ok(())
    }
}
