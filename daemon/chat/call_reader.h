#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "daemon/chat/requests.h"

namespace anelmd {

// Streams the tool calls in text that CallSyntax's grammar allows: each outermost JSON object is
// one, with its "name" before its arguments. Not thread-safe.
class CallReader {
 public:
  explicit CallReader(std::string id_seed) : id_seed_(std::move(id_seed)) {}

  // `text` is whole characters.
  void Push(std::string_view text, ReplyDelta& out);

  [[nodiscard]] int count() const { return count_; }

 private:
  void EndString(ReplyDelta& out);

  std::string id_seed_;
  int count_ = 0;
  int depth_ = 0;  // in objects: 1 within a call, and more within its arguments
  bool in_string_ = false;
  bool escaped_ = false;
  bool named_ = false;
  bool after_colon_ = false;
  std::string key_, string_;  // of the call's own member in hand
};

}  // namespace anelmd
