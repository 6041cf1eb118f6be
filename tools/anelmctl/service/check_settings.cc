// The checks of the Hub's settings, and of the folders that the daemon uses.

#include <fmt/core.h>
#include <sys/stat.h>

#include <set>
#include <system_error>

#include "tools/anelmctl/completion.h"
#include "tools/anelmctl/input.h"
#include "tools/anelmctl/render.h"
#include "tools/anelmctl/service/examination.h"
#include "tools/anelmctl/service/privacy.h"
#include "tools/anelmctl/service/recording.h"

namespace anelmctl::service {
namespace {

// The running daemon's, where it says; else what the next one's would be.
fs::path StateFolder(const Examination& exam) {
  if (exam.daemon && !exam.daemon->state_dir.empty()) return exam.daemon->state_dir;
  return exam.settings ? exam.settings->state_dir : "";
}

fs::path CacheFolder(const Examination& exam) {
  if (exam.daemon && !exam.daemon->hub_cache.empty()) return exam.daemon->hub_cache;
  return exam.settings ? exam.settings->hub_cache : "";
}

std::string TokenOf(const Variables& variables, const Settings& settings) {
  std::string token = ValueOf(variables, "HF_TOKEN");
  if (token.empty()) token = ReadFile(settings.hub_token_file).value_or("");
  return std::string(Trimmed(token));
}

// Never shows a token or a password.
std::vector<std::string> HubDifferences(const Variables& shell_variables, const Settings& shell,
                                        const Variables& job_variables, const Settings& job) {
  std::vector<std::string> differences;
  const auto compare = [&](const std::string& what, const std::string& here,
                           const std::string& there) {
    const auto shown = [&](const std::string& value) {
      if (value.empty()) return std::string("unset");
      return HoldsPassword(what, value) ? WithoutPassword(value) : value;
    };
    if (here == there) return;
    differences.push_back(
        fmt::format("{} is {} here, but {} for the service", what, shown(here), shown(there)));
  };
  compare("the cache", Resolved(shell.hub_cache / "."), Resolved(job.hub_cache / "."));
  compare("HF_ENDPOINT", shell.hub_endpoint, job.hub_endpoint);
  compare("offline mode", shell.hub_offline ? "on" : "off", job.hub_offline ? "on" : "off");
  if (TokenOf(shell_variables, shell) != TokenOf(job_variables, job)) {
    differences.emplace_back("this shell and the service have different access tokens");
  }
  const Variables here = NetworkVariables(shell_variables);
  const Variables there = NetworkVariables(job_variables);
  Variables either = here;
  either.insert(there.begin(), there.end());
  for (const auto& [name, value] : either) compare(name, ValueOf(here, name), ValueOf(there, name));
  return differences;
}

}  // namespace

void CheckHub(Examination& exam) {
  // The system's service has a cache and a token of its own.
  if (!exam.settings || (exam.job && exam.service->system())) return;
  const size_t before = exam.findings.size();
  if (exam.job) {
    // Only the Hub's variables are in question, not the rest of the shell's.
    Variables shell = exam.machine.variables();
    std::erase_if(shell, [](const auto& variable) {
      return variable.first != "HOME" && !IsRecordable(variable.first, /*system=*/false);
    });
    const Settings settings = CheckSettings(exam.program, shell);
    for (const std::string& difference :
         HubDifferences(shell, settings, exam.job->AllVariables(), *exam.settings)) {
      exam.Fault("hub", difference, exam.Run("install") + " in the shell whose settings you want");
    }
  }
  const fs::path& cache = exam.settings->hub_cache;
  if (Resolved(CacheFolder(exam) / ".") != Resolved(cache / ".")) {
    exam.Fault("hub",
               fmt::format("the cache is set to {}, but the running daemon uses {}", cache.string(),
                           CacheFolder(exam).string()),
               exam.job ? exam.Run("restart") : "restart `anelmd` from this shell");
  }
  if (exam.findings.size() == before) exam.Ok("hub", "models are kept in " + cache.string());
}

void CheckPrivacy(Examination& exam) {
  if (!exam.job || exam.service->manager().name() != "launchd") return;
  const size_t before = exam.findings.size();
  const auto check = [&](std::string_view what, const fs::path& path, const std::string& then) {
    if (const std::optional<fs::path> folder = ProtectedFolderOf(exam.machine, path)) {
      exam.Fault("privacy",
                 fmt::format("{} ({}) is in {}, which macOS keeps from services", what,
                             path.string(), folder->string()),
                 fmt::format("move it elsewhere and {}, or give anelmd Full Disk Access in System "
                             "Settings > Privacy & Security",
                             then));
    }
  };
  check("the program", exam.job->program, exam.Run("install"));
  check("the state folder", StateFolder(exam), exam.Run("install"));
  check("the model cache", CacheFolder(exam), exam.Run("install"));
  if (exam.settings) check("the config file", exam.settings->config_file, exam.Run("install"));
  if (exam.daemon) {
    const anelm::Client client({.socket = exam.socket, .timeout = std::chrono::seconds(20)});
    for (const anelm::Alias& alias : client.ListAliases()) {
      check(fmt::format("the model of the alias '{}'", alias.name), alias.model,
            fmt::format("run `anelmctl alias {} FOLDER`", QuoteForShell(alias.name, '\0')));
    }
  }
  if (exam.findings.size() == before) exam.Ok("privacy", "nothing is in a protected folder");
}

void CheckState(Examination& exam) {
  const fs::path folder = StateFolder(exam);
  struct stat info = {};
  if (stat(folder.c_str(), &info) != 0) return;
  if ((info.st_mode & 077) == 0) {
    exam.Ok("state", folder.string() + " is private");
    return;
  }
  exam.Fault("state",
             fmt::format("{} holds conversations, but its mode {:04o} lets other users in",
                         folder.string(), info.st_mode & 07777),
             fmt::format("run `{}chmod 700 {}`", exam.job && exam.service->system() ? "sudo " : "",
                         QuoteForShell(folder.native(), '\0')));
}

void CheckDisk(Examination& exam) {
  const int least = exam.arguments.service.min_free_gib;
  std::set<dev_t> seen;
  for (const fs::path& folder : {CacheFolder(exam), StateFolder(exam)}) {
    fs::path nearest = folder;
    struct stat info = {};
    while (stat(nearest.c_str(), &info) != 0 && nearest.has_relative_path()) {
      nearest = nearest.parent_path();
    }
    std::error_code error;
    const auto free = static_cast<int64_t>(fs::space(nearest, error).available);
    if (error || !seen.insert(info.st_dev).second) continue;
    const std::string message =
        fmt::format("{} is free for {}", FormatBytes(free), folder.string());
    if (free >= int64_t{least} << 30) {
      exam.Ok("disk", message);
    } else {
      exam.Fault("disk", fmt::format("only {}, which is under {} GiB", message, least),
                 "make room: `anelmctl models` lists the models, and `anelmctl rm` removes one");
    }
  }
}

}  // namespace anelmctl::service
