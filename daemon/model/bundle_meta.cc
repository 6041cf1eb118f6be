#include "daemon/model/bundle_meta.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "daemon/base/units.h"
#include "daemon/model/folder.h"
#include "daemon/model/json.h"

namespace anelmd {
namespace {

constexpr int64_t kMaxMetaBytes = 256 * kKiB;
constexpr int kMaxContext = 1 << 17;
constexpr int kMaxBatch = 4096;
constexpr int kMaxChunks = 99;
constexpr int kMaxHeadParts = 256;
constexpr int kMaxVocabulary = 1 << 22;

using Release = std::array<int, 3>;

// Keys that change how a bundle must be driven, with what each stands for.
constexpr std::array<std::pair<const char*, const char*>, 10> kUnknownLayouts = {{
    {"sliding_window", "a sliding window"},
    {"split_rotate", "a rotating cache"},
    {"single_cache", "Gemma's cache"},
    {"pf", "functions split over two files"},
    {"position_mask_prefill", "a position mask"},
    {"state_pad", "a padded cache"},
    {"recurrent_state", "a recurrent state"},
    {"local_cache_length", "a local cache"},
    {"prefill_full_batches_only", "another converter's prefill"},
    {"prefill_last_token_output", "another converter's prefill"},
}};

// Nothing for a version that does not begin with numbers.
std::optional<Release> ReleaseOf(const std::string& version) {
  const std::string numbers = version.substr(0, version.find_first_not_of("0123456789."));
  const std::vector<std::string> parts = absl::StrSplit(numbers, '.');
  Release release{};
  for (size_t i = 0; i < std::min(parts.size(), release.size()); ++i) {
    if (!absl::SimpleAtoi(parts[i], &release[i])) return std::nullopt;
  }
  return release;
}

bool MadeBefore(const BundleMeta& meta, const Release& release) {
  return ReleaseOf(meta.version).value_or(release) < release;
}

// One map of the file. After the first fault it yields defaults, so only the end needs a check.
class Keys {
 public:
  Keys(const YAML::Node& map, std::string_view file, absl::Status& fault)
      : map_(map), file_(file), fault_(fault) {}

  // Null where the key is absent.
  [[nodiscard]] YAML::Node Value(const char* key) const {
    return map_.IsMap() && map_[key] ? map_[key] : YAML::Node();
  }

  [[nodiscard]] Keys Map(const char* key) const { return {Value(key), file_, fault_}; }

  [[nodiscard]] std::string Text(const char* key) const {
    const YAML::Node value = Value(key);
    if (!value.IsNull() && !value.IsScalar()) Refuse(key, "a single value");
    return value.IsScalar() ? value.Scalar() : "";
  }

  [[nodiscard]] bool IsSet(const char* key) const {
    const YAML::Node value = Value(key);
    if (!value.IsScalar()) return !value.IsNull();
    const std::string word = absl::AsciiStrToLower(value.Scalar());
    return !word.empty() && word != "false" && word != "no" && word != "none" && word != "0";
  }

  // The key is required if there is no `otherwise`.
  [[nodiscard]] int Count(const char* key, int most, std::optional<int> otherwise = {}) const {
    const std::string text = Text(key);
    return text.empty() && otherwise ? *otherwise : ParseCount(key, text, most);
  }

  // A list, or the text of one.
  [[nodiscard]] std::vector<int> Counts(const char* key, int most) const {
    std::vector<std::string> items;
    if (const YAML::Node list = Value(key); list.IsSequence()) {
      for (const YAML::Node& item : list) items.push_back(item.Scalar());
    } else {
      items = absl::StrSplit(Text(key), absl::ByAnyChar("[], "), absl::SkipEmpty());
    }
    std::vector<int> counts;
    counts.reserve(items.size());
    for (const std::string& item : items) counts.push_back(ParseCount(key, item, most));
    return counts;
  }

  // Nothing for what is no number, since these are only advice.
  [[nodiscard]] std::optional<double> Number(const char* key) const {
    double number = 0;
    return absl::SimpleAtod(Value(key).Scalar(), &number) ? std::optional(number) : std::nullopt;
  }

  // What a number of palette bits adds to a file's name.
  [[nodiscard]] std::string Lut(const char* key) const {
    if (!IsSet(key)) return "";
    // The converter takes "6,4" for six bits in groups of four channels.
    const std::string text = Text(key);
    return fmt::format("_lut{}", ParseCount(key, text.substr(0, text.find(',')), 16));
  }

  // A file's name, or the start of one, without its extension.
  [[nodiscard]] std::string Stem(const char* key) const {
    std::string name = Text(key);
    if (name.starts_with("./")) name.erase(0, 2);
    for (const std::string_view ending : {"/", ".zip", ".mlmodelc", ".mlpackage"}) {
      if (name.ends_with(ending)) name.resize(name.size() - ending.size());
    }
    const auto is_unsafe = [](unsigned char c) { return c == '/' || c == '\\' || c < ' '; };
    if (name.starts_with('.') || std::ranges::any_of(name, is_unsafe)) {
      Refuse(key, "a name inside the bundle's own folder");
    }
    return name;
  }

