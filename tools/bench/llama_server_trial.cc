#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <thread>

#include "tools/bench/child.h"
#include "tools/bench/http.h"
#include "tools/bench/trials.h"

namespace anelm_bench {
namespace {

using nlohmann::json;

constexpr long kHttpOk = 200;

// In a folder that only we may enter, and whose path is short enough for a socket's.
class SocketPlace {
 public:
  SocketPlace() {
    if (mkdtemp(folder_.data()) == nullptr) {
      throw std::system_error(errno, std::generic_category(), "cannot make a folder in /tmp");
    }
  }
  SocketPlace(const SocketPlace&) = delete;
  SocketPlace& operator=(const SocketPlace&) = delete;
  ~SocketPlace() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  [[nodiscard]] std::string path() const { return folder_ + "/llama.sock"; }

 private:
  std::string folder_ = "/tmp/anelm-bench-XXXXXX";
};

// A slot for each stream, with room for a chat's template.
std::vector<std::string> CommandFor(const PeerOptions& peer, const Workload& workload,
                                    const std::string& socket) {
  const int slot = workload.depth + workload.prompt + workload.generate + 512;
  std::vector<std::string> command = {peer.program, "--offline"};
  const auto add = [&](const char* flag, const std::string& value) {
    command.insert(command.end(), {flag, value});
  };
  add("--host", socket);
  add("-m", peer.gguf);
  add("-t", std::to_string(peer.threads));
  add("-fa", peer.flash_attention ? "on" : "off");
  add("-np", std::to_string(workload.streams));
  add("-c", std::to_string(workload.streams * slot));
  return command;
}

class LlamaServerTrial : public Trial {
 public:
  LlamaServerTrial(const PeerOptions& peer, const Workload& workload)
      : program_(peer.program),
        workload_(workload),
        child_(CommandFor(peer, workload, socket_.path()), /*read_output=*/false) {
    while (Request(socket_.path(), "/health").status != kHttpOk) {
      child_.CheckAlive();
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    if (workload.work == Work::kTurn) {
      history_.push_back(Said(workload.depth - kFirstReplyTokens));
      history_.push_back(Chat(history_, kFirstReplyTokens).at("choices").at(0).at("message"));
    } else {
      Complete(2);
    }
    child_.Pause();
  }

  double Run() override {
    child_.Resume();
    const double seconds = workload_.work == Work::kTurn ? TimeTurn() : TimeStreams();
    child_.Pause();
    return seconds;
  }

 private:
  static json Said(int words) { return {{"role", "user"}, {"content", RandomWords(words)}}; }

  double TimeTurn() {
    json messages = history_;
    messages.push_back(Said(workload_.prompt));
    const Stopwatch stopwatch;
    Chat(messages, workload_.generate);
    return stopwatch.seconds();
  }

  double TimeStreams() {
    std::vector<std::future<void>> streams(workload_.streams);
    const Stopwatch stopwatch;
    for (auto& stream : streams) {
      stream = std::async(std::launch::async, [this] { Complete(workload_.generate); });
    }
    for (auto& stream : streams) stream.get();
    return stopwatch.seconds();
  }

  json Chat(const json& messages, int tokens) {
    return Generate("/v1/chat/completions", {{"messages", messages}}, tokens);
  }

  void Complete(int tokens) {
    Generate("/completion", {{"prompt", RandomTokens(workload_.prompt)}, {"stream", true}}, tokens);
  }

  // The answer, or the last event of a stream.
  json Generate(const std::string& path, json request, int tokens) {
    request.update({{"n_predict", tokens}, {"temperature", 0}, {"ignore_eos", true}});
    const HttpResponse response = Request(socket_.path(), path, request.dump());
    std::string_view last = response.body;
    if (const size_t event = last.rfind("\ndata: "); event != std::string_view::npos) {
      last.remove_prefix(event + 1);
    }
    if (last.starts_with("data: ")) last.remove_prefix(6);
    json answer = json::parse(last, nullptr, /*allow_exceptions=*/false);
    if (response.status != kHttpOk || !answer.is_object() ||
        answer.value("/timings/predicted_n"_json_pointer, 0) != tokens) {
      child_.CheckAlive();
      throw std::runtime_error(
          fmt::format("{} did not write {} tokens; it said: {:.500}", program_, tokens, last));
    }
    return answer;
  }

  const std::string program_;
  const Workload workload_;
  const SocketPlace socket_;
  Child child_;
  json history_ = json::array();
};

}  // namespace

std::unique_ptr<Trial> MakeLlamaServerTrial(const PeerOptions& peer, const Workload& workload) {
  return std::make_unique<LlamaServerTrial>(peer, workload);
}

}  // namespace anelm_bench
