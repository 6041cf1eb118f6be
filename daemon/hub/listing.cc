#include "daemon/hub/listing.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "daemon/base/files.h"
#include "daemon/base/units.h"
#include "daemon/hub/names.h"

namespace anelmd {
namespace {

// Parsing and destroying do not recurse, but copying does: values are only ever referred to.
using Json = nlohmann::json;

constexpr int kStoredFormat = 1;
// Far above any real file, and low enough that a listing's sizes add up without overflow.
constexpr uint64_t kMaxFileBytes = 16384 * kGiB;

Json Parse(std::string_view text) {
  return Json::parse(WithoutByteOrderMark(text), nullptr, /*allow_exceptions=*/false);
}

// Null unless `object` is an object with that key.
const Json& Member(const Json& object, const char* key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

std::string Text(const Json& value) { return value.is_string() ? value.get<std::string>() : ""; }

// False if the entry is malformed.
bool Add(const std::string& path, const Json& size, const Json& sha1, const Json& sha256,
         Listing& listing) {
  if (!size.is_number_unsigned() || size.get<uint64_t>() > kMaxFileBytes) return false;
  const bool large = !sha256.is_null();
  std::string hash = Text(large ? sha256 : sha1);
  if (!hash.empty() && std::ranges::all_of(hash, [](char c) { return c == '*'; })) {
    hash.clear();
  } else if (!(large ? IsSha256(hash) : IsSha1(hash))) {
    return false;
  }
  if (IsSafeRelativePath(path)) listing[path] = {path, size.get<int64_t>(), std::move(hash)};
  return true;
}

}  // namespace

std::optional<std::string> ParseCommit(std::string_view json) {
  std::string commit = Text(Member(Parse(json), "sha"));
  if (!IsSha1(commit)) return std::nullopt;
  return commit;
}

std::optional<Listing> ParseListingPage(std::string_view json) {
  const Json page = Parse(json);
  if (!page.is_array()) return std::nullopt;
  Listing listing;
  for (const Json& entry : page) {
    if (Text(Member(entry, "type")) != "file") continue;
    if (!Add(Text(Member(entry, "path")), Member(entry, "size"), Member(entry, "oid"),
             Member(Member(entry, "lfs"), "oid"), listing)) {
      return std::nullopt;
    }
  }
  return listing;
}

std::optional<Listing> ParseStoredListing(std::string_view json) {
  const Json stored = Parse(json);
  const Json& files = Member(stored, "files");
  if (Member(stored, "format_version") != kStoredFormat || !files.is_object()) return std::nullopt;
  Listing listing;
  for (auto file = files.begin(); file != files.end(); ++file) {
    if (!Add(file.key(), Member(*file, "size"), Member(*file, "blob_id"),
             Member(*file, "lfs_sha256"), listing)) {
      return std::nullopt;
    }
  }
  return listing;
}

std::string FormatStoredListing(const Listing& listing) {
  Json stored = {{"format_version", kStoredFormat}, {"files", Json::object()}};
  for (const auto& [path, file] : listing) {
    stored["files"][path] = {
        {"size", file.size},
        {IsSha1(file.hash) ? "blob_id" : "lfs_sha256", file.hash.empty() ? "*" : file.hash}};
  }
  return stored.dump(1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

bool HasChatTemplate(std::string_view tokenizer_config_json) {
  return !Member(Parse(tokenizer_config_json), "chat_template").is_null();
}

}  // namespace anelmd
