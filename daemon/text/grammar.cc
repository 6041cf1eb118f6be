#include "daemon/text/grammar.h"

#include <algorithm>
#include <cstring>

#include "daemon/base/units.h"
#include "daemon/text/bridge_util.h"
#include "daemon/text/utf8.h"

namespace anelmd {
namespace {

constexpr char kControlMark = '\xFF';
// llguidance's trie holds none that is much longer.
constexpr size_t kMaxTokenBytes = 512;

// llguidance's compilers recurse as deep as a grammar nests or its rules chain, with no limit of
// their own. Only the pages that they touch take memory.
size_t StackFor(std::string_view text) {
  return 8 * kMiB + 2 * kKiB * std::min(text.size(), kMaxGrammarBytes);
}

// Its messages may quote a whole grammar over many lines, and end in a backtrace.
absl::Status Refusal(std::string_view message) {
  constexpr size_t kMaxBytes = 400;
  message = message.substr(0, std::min(message.find("<backtrace>"), message.find("<non-verbose")));
  std::string line;
  for (const char byte : message) {
    const bool space = byte == ' ' || byte == '\n';
    if (!space || (!line.empty() && line.back() != ' ')) line += space ? ' ' : byte;
  }
  if (line.ends_with(' ')) line.pop_back();
  if (line.size() > kMaxBytes) {
    // The cause may come first or last.
    line = line.substr(0, kMaxBytes / 2) + " … " + line.substr(line.size() - kMaxBytes / 2);
  }
  std::string valid;
  Utf8Assembler assembler;
  assembler.Push(line, valid);
  assembler.Finish(valid);
  return MakeError(Reason::kInvalidConstraint, valid);
}

std::string WordFor(const Vocabulary::Entry& entry) {
  if (entry.bytes.size() > kMaxTokenBytes || entry.spelling.size() > kMaxTokenBytes) return {};
  if (entry.special || (entry.added && IsInBrackets(entry.spelling))) {
    return kControlMark + entry.spelling;
  }
  return entry.bytes.starts_with(kControlMark) ? std::string() : entry.bytes;
}

}  // namespace

Matcher::Matcher(AnelmMatcher* handle, size_t end_token, std::optional<JsonBounds> bounds)
    : handle_(handle, anelm_matcher_free), end_token_(end_token), bounds_(bounds) {}

Matcher::Matcher(const Matcher& other)
    : Matcher(anelm_matcher_clone(other.handle_.get()), other.end_token_, other.bounds_) {}

Matcher::~Matcher() = default;

absl::StatusOr<bool> Matcher::Allow(std::vector<uint32_t>& mask) {
  std::string out;
  if (!anelm_matcher_mask(handle_.get(), SinkInto(out))) return Refusal(out);
  std::vector<uint32_t> words(end_token_ / 32 + 1);
  std::memcpy(words.data(), out.data(), std::min(out.size(), words.size() * sizeof(uint32_t)));
  const uint32_t end_bit = 1U << (end_token_ % 32);
  const bool may_end = (words.back() & end_bit) != 0;
  words.back() &= end_bit - 1;
  if (bounds_) bounds_->Narrow(words, may_end);
  for (size_t i = 0; i < std::min(mask.size(), words.size()); ++i) mask[i] |= words[i];
  return may_end;
}

absl::Status Matcher::Take(TokenId token) {
  std::string error;
  if (!anelm_matcher_take_token(handle_.get(), token, SinkInto(error))) return Refusal(error);
  if (bounds_) bounds_->Take(token);
  return absl::OkStatus();
}

absl::Status Matcher::TakeText(std::string_view text) {
  std::string error;
  if (!anelm_matcher_take_text(handle_.get(), ToBridge(text), SinkInto(error))) {
    return Refusal(error);
  }
  if (bounds_) bounds_->Take(text);
  return absl::OkStatus();
}

void GrammarCompiler::Build() const {
  std::vector<std::string> words(vocabulary_.entries().size());
  std::ranges::transform(vocabulary_.entries(), words.begin(), WordFor);
  words.push_back(kControlMark + std::string("<end>"));
  std::vector<AnelmText> texts(words.size());
  std::ranges::transform(words, texts.begin(), ToBridge);
  handle_ = {anelm_grammars_new({texts.data(), texts.size()}, SinkInto(failure_)),
             anelm_grammars_free};
}

absl::StatusOr<Matcher> GrammarCompiler::Compile(Kind kind, std::string_view text) const {
  constexpr std::string_view kNames[] = {"json_schema", "regex", "lark"};
  std::call_once(built_, [this] { Build(); });
  if (handle_ == nullptr) return Refusal("the model's tokens do not suit a grammar: " + failure_);
  std::string error;
  AnelmMatcher* handle = anelm_matcher_new(handle_.get(), ToBridge(kNames[static_cast<int>(kind)]),
                                           ToBridge(text), StackFor(text), SinkInto(error));
  if (handle == nullptr) return Refusal(error);
  const auto bounds =
      kind == Kind::kJsonSchema ? std::optional(JsonBounds(vocabulary_)) : std::nullopt;
  return Matcher(handle, vocabulary_.entries().size(), bounds);
}

}  // namespace anelmd
