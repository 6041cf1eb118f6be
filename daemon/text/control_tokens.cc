#include "daemon/text/control_tokens.h"

#include <algorithm>
#include <set>

#include "daemon/text/capabilities.h"
#include "daemon/text/utf8.h"

namespace anelmd {
namespace {

// Placeholders come from the planes that are private or nearly empty, which no normalizer,
// change of case or trimming alters.
constexpr char32_t kFirstPlaceholder = 0x40000;
constexpr char32_t kLastPlaceholder = 0x10FFFD;

// A longer spelling is known by its start, which bounds the work at each byte.
constexpr size_t kMaxSpelling = 128;

constexpr std::string_view kSpaces = " \t\n\v\f\r";

std::string_view Trim(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpaces)));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

bool IsSpace(char32_t c) {
  return (c >= '\t' && c <= '\r') || (c >= 0x1C && c <= ' ') || c == 0x85 || c == 0xA0 ||
         c == 0x1680 || (c >= 0x2000 && c <= 0x200A) || c == 0x2028 || c == 0x2029 || c == 0x202F ||
         c == 0x205F || c == 0x3000;
}

// The length of `text` once a template has trimmed its end.
size_t TrimmedSize(std::string_view text) {
  while (!text.empty()) {
    size_t last = text.size() - 1;
    while ((text[last] & 0xC0) == 0x80) --last;
    std::string_view character = text.substr(last);
    if (!IsSpace(TakeCharacter(character))) break;
    text = text.substr(0, last);
  }
  return text.size();
}

bool IsMarker(std::string_view spelling, const std::map<std::string, std::string>& templates) {
  if (spelling.size() < 3) return false;
  if (IsInBrackets(spelling)) return true;
  const auto is_letter = [](char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; };
  const auto is_plain = [&](char c) { return is_letter(c) || (c >= '0' && c <= '9') || c == ' '; };
  return std::any_of(spelling.begin(), spelling.end(), is_letter) &&
         !std::all_of(spelling.begin(), spelling.end(), is_plain) &&
         std::any_of(templates.begin(), templates.end(), [&](const auto& named) {
           return named.second.find(spelling) != std::string::npos;
         });
}

// Collects the characters of valid UTF-8 that could otherwise be placeholders.
void Reserve(std::string_view text, std::vector<char32_t>& reserved) {
  for (size_t at = 0; at < text.size(); ++at) {
    if (static_cast<uint8_t>(text[at]) < 0xF1) continue;
    std::string_view rest = text.substr(at);
    reserved.push_back(TakeCharacter(rest));
  }
}

}  // namespace

class ControlTokens::Masker {
 public:
  Masker(const ControlTokens& tokens, std::vector<char32_t> reserved)
      : tokens_(&tokens), reserved_(std::move(reserved)) {
    std::sort(reserved_.begin(), reserved_.end());
  }

  std::string Mask(std::string_view text, bool only_special = false) {
    const size_t end = TrimmedSize(text);
    std::string masked;
    size_t copied = 0;
    for (size_t at = 0; at < end; ++at) {
      if (!tokens_->starts_[static_cast<uint8_t>(text[at])]) continue;
      if (!StartsSpelling(text.substr(at, end - at), only_special)) continue;
      std::string_view rest = text.substr(at);
      masked += text.substr(copied, at - copied);
      AppendCharacter(PlaceholderFor(TakeCharacter(rest)), masked);
      copied = text.size() - rest.size();
    }
    return masked.append(text.substr(copied));
  }

  std::string MaskReply(std::string_view text) {
    const size_t open = std::min(text.size(), text.find_first_not_of(kSpaces));
    const size_t close = text.find(kCloseThought);
    if (!text.substr(open).starts_with(kOpenThought) || close == std::string_view::npos) {
      return Mask(text);
    }
    const size_t thought = open + kOpenThought.size();
    std::string masked(text.substr(0, thought));
    masked += Mask(text.substr(thought, close - thought));
    masked += kCloseThought;
    return masked += Mask(text.substr(close + kCloseThought.size()));
  }

