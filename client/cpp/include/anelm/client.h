#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "anelm/admin.h"
#include "anelm/call.h"
#include "anelm/embedding.h"
#include "anelm/error.h"
#include "anelm/input.h"
#include "anelm/model.h"
#include "anelm/priority.h"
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
  // A call that would have to download a model is refused, as for a user who may not download.
  bool no_downloads = false;
  // How long a call that is safe to repeat waits for a daemon that has gone away. 0 never repeats.
  std::chrono::milliseconds reconnect_timeout = std::chrono::seconds(5);
};

struct TokenizeOptions {
  // For a chat: leaves out the opening of the assistant's next message.
  bool omit_generation_prompt = false;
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
  // These three are as in GenerateOptions.
  bool no_fallback = false;
  std::optional<Priority> priority = {};
  std::string cache_scope = {};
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

// The way to the daemon. Thread-safe, and cheap to copy: copies share one connection, which the
// first call makes, and a later call makes again if the daemon has restarted. Failures throw Error.
//
// A model is an alias, a Hub repo id with an optional "@revision", or a path; an empty name is the
// alias "default". A path starts with "/", "./", "../" or "~/", or ends with "/". Any other name is
// a path only if a model of that name lies in the working directory, and no alias has the name.
// The daemon fetches and loads a model on first use.
//
// A call "for admins" is kPermissionDenied unless the caller is root or the daemon's user.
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

  // A vector for each input, which is text or tokens.
  [[nodiscard]] EmbedResult Embed(std::string_view model, const std::vector<Input>& inputs,
                                  const EmbedOptions& options = {},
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

  // Brings a model into memory ahead of need. The load goes on if the call is cut short.
  ModelInfo LoadModel(std::string_view model, const LoadOptions& options = {},
                      const CallOptions& call = {}) const;

  // For admins. Replies in progress finish first. These two give the names of the models that were
  // in memory.
  std::vector<std::string> UnloadModel(std::string_view model, const CallOptions& call = {}) const;
  std::vector<std::string> UnloadAllModels(const CallOptions& call = {}) const;

  // For admins. Removes a Hub model from the disk, and gives the bytes freed.
  int64_t DeleteModel(std::string_view model, const DeleteModelOptions& options = {},
                      const CallOptions& call = {}) const;

  // For admins. Creates or replaces an alias, and gives it as it was stored.
  Alias SetAlias(const Alias& alias, const CallOptions& call = {}) const;
  [[nodiscard]] std::vector<Alias> ListAliases(const CallOptions& call = {}) const;
  // For admins. kModelNotFound if there is no such alias.
  void DeleteAlias(std::string_view name, const CallOptions& call = {}) const;

  [[nodiscard]] DaemonStatus GetStatus(const CallOptions& call = {}) const;

  // These three cover the caller's user, or every user for an admin. A cancelled request fails with
  // kCancelled; one that has already ended is kRequestNotFound.
  [[nodiscard]] std::vector<RequestInfo> ListRequests(const CallOptions& call = {}) const;
  void CancelRequest(uint64_t id, const CallOptions& call = {}) const;
  [[nodiscard]] ActivityReport GetActivity(const CallOptions& call = {}) const;

  // For admins. In Prometheus's text format.
  [[nodiscard]] std::string GetMetrics(const CallOptions& call = {}) const;

  // For admins. Takes "trace", "debug", "info", "warn", "error" or "off", and gives the level that
  // it replaced. An empty one changes nothing.
  std::string SetLogLevel(std::string_view level, const CallOptions& call = {}) const;

  // For admins. Returns at once; the daemon stops when the replies in progress have finished.
  void Shutdown(const CallOptions& call = {}) const;

  // For admins. Tests the Neural Engine with `model`, or else a small random one. A failed test is
  // reported, not thrown.
  [[nodiscard]] SelfTestReport SelfTest(std::string_view model = {},
                                        const CallOptions& call = {}) const;

 private:
  std::shared_ptr<internal::Transport> transport_;
};

}  // namespace anelm
