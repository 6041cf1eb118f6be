#include "tools/common/key_file.h"

#include <fmt/core.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <set>
#include <span>
#include <system_error>
#include <utility>

#include "tools/common/errors.h"
#include "tools/common/field.h"
#include "tools/common/gateway_settings.h"

namespace anelm_tools {
namespace {

// Raise it when an older release would misread the file, or lose part of it in a rewrite.
constexpr int kVersion = 1;
constexpr size_t kMaxFileBytes = size_t{1} << 20U;
constexpr size_t kMaxSecretBytes = 1024;
constexpr int64_t kLastSecond = 253'402'300'799;  // of the year 9999

constexpr std::pair<anelm::Priority, std::string_view> kPriorities[] = {
    {anelm::Priority::kInteractive, "interactive"},
    {anelm::Priority::kNormal, "normal"},
    {anelm::Priority::kBackground, "background"}};

std::string Hex(std::span<const unsigned char> bytes) {
  std::string text;
  for (const unsigned char byte : bytes) text += fmt::format("{:02x}", byte);
  return text;
}

// Without a BOM or outer space. All that a valid file holds is ASCII, so UTF-16 is only narrowed.
std::string Decoded(std::string_view bytes) {
  std::string text(bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0));
  const bool big_endian = bytes.starts_with("\xFE\xFF");
  if (big_endian || bytes.starts_with("\xFF\xFE")) {
    text.clear();
    for (size_t i = 2; i + 1 < bytes.size(); i += 2) {
      const bool narrow = bytes[big_endian ? i : i + 1] == '\0';
      text += narrow ? bytes[big_endian ? i + 1 : i] : '\xFF';
    }
  }
  constexpr std::string_view kSpace = " \t\r\n";
  text.erase(text.find_last_not_of(kSpace) + 1);
  return text.erase(0, text.find_first_not_of(kSpace));
}

// Older releases of cpp-httplib decode these in every header, so such a key would never match.
bool HasPercentEscape(std::string_view text) {
  const auto is_hex = [](unsigned char c) { return std::isxdigit(c) != 0; };
  for (size_t at = text.find('%'); at != std::string_view::npos; at = text.find('%', at + 1)) {
    const bool wide = text.substr(at + 1).starts_with('u');
    const size_t count = wide ? 4 : 2;
    const std::string_view digits = text.substr(at + (wide ? 2 : 1), count);
    if (digits.size() == count && std::ranges::all_of(digits, is_hex)) return true;
  }
  return false;
}

// As in a .env file, or as Windows's echo leaves it. No client would send these as part of the key.
bool HasNameOrQuotes(std::string_view text) {
  const bool quoted = (text.front() == '"' || text.front() == '\'') && text.back() == text.front();
  return quoted || text.find("_KEY=") != std::string_view::npos || text.starts_with("KEY=");
}

ApiKey ReadPlainKey(std::string_view secret) {
  const auto is_visible = [](char c) { return c > ' ' && c <= '~'; };
  if (secret.size() > kMaxSecretBytes || !std::ranges::all_of(secret, is_visible)) {
    throw BadInput(fmt::format(
        "it must hold one key of up to {} ASCII characters with no space, and nothing else",
        kMaxSecretBytes));
  }
  if (HasNameOrQuotes(secret)) throw BadInput("it must hold only the key, with no NAME= or quotes");
  if (HasPercentEscape(secret)) throw BadInput("its key has a % that HTTP would read as an escape");
  return {.name = "default", .sha256 = DigestOf(secret)};
}

anelm::Priority ReadPriority(const Field& field) {
  if (field.absent()) return anelm::Priority::kNormal;
  for (const auto& [priority, name] : kPriorities) {
    if (field.value.text() == name) return priority;
  }
  field.Refuse("interactive, normal or background");
}

ApiKey ReadKey(const Field& entry) {
  // Neither the entry nor its digest is quoted, since a secret may be there by mistake.
  if (!entry.value.is(Json::Kind::kObject)) throw BadInput(entry.path + " must be an object");
  ApiKey key = {.name = entry["name"].String(),
                .sha256 = entry["sha256"].String(),
                .priority = ReadPriority(entry["priority"]),
                .model = entry["model"].StringOrEmpty(),
                .drop_tools = entry["drop_tools"].Bool().value_or(false),
                .created = entry["created"].Whole(0, kLastSecond).value_or(0)};
  if (!IsKeyName(key.name)) entry["name"].Refuse("up to 64 letters, digits and any of ._-");
  if (key.sha256.size() != size_t{2} * SHA256_DIGEST_LENGTH ||
      key.sha256.find_first_not_of("0123456789abcdef") != std::string::npos) {
    throw BadInput(fmt::format("{}.sha256 must be 64 lower-case hex digits", entry.path));
  }
  if (!key.model.empty() && !IsModelName(key.model)) {
    entry["model"].Refuse("an alias or a Hub repo id");
  }
  return key;
}

std::vector<ApiKey> ReadKeys(const Field& root) {
  if (!root.value["keys"].is(Json::Kind::kArray)) throw BadInput("keys must be an array");
  std::vector<ApiKey> keys;
  std::set<std::string> names;
  for (const Field& entry : root["keys"].Items()) {
    keys.push_back(ReadKey(entry));
    if (!names.insert(keys.back().name).second) entry["name"].Refuse("a name that no other has");
  }
  return keys;
}

}  // namespace

