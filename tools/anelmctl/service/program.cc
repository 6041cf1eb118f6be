#include "tools/anelmctl/service/program.h"

#include <fmt/core.h>

#include <system_error>

#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/input.h"
#include "tools/anelmctl/json.h"
#include "tools/anelmctl/service/text.h"

namespace anelmctl::service {
namespace {

constexpr int kRefused = 2;  // anelmd's status for a bad setting
constexpr int kMaxLinks = 40;

fs::path OwnPath(const std::string& invoked_as, const Variables& shell) {
  if (invoked_as.find('/') != std::string::npos) return fs::absolute(invoked_as);
  const std::string folders = ValueOf(shell, "PATH");
  for (const std::string_view folder : Split(folders, ':')) {
    if (const fs::path path = fs::path(folder) / invoked_as; IsProgram(path)) {
      return fs::absolute(path);
    }
  }
  throw BadInput("cannot tell where anelmctl is installed; run it by its full path");
}

// PREFIX/opt/NAME/REST for PREFIX/Cellar/NAME/VERSION/REST; else empty.
fs::path HomebrewLink(const fs::path& program) {
  for (fs::path keg = program.parent_path(); keg.has_relative_path(); keg = keg.parent_path()) {
    const fs::path cellar = keg.parent_path().parent_path();
    if (cellar.filename() != "Cellar") continue;
    return cellar.parent_path() / "opt" / keg.parent_path().filename() /
           program.lexically_relative(keg);
  }
  return {};
}

}  // namespace

fs::path FindProgram(const std::string& name, const std::string& invoked_as,
                     const Variables& shell) {
  fs::path link = OwnPath(invoked_as, shell);
  fs::path beside = Resolved(link).replace_filename(name);
  if (!IsProgram(beside)) {
    throw BadInput(
        fmt::format("there is no program {}; install {} beside anelmctl", beside.string(), name));
  }
  const fs::path real = Resolved(beside);
  if (fs::path opt = HomebrewLink(real); !opt.empty() && Resolved(opt) == real) return opt;
  std::error_code error;
  for (int i = 0; i < kMaxLinks && !error; ++i) {
    fs::path candidate = (link.parent_path() / name).lexically_normal();
    if (Resolved(candidate) == real) return candidate;
    link = link.parent_path() / fs::read_symlink(link, error);
  }
  return beside;
}

std::optional<std::string> VersionOf(const fs::path& program) {
  const Exit exit = Run({{program, "--version"}});
  const std::optional<std::string_view> version = AfterPrefix(exit.output, "anelmd ");
  if (exit.status != 0 || !version) return std::nullopt;
  return std::string(*version);
}

Settings CheckSettings(const fs::path& program, const Variables& variables,
                       const std::optional<Account>& account) {
  const Exit exit = Run({{program, "--check"}, variables, account});
  std::string_view said = Trimmed(exit.output);
  if (exit.status == kRefused) {
    if (said.starts_with("anelmd: ")) said = Trimmed(said.substr(said.find(' ')));
    throw BadInput(fmt::format("anelmd refuses its settings: {}", said));
  }
  const std::optional<std::string_view> object = AfterPrefix(said, "{");
  if (exit.status != 0 || !object) {
    throw IoFailure(fmt::format(
        "{} does not run{} (status {}{}{}); {}", program.string(),
        account ? " as the service's account" : "", exit.status, said.empty() ? "" : ": ", said,
        account ? "install anelm where every user can read it, such as under /usr/local"
                : "install anelm again"));
  }
  const Json json = Json::Parse(fmt::format("{{{}", *object));
  return {
      .config_file = json["config_file"].text(),
      .state_dir = json["state_dir"].text(),
      .log_file = json["log_file"].text(),
      .stop_grace = LeadingNumber(json["stop_grace_seconds"].text()).value_or(0),
      .hub_endpoint = json["hub_endpoint"].text(),
      .hub_cache = json["hub_cache"].text(),
      .hub_token_file = json["hub_token_file"].text(),
      .hub_offline = json["hub_offline"].text() == "true",
  };
}

}  // namespace anelmctl::service
