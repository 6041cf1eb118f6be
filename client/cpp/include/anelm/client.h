#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "anelm/call.h"
#include "anelm/error.h"
#include "anelm/input.h"
#include "anelm/model.h"
#include "anelm/reply.h"
#include "anelm/sampling.h"
#include "anelm/self_test.h"
#include "anelm/session.h"

namespace anelm {

struct ClientOptions {
  // The daemon's socket. Default: ANELM_SOCKET, else the user's own, else the system's.
  std::string socket = {};
  // Owns the names of this client's sessions: up to 128 printable ASCII characters. Default: the
  // executable's name.
  std::string app = {};
  // For each call that sets none. Default: no limit, since a call may have to download a model.
  std::optional<std::chrono::milliseconds> timeout = {};
};

struct TokenizeOptions {
  // For a chat: whether to end with the opening of the assistant's next message.
  bool add_generation_prompt = true;
};

struct TokenizeResult {
  std::vector<TokenId> token_ids;
  std::string text;  // the rendered prompt for a chat; else the input as text
};

struct DetokenizeOptions {
  bool skip_special_tokens = false;
};

struct ScoreOptions {
  // What comes before, and is not scored. Without it, the sequence's first token is the context.
  Input context = {};
  bool no_fallback = false;  // as in GenerateOptions
};

// Log-probabilities are in nats, with no sampling settings applied.
struct TokenScore {
  TokenId token_id = 0;
  float logprob = 0;
  TokenId top_token_id = 0;  // the likeliest token in its place
  float top_logprob = 0;
};

struct ScoreResult {
  std::vector<TokenScore> tokens;
  double total_logprob = 0;
  std::string backend;
  std::string fallback_reason;  // as in GenerateResult
};

struct ListSessionsOptions {
  bool all_apps = false;  // includes those of the user's other apps
};

struct NeuralEngineStatus {
  bool started = false;  // the rest is unset until something has needed it
  std::string chip;
  bool simulated = false;
  int32_t programs_loaded = 0;
  int32_t program_budget = 0;
};

struct DaemonStatus {
  std::string version;
  int32_t pid = 0;
  std::chrono::nanoseconds uptime{};
  std::string socket;
  std::vector<std::string> backends;
  std::string cpu_kernels;
  int32_t threads = 0;
  int64_t kv_used_bytes = 0;
  int64_t kv_budget_bytes = 0;
  std::vector<ModelInfo> loaded_models;
  int32_t sessions = 0;  // of the calling user
  int32_t active_requests = 0;
  uint32_t caller_uid = 0;
  std::string caller_app;
  std::optional<NeuralEngineStatus> neural_engine;  // set when `backends` has "ane"
};

// The way to the daemon. Thread-safe, and cheap to copy: copies share one connection, which the
// first call makes, and a later call makes again if the daemon has restarted. Failures throw Error.
//
// A model is a Hub repo id, with an optional "@revision", or a folder. A folder may be relative to
// the working directory or start with "~/". The daemon fetches and loads a model on first use.
class Client {
 public:
  Client();
  // Reads the environment, but does not connect.
  explicit Client(const ClientOptions& options);

  // Starts a reply that belongs to no session.
  Reply Generate(std::string_view model, const Input& input, const GenerateOptions& options = {},
                 const CallOptions& call = {}) const;

  // These two need no weights, and download none.
  [[nodiscard]] TokenizeResult Tokenize(std::string_view model, const Input& input,
                                        const TokenizeOptions& options = {},
                                        const CallOptions& call = {}) const;
  [[nodiscard]] std::string Detokenize(std::string_view model, const std::vector<TokenId>& ids,
                                       const DetokenizeOptions& options = {},
                                       const CallOptions& call = {}) const;

  // The log-probability of each token of `continuation`, which is text or tokens.
  [[nodiscard]] ScoreResult Score(std::string_view model, const Input& continuation,
                                  const ScoreOptions& options = {},
                                  const CallOptions& call = {}) const;

  // kSessionExists if the name is taken.
  Session CreateSession(std::string_view model, const SessionOptions& options = {},
                        const CallOptions& call = {}) const;

  // Finds a session by id, or by name among this app's. With `expected_model`, the daemon refuses
  // each turn unless that is the session's model.
  [[nodiscard]] Session OpenSession(std::string_view id_or_name,
                                    std::string_view expected_model = {},
                                    const CallOptions& call = {}) const;

  // Oldest first, without their content.
  [[nodiscard]] std::vector<SessionInfo> ListSessions(const ListSessionsOptions& options = {},
                                                      const CallOptions& call = {}) const;

  // These two cover the models on this machine, and never download.
  [[nodiscard]] std::vector<ModelInfo> ListModels(const CallOptions& call = {}) const;
  [[nodiscard]] ModelInfo GetModel(std::string_view model, const CallOptions& call = {}) const;

  // Downloads a model, or brings it up to date. A pull that was cut short resumes.
  ModelInfo PullModel(std::string_view model, const CallOptions& call = {}) const;

  [[nodiscard]] DaemonStatus GetStatus(const CallOptions& call = {}) const;

  // Tests the Neural Engine with `model`, or else a small random one. A failed test is reported,
  // not thrown. kPermissionDenied unless the caller is root or the daemon's user.
  [[nodiscard]] SelfTestReport SelfTest(std::string_view model = {},
                                        const CallOptions& call = {}) const;

 private:
  std::shared_ptr<internal::Transport> transport_;
};

}  // namespace anelm