std::optional<std::string> ReadKeyFileBytes(const std::filesystem::path& path) {
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file && errno == ENOENT) return std::nullopt;
  std::string bytes;
  std::array<char, 4096> block = {};
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (bytes.size() > kMaxFileBytes) {
      throw BadInput(fmt::format("{} has over 1 MiB, so it is no key file", path.string()));
    }
  }
  if (file && std::ferror(file.get()) == 0) return bytes;
  const std::string cause = std::generic_category().message(errno);
  throw IoFailure(fmt::format("cannot read the key file {}: {}", path.string(), cause));
}

KeyFile ParseKeyFile(std::string_view bytes, const std::filesystem::path& path) {
  const std::string text = Decoded(bytes);
  if (text.empty()) return {};
  try {
    if (text.starts_with("{\\rtf")) throw BadInput("it is rich text, and must be plain text");
    if (!text.starts_with('{')) return {.keys = {ReadPlainKey(text)}, .plain = true};
    const Json document = Json::Parse(text);
    const Field root{document, ""};
    const std::optional<int64_t> version = root["version"].Whole(1, INT32_MAX);
    if (!version) root["version"].Refuse(std::to_string(kVersion));
    if (*version <= kVersion) return {.keys = ReadKeys(root)};
  } catch (const anelm::Error& error) {
    throw BadInput(
        fmt::format("cannot use the key file {}: {}; mend it, or move it away and run "
                    "`anelmctl key add NAME`",
                    path.string(), error.what()));
  }
  throw BadInput(
      fmt::format("a newer anelmctl wrote the key file {}; upgrade this program", path.string()));
}

std::string FormatKeyFile(const std::vector<ApiKey>& keys) {
  std::string lines;
  for (const ApiKey& key : keys) {
    const auto* priority = std::ranges::find_if(
        kPriorities, [&](const auto& known) { return known.first == key.priority; });
    const Json entry = Json::Object({{"name", key.name},
                                     {"priority", priority->second},
                                     {"model", key.model.empty() ? Json() : Json(key.model)},
                                     {"drop_tools", key.drop_tools},
                                     {"created", key.created == 0 ? Json() : Json(key.created)},
                                     {"sha256", key.sha256}});
    lines += fmt::format("{}\n  {}", lines.empty() ? "" : ",", entry.Dump());
  }
  std::string text = fmt::format("{{\"version\": {}, \"keys\": [{}\n]}}\n", kVersion, lines);
  if (text.size() > kMaxFileBytes) throw BadInput("the key file is full; revoke some keys");
  return text;
}

bool IsKeyName(std::string_view name) {
  return name.size() <= 64 && IsModelName(name) &&
         name.find_first_of("+:@/") == std::string_view::npos;
}

std::string NewSecret() { return "anelm-" + RandomHex(24); }

std::string RandomHex(size_t bytes) {
  std::vector<unsigned char> random(bytes);
  if (RAND_bytes(random.data(), static_cast<int>(bytes)) != 1) {
    throw IoFailure("the system gave no random bytes; try again");
  }
  return Hex(random);
}

std::string DigestOf(std::string_view secret) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest = {};
  SHA256(reinterpret_cast<const unsigned char*>(secret.data()), secret.size(), digest.data());
  return Hex(digest);
}

}  // namespace anelm_tools
