#pragma once

#include <optional>

#include "anelm/reply.h"

namespace anelm::internal {

// What a Reply reads: one stream, or the tool loop's several. Reply has the contract.
class ReplyReader {
 public:
  virtual ~ReplyReader() = default;

  virtual std::optional<Delta> Next() = 0;
  virtual void Cancel() = 0;
  // Once Next() has given nothing.
  [[nodiscard]] virtual const GenerateResult& result() const = 0;
};

}  // namespace anelm::internal
