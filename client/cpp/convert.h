#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "anelm/client.h"
#include "anelm/v1/inference.pb.h"
#include "anelm/v1/model.pb.h"
#include "anelm/v1/session.pb.h"

// Between the SDK's types and the API's. ToProto() throws for text that is not UTF-8.
namespace anelm::internal {

template <typename Item>
using Repeated = google::protobuf::RepeatedPtrField<Item>;

// The SDK's enums have the API's numbers. A value past `last` is newer than this SDK.
template <typename Enum>
Enum KnownUpTo(Enum last, int value) {
  return value > 0 && value <= static_cast<int>(last) ? static_cast<Enum>(value) : Enum::kUnknown;
}

inline std::chrono::nanoseconds SpanOf(const google::protobuf::Duration& span) {
  return std::chrono::seconds(span.seconds()) + std::chrono::nanoseconds(span.nanos());
}

inline std::chrono::system_clock::time_point TimeOf(const google::protobuf::Timestamp& time) {
  using std::chrono::system_clock;
  return system_clock::time_point(std::chrono::seconds(time.seconds())) +
         std::chrono::duration_cast<system_clock::duration>(std::chrono::nanoseconds(time.nanos()));
}

inline std::vector<std::string> VectorOf(const Repeated<std::string>& texts) {
  return {texts.begin(), texts.end()};
}

// What a plain string stands for in an Input.
enum class PlainText : uint8_t { kUserMessage, kRaw };

inline bool IsEmpty(const Input& input) {
  return std::holds_alternative<std::monostate>(input.value());
}

v1::Input ToProto(const Input& input, PlainText plain);
v1::SessionPoint ToProto(const SessionPoint& point);
// These three leave the model and the session to the caller.
v1::GenerateRequest ToProto(const Input& input, PlainText plain, const GenerateOptions& options);
v1::CreateSessionRequest ToProto(const SessionOptions& options);
v1::ReplaceMessagesRequest ToProto(const MessageRange& range, const std::vector<Message>& messages);

inline v1::Priority ToProto(std::optional<Priority> priority) {
  return static_cast<v1::Priority>(priority.value_or(Priority::kUnknown));
}

Sampling FromProto(const v1::Sampling& proto);
Progress FromProto(const v1::Progress& progress);
Delta FromProto(const v1::Delta& delta);
ScoreResult FromProto(const v1::ScoreResponse& response);
EmbedResult FromProto(const v1::EmbedResponse& response);
ModelInfo FromProto(const v1::Model& model);
SessionInfo FromProto(const v1::Session& session);

// Fills in all but what the deltas carry.
void Complete(const v1::GenerateResult& ending, GenerateResult& result);

template <typename Proto>
auto FromProto(const Repeated<Proto>& protos) {
  std::vector<decltype(FromProto(protos[0]))> values;
  values.reserve(protos.size());
  for (const Proto& proto : protos) values.push_back(FromProto(proto));
  return values;
}

}  // namespace anelm::internal