  void Refuse(const char* key, std::string_view wanted) const {
    const YAML::Node value = Value(key);
    fault_.Update(Error(Reason::kModelCorrupt,
                        "{} has {} for {}, which must be {}; correct it, or download it again",
                        file_,
                        value.IsScalar() ? QuoteName(value.Scalar())
                        : value.IsNull() ? "nothing"
                                         : "something else",
                        key, wanted));
  }

 private:
  [[nodiscard]] int ParseCount(const char* key, const std::string& text, int most) const {
    if (int count = 0; absl::SimpleAtoi(text, &count) && count >= 1 && count <= most) return count;
    Refuse(key, fmt::format("from 1 to {}", most));
    return 1;
  }

  const YAML::Node map_;
  const std::string_view file_;
  absl::Status& fault_;
};

absl::Status Unsupported(std::string_view file, std::string_view what) {
  return Error(Reason::kModelUnsupported,
               "{} describes an ANEMLL bundle with {}, which anelm cannot drive; use a Llama, "
               "Qwen2.5 or Qwen3 bundle from ANEMLL 0.1.1 to 0.3.5",
               file, what);
}

// Before 0.3.3 only the files' prefix tells, and for a Llama that is free text.
std::string ArchitectureOf(const Keys& info, const std::string& prefix) {
  const std::string named = absl::AsciiStrToLower(info.Text("architecture"));
  const std::string word = named.empty() ? absl::AsciiStrToLower(prefix) : named;
  if (word == "qwen") return "qwen3";
  if (word == "qwen25") return "qwen2";
  return !named.empty() || word.starts_with("gemma") || word == "qwen2" || word == "qwen3"
             ? word
             : "llama";
}

PartNames Distinct(std::initializer_list<std::string> names) {
  PartNames distinct;
  for (const std::string& name : names) {
    if (!name.empty() && std::ranges::count(distinct, name) == 0) distinct.push_back(name);
  }
  return distinct;
}

void NameChunkedParts(const Keys& keys, const std::string& prefix, BundleMeta& meta) {
  const std::string embeddings = prefix + "_embeddings";
  const std::string written = keys.Stem("embeddings");
  // The converter may not palettise the embeddings though it was asked to.
  meta.embeddings = Distinct({written, embeddings + keys.Lut("lut_embeddings"),
                              written.substr(0, written.rfind("_lut")), embeddings});
  meta.head = Distinct({keys.Stem("lm_head"), prefix + "_lm_head" + keys.Lut("lut_lmhead")});

  // `ffn` names the first chunk, or from 0.3.0 to 0.3.4 lacks the chunk's suffix.
  const int count = keys.Count("num_chunks", kMaxChunks, 1);
  const std::string ffn = keys.Stem("ffn");
  const std::string stem = ffn.substr(0, ffn.rfind("_chunk_"));
  for (int chunk = 1; chunk <= count; ++chunk) {
    const std::string suffix = fmt::format("_chunk_{:02}of{:02}", chunk, count);
    meta.chunks.push_back(
        Distinct({count == 1 && ffn == stem ? ffn : "", stem.empty() ? "" : stem + suffix,
                  prefix + "_FFN_PF" + keys.Lut("lut_ffn") + suffix}));
  }
}

void ReadHead(const Keys& keys, BundleMeta& meta) {
  meta.argmax = keys.IsSet("argmax_in_model");
  meta.vocab_size = keys.Count("vocab_size", kMaxVocabulary, 0);
  meta.head_parts = keys.Counts("lm_head_chunk_sizes", kMaxVocabulary);
  if (!meta.head_parts.empty()) {
    const int64_t sum = std::reduce(meta.head_parts.begin(), meta.head_parts.end(), int64_t{0});
    if (sum > kMaxVocabulary || (meta.vocab_size != 0 && sum != meta.vocab_size)) {
      keys.Refuse("lm_head_chunk_sizes", "widths that add up to vocab_size");
    }
    meta.vocab_size = static_cast<int>(sum);
  } else if (meta.argmax) {
    // Only the widths turn a part's winner into a token.
    const int size = keys.Count("vocab_size", kMaxVocabulary);
    const int parts =
        keys.Count("split_lm_head", kMaxHeadParts, keys.Count("num_logits", kMaxHeadParts, 8));
    for (int i = 0; i < parts; ++i) {
      meta.head_parts.push_back(size / parts + (i < size % parts ? 1 : 0));
    }
  }
}

absl::StatusOr<BundleMeta> Interpret(const YAML::Node& root, std::string_view file) {
  absl::Status fault;
  const Keys info = Keys(root, file, fault).Map("model_info");
  if (!info.Value("parameters").IsMap()) {
    return Damaged(file, "has no model_info with parameters, as ANEMLL writes it");
  }
  const Keys keys = info.Map("parameters");
  std::string prefix = keys.Stem("model_prefix");
  if (prefix.empty()) prefix = "llama";
  BundleMeta meta{.version = info.Text("version"),
                  .architecture = ArchitectureOf(info, prefix),
                  .context = keys.Count("context_length", kMaxContext),
                  .batch = keys.Count("batch_size", kMaxBatch)};

  if (meta.architecture != "llama" && meta.architecture != "qwen2" &&
      meta.architecture != "qwen3") {
    return Unsupported(file, "the architecture " + QuoteName(meta.architecture));
  }
  for (const auto& [key, meaning] : kUnknownLayouts) {
    if (keys.IsSet(key)) return Unsupported(file, fmt::format("{} ({})", meaning, key));
  }
  if (keys.Count("state_length", 2 * kMaxContext, meta.context) != meta.context && fault.ok()) {
    return Unsupported(file, "a state_length that differs from its context_length");
  }
  const std::string type = info.Text("model_type");
  if (!type.empty() && type != "chunked" && type != "monolithic") {
    return Unsupported(file, "the model_type " + QuoteName(type));
  }

  const bool monolithic = type == "monolithic" || keys.IsSet("monolithic_model");
  const std::string lut = keys.Lut(monolithic ? "lut_bits" : "lut_ffn");
  meta.weights = lut.empty() ? "fp16" : lut.substr(1);
  if (monolithic) {
    meta.chunks = {Distinct({keys.Stem("monolithic_model"), prefix + "_monolithic_full" + lut})};
  } else {
    NameChunkedParts(keys, prefix, meta);
  }
  ReadHead(keys, meta);
  meta.promises_prefill = keys.IsSet("prefill_dynamic_slice") || keys.IsSet("update_mask_prefill");

  const Keys advice = keys.Map("recommended_sampling");
  if (!advice.Value("do_sample").IsNull()) meta.do_sample = advice.IsSet("do_sample");
  meta.temperature = advice.Number("temperature");
  meta.top_p = advice.Number("top_p");
  meta.top_k = advice.Number("top_k");
  RETURN_IF_ERROR(fault);
  return meta;
}

}  // namespace

absl::StatusOr<BundleMeta> ParseBundleMeta(std::string_view text, std::string_view file) {
  try {
    return Interpret(YAML::Load(std::string(WithoutByteOrderMark(text))), file);
  } catch (const YAML::Exception& error) {
    return Damaged(file, fmt::format("is not valid YAML at line {} ({})", error.mark.line + 1,
                                     QuoteName(error.msg)));
  }
}

absl::StatusOr<BundleMeta> ReadBundleMeta(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / kBundleMetaFile;
  if (!HasEntry(path)) {
    return Error(Reason::kModelUnsupported,
                 "{} holds Core ML models but no meta.yaml; anelm runs only ANEMLL's bundles, so "
                 "copy that file from the bundle's repository",
                 folder.string());
  }
  ASSIGN_OR_RETURN(const std::string text, ReadModelText(path, kMaxMetaBytes));
  return ParseBundleMeta(text, path.string());
}

bool NormsEveryChunk(const BundleMeta& meta) {
  return meta.architecture != "llama" && meta.chunks.size() > 1 && MadeBefore(meta, {0, 3, 5});
}

std::vector<std::string> DefectsOf(const BundleMeta& meta, int layers) {
  std::vector<std::string> defects;
  const auto add = [&](std::string_view defect, std::string_view remedy) {
    const Release release = ReleaseOf(meta.version).value_or(Release{});
    defects.push_back(fmt::format(
        "this bundle is from ANEMLL {}.{}.{}, which {}; convert it again with 0.3.5 or later{}",
        release[0], release[1], release[2], defect, remedy));
  };
  const int chunks = static_cast<int>(meta.chunks.size());
  if (NormsEveryChunk(meta)) {
    add("wrongly applies a Qwen model's final norm after every chunk, so its replies are worse",
        ", or as one chunk");
  }
  if (MadeBefore(meta, {0, 3, 5}) && layers % chunks != 0) {
    add(fmt::format("left out the last {} of its {} layers, so its replies are much worse",
                    layers % chunks, layers),
        ", or in a number of chunks that divides its layers");
  }
  if (MadeBefore(meta, {0, 3, 4})) {
    add("has LayerNorm in place of RMSNorm and a fault in its RoPE table, so its replies are worse",
        "");
  }
  // Only Llama 3's vocabulary is so large. Bundles do not say whether RoPE is scaled.
  constexpr int kLlama3Vocabulary = 128256;
  if (meta.architecture == "llama" && ReleaseOf(meta.version) == Release{0, 3, 4} &&
      meta.vocab_size >= kLlama3Vocabulary) {
    defects.emplace_back(
        "this bundle is from ANEMLL 0.3.4, which only approximates the RoPE scaling of Llama 3.1 "
        "and 3.2; for the original's exact results, run its safetensors or GGUF files");
  }
  return defects;
}

}  // namespace anelmd