  absl::StatusOr<Masking> Finish() {
    if (exhausted_) {
      return Error(
          Reason::kInvalidRequest,
          "the messages use nearly every private and unassigned Unicode character; remove some");
    }
    return Masking{.masks = std::move(masks_), .spelled = {spelled_.begin(), spelled_.end()}};
  }

 private:
  // Also true if `text` ends inside one, since a template may join it to text that has the rest.
  bool StartsSpelling(std::string_view text, bool only_special) {
    int node = 0;
    bool found = false;
    for (const char byte : text) {
      node = tokens_->Next(node, byte);
      if (node == 0) return found;
      const TrieNode& reached = tokens_->trie_[node];
      if (reached.token < 0) continue;
      if (only_special && !reached.special) return found;
      spelled_.insert(reached.token);
      found = true;
    }
    return true;
  }

  char32_t PlaceholderFor(char32_t original) {
    for (const AnelmMask& mask : masks_) {
      if (mask.original == original) return mask.placeholder;
    }
    while (next_ >= kFirstPlaceholder &&
           std::binary_search(reserved_.begin(), reserved_.end(), next_)) {
      --next_;
    }
    exhausted_ = next_ < kFirstPlaceholder;
    if (exhausted_) return original;
    masks_.push_back({.placeholder = next_, .original = original});
    return next_--;
  }

  const ControlTokens* tokens_;
  std::vector<char32_t> reserved_;
  char32_t next_ = kLastPlaceholder;
  bool exhausted_ = false;
  std::vector<AnelmMask> masks_;
  std::set<uint32_t> spelled_;
};

std::string Masking::Undo(std::string_view text) const {
  if (masks.empty()) return std::string(text);
  std::string restored;
  while (!text.empty()) {
    char32_t character = TakeCharacter(text);
    for (size_t i = 0; character >= kFirstPlaceholder && i < masks.size(); ++i) {
      if (masks[i].placeholder != character) continue;
      character = masks[i].original;
      break;
    }
    AppendCharacter(character, restored);
  }
  return restored;
}

ControlTokens::ControlTokens(const Vocabulary& vocabulary,
                             const std::map<std::string, std::string>& templates)
    : trie_(1) {
  for (const auto& [name, source] : templates) {
    if (IsValidUtf8(source)) Reserve(source, reserved_);
  }
  for (int id = 0; vocabulary.Contains(id); ++id) {
    const Vocabulary::Entry& entry = vocabulary.entries()[id];
    if (!entry.added) continue;
    Reserve(entry.spelling, reserved_);
    // The template could supply the spaces around it.
    const std::string_view spelling = Trim(entry.spelling);
    if (!spelling.empty() && (entry.special || IsMarker(spelling, templates))) {
      Insert(spelling.substr(0, kMaxSpelling), id, entry.special);
    }
  }
}

void ControlTokens::Insert(std::string_view spelling, int token, bool special) {
  starts_[static_cast<uint8_t>(spelling[0])] = true;
  int node = 0;
  for (const char byte : spelling) {
    int next = Next(node, byte);
    if (next == 0) {
      next = static_cast<int>(trie_.size());
      trie_[node].next.emplace_back(byte, next);
      trie_.emplace_back();
    }
    node = next;
  }
  trie_[node].token = token;
  trie_[node].special = special;
}

int ControlTokens::Next(int node, char byte) const {
  for (const auto& [label, next] : trie_[node].next) {
    if (label == byte) return next;
  }
  return 0;
}

absl::StatusOr<Masking> ControlTokens::Mask(std::span<VariableNode> nodes) const {
  std::vector<char32_t> reserved = reserved_;
  for (const VariableNode& node : nodes) Reserve(node.text, reserved);
  Masker masker(*this, std::move(reserved));
  for (VariableNode& node : nodes) {
    if (node.kind != 's' || node.origin == VariableNode::Origin::kOurs) continue;
    node.text = node.origin == VariableNode::Origin::kReply
                    ? masker.MaskReply(node.text)
                    : masker.Mask(node.text, node.origin == VariableNode::Origin::kGenerated);
  }
  return masker.Finish();
}

}  // namespace anelmd
