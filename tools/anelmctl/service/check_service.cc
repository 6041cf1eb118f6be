// The checks of the service's files, its program, the daemon that answers and the gateway.

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "tools/anelmctl/service/examination.h"
#include "tools/anelmctl/service/recording.h"
#include "tools/anelmctl/users.h"

namespace anelmctl::service {
namespace {

void CheckOwner(Examination& exam, const fs::path& path, bool secret) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) return;
  const uid_t owner = exam.service->system() ? 0 : geteuid();
  if (info.st_uid != owner) {
    exam.Fault("permissions",
               fmt::format("{} belongs to {}, not {}", path.string(), UserName(info.st_uid),
                           UserName(owner)),
               exam.Run("install"));
  } else if ((info.st_mode & (secret ? 077 : 022)) != 0) {
    exam.Fault("permissions",
               fmt::format("{} has mode {:04o}, so others can {}", path.string(),
                           info.st_mode & 07777, secret ? "reach its secret" : "change it"),
               exam.Run("install"));
  }
}

bool Faulted(const Examination& exam, std::string_view check) {
  return std::ranges::any_of(exam.findings, [&](const Finding& finding) {
    return finding.check == check && finding.outcome == Finding::Outcome::kFault;
  });
}

// Whether the job names a log although the config file does, or neither does.
bool LogHasMoved(const Examination& exam) {
  if (exam.service->layout().log_folder.empty()) return false;
  Job job = *exam.job;
  const bool named_by_job = job.variables.erase(kLogVariable) > 0;
  return named_by_job != exam.service->SettingsOf(job).log_file.empty();
}

// The address that this shell's apps are told to use, and what tells them.
std::pair<std::string, std::string> ChosenSocket(const Examination& exam) {
  if (!exam.arguments.client.socket.empty()) return {exam.arguments.client.socket, "--socket"};
  return {ValueOf(exam.machine.variables(), "ANELM_SOCKET"), "ANELM_SOCKET"};
}

// The first socket that takes a connection, as an SDK finds it.
Answer FindDaemon(Examination& exam) {
  std::vector<fs::path> sockets = exam.machine.Sockets();
  if (const std::string chosen = ChosenSocket(exam).first; !chosen.empty()) sockets = {chosen};
  if (exam.job && exam.arguments.service.system) sockets = {exam.job->socket};
  Answer first;
  for (const fs::path& socket : sockets) {
    Answer answer;
    // A service may be slow to wake, or may die each time and leave the connection waiting.
    WaitUntil(std::chrono::seconds(20), [&] {
      answer = Ask(socket, std::chrono::seconds(2));
      return !answer.may_pass || (exam.job && !exam.service->manager().State().failure.empty());
    });
    if (answer.connected) {
      exam.socket = socket;
      return answer;
    }
    if (first.error.empty()) first.error = "no daemon answers at " + socket.string();
  }
  return first;
}

}  // namespace

void CheckDefinition(Examination& exam) {
  if (!exam.job) return;
  const Service& service = *exam.service;
  const Layout& layout = service.layout();
  const std::string path = layout.definitions.back();
  if (service.Format() > kJobFormat) {
    exam.Fault("definition", "a newer anelmctl wrote " + path, "use that one, or upgrade this one");
  } else if (!service.MatchesTemplate()) {
    exam.Fault("definition",
               fmt::format("the service's definition in {} is an older one, edited or incomplete",
                           layout.definitions.back().parent_path().string()),
               exam.Run("install") + ", which keeps a copy of it");
  } else if (exam.job->has_unread_secrets && !Exists(layout.secrets_file())) {
    exam.Fault("definition", layout.secrets_file().string() + " is missing", exam.Run("install"));
  } else {
    exam.Ok("definition", path + " is up to date");
  }

  const bool has_password = std::ranges::any_of(exam.job->variables, [](const auto& variable) {
    return HoldsPassword(variable.first, variable.second);
  });
  for (const fs::path& file : layout.definitions) CheckOwner(exam, file, has_password);
  for (const fs::path& file : {layout.token_file(), layout.secrets_file()}) {
    CheckOwner(exam, file, /*secret=*/true);
  }

  const std::vector<fs::path> sockets = exam.machine.Sockets();
  const auto [chosen, source] = ChosenSocket(exam);
  if (std::ranges::find(sockets, Resolved(exam.job->socket), Resolved) == sockets.end()) {
    exam.Fault("socket",
               fmt::format("the service listens on '{}', but apps look at {}",
                           exam.job->socket.string(), service.Socket().string()),
               exam.Run("install") + " in a login session");
  } else if (!chosen.empty() && SocketPathOf(chosen) != Resolved(exam.job->socket)) {
    exam.Fault("socket",
               fmt::format("{} is {}, but the service listens on {}", source, chosen,
                           exam.job->socket.string()),
               "leave out " + source);
  }
}

