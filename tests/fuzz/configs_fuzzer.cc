// The input's first line names a file, and the rest is its content: the daemon's config.toml, or
// one of the files of a tiny embedding model, which has the most.

#include <algorithm>
#include <array>
#include <string>

#include "daemon/config/invocation.h"
#include "daemon/model/description.h"
#include "daemon/text/tokenizer.h"
#include "tests/fuzz/read_weights.h"
#include "tests/support/files.h"

namespace anelmd::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 9> kModelFiles = {
    "config.json",           "generation_config.json",  "tokenizer.json",
    "tokenizer_config.json", "special_tokens_map.json", "model.safetensors.index.json",
    "modules.json",          "1_Pooling/config.json",   "config_sentence_transformers.json"};

bool TrySettings(std::string_view content) {
  const fs::path file = Scratch() / "config.toml";
  Overwrite(file, content);
  const std::array arguments = {"anelmd", "--config", file.c_str()};
  const Environment environment(Environment::Variables{{"HOME", "/nonexistent"}});
  return Accepted(ParseInvocation(arguments.size(), arguments.data(), environment).status());
}

bool TryModel(const fs::path& folder, std::string_view changed) {
  if (changed.ends_with("index.json")) {
    return Accepted(ShardNames(test::Slurp(folder / changed)).status());
  }
  const absl::StatusOr<ModelDescription> model = ReadModelDescription(folder);
  if (!Accepted(model.status())) return false;
  if (changed.find("token") == std::string_view::npos) return ReadWeights(folder, model->spec);
  const auto tokenizer = Tokenizer::Create(model->tokenizer, model->spec.architecture);
  if (!Accepted(tokenizer.status())) return false;
  const auto tokens = (*tokenizer)->Encode("Hé <|im_end|> 12", /*start=*/true);
  return Accepted(tokens.status()) && Accepted((*tokenizer)->Decode(*tokens, true).status());
}

}  // namespace

bool Try(std::string_view input) {
  const std::string_view name = TakeLine(input);
  if (name == "config.toml") return TrySettings(input);
  if (std::ranges::count(kModelFiles, name) == 0) return false;

  const fs::path original = test::DataPath("embedding/model");
  const fs::path folder = Scratch() / "model";
  if (!fs::exists(folder)) fs::copy(original, folder, fs::copy_options::recursive);
  Overwrite(folder / name, input);
  const bool accepted = TryModel(folder, name);
  fs::remove(folder / name);
  if (fs::exists(original / name)) fs::copy(original / name, folder / name);
  return accepted;
}

}  // namespace anelmd::fuzz
