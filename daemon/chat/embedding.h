#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "daemon/base/cancel.h"
#include "daemon/chat/chat_parts.h"
#include "daemon/chat/requests.h"
#include "daemon/chat/vector_fingerprints.h"

// Embed in inference.proto documents each field.
namespace anelmd {

struct EmbedRequest {
  std::string model;
  std::vector<Input> inputs;
  int dimensions = 0;
  std::string prompt_name;
  bool truncate = false;
  Priority priority = Priority::kNormal;
};

struct Embedding {
  std::vector<float> values;
  int token_count = 0;
  bool truncated = false;
};

struct EmbedResult {
  std::vector<Embedding> embeddings;
  std::string fingerprint;
  std::string model;
  std::string backend;
};

// How a call is getting on. All run on the caller's thread.
struct EmbedSink {
  ProgressCallback progress;  // of a download or a load
  std::function<void(const PromptStart&)> start;
  std::function<void(int tokens, int cached_tokens)> embedded;  // once for each input
};

// Turns texts into vectors. Thread-safe.
class Embedder {
 public:
  static constexpr int kMaxInputs = 2048;

  explicit Embedder(const ChatParts& parts) : parts_(parts) {}

  // Blocks. An input's vector has the same bits whatever else is being computed.
  absl::StatusOr<EmbedResult> Embed(const Caller& caller, const EmbedRequest& request,
                                    const EmbedSink& sink, const Cancellation& cancellation);

 private:
  const ChatParts parts_;
  VectorFingerprints fingerprints_{parts_.catalog};
};

}  // namespace anelmd
