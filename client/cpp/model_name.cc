#include "client/cpp/model_name.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "client/cpp/platform.h"
#include "client/cpp/text.h"
#include "client/cpp/transport.h"

namespace anelm::internal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kWhat = "the model's name";

bool IsPlainlyRelative(std::string_view model) {
  return model == "." || model == ".." || model.starts_with("./") || model.starts_with("../") ||
         (model.ends_with('/') && !model.starts_with('/'));
}

bool IsWeightsFile(const fs::path& path) {
  return path.extension() == ".gguf" || path.extension() == ".safetensors";
}

// Ollama's GGUF files have no extension.
bool StartsAsGguf(const fs::path& file) {
  std::string magic(4, '\0');
  std::ifstream(file, std::ios::binary).read(magic.data(), 4);
  return magic == "GGUF";
}

// A folder of sources or results that only shares a model's name does not count.
bool HoldsModel(const fs::path& path) {
  std::error_code error;
  if (fs::is_regular_file(path, error)) return IsWeightsFile(path) || StartsAsGguf(path);
  for (fs::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error)) {
    if (IsWeightsFile(entry->path()) || entry->path().filename() == "config.json") return true;
  }
  return false;
}

std::string Absolute(const fs::path& given) {
  std::error_code error;
  const fs::path absolute = fs::absolute(given, error);
  if (error) return Utf8(given.string(), kWhat);
  // "link/.." is not the link's own folder, so the file system has the first word.
  // But a GGUF file keeps its name, by which its other parts are found, even if it is a link.
  fs::path path = absolute.extension() == ".gguf"
                      ? fs::weakly_canonical(absolute.parent_path(), error) / absolute.filename()
                      : fs::weakly_canonical(absolute, error);
  if (error) path = absolute.lexically_normal();
  return Utf8((path.has_filename() ? path : path.parent_path()).string(), kWhat);
}

bool IsAlias(Transport& transport, std::string_view name, const CallOptions& call) {
  if (name.find('/') != std::string_view::npos) return false;
  try {
    const v1::ListAliasesResponse response = transport.Call(v1::ListAliasesRequest(), call);
    return std::any_of(response.aliases().begin(), response.aliases().end(),
                       [&](const v1::Alias& alias) { return alias.name() == name; });
  } catch (const Error& error) {
    if (error.reason() != Reason::kUnimplemented) throw;
    return false;
  }
}

}  // namespace

std::string ResolvePlainPath(std::string_view model) {
  if (model.starts_with("~/")) return Absolute(HomeFolder().append(model.substr(1)));
  return IsPlainlyRelative(model) ? Absolute(model) : Utf8(model, kWhat);
}

std::string ResolveModel(Transport& transport, std::string_view model, const CallOptions& call) {
  std::string name = ResolvePlainPath(model);
  if (name.empty() || name.starts_with('/')) return name;
  if (HoldsModel(name) && !IsAlias(transport, name, call)) return Absolute(name);
  return name;
}

}  // namespace anelm::internal
