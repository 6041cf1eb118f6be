#include "tools/anelmctl/key.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <filesystem>
#include <functional>
#include <memory>
#include <set>
#include <system_error>
#include <utility>

#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/json.h"
#include "tools/anelmctl/render.h"
#include "tools/anelmctl/service/files.h"
#include "tools/anelmctl/service/gateway.h"
#include "tools/common/gateway_settings.h"
#include "tools/common/key_file.h"

namespace anelmctl {
namespace {

namespace fs = std::filesystem;
using anelm_tools::ApiKey;
using anelm_tools::KeyFile;

fs::path PathOf(const std::string& given) {
  const std::string path =
      given.empty() ? service::gateway::SettingOf(anelm_tools::kKeyFileVariable) : given;
  return path.empty() ? anelm_tools::DefaultKeyFile() : fs::absolute(path);
}

fs::path PathOf(const Arguments& arguments) {
  return PathOf(arguments.files.empty() ? "" : arguments.files.front());
}

KeyFile Read(const fs::path& path) {
  return anelm_tools::ParseKeyFile(anelm_tools::ReadKeyFileBytes(path).value_or(""), path);
}

// Keeps other anelmctls from editing a folder's files, since each would undo the other's change.
// Where the file system has no such locks, it goes without.
class FolderLock {
 public:
  explicit FolderLock(const fs::path& folder) : fd_(open(folder.c_str(), O_RDONLY | O_CLOEXEC)) {
    flock(fd_, LOCK_EX);
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() { close(fd_); }

 private:
  const int fd_;
};

void Edit(const fs::path& given, const std::function<void(std::vector<ApiKey>&)>& change) {
  const fs::path path = service::Resolved(given);  // so that a link stays one
  std::error_code error;
  if (fs::exists(path, error) && !fs::is_regular_file(path, error)) {
    throw BadInput(
        fmt::format("{} is no regular file; give another --api-key-file", given.string()));
  }
  service::MakeFolder(path.parent_path(), 0700);
  const FolderLock lock(path.parent_path());
  KeyFile file = Read(path);
  if (file.plain) {
    throw BadInput(
        fmt::format("{} is just one key, which would be lost in a rewrite; edit or delete it "
                    "yourself, or give another --api-key-file",
                    given.string()));
  }
  change(file.keys);
  service::WriteFile({path, anelm_tools::FormatKeyFile(file.keys), 0600});
}

// Empty if it is unknown.
std::string CreateTime(const ApiKey& key) {
  const std::time_t seconds = key.created;
  std::tm utc = {};
  std::array<char, 32> text = {};
  if (seconds == 0 || gmtime_r(&seconds, &utc) == nullptr) return "";
  return {text.data(), std::strftime(text.data(), text.size(), "%FT%TZ", &utc)};
}

Json Describe(const ApiKey& key) {
  const std::string created = CreateTime(key);
  return Json::Object({{"name", key.name},
                       {"priority", NameOf(key.priority)},
                       {"model", key.model.empty() ? Json() : Json(key.model)},
                       {"drop_tools", key.drop_tools},
                       {"create_time", created.empty() ? Json() : Json(created)}});
}

std::string BaseUrl() {
  using anelm_tools::ListenAddress;
  const std::string listen = service::gateway::SettingOf(anelm_tools::kListenVariable);
  return (listen.empty() ? ListenAddress() : ListenAddress::Parse(listen)).BaseUrl();
}

}  // namespace

int AddKey(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  const std::string secret = anelm_tools::NewSecret();
  const ApiKey key = {.name = arguments.new_name,
                      .sha256 = anelm_tools::DigestOf(secret),
                      .priority = arguments.generate.priority.value_or(anelm::Priority::kNormal),
                      .model = arguments.model,
                      .drop_tools = arguments.generate.tool_use.drop_if_unsupported,
                      .created = std::time(nullptr)};
  if (!anelm_tools::IsKeyName(key.name)) {
    throw UsageError(
        fmt::format("a key's name has up to 64 letters, digits and any of ._- "
                    "such as my-editor; '{}' does not",
                    OneLine(key.name)));
  }
  if (!key.model.empty() && !anelm_tools::IsModelName(key.model)) {
    throw UsageError(
        "--model needs an alias or a Hub repo id, since the gateway takes no path; name a local "
        "model with `anelmctl alias NAME FOLDER`");
  }
  const std::string base_url = BaseUrl();
  const fs::path path = PathOf(arguments);
  Edit(path, [&](std::vector<ApiKey>& keys) {
    if (std::ranges::count(keys, key.name, &ApiKey::name) > 0) {
      throw BadInput(
          fmt::format("there is already a key '{0}'; choose another name, or run `anelmctl key "
                      "revoke {0}` first",
                      key.name));
    }
    keys.push_back(key);
  });
  if (console.json()) {
    Json json = Describe(key);
    json.Set("key", secret);
    json.Set("base_url", base_url);
    json.Set("file", path.string());
    console.PrintLine(json.Dump());
  } else {
    console.PrintLine(secret);
    console.Note(fmt::format("Give the app this key, which is shown only now, and the base URL {}",
                             base_url));
  }
  return 0;
}

int ListKeys(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  const fs::path path = PathOf(arguments);
  Json list = Json::Array();
  Rows rows = {{"KEY", "PRIORITY", "MODEL", "DROP-TOOLS", "CREATED"}};
  for (const ApiKey& key : Read(path).keys) {
    list.Append(Describe(key));
    rows.push_back({key.name, std::string(NameOf(key.priority)), OrDash(key.model),
                    key.drop_tools ? "yes" : "no", OrDash(CreateTime(key))});
  }
  if (console.json()) {
    console.PrintLine(Json::Object({{"keys", list}, {"file", path.string()}}).Dump());
  } else if (list.items().empty()) {
    console.Note(fmt::format("No keys in {}. Try: anelmctl key add my-editor", path.string()));
  } else {
    console.Print(Table(rows));
  }
  return 0;
}

int RevokeKeys(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  const std::set<std::string> names(arguments.words.begin(), arguments.words.end());
  Edit(PathOf(arguments), [&](std::vector<ApiKey>& keys) {
    for (const std::string& name : names) {
      if (std::erase_if(keys, [&](const ApiKey& key) { return key.name == name; }) > 0) continue;
      // Someone may give the secret for the name, and an error ends up in logs.
      const std::string digest = anelm_tools::DigestOf(name);
      const auto meant = std::ranges::find(keys, digest, &ApiKey::sha256);
      throw BadInput(
          meant != keys.end()
              ? fmt::format("that is the secret of the key '{0}'; run `anelmctl key "
                            "revoke {0}`",
                            meant->name)
              : fmt::format("there is no key '{}'; `anelmctl key list` lists them", OneLine(name)));
    }
  });
  if (console.json()) {
    console.PrintLine(Json::Object({{"revoked", std::vector(names.begin(), names.end())}}).Dump());
  }
  return 0;
}

std::vector<std::string> KeyNames(const std::string& file) {
  const fs::path path = PathOf(file);
  std::vector<std::string> names;
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return names;  // a pipe would block
  for (ApiKey& key : Read(path).keys) names.push_back(std::move(key.name));
  return names;
}

}  // namespace anelmctl