void CheckProgram(Examination& exam) {
  fs::path own;
  try {
    own = FindProgram("anelmd", exam.arguments.service.invoked_as, exam.machine.variables());
  } catch (const anelm::Error& error) {
    exam.Note("program", error.what(), "");
  }
  if (!exam.job) {
    exam.program = own;
    return;
  }
  const fs::path& program = exam.job->program;
  if (!IsProgram(program)) {
    exam.Fault("program", fmt::format("the service's program '{}' is missing", program.string()),
               exam.Run("install"));
    return;
  }
  // Do not run what another user may have put in the file.
  if (!Faulted(exam, "permissions")) exam.program = program;
  if (!own.empty() && Resolved(own) != Resolved(program)) {
    exam.Fault("program",
               fmt::format("the service runs {}, but this anelmctl came with {}", program.string(),
                           own.string()),
               exam.Run("install") + " with the anelmctl that you mean to use");
  } else {
    exam.Ok("program", program);
  }
}

void CheckConfig(Examination& exam) {
  if (exam.program.empty()) return;
  if (exam.job && exam.service->system() && geteuid() != 0) {
    exam.Note("config", "only root can check the system's settings",
              "run `sudo anelmctl doctor --system`");
    return;
  }
  try {
    exam.settings = exam.job ? exam.service->SettingsOf(*exam.job)
                             : CheckSettings(exam.program, exam.machine.variables());
  } catch (const anelm::Error& error) {
    exam.Fault("config", error.what(),
               "put that right, then " + (exam.job ? exam.Run("restart") : "start `anelmd`"));
    return;
  }
  const Settings& settings = *exam.settings;
  const bool confined =
      exam.job && exam.service->system() && exam.service->manager().name() == "systemd";
  if (exam.job && exam.job->exit_timeout <= settings.stop_grace) {
    exam.Fault(
        "config",
        fmt::format("stop_grace is {} s, but {} kills the daemon after {} s", settings.stop_grace,
                    exam.service->manager().name(), exam.job->exit_timeout),
        exam.Run("install"));
  } else if (confined && exam.job->writable != WritableFor(settings, exam.service->layout())) {
    exam.Fault("config", "the config file names other folders than systemd lets the daemon write",
               exam.Run("install"));
  } else if (exam.job && LogHasMoved(exam)) {
    exam.Fault("config", "log_file was set or unset after the service was installed",
               exam.Run("install"));
  } else {
    exam.Ok("config", settings.config_file.empty() ? "no config file; the defaults hold"
                                                   : settings.config_file.string() + " is valid");
  }
}

