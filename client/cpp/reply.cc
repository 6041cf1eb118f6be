#include "anelm/reply.h"

#include <utility>

#include "client/cpp/reply_reader.h"

namespace anelm {

Reply::Reply(std::unique_ptr<internal::ReplyReader> reader) : reader_(std::move(reader)) {}
Reply::Reply(Reply&& other) noexcept = default;
Reply& Reply::operator=(Reply&& other) noexcept = default;
Reply::~Reply() = default;

std::optional<Delta> Reply::Next() { return reader_->Next(); }
void Reply::Cancel() { reader_->Cancel(); }

GenerateResult Reply::Wait() {
  while (Next()) {
  }
  return reader_->result();
}

}  // namespace anelm
