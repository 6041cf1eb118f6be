#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/json.h"
#include "tools/anelmctl/service/service.h"

namespace anelmctl::service {
namespace {

// The file that the daemon logs to; empty if it logs to standard error.
fs::path LogFile(const Service& service) {
  try {
    return service.SettingsOf(service.manager().Read()).log_file;
  } catch (const anelm::Error&) {
    // A broken service is when the log is wanted most.
    return service.layout().log_folder.empty() ? fs::path() : service.layout().log_file();
  }
}

// Nothing if none of the files has anything to print.
std::optional<Process> Tail(const Service& service, const std::vector<fs::path>& files,
                            const ServiceOptions& options) {
  std::vector<std::string> words = {service.machine().Tool("tail"), "-n",
                                    std::to_string(options.lines)};
  if (options.follow) words.emplace_back("-F");  // by name, since the log rotates
  const size_t flags = words.size();
  for (const fs::path& file : files) {
    if (access(file.c_str(), R_OK) != 0 && errno == EACCES) {
      throw IoFailure(fmt::format("you may not read {}; use sudo", file.string()));
    }
    std::error_code error;
    const uintmax_t size = fs::file_size(file, error);
    if (!error && (size > 0 || options.follow)) words.push_back(file);
  }
  if (words.size() == flags) return std::nullopt;
  return Process{words};
}

// The commands that print the log, in order. Only the last may follow it.
std::vector<Process> Readers(const Service& service, const ServiceOptions& options) {
  const Manager& manager = service.manager();
  if (service.gateway()) {
    std::optional<Process> reader = manager.Journal(options.lines, options.follow);
    if (!reader) reader = Tail(service, {service.layout().gateway_log()}, options);
    return reader ? std::vector{*reader} : std::vector<Process>();
  }
  std::vector<fs::path> files = {LogFile(service)};
  std::vector<Process> readers;
  if (!service.layout().log_folder.empty()) {
    files.push_back(service.layout().error_log());
  } else if (!Exists(files.front())) {
    return {*manager.Journal(options.lines, options.follow)};
  } else if (!manager.State().failure.empty()) {
    // The cause is in the journal if it came before the daemon opened its file.
    readers.push_back(*manager.Journal(options.lines, /*follow=*/false));
  }
  if (const std::optional<Process> tail = Tail(service, files, options)) readers.push_back(*tail);
  return readers;
}

}  // namespace

void PrintLog(const Service& service, const ServiceOptions& options, Console& console) {
  const std::vector<Process> readers = Readers(service, options);
  if (readers.empty()) {
    service.RequireInstalled();
    console.Note(
        fmt::format("The {} has logged nothing yet.", service.gateway() ? "gateway" : "daemon"));
  }
  for (const Process& reader : readers) {
    const int status = Stream(reader, [&console](std::string_view line) {
      console.PrintLine(console.json() ? Json::Object({{"line", line}}).Dump() : std::string(line));
    });
    if (status == 0) continue;
    throw IoFailure(fmt::format("{} failed with status {}; see its message above{}",
                                reader.words[0], status,
                                geteuid() == 0 ? "" : ", or read the log as root"));
  }
}

int Logs(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  const Machine machine;
  PrintLog(*Service::Open(machine, arguments, Service::Access::kRead), arguments.service, console);
  return 0;
}

}  // namespace anelmctl::service
