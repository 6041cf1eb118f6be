// The input is read as each message between the daemon and anelm-worker.

#include <string>

#include "daemon/worker/protocol.h"
#include "tests/fuzz/fuzz.h"

namespace anelmd::fuzz {
namespace {

// Once written again, what was accepted stays the same.
template <typename Message>
int Reads(std::string_view input) {
  const std::optional<Message> message = worker::Decode<Message>(input);
  if (!message) return 0;
  const std::string bytes = worker::Encode(*message);
  const std::optional<Message> again = worker::Decode<Message>(bytes);
  ANELM_CHECK(again && worker::Encode(*again) == bytes);
  return 1;
}

}  // namespace

bool Try(std::string_view input) {
  const int kinds = Reads<worker::ControlRequest>(input) + Reads<worker::RunRequest>(input) +
                    Reads<worker::Greeting>(input) + Reads<worker::LoadReply>(input) +
                    Reads<worker::RunReply>(input);
  return kinds > 0;
}

}  // namespace anelmd::fuzz
