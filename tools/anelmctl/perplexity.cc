#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/input.h"
#include "tools/anelmctl/json.h"
#include "tools/anelmctl/render.h"
#include "tools/anelmctl/text_file.h"

namespace anelmctl {
namespace {

constexpr int32_t kUsualWindow = 512;
// Far more than real text has. It spares tokenising the part of a file past --max-tokens.
constexpr size_t kMostBytesPerToken = 64;

using Ids = std::vector<anelm::TokenId>;

struct Windows {
  int32_t size = 0;
  int32_t stride = 0;
};

// One model's reading of the text. All tokens but the first are scored.
struct Trial {
  std::string model;
  Ids tokens;
  bool has_bos = false;  // as tokens[0]
  anelm::Residency residency;
  std::vector<anelm::TokenScore> scores;
  size_t scored_bytes = 0;
};

// The exponential of a mean, and its standard error, which one value does not have.
struct Estimate {
  double value = 0;
  double error = 0;
};

struct Comparison {
  Estimate ratio;
  double same_top_token = 0;
};

Estimate ExpOfMean(const std::vector<double>& values) {
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {std::exp(mean), std::exp(mean) * std::sqrt(squares / (count - 1) / count)};
}

Estimate PerplexityOf(const Trial& trial) {
  std::vector<double> losses(trial.scores.size());
  std::ranges::transform(trial.scores, losses.begin(), [](auto score) { return -score.logprob; });
  return ExpOfMean(losses);
}

double BitsPerByte(const Trial& trial) {
  double nats = 0;
  for (const anelm::TokenScore& score : trial.scores) nats -= score.logprob;
  return nats / std::numbers::ln2 / static_cast<double>(trial.scored_bytes);
}

std::optional<Comparison> Compare(const Trial& trial, const Trial& first) {
  if (&trial == &first || trial.tokens != first.tokens) return std::nullopt;
  std::vector<double> extra_losses(trial.scores.size());
  double same = 0;
  for (size_t i = 0; i < extra_losses.size(); ++i) {
    extra_losses[i] = first.scores[i].logprob - trial.scores[i].logprob;
    if (first.scores[i].top_token_id == trial.scores[i].top_token_id) ++same;
  }
  return Comparison{ExpOfMean(extra_losses), same / static_cast<double>(extra_losses.size())};
}

Trial Tokenized(const anelm::Client& client, const std::string& model, const std::string& text) {
  Trial trial{.model = model, .tokens = client.Tokenize(model, text).token_ids};
  if (trial.tokens.size() < 2) {
    throw BadInput(fmt::format("the text makes only {}; give a longer one",
                               Counted(std::ssize(trial.tokens), "token")));
  }
  const Ids added = client.Tokenize(model, "").token_ids;
  trial.has_bos = !added.empty() && added[0] == trial.tokens[0];
  return trial;
}

std::string TextOf(const anelm::Client& client, const Trial& trial, size_t first) {
  return client.Detokenize(trial.model, Ids(trial.tokens.begin() + first, trial.tokens.end()));
}

// Names every model before any is run, so that a mistake shows at once. --max-tokens counts the
// first model's tokens, and the others read the same text.
std::vector<Trial> Prepare(const Arguments& arguments, const anelm::Client& client,
                           std::string text) {
  const size_t most = size_t{1} + arguments.generate.max_tokens.value_or(INT32_MAX);
  size_t end = std::min(text.size(), most * kMostBytesPerToken);
  while (end < text.size() && (text[end] & 0xC0) == 0x80) ++end;
  text.resize(end);

  std::vector<Trial> trials = {Tokenized(client, arguments.model, text)};
  const Ids whole = trials[0].tokens;
  trials[0].tokens.resize(std::min(most, whole.size()));
  for (const std::string& model : arguments.words) {
    Trial trial = Tokenized(client, model, text);
    if (trial.tokens == whole) {
      trial.tokens = trials[0].tokens;
    } else if (most < whole.size()) {
      trial = Tokenized(client, model, TextOf(client, trials[0], trials[0].has_bos ? 1 : 0));
    }
    trials.push_back(std::move(trial));
  }
  return trials;
}

Windows ChooseWindows(const Arguments& arguments, int32_t context) {
  const int32_t size = arguments.window.value_or(std::min(kUsualWindow, context));
  const int32_t stride = arguments.stride.value_or(size / 2);
  if (stride >= size) {
    throw UsageError(fmt::format("--stride must be less than the window of {} tokens", size));
  }
  return {size, stride};
}

void ScoreInWindows(const Arguments& arguments, const anelm::Client& client, Console& console,
                    Windows windows, Trial& trial) {
  const Ids& tokens = trial.tokens;
  const int64_t count = std::ssize(tokens);
  for (int64_t start = 0, next = 1; next < count; start += windows.stride) {
    Console::CheckReader();
    console.Show({anelm::Stage::kReadingPrompt, next - 1, count - 1, trial.model});
    const int64_t end = std::min(count, start + windows.size);
    anelm::Tokens context{Ids(tokens.begin() + start, tokens.begin() + next)};
    if (trial.has_bos) context.ids[0] = tokens[0];
    // A figure must be that of one backend.
    const anelm::ScoreResult result =
        client.Score(trial.model, anelm::Tokens{Ids(tokens.begin() + next, tokens.begin() + end)},
                     {.context = std::move(context),
                      .no_fallback = trial.residency.backend != "cpu",
                      .priority = arguments.generate.priority});
    trial.scores.insert(trial.scores.end(), result.tokens.begin(), result.tokens.end());
    next = end;
  }
  trial.scored_bytes = TextOf(client, trial, 1).size();
}

Json ToJson(const std::vector<Trial>& trials, Windows windows) {
  Json models = Json::Array();
  for (const Trial& trial : trials) {
    const Estimate perplexity = PerplexityOf(trial);
    Json versus_first;
    if (const auto comparison = Compare(trial, trials[0])) {
      versus_first = Json::Object({{"change", comparison->ratio.value - 1},
                                   {"standard_error", comparison->ratio.error},
                                   {"same_top_token", comparison->same_top_token}});
    }
    models.Append(Json::Object({{"model", trial.model},
                                {"backend", trial.residency.backend},
                                {"weights", trial.residency.weights},
                                {"memory_bytes", trial.residency.memory_bytes},
                                {"tokens", trial.scores.size()},
                                {"perplexity", perplexity.value},
                                {"standard_error", perplexity.error},
                                {"bits_per_byte", BitsPerByte(trial)},
                                {"versus_first", versus_first}}));
  }
  return Json::Object({{"window", windows.size}, {"stride", windows.stride}, {"models", models}});
}

std::string ToTable(const std::vector<Trial>& trials) {
  Rows rows = {{"MODEL", "BACKEND", "WEIGHTS", "MEMORY", "TOKENS", "PERPLEXITY", "BITS/BYTE"}};
  if (trials.size() > 1) rows[0].insert(rows[0].end(), {"CHANGE", "SAME TOP"});
  for (const Trial& trial : trials) {
    const auto [value, error] = PerplexityOf(trial);
    const bool has_error = std::isfinite(error);
    std::vector<std::string> row = {
        trial.model,
        trial.residency.backend,
        trial.residency.weights,
        FormatBytes(trial.residency.memory_bytes),
        std::to_string(trial.scores.size()),
        fmt::format("{:.3f}", value) + (has_error ? fmt::format(" ± {:.3f}", error) : ""),
        fmt::format("{:.4f}", BitsPerByte(trial))};
    if (const auto comparison = Compare(trial, trials[0])) {
      row.push_back(fmt::format("{:+.2f}%", 100 * (comparison->ratio.value - 1)) +
                    (has_error ? fmt::format(" ± {:.2f}%", 100 * comparison->ratio.error) : ""));
      row.push_back(fmt::format("{:.1f}%", 100 * comparison->same_top_token));
    }
    row.resize(rows[0].size(), "-");
    rows.push_back(std::move(row));
  }
  return Table(rows);
}

}  // namespace

int Perplexity(const Arguments& arguments, const anelm::Client& client, Console& console) {
  const std::string& path = arguments.text_file;
  const std::string name = path == "-" ? "standard input" : path;
  std::vector<Trial> trials =
      Prepare(arguments, client, DecodeText(BytesOf(console, path, "the text"), name));
  std::optional<Windows> windows;
  for (Trial& trial : trials) {
    const anelm::ModelInfo model = client.LoadModel(trial.model, {}, console.WithProgress());
    trial.residency = model.residency.value_or(anelm::Residency{});
    int32_t context = model.context_tokens;
    if (trial.residency.context_tokens > 0) {
      context = std::min(context, trial.residency.context_tokens);
    }
    if (!windows) windows = ChooseWindows(arguments, context);
    if (std::min<int64_t>(windows->size, std::ssize(trial.tokens)) > context) {
      throw BadInput(fmt::format("{} holds {} tokens, but a window has {}; give a smaller --window",
                                 trial.model, context, windows->size));
    }
    ScoreInWindows(arguments, client, console, *windows, trial);
  }
  console.Print(console.json() ? ToJson(trials, *windows).Dump() + '\n' : ToTable(trials));
  return 0;
}

}  // namespace anelmctl
