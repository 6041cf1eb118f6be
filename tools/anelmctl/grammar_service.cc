#include "tools/anelmctl/grammar.h"
#include "tools/anelmctl/key.h"
#include "tools/anelmctl/service/gateway.h"
#include "tools/anelmctl/values.h"
#include "tools/common/gateway_settings.h"

namespace anelmctl {
namespace {

// A command about your own service, or with --system the system's.
Syntax AddScoped(Syntax parent, const std::string& name, Command* command,
                 const std::string& summary, const std::string& examples) {
  Syntax added = parent.Add(name, command, summary, examples);
  added.Flag("--system", parent.arguments().service.system, "The service for all users, not yours");
  return added;
}

void AddLogOptions(Syntax logs) {
  ServiceOptions& options = logs.arguments().service;
  logs.Flag("-f,--follow", options.follow, "Go on printing as it grows");
  logs.Value("-n,--lines", "N", "Start with the last N lines (default 50)",
             [&](const std::string& text) { options.lines = ParseWhole<int32_t>(text, 0); });
}

void AddPrint(Syntax install) {
  install.Flag("--print", install.arguments().service.print, "Print the files, and change nothing");
}

void AddGateway(Syntax parent) {
  namespace gateway = service::gateway;
  Syntax group =
      parent.Add("gateway", nullptr, "Keep anelm-gateway running, for OpenAI's HTTP API",
                 "  anelmctl service gateway install\n  anelmctl service gateway status");
  Syntax install =
      group.Add("install", gateway::Install, "Install or update the gateway's job, and start it",
                R"(  anelmctl service gateway install
  anelmctl service gateway install --listen 8080 --allow-origin http://localhost:3000

Each install replaces all the settings of the last.)");
  const auto setting = [&](const char* flag, const char* type, const char* variable,
                           const std::string& help) {
    std::vector<std::string>& words = install.arguments().words;
    return install.Value(flag, type, help, [&words, variable](const std::string& text) {
      words.push_back(fmt::format("{}={}", variable, text));
    });
  };
  setting("--listen", "HOST:PORT", anelm_tools::kListenVariable,
          fmt::format("Where to listen (default {})", anelm_tools::ListenAddress().ToString()));
  setting("--api-key-file", "FILE", anelm_tools::kKeyFileVariable,
          "Another key file, which `anelmctl key` then uses too");
  setting("--allow-host", "NAME", anelm_tools::kHostsVariable,
          "Another name that clients may reach it by; may be repeated")
      .Repeated();
  setting("--allow-origin", "ORIGIN", anelm_tools::kOriginsVariable,
          "A web page that may call it; may be repeated")
      .Repeated();
  AddPrint(install);

  const auto verb = [&](const std::string& name, Command* command, const std::string& summary) {
    return group.Add(name, command, summary, "  anelmctl service gateway " + name);
  };
  verb("uninstall", gateway::Uninstall, "Remove its job, and keep the keys");
  verb("start", gateway::Start, "Start the gateway");
  verb("stop", gateway::Stop, "Let replies finish, and stop until the next start or login");
  verb("restart", gateway::Restart, "Let replies finish, and start a new gateway");
  verb("status", gateway::Status, "Give the gateway's state and base URL");
  AddLogOptions(verb("logs", gateway::Logs, "Print the gateway's log"));
}

Syntax WithKeyFile(Syntax command) {
  std::vector<std::string>& files = command.arguments().files;
  command.Value("--api-key-file", "FILE", "The key file (default: the gateway's)",
                [&](const std::string& path) { files = {path}; });
  return command;
}

void AddKeyCommands(Syntax root) {
  Arguments& arguments = root.arguments();
  Syntax group = WithKeyFile(root.Add("key", nullptr, "Manage the keys of the gateway's apps",
                                      "  anelmctl key add my-editor\n  anelmctl key list"));
  Syntax add = WithKeyFile(group.Add("add", AddKey, "Make a key for one app, and print it once",
                                     R"(  anelmctl key add my-editor --priority interactive
  export OPENAI_API_KEY=$(anelmctl key add scripts --model Qwen/Qwen3-0.6B))"));
  add.Text("NAME", "", arguments.new_name, "The app's name, as `ps` and `top` will show it")
      .Required();
  add.Text("--model", "MODEL", arguments.model,
           std::string("For requests that name none; default: ") + kDefaultAlias);
  AddPriority(add, "normal");
  add.Flag("--drop-tools", arguments.generate.tool_use.drop_if_unsupported,
           "Have a model that takes no tools answer without them");
  WithKeyFile(group.Add("list", ListKeys, "List the keys", "  anelmctl key list"));
  WithKeyFile(group.Add("revoke", RevokeKeys, "Refuse these keys from the next request on",
                        "  anelmctl key revoke my-editor"))
      .Words("KEY", "Names from `anelmctl key list`")
      .Required();
}

}  // namespace

void AddServiceCommands(Syntax root) {
  ServiceOptions& options = root.arguments().service;
  const Syntax group = AddScoped(root, "service", nullptr, "Have launchd or systemd run the daemon",
                                 "  anelmctl service install\n  anelmctl service logs -f");
  AddPrint(AddScoped(group, "install", service::Install,
                     "Install or update the service, and start it",
                     R"(  anelmctl service install
  anelmctl service install --print
  sudo anelmctl service install --system)"));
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
  AddLogOptions(AddScoped(group, "logs", service::Logs, "Print the daemon's log",
                          "  anelmctl service logs -n 200\n  anelmctl service logs -f"));
  AddGateway(group);
  AddKeyCommands(root);

  AddScoped(root, "doctor", service::Doctor, "Look for faults, and name their remedies",
            "  anelmctl doctor\n  sudo anelmctl doctor --system --json")
      .Value("--min-free", "GIB", "Less free disk is a fault (default 2)",
             [&](const std::string& text) { options.min_free_gib = ParseWhole<int32_t>(text, 0); });
}

}  // namespace anelmctl
