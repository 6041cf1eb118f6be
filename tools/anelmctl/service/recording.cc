#include "tools/anelmctl/service/recording.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>

#include "tools/anelmctl/input.h"

namespace anelmctl::service {
namespace {

enum class Kind : uint8_t { kText, kPath, kUrl };
enum class Topic : uint8_t { kPersonal, kHub, kNetwork };

struct Known {
  std::string_view name;
  Kind kind;
  Topic topic;
};

// What anelmd and its libcurl read. libcurl ignores HTTP_PROXY in capitals.
constexpr Known kKnown[] = {
    {"ANELM_CONFIG", Kind::kPath, Topic::kPersonal},
    {"ANELM_STATE_DIR", Kind::kPath, Topic::kPersonal},
    {"XDG_CACHE_HOME", Kind::kText, Topic::kPersonal},
    {"XDG_CONFIG_HOME", Kind::kText, Topic::kPersonal},
    {"XDG_STATE_HOME", Kind::kText, Topic::kPersonal},
    {"HF_HOME", Kind::kPath, Topic::kPersonal},
    {"HF_HUB_CACHE", Kind::kPath, Topic::kPersonal},
    {"HUGGINGFACE_HUB_CACHE", Kind::kPath, Topic::kPersonal},
    {"HF_TOKEN_PATH", Kind::kPath, Topic::kPersonal},
    {"HF_TOKEN", Kind::kText, Topic::kPersonal},
    {"HF_ENDPOINT", Kind::kUrl, Topic::kHub},
    {"HF_HUB_OFFLINE", Kind::kText, Topic::kHub},
    {"TRANSFORMERS_OFFLINE", Kind::kText, Topic::kHub},
    {"http_proxy", Kind::kUrl, Topic::kNetwork},
    {"https_proxy", Kind::kUrl, Topic::kNetwork},
    {"HTTPS_PROXY", Kind::kUrl, Topic::kNetwork},
    {"all_proxy", Kind::kUrl, Topic::kNetwork},
    {"ALL_PROXY", Kind::kUrl, Topic::kNetwork},
    {"no_proxy", Kind::kText, Topic::kNetwork},
    {"NO_PROXY", Kind::kText, Topic::kNetwork},
    {"SSL_CERT_FILE", Kind::kPath, Topic::kNetwork},
    {"CURL_CA_BUNDLE", Kind::kPath, Topic::kNetwork},
    {"REQUESTS_CA_BUNDLE", Kind::kPath, Topic::kNetwork},
};

const Known* Find(std::string_view name) {
  const Known* found = std::ranges::find(kKnown, name, &Known::name);
  return found == std::end(kKnown) ? nullptr : found;
}

// A job has another working folder. anelmd itself expands a "~", and refuses a "$".
std::string Portable(const Known& known, const std::string& value) {
  if (known.kind != Kind::kPath) return std::string(Trimmed(value));
  return value.starts_with('~') || value.starts_with('$') ? value : fs::absolute(value).string();
}

}  // namespace

Recording Record(const Variables& shell, bool system, bool keep_secrets) {
  Recording recording;
  const auto leave_out = [&](const std::string& name, std::string_view why) {
    recording.notes.push_back(fmt::format("{} is not recorded: {}", name, why));
  };
  for (const auto& [name, value] : shell) {
    const Known* known = Find(name);
    if (known == nullptr) {
      if (name.starts_with("ANELM_") && name != "ANELM_SOCKET" && name != "ANELM_SERVICE_ROOT" &&
          !name.starts_with("ANELM_GATEWAY_")) {
        leave_out(name, "the service takes its settings from the config file");
      }
    } else if (!IsRecordable(name, system)) {
      if (!name.starts_with("XDG_")) leave_out(name, "it is yours, and this service is everyone's");
    } else if (name == "HF_TOKEN") {
      recording.token = Trimmed(value);
    } else if (!HoldsPassword(name, value)) {
      recording.variables[name] = Portable(*known, value);
    } else if (keep_secrets) {
      recording.secrets[name] = Portable(*known, value);
    } else {
      leave_out(name, "it holds a password, which every user could read in a LaunchDaemon");
    }
  }
  return recording;
}

bool IsRecordable(std::string_view name, bool system) {
  const Known* known = Find(name);
  return known != nullptr && !(system && known->topic == Topic::kPersonal);
}

Variables NetworkVariables(const Variables& variables) {
  Variables network;
  for (const auto& [name, value] : variables) {
    const Known* known = Find(name);
    if (known != nullptr && known->topic == Topic::kNetwork) {
      network[name] = Portable(*known, value);
    }
  }
  return network;
}

bool HoldsPassword(std::string_view name, std::string_view value) {
  const Known* known = Find(name);
  return known != nullptr && known->kind == Kind::kUrl && value.find('@') != std::string_view::npos;
}

std::string WithoutPassword(std::string_view url) {
  const size_t at = url.rfind('@');
  if (at == std::string_view::npos) return std::string(url);
  const size_t scheme = url.find("://");
  return fmt::format("{}***{}", url.substr(0, scheme < at ? scheme + 3 : 0), url.substr(at));
}

}  // namespace anelmctl::service
