#include "daemon/chat/vector_fingerprints.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "daemon/hub/model_digest.h"

namespace anelmd {
namespace {

constexpr size_t kMaxKnown = 64;
constexpr size_t kFingerprintDigits = 32;

// Its tokens show a tokenizer's rules, however its files happen to be written.
constexpr std::string_view kProbe =
    "  It's 12345 Caf\xC3\xA9s, cafe\xCC\x81s \xEF\xAC\x81 and HTTPServers:\n\n\tx_y += 1;  "
    "\xE4\xB8\x96\xE7\x95\x8C \xF0\x9F\x99\x82 ";

absl::StatusOr<std::string> DigestOfTokenizer(const Model& model, const EmbeddingReader& reader) {
  std::string text;
  for (const Vocabulary::Entry& entry : model.tokenizer->vocabulary().entries()) {
    text += entry.spelling;
    text += '\0';
  }
  ASSIGN_OR_RETURN(const std::vector<TokenId> tokens, reader.EncodeBare(kProbe));
  for (const TokenId token : tokens) text += fmt::format(" {}", token);
  return DigestOfText(text);
}

}  // namespace

absl::StatusOr<std::string> VectorFingerprints::Of(const Caller& caller, const Route& route,
                                                   const EmbeddingSpec& spec,
                                                   const EmbeddingReader& reader, int dimensions,
                                                   const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(std::string recipe, OfFiles(caller, route.model(), reader, cancellation));
  std::set<std::string_view> formats;
  for (const auto& [format, bytes] : route.placement().bytes_by_format) formats.insert(format);
  for (const std::string_view format : formats) recipe += fmt::format(" {}", format);
  for (const Pooling pooling : spec.poolings) {
    recipe += fmt::format(" {}", static_cast<int>(pooling));
  }
  const bool skips_prompt =
      !spec.pools_prompt && !spec.as_chat && spec.poolings != std::vector{Pooling::kLastToken};
  recipe += fmt::format(" {} {} {}", skips_prompt, spec.normalize, dimensions);
  return DigestOfText(recipe).substr(0, kFingerprintDigits);
}

absl::StatusOr<std::string> VectorFingerprints::OfFiles(const Caller& caller, const Model& model,
                                                        const EmbeddingReader& reader,
                                                        const Cancellation& cancellation) {
  if (auto known = Recall(model.identity)) return *std::move(known);
  ASSIGN_OR_RETURN(const Turnstile::Turn turn, readers_.Enter(cancellation));
  if (auto known = Recall(model.identity)) return *std::move(known);

  ASSIGN_OR_RETURN(const ModelWeights weights, OpenWeights(model.location.folder, model.spec));
  ASSIGN_OR_RETURN(const std::string decoder, DigestOfDecoder(model.spec, weights, cancellation));
  // This fails if the files have changed since they were loaded.
  RETURN_IF_ERROR(catalog_.FetchWeights(caller, model, nullptr, cancellation));
  ASSIGN_OR_RETURN(const std::string tokenizer, DigestOfTokenizer(model, reader));

  const absl::MutexLock lock(&mutex_);
  if (known_.size() == kMaxKnown) known_.pop_front();
  return known_.emplace_back(model.identity, decoder + tokenizer).second;
}

std::optional<std::string> VectorFingerprints::Recall(const std::string& identity) {
  const absl::MutexLock lock(&mutex_);
  const auto found =
      std::ranges::find_if(known_, [&](const auto& entry) { return entry.first == identity; });
  if (found == known_.end()) return std::nullopt;
  return found->second;
}

}  // namespace anelmd
