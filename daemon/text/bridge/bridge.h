#pragma once

// The C interface of the Rust library in this folder; src/lib.rs is its other half.
// No call keeps a pointer that it was given, and no panic leaves it. All but a matcher's are
// thread-safe.

#include <cstddef>
#include <cstdint>

extern "C" {

struct AnelmText {
  const char* data;
  size_t size;
};

// Receives a call's result, or its error message.
struct AnelmSink {
  void* context;
  void (*write)(void* context, AnelmText bytes) noexcept;
};

// A character that stands in for another, so that the spelling around it is no token.
struct AnelmMask {
  uint32_t placeholder;
  uint32_t original;
};

struct AnelmTokenizer;

// Takes the model from `file`, a tokenizer.json, and all else from `recipe`, a JSON object:
//   model          keys that replace those of the file's model
//   added_tokens   as in tokenizer.json; their ids are ignored
//   start          {normalizer, pre_tokenizer}
//   continuation   the same, for text that continues a sequence; absent if no different
// Null on failure.
AnelmTokenizer* anelm_tokenizer_new(AnelmText file, AnelmText recipe, AnelmSink error);
void anelm_tokenizer_free(AnelmTokenizer* tokenizer);

struct AnelmToken {
  uint32_t id;
  AnelmText spelling;
  AnelmText normalized;  // what a decoder is given
  bool added;
  bool special;
};

// Visits the model's tokens, then the added ones, which may repeat an id.
bool anelm_tokenizer_visit(const AnelmTokenizer* tokenizer, void* context,
                           void (*visit)(void* context, const AnelmToken* token) noexcept);

struct AnelmEncodeRequest {
  AnelmText text;
  bool start;
  // Undone once added tokens have been matched.
  const AnelmMask* masks;
  size_t mask_count;
  // Sorted ids that only a match may give. Where merges reach one, it is spelled out instead.
  const uint32_t* guarded;
  size_t guarded_count;
};

// Writes the ids as native uint32_t.
bool anelm_tokenizer_encode(const AnelmTokenizer* tokenizer, const AnelmEncodeRequest* request,
                            AnelmSink out);

// One step of a value written depth first. An object holds a string before each value.
struct AnelmNode {
  // 'n'ull, 't'rue, 'f'alse, '#' for a JSON number, 's'tring, '[' or '{', and ')' to close.
  char kind;
  AnelmText text;
};

struct AnelmRenderRequest {
  AnelmText source;
  const AnelmNode* variables;  // one object
  size_t node_count;
  // Those in the variables. They are kept in the output.
  const AnelmMask* masks;
  size_t mask_count;
  int64_t unix_time;
  void (*format_time)(int64_t unix_time, AnelmText format, char* out, size_t* size) noexcept;
};

// Renders a chat template as transformers does, in bounded time and memory.
// `format_time` finds the room in `*size` and leaves the length there.
bool anelm_template_render(const AnelmRenderRequest* request, AnelmSink out);

struct AnelmGrammars;
struct AnelmMatcher;

struct AnelmTexts {
  const AnelmText* data;
  size_t size;
};

// Takes the bytes of each token. A control token's begin with 0xFF, one with none is never
// allowed, and the last one stands for the end of the text. Null on failure.
AnelmGrammars* anelm_grammars_new(AnelmTexts tokens, AnelmSink error);
void anelm_grammars_free(AnelmGrammars* grammars);

// `kind` is "json_schema", "regex" or "lark". Compiles on a stack of `stack_bytes`. Null on
// failure.
AnelmMatcher* anelm_matcher_new(const AnelmGrammars* grammars, AnelmText kind, AnelmText text,
                                size_t stack_bytes, AnelmSink error);
AnelmMatcher* anelm_matcher_clone(const AnelmMatcher* matcher);
void anelm_matcher_free(AnelmMatcher* matcher);

// Writes a bit for each token that may come next, in native uint32_t.
bool anelm_matcher_mask(AnelmMatcher* matcher, AnelmSink out);

// After a failure, every call on the matcher fails.
bool anelm_matcher_take_token(AnelmMatcher* matcher, uint32_t token, AnelmSink error);
bool anelm_matcher_take_text(AnelmMatcher* matcher, AnelmText text, AnelmSink error);

}  // extern "C"
