#pragma once

#include <vector>

#include "anelm/client.h"
#include "anelm/v1/admin.pb.h"
#include "anelm/v1/inference.pb.h"
#include "anelm/v1/model.pb.h"
#include "anelm/v1/session.pb.h"

// Between the SDK's types and the API's. ToProto() throws for text that is not UTF-8.
namespace anelm::internal {

// What a plain string stands for in an Input.
enum class PlainText : uint8_t { kUserMessage, kRaw };

inline bool IsEmpty(const Input& input) {
  return std::holds_alternative<std::monostate>(input.value());
}

v1::Input ToProto(const Input& input, PlainText plain);
// These two leave the model, and a turn's session, to the caller.
v1::GenerateRequest ToProto(const Input& input, PlainText plain, const GenerateOptions& options);
v1::CreateSessionRequest ToProto(const SessionOptions& options);

Progress FromProto(const v1::Progress& progress);
Delta FromProto(const v1::Delta& delta);
ScoreResult FromProto(const v1::ScoreResponse& response);
ModelInfo FromProto(const v1::Model& model);
SessionInfo FromProto(const v1::Session& session);
DaemonStatus FromProto(const v1::GetStatusResponse& response);
SelfTestReport FromProto(const v1::SelfTestReport& report);

// Fills in all but what the deltas carry.
void Complete(const v1::GenerateResult& ending, GenerateResult& result);

template <typename Proto>
auto FromProto(const google::protobuf::RepeatedPtrField<Proto>& protos) {
  std::vector<decltype(FromProto(protos[0]))> values;
  values.reserve(protos.size());
  for (const Proto& proto : protos) values.push_back(FromProto(proto));
  return values;
}

}  // namespace anelm::internal
