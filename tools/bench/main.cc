// Measures a running daemon as an app sees it, by turns with llama.cpp where that is given.
#include <fmt/core.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <stdexcept>

#include "anelm/anelm.h"
#include "tools/bench/interrupt.h"
#include "tools/bench/report.h"
#include "tools/bench/trials.h"

namespace anelm_bench {
namespace {

struct Options {
  anelm::ClientOptions client;
  std::string model;
  std::vector<std::string> works{kWorkNames.begin(), kWorkNames.end()};
  int prompt = 512;
  int generate = 64;
  int depth = 2048;
  int streams = 16;
  int rounds = 5;
  std::string llama_bench;
  std::string llama_server;
  std::string peer_model;
  std::string flash_attention = "both";
  bool json = false;
};

void Declare(CLI::App& app, Options& options) {
  app.footer(R"(Examples:
  anelm-bench HuggingFaceTB/SmolLM2-135M-Instruct --work prefill,decode
  anelm-bench ./Q8_0.gguf --llama-bench bin/llama-bench --llama-server bin/llama-server)");
  app.set_version_flag("--version", fmt::format("anelm-bench {}", anelm::Version()));
  app.add_option("MODEL", options.model, "An alias, a Hub repo id or a path")->required();
  app.add_option("--work", options.works, "What to time (default: all)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(std::vector(options.works)));
  const auto add_count = [&](const char* flag, int& value, int least, int most, const char* help) {
    app.add_option(flag, value, fmt::format("{} (default {})", help, value))
        ->check(CLI::Range(least, most).description(""))
        ->type_name("N");
  };
  constexpr int kMostTokens = 1 << 20;
  add_count("--prompt", options.prompt, 1, kMostTokens, "Tokens to prefill");
  add_count("--generate", options.generate, 1, kMostTokens, "Tokens in each reply");
  add_count("--depth", options.depth, 2 * kFirstReplyTokens, kMostTokens,
            "Tokens before depth and turn2, or as many as fit");
  add_count("--streams", options.streams, 1, 256, "Replies at once");
  add_count("--rounds", options.rounds, 1, 1000, "Runs to take the median of");
  app.add_option("--llama-bench", options.llama_bench, "The peer for prefill, decode and depth");
  app.add_option("--llama-server", options.llama_server, "The peer for streams and turn2");
  app.add_option("--peer-model", options.peer_model, "The peer's GGUF file (default: MODEL's)")
      ->check(CLI::ExistingFile);
  app.add_option("--flash-attention", options.flash_attention,
                 "The peer's settings to try; the better one counts (default: both)")
      ->check(CLI::IsMember({"on", "off", "both"}));
  app.add_option("--socket", options.client.socket, "The daemon's socket");
  app.add_flag("--json", options.json, "Print one JSON object");
}

Workload Plan(Work work, const Options& options, const anelm::Client& client,
              const anelm::ModelInfo& model) {
  constexpr int kMessageTokens = 27;
  Workload workload{.work = work, .generate = options.generate};
  int room = model.context_tokens;
  if (work == Work::kPrefill) {
    workload.prompt = options.prompt;
    workload.generate = 1;
  } else if (work == Work::kStreams) {
    workload.streams = options.streams;
    workload.prompt = kMessageTokens;
  } else if (work == Work::kDepth) {
    workload.depth = std::max(1, std::min(options.depth, room - 1 - options.generate));
  } else if (work == Work::kTurn) {
    if (!model.chat)
      throw std::runtime_error("turn2 needs a chat template; leave it out of --work");
    // Depth counts words, and two turns of the template need room too.
    const auto count = [&](const anelm::Input& input) {
      return static_cast<int>(client.Tokenize(options.model, input).token_ids.size());
    };
    room -= 2 * count(anelm::Message::User("a"));
    const int tokens_per_word = (count(RandomWords(1000)) + 900) / 1000;
    workload = {.work = work, .prompt = kMessageTokens};
    workload.depth = std::max(kFirstReplyTokens + 1,
                              std::min(options.depth, room / tokens_per_word - kMessageTokens - 1));
  }
  if (workload.depth + workload.prompt + workload.generate > room) {
    throw std::runtime_error(
        fmt::format("{} holds {} tokens, which is too few for {}; lower --prompt or --generate",
                    model.name, model.context_tokens, kWorkNames[static_cast<size_t>(work)]));
  }
  return workload;
}

// One line that the next replaces, on a terminal only.
void ShowProgress(std::string_view text) {
  if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r{}\033[K", text);
}

Outcome Contest(const Options& options, const anelm::Client& client, const Workload& workload,
                int threads) {
  const std::string_view name = kWorkNames[static_cast<size_t>(workload.work)];
  ShowProgress(fmt::format("{}: preparing", name));
  const bool served = workload.work == Work::kStreams || workload.work == Work::kTurn;
  const std::string& program = served ? options.llama_server : options.llama_bench;
  Outcome outcome{.workload = workload};
  std::vector<std::unique_ptr<Trial>> peers;
  for (const bool flash : {true, false}) {
    if (program.empty() || options.flash_attention == (flash ? "off" : "on")) continue;
    const PeerOptions peer{program, options.peer_model, threads, flash};
    peers.push_back(served ? MakeLlamaServerTrial(peer, workload)
                           : MakeLlamaBenchTrial(peer, workload, options.rounds));
    outcome.peers.push_back({.flash_attention = flash});
  }
  const std::unique_ptr<Trial> ours = MakeDaemonTrial(client, options.model, workload);
  for (int round = 1; round <= options.rounds; ++round) {
    ShowProgress(fmt::format("{}: round {} of {}", name, round, options.rounds));
    outcome.seconds.push_back(ours->Run());
    for (size_t i = 0; i < peers.size(); ++i) outcome.peers[i].seconds.push_back(peers[i]->Run());
  }
  ShowProgress("");
  return outcome;
}

void Print(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) == EOF || std::fflush(stdout) != 0) {
    ThrowIfInterrupted();
    throw std::runtime_error("cannot write to standard output");
  }
}

void Measure(Options options) {
  const anelm::Client client(options.client);
  ShowProgress("loading");
  Setting setting{.daemon = client.GetStatus(), .model = client.LoadModel(options.model)};
  if (!setting.model.residency) {
    throw std::runtime_error("the model did not stay loaded; give it a longer keep-alive");
  }
  if (options.peer_model.empty()) options.peer_model = setting.model.path;
  if (!(options.llama_bench + options.llama_server).empty() &&
      !std::filesystem::is_regular_file(options.peer_model)) {
    throw std::runtime_error("the peer needs a GGUF file, which MODEL is not; give --peer-model");
  }
  std::vector<Workload> workloads(options.works.size());
  std::ranges::transform(options.works, workloads.begin(), [&](const std::string& name) {
    const auto work = static_cast<Work>(std::ranges::find(kWorkNames, name) - kWorkNames.begin());
    return Plan(work, options, client, setting.model);
  });

  CatchInterrupts();
  ShowProgress("measuring the machine");
  setting.ceiling = Ceiling::Measure(setting.daemon, setting.model);
  ShowProgress("");
  if (!options.json) Print(FormatHeading(setting));
  std::vector<Outcome> outcomes;
  outcomes.reserve(workloads.size());
  for (const Workload& workload : workloads) {
    outcomes.push_back(Contest(options, client, workload, setting.daemon.threads));
    if (!options.json) Print(FormatRow(setting, outcomes.back()));
  }
  if (options.json) Print(FormatJson(setting, outcomes));
}

int Main(int argc, char** argv) {
  Options options;
  CLI::App app("Measures how fast a running anelmd reads prompts and writes replies.");
  Declare(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  Measure(options);
  return 0;
}

}  // namespace
}  // namespace anelm_bench

int main(int argc, char** argv) {
  const char* const erase = isatty(STDERR_FILENO) != 0 ? "\r\033[K" : "";
  try {
    return anelm_bench::Main(argc, argv);
  } catch (const anelm_bench::Interrupted&) {
    std::fputs(erase, stderr);
    return 130;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%sanelm-bench: %s\n", erase, error.what());
    return 1;
  }
}
