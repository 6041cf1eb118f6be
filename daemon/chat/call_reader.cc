#include "daemon/chat/call_reader.h"

#include "daemon/text/tools.h"

namespace anelmd {

void CallReader::Push(std::string_view text, ReplyDelta& out) {
  for (const char byte : text) {
    if (!in_string_ && byte == '{' && ++depth_ == 1) named_ = after_colon_ = false;
    if (depth_ > 1 && named_) out.AddArguments(count_ - 1, {&byte, 1});
    if (in_string_) {
      in_string_ = escaped_ || byte != '"';
      escaped_ = !escaped_ && byte == '\\';
      if (depth_ > 1) continue;
      if (in_string_) {
        string_ += byte;
      } else {
        EndString(out);
      }
    } else if (byte == '"') {
      in_string_ = depth_ > 0;
    } else if (byte == '}' && depth_ > 0) {
      --depth_;
    } else if (depth_ == 1 && (byte == ':' || byte == ',')) {
      after_colon_ = byte == ':';
    }
  }
}

void CallReader::EndString(ReplyDelta& out) {
  std::string text = std::exchange(string_, {});
  if (!after_colon_) {
    key_ = std::move(text);
  } else if (key_ == "name" && !std::exchange(named_, true)) {
    out.calls.push_back({count_, MakeCallId(id_seed_ + std::to_string(count_)), std::move(text)});
    ++count_;
  }
}

}  // namespace anelmd
