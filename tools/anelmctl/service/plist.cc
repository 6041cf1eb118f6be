#include <fmt/core.h>

#include "tools/anelmctl/service/job.h"
#include "tools/anelmctl/service/text.h"

namespace anelmctl::service {
namespace {

std::string Escape(std::string_view text) {
  return Replace(text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

std::string Unescape(std::string_view text) {
  return Replace(text,
                 {{"&amp;", "&"}, {"&lt;", "<"}, {"&gt;", ">"}, {"&quot;", "\""}, {"&apos;", "'"}});
}

// The content of the next element of that name, which `text` then moves past.
std::string_view Take(std::string_view& text, std::string_view element) {
  const std::string open = fmt::format("<{}>", element);
  const size_t start = text.find(open);
  const size_t end = text.find(fmt::format("</{}>", element), start);
  const std::string_view all = text;
  text.remove_prefix(end == std::string_view::npos ? text.size() : end);
  if (end == std::string_view::npos) return {};
  return all.substr(start + open.size(), end - start - open.size());
}

std::string_view Find(std::string_view text, std::string_view key, std::string_view element) {
  const size_t start = text.find(fmt::format("<key>{}</key>", key));
  if (start == std::string_view::npos) return {};
  text.remove_prefix(start);
  return Take(text, element);
}

}  // namespace

std::string FillPlist(std::string_view form, const Job& job, const fs::path& error_log) {
  std::string environment;
  for (const auto& [name, value] : job.AllVariables()) {
    environment +=
        fmt::format("    <key>{}</key>\n    <string>{}</string>\n", Escape(name), Escape(value));
  }
  return Replace(form, {{"@PROGRAM@", Escape(job.program.native())},
                        {"@ENVIRONMENT@\n", environment},
                        {"@SOCKET@", Escape(job.socket.native())},
                        {"@EXIT_TIMEOUT@", std::to_string(job.exit_timeout)},
                        {"@ERROR_LOG@", Escape(error_log.native())}});
}

Job ReadPlist(std::string_view text) {
  Job job;
  job.program = Unescape(Find(text, "ProgramArguments", "string"));
  job.socket = Unescape(Find(text, "SockPathName", "string"));
  job.exit_timeout = LeadingNumber(Find(text, "ExitTimeOut", "integer")).value_or(0);
  for (std::string_view rest = Find(text, "EnvironmentVariables", "dict"); !rest.empty();) {
    const std::string name = Unescape(Take(rest, "key"));
    if (!name.empty()) job.variables[name] = Unescape(Take(rest, "string"));
  }
  return job;
}

}  // namespace anelmctl::service
