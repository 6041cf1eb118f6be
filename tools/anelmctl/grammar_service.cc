#include "tools/anelmctl/grammar.h"
#include "tools/anelmctl/values.h"

namespace anelmctl {
namespace {

// A command about your own service, or with --system the system's.
Syntax AddScoped(Syntax parent, const std::string& name, Command* command,
                 const std::string& summary, const std::string& examples) {
  Syntax added = parent.Add(name, command, summary, examples);
  added.Flag("--system", parent.arguments().service.system, "The service for all users, not yours");
  return added;
}

}  // namespace

void AddServiceCommands(Syntax root) {
  ServiceOptions& options = root.arguments().service;
  const Syntax group = AddScoped(root, "service", nullptr, "Have launchd or systemd run the daemon",
                                 "  anelmctl service install\n  anelmctl service logs -f");
  AddScoped(group, "install", service::Install, "Install or update the service, and start it",
            R"(  anelmctl service install
  anelmctl service install --print
  sudo anelmctl service install --system)")
      .Flag("--print", options.print, "Print the files, and change nothing");
  AddScoped(group, "uninstall", service::Uninstall, "Remove the service, and keep your data",
            "  anelmctl service uninstall");
  AddScoped(group, "start", service::Start, "Open the socket, and start the daemon",
            "  anelmctl service start");
  AddScoped(group, "stop", service::Stop, "Let replies finish, and close the socket",
            "  anelmctl service stop\n\nIt opens again at the next start, login or boot.");
  AddScoped(group, "restart", service::Restart, "Let replies finish, and start a new daemon",
            "  anelmctl service restart");
  AddScoped(group, "status", service::Status, "Give the service's state, without waking it",
            "  anelmctl service status\n  anelmctl service status --json | jq -r .state");
  Syntax logs = AddScoped(group, "logs", service::Logs, "Print the daemon's log",
                          "  anelmctl service logs -n 200\n  anelmctl service logs -f");
  logs.Flag("-f,--follow", options.follow, "Go on printing as it grows");
  logs.Value("-n,--lines", "N", "Start with the last N lines (default 50)",
             [&](const std::string& text) { options.lines = ParseWhole<int32_t>(text, 0); });

  AddScoped(root, "doctor", service::Doctor, "Look for faults, and name their remedies",
            "  anelmctl doctor\n  sudo anelmctl doctor --system --json")
      .Value("--min-free", "GIB", "Less free disk is a fault (default 2)",
             [&](const std::string& text) { options.min_free_gib = ParseWhole<int32_t>(text, 0); });
}

}  // namespace anelmctl
