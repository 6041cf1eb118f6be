#include "tools/gateway/settings.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "anelm/version.h"
#include "tools/common/errors.h"

namespace anelm_gateway {

using anelm_tools::BadInput;

Settings ReadSettings(std::span<const char* const> words) {
  Settings settings;
  std::string listen = settings.listen.ToString();
  std::string key_file;
  double heartbeat = 10;

  CLI::App app("Serves anelm's models through OpenAI's HTTP API.", "anelm-gateway");
  app.footer(R"(Example:
  anelmctl key add my-editor
  anelm-gateway

`anelmctl service gateway install` keeps it running.)");
  app.set_version_flag("--version", "", "Print the version and exit");
  app.add_option("--listen", listen, fmt::format("Where to listen (default {})", listen))
      ->type_name("HOST:PORT")
      ->envname(anelm_tools::kListenVariable);
  app.add_option("--api-key-file", key_file,
                 "The keys of `anelmctl key` (the default), or a file of just one key")
      ->type_name("FILE")
      ->envname(anelm_tools::kKeyFileVariable);
  app.add_option("--allow-host", settings.hosts,
                 "Another name that clients may reach it by, such as host.docker.internal")
      ->type_name("NAME")
      ->delimiter(',')
      ->envname(anelm_tools::kHostsVariable);
  app.add_option("--allow-origin", settings.origins,
                 "A web page that may call it, such as http://localhost:3000")
      ->type_name("ORIGIN")
      ->delimiter(',')
      ->envname(anelm_tools::kOriginsVariable);
  app.add_option("--socket", settings.socket,
                 "The daemon's socket (default: ANELM_SOCKET, yours, the system's)")
      ->type_name("PATH");
  app.add_option("--heartbeat", heartbeat, "The longest that a stream is silent (default 10)")
      ->type_name("SECONDS");
  app.add_flag("--verbose", settings.verbose, "Log each request's app, route and status");
  app.add_flag("--check", settings.check, "Only read the settings and the keys");

  try {
    app.parse(static_cast<int>(words.size()), words.data());
  } catch (const CLI::CallForHelp&) {
    return {.text = app.help()};
  } catch (const CLI::CallForVersion&) {
    return {.text = fmt::format("anelm-gateway {}\n", anelm::Version())};
  } catch (const CLI::ParseError& error) {
    throw BadInput(fmt::format("{}; see `anelm-gateway --help`", error.what()));
  }

  const bool in_range = heartbeat >= 0.01 && heartbeat <= 3600;
  if (!in_range) throw BadInput("--heartbeat needs a number of seconds from 0.01 to 3600");
  settings.heartbeat = std::chrono::milliseconds(static_cast<int64_t>(heartbeat * 1000));
  settings.listen = anelm_tools::ListenAddress::Parse(listen);
  settings.key_file_named = !key_file.empty();
  settings.key_file =
      key_file.empty() ? anelm_tools::DefaultKeyFile() : std::filesystem::path(key_file);
  return settings;
}

}  // namespace anelm_gateway
