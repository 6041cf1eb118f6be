// Measures a running daemon as an app sees it: through the socket, with sampling and streaming.
#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <future>
#include <random>
#include <string>
#include <vector>

#include "anelm/anelm.h"

namespace {

struct Workload {
  std::string model;
  int prompt = 512;
  int generate = 64;
  int depth = 1;
  int streams = 1;
  int repeat = 3;
};

double Seconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double>(time).count();
}

// Different each time, so that no cache can help. Every vocabulary has these ids.
anelm::Tokens RandomTokens(int count) {
  std::mt19937 random(std::random_device{}());
  anelm::Tokens tokens{std::vector<anelm::TokenId>(count)};
  for (anelm::TokenId& id : tokens.ids) id = static_cast<anelm::TokenId>(random() % 256);
  return tokens;
}

anelm::GenerateOptions Greedy(int tokens) {
  return {.sampling = {.temperature = 0.0F}, .max_tokens = tokens, .ignore_end_tokens = true};
}

double PrefillRate(const anelm::Client& client, const Workload& work) {
  const auto result = client.Generate(work.model, RandomTokens(work.prompt), Greedy(1)).Wait();
  return work.prompt / Seconds(result.timings.prompt);
}

// The total over all streams, by the client's clock. Each stream's history is read beforehand.
double DecodeRate(const anelm::Client& client, const Workload& work) {
  std::vector<anelm::Session> sessions;
  for (int i = 0; i < work.streams; ++i) {
    sessions.push_back(client.CreateSession(work.model, {.kind = anelm::SessionKind::kTokens}));
    sessions.back().Send(RandomTokens(work.depth), Greedy(1)).Wait();
  }
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::future<int>> streams;
  streams.reserve(sessions.size());
  for (const anelm::Session& session : sessions) {
    streams.push_back(std::async(std::launch::async, [&] {
      return session.Send({}, Greedy(work.generate)).Wait().usage.generated_tokens;
    }));
  }
  int tokens = 0;
  for (auto& stream : streams) tokens += stream.get();
  const double seconds = Seconds(std::chrono::steady_clock::now() - start);
  for (const anelm::Session& session : sessions) session.Delete();
  return tokens / seconds;
}

double Median(double (*measure)(const anelm::Client&, const Workload&), const anelm::Client& client,
              const Workload& work) {
  std::vector<double> rates(work.repeat);
  for (double& rate : rates) rate = measure(client, work);
  std::ranges::sort(rates);
  return (rates[rates.size() / 2] + rates[(rates.size() - 1) / 2]) / 2;
}

int Run(int argc, char** argv) {
  Workload work;
  anelm::ClientOptions options;
  bool json = false;
  CLI::App app("Measures how fast a running anelmd reads prompts and writes replies.");
  app.option_defaults()->always_capture_default();
  app.add_option("model", work.model, "A Hub repo id or a folder")->required();
  app.add_option("--socket", options.socket, "The daemon's socket");
  const CLI::Range tokens(1, 1 << 20);
  app.add_option("--prompt", work.prompt, "Tokens in the prompt that is timed")->check(tokens);
  app.add_option("--generate", work.generate, "Tokens in each reply that is timed")->check(tokens);
  app.add_option("--depth", work.depth, "Tokens before each reply")->check(tokens);
  app.add_option("--streams", work.streams, "Replies at once")->check(CLI::Range(1, 128));
  app.add_option("--repeat", work.repeat, "Runs to take the median of")->check(CLI::Range(1, 1000));
  app.add_flag("--json", json, "Print one JSON object");
  CLI11_PARSE(app, argc, argv);

  const anelm::Client client(options);
  const std::string backend =
      client.Generate(work.model, RandomTokens(8), Greedy(2)).Wait().backend;
  const double prefill = Median(PrefillRate, client, work);
  const double decode = Median(DecodeRate, client, work);
  if (json) {
    fmt::print(
        "{{\"backend\": \"{}\", \"prefill_tokens_per_second\": {:.2f}, "
        "\"decode_tokens_per_second\": {:.2f}}}\n",
        backend, prefill, decode);
  } else {
    fmt::print("backend  {}\nprefill  {:.1f} tokens/s\ndecode   {:.1f} tokens/s\n", backend,
               prefill, decode);
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return Run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "anelm-bench: %s\n", error.what());
    return 1;
  }
}
