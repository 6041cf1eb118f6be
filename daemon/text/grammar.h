#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/base/token.h"
#include "daemon/text/bridge/bridge.h"
#include "daemon/text/json_bounds.h"
#include "daemon/text/vocabulary.h"

namespace anelmd {

// A place in a grammar. Not thread-safe, and neither are its copies, which share caches.
// A failure is INVALID_CONSTRAINT with llguidance's words alone, and every later call fails too.
class Matcher {
 public:
  Matcher(const Matcher& other);
  Matcher(Matcher&&) noexcept = default;
  Matcher& operator=(const Matcher&) = delete;
  Matcher& operator=(Matcher&&) noexcept = default;
  ~Matcher();

  // Sets bit `token % 32` of word `token / 32` for each token that may come next, and says whether
  // the text may end here. The mask has a bit for each token of the vocabulary.
  absl::StatusOr<bool> Allow(std::vector<uint32_t>& mask);

  absl::Status Take(TokenId token);
  absl::Status TakeText(std::string_view text);

 private:
  friend class GrammarCompiler;
  Matcher(AnelmMatcher* handle, size_t end_token, std::optional<JsonBounds> bounds);

  std::unique_ptr<AnelmMatcher, void (*)(AnelmMatcher*)> handle_;
  size_t end_token_;
  std::optional<JsonBounds> bounds_;  // for a JSON Schema
};

// Compiles grammars over one vocabulary, which must outlive it. Its first use builds a trie, which
// takes tens of megabytes. A control token never matches text. Thread-safe.
class GrammarCompiler {
 public:
  enum class Kind : uint8_t { kJsonSchema, kRegex, kLark };

  explicit GrammarCompiler(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {}

  // Fails as a Matcher does.
  [[nodiscard]] absl::StatusOr<Matcher> Compile(Kind kind, std::string_view text) const;

 private:
  void Build() const;

  const Vocabulary& vocabulary_;
  mutable std::once_flag built_;
  mutable std::unique_ptr<AnelmGrammars, void (*)(AnelmGrammars*)> handle_{nullptr, nullptr};
  mutable std::string failure_;
};

// The most text in a constraint, or in one tool's schema.
inline constexpr size_t kMaxGrammarBytes = size_t{256} * 1024;

}  // namespace anelmd