void CheckService(Examination& exam) {
  if (!exam.service) {
    exam.Note("service", std::string(kNoManager), "");
    return;
  }
  if (!exam.job) {
    exam.Note("service", "the service is not installed", exam.Run("install"));
    return;
  }
  const JobState state = exam.service->manager().State();
  if (!state.failure.empty()) {
    exam.Fault("service", fmt::format("the daemon failed ({})", state.failure),
               fmt::format("see {}, then {}", exam.service->Command("logs"), exam.Run("start")));
  } else if (!state.listening) {
    exam.Fault("service", "the service is stopped", exam.Run("start"));
  } else if (!Exists(exam.job->socket)) {
    exam.Fault("service", fmt::format("its socket '{}' is missing", exam.job->socket.string()),
               exam.Run("install"));
  } else {
    exam.Ok("service",
            fmt::format("{} holds {}", exam.service->manager().name(), exam.job->socket.string()));
  }
}

void CheckDaemon(Examination& exam) {
  const Answer answer = FindDaemon(exam);
  exam.daemon = answer.status;
  if (!answer.status) {
    if (!answer.connected && Faulted(exam, "service")) return;  // one cause, one remedy
    std::string remedy = "run `anelmd`";
    if (exam.service) remedy = exam.Run(exam.job ? "restart" : "install");
    if (const auto [chosen, source] = ChosenSocket(exam); !chosen.empty() && !answer.connected) {
      remedy = fmt::format("start `anelmd` there, or leave out {}", source);
    }
    exam.Fault("daemon", answer.error, remedy);
    return;
  }
  const anelm::DaemonStatus& daemon = *answer.status;
  const bool elsewhere =
      exam.job && SocketPathOf(exam.socket.native()) != Resolved(exam.job->socket);
  if (exam.job && daemon.activated_by.empty() && !Faulted(exam, "socket")) {
    exam.Fault("daemon",
               fmt::format("an anelmd that was started by hand serves {}, not the service's",
                           exam.socket.string()),
               fmt::format("run `kill {}`, then {}", daemon.pid, exam.service->Command("install")));
  } else {
    exam.Ok("daemon", fmt::format("pid {} answers at {}", daemon.pid, exam.socket.string()));
  }
  // What another daemon says tells nothing of the service.
  if (elsewhere) exam.daemon.reset();
}

void CheckVersions(Examination& exam) {
  const std::string own(anelm::Version());
  const std::optional<std::string> on_disk =
      exam.program.empty() ? std::nullopt : VersionOf(exam.program);
  const std::string restart = exam.job ? exam.Run("restart") : "restart `anelmd`";
  const std::optional<anelm::DaemonStatus>& daemon = exam.daemon;
  if (on_disk && *on_disk != own) {
    exam.Fault("versions",
               fmt::format("anelmctl is {}, but {} is {}", own, exam.program.string(), *on_disk),
               "install both from one release, then " + restart);
  } else if (daemon && daemon->version != own) {
    exam.Fault("versions",
               fmt::format("the running daemon is {}, but {} {}", daemon->version,
                           on_disk ? "anelmctl and the anelmd on disk are" : "anelmctl is", own),
               restart);
  } else if (daemon && exam.job && on_disk && !daemon->executable.empty() &&
             Resolved(daemon->executable) != Resolved(exam.program)) {
    exam.Fault("versions",
               fmt::format("the running daemon is {}, but the service's program is now {}",
                           daemon->executable, Resolved(exam.program).string()),
               restart);
  } else if (on_disk || daemon) {
    exam.Ok("versions", "all are " + own);
  }
}

void CheckGateway(Examination& exam) {
  if (exam.machine.UnderSudo()) return;
  const auto gateway = Service::Find(exam.machine, /*system=*/false, Program::kGateway);
  if (!gateway || !gateway->Installed()) return;
  gateway->RequireKnownFormat();
  gateway->RequireProgram(gateway->manager().Read());
  const JobState state = gateway->manager().State();
  const std::string found = "the gateway is " + Summarise(*gateway, state).Text();
  if (state.pid != 0) {
    exam.Ok("gateway", found);
  } else {
    exam.Fault("gateway", found, "");  // it names the next step
  }
}

}  // namespace anelmctl::service
