#include "client/cpp/stream_reader.h"

#include <utility>

#include "client/cpp/convert.h"

namespace anelm::internal {

std::optional<Delta> StreamReader::Next() {
  v1::GenerateResponse response;
  while (!ended_) {
    if (!stream_->Read(response)) throw EndedWithoutResult();
    if (response.has_delta()) return Gather(FromProto(response.delta()));
    if (response.has_result()) End(response.result());
    if (response.has_progress() && on_progress_) on_progress_(FromProto(response.progress()));
  }
  return std::nullopt;
}

Delta StreamReader::Gather(Delta delta) {
  result_.text += delta.text;
  result_.reasoning += delta.reasoning;
  result_.token_ids.insert(result_.token_ids.end(), delta.token_ids.begin(), delta.token_ids.end());
  result_.logprobs.insert(result_.logprobs.end(), delta.logprobs.begin(), delta.logprobs.end());
  for (const ToolCallDelta& piece : delta.tool_calls) {
    if (std::cmp_greater_equal(piece.index, result_.tool_calls.size()) ||
        result_.tool_calls.empty()) {
      result_.tool_calls.push_back({.id = piece.id, .name = piece.name});
    }
    result_.tool_calls.back().arguments_json += piece.arguments_json;
  }
  return delta;
}

void StreamReader::End(const v1::GenerateResult& ending) {
  Complete(ending, result_);
  ended_ = true;
  try {
    for (v1::GenerateResponse rest; stream_->Read(rest);) {
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The reply is whole, and a session has kept it, whatever becomes of the call now.
  }
}

}  // namespace anelm::internal
