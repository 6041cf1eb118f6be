#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "daemon/chat/requests.h"
#include "daemon/loader/model.h"

// Changes to a copy of a transcript, which is of no use after a failure.
namespace anelmd {

// As in session.proto.
struct AfterMessage {
  std::string id;
};
struct AtLength {
  int length = 0;
};
struct TurnsBack {
  int turns = 0;
};
using SessionPoint = std::variant<AfterMessage, AtLength, TurnsBack>;

bool AwaitsReply(const Transcript& transcript);

// Gives the message its id, and returns that.
std::string AddMessage(Transcript& transcript, Message message);

// Gives the ids of any new messages. An input of the wrong sort for `kind` is INVALID_REQUEST.
absl::StatusOr<std::vector<std::string>> AddInput(Transcript& transcript, SessionKind kind,
                                                  const Model& model, Input input);

absl::Status CutAt(Transcript& transcript, SessionKind kind, const SessionPoint& point);

// Gives the ids of the new messages.
absl::StatusOr<std::vector<std::string>> ReplaceRange(Transcript& transcript,
                                                      const std::string& first,
                                                      const std::string& last,
                                                      std::vector<Message> messages);

// Forgets the receipts of calls whose work is no longer there.
void DropStaleReceipts(Transcript& transcript);

// Tells one request from another that has the same id. `call` names the kind of request.
uint64_t DigestOf(std::string_view call, const Input& input);

// Null if there is none, as for an empty id. INVALID_REQUEST if it was for another request.
absl::StatusOr<const Receipt*> FindReceipt(const Transcript& transcript,
                                           const std::string& request_id, uint64_t input_digest);

// What it counts for against its user's limit.
int64_t BytesOf(const Transcript& transcript);

}  // namespace anelmd
