#include "daemon/text/tokenizer.h"

#include <cstring>
#include <mutex>
#include <utility>

#include "daemon/base/files.h"
#include "daemon/base/units.h"
#include "daemon/text/bridge_util.h"
#include "daemon/text/tokenizer_recipe.h"
#include "daemon/text/utf8.h"

namespace anelmd {

absl::StatusOr<std::shared_ptr<const Tokenizer>> Tokenizer::Create(const TokenizerData& data,
                                                                   std::string_view architecture) {
  ASSIGN_OR_RETURN(TokenizerRecipe recipe, MakeTokenizerRecipe(data, architecture));
  std::string error;
  Handle handle(anelm_tokenizer_new(ToBridge(WithoutByteOrderMark(data.tokenizer_json)),
                                    ToBridge(recipe.json), SinkInto(error)),
                anelm_tokenizer_free);
  if (handle == nullptr) {
    return Error(Reason::kModelCorrupt,
                 "tokenizer.json cannot be read: {:.300}; get the model again", error);
  }
  ASSIGN_OR_RETURN(Vocabulary vocabulary, Vocabulary::Read(*handle, recipe.decoder));
  for (const TokenId token : recipe.start_tokens) {
    if (!vocabulary.Contains(token)) {
      return Error(Reason::kModelCorrupt,
                   "tokenizer.json starts texts with a token that it lacks; get the model again");
    }
  }
  for (const TokenId token : recipe.closing_tokens) {
    if (!vocabulary.Contains(token)) {
      return Error(Reason::kModelCorrupt,
                   "tokenizer.json ends texts with a token that it lacks; get the model again");
    }
  }
  return std::shared_ptr<const Tokenizer>(new Tokenizer(std::move(handle), std::move(vocabulary),
                                                        std::move(recipe.start_tokens),
                                                        std::move(recipe.closing_tokens)));
}

Tokenizer::Tokenizer(Handle handle, Vocabulary vocabulary, std::vector<TokenId> start_tokens,
                     std::vector<TokenId> closing_tokens)
    : handle_(std::move(handle)),
      vocabulary_(std::move(vocabulary)),
      start_tokens_(std::move(start_tokens)),
      closing_tokens_(std::move(closing_tokens)) {}

absl::StatusOr<std::vector<TokenId>> Tokenizer::Encode(std::string_view text, bool start) const {
  ASSIGN_OR_RETURN(std::vector<TokenId> tokens, Run({.text = ToBridge(text), .start = start}));
  if (start && !start_tokens_.empty() && (tokens.empty() || tokens[0] != start_tokens_[0])) {
    tokens.insert(tokens.begin(), start_tokens_.begin(), start_tokens_.end());
  }
  return tokens;
}

absl::StatusOr<std::vector<TokenId>> Tokenizer::EncodeMasked(
    std::string_view text, std::span<const AnelmMask> masks,
    std::span<const uint32_t> guarded) const {
  return Run({.text = ToBridge(text),
              .start = true,
              .masks = masks.data(),
              .mask_count = masks.size(),
              .guarded = guarded.data(),
              .guarded_count = guarded.size()});
}

absl::StatusOr<std::vector<TokenId>> Tokenizer::Run(const AnelmEncodeRequest& request) const {
  if (!IsValidUtf8(FromBridge(request.text))) {
    return Error(Reason::kInvalidRequest, "the text is not valid UTF-8; convert it to UTF-8");
  }
  // Encoding takes about 100 bytes of memory to a byte of text, so long texts take turns.
  static std::mutex long_texts;
  std::unique_lock turn(long_texts, std::defer_lock);
  if (FromBridge(request.text).size() > 64 * kKiB) turn.lock();
  std::string out;
  if (!anelm_tokenizer_encode(handle_.get(), &request, SinkInto(out))) {
    return Error(Reason::kInvalidRequest,
                 "the model's tokenizer cannot encode this text: {}; change the text or the model",
                 out);
  }
  std::vector<TokenId> tokens(out.size() / sizeof(TokenId));
  if (!tokens.empty()) std::memcpy(tokens.data(), out.data(), out.size());
  return tokens;
}

absl::StatusOr<std::string> Tokenizer::Decode(std::span<const TokenId> tokens,
                                              bool keep_special) const {
  std::string text;
  Utf8Assembler assembler;
  bool at_start = true;
  for (const TokenId token : tokens) {
    if (!vocabulary_.Contains(token)) {
      return Error(Reason::kInvalidRequest,
                   "token id {} is not in the model's vocabulary; use ids from 0 to {}", token,
                   size() - 1);
    }
    if (keep_special || vocabulary_.GivesText(token)) {
      vocabulary_.Append(token, at_start, assembler, text);
    }
  }
  assembler.Finish(text);
  return text;
}

int Tokenizer::size() const { return static_cast<int>(vocabulary_.entries().size()); }

std::optional<TokenId> Tokenizer::Find(std::string_view spelling) const {
  return vocabulary_.Find(spelling);
}

}  // namespace anelmd
