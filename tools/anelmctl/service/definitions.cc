#include "tools/anelmctl/service/definitions.h"

#include <fmt/core.h>

#include <memory>
#include <optional>
#include <utility>

#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/json.h"
#include "tools/anelmctl/render.h"
#include "tools/anelmctl/service/privacy.h"

namespace anelmctl::service {

void RequirePlainText(std::string_view what, const std::string& value) {
  if (OneLine(value) == value) return;
  throw BadInput(
      fmt::format("{} has a control character or is not UTF-8, which a service's file cannot "
                  "hold; change it, and try again",
                  what));
}

Service ServiceToPrint(const Machine& machine, bool system, Program program) {
  std::unique_ptr<Manager> manager = FindManager(machine, system, program);
  return {machine, system, manager ? std::move(manager) : MakeSystemd(machine, system, program)};
}

void PrintFiles(const std::vector<File>& files, Console& console) {
  Json list = Json::Array();
  for (const File& file : files) {
    const std::string mode = fmt::format("{:04o}", file.mode);
    list.Append(Json::Object({{"path", file.path.string()},
                              {"mode", mode},
                              {"text", file.secret ? Json() : Json(file.text)}}));
    if (console.json()) continue;
    console.Print(fmt::format("==> {} ({}) <==\n{}\n", file.path.string(), mode,
                              file.secret ? "(secret)\n" : file.text));
  }
  if (console.json()) console.PrintLine(Json::Object({{"files", list}}).Dump());
}

void BackUp(const Service& service, Console& console) {
  if (service.MatchesTemplate()) return;
  for (const fs::path& path : service.layout().definitions) {
    const std::optional<std::string> text = ReadFile(path);
    if (!text) continue;
    const File copy = {path.string() + ".previous", *text, 0600};
    WriteFile(copy);
    console.Note(fmt::format("The old file is kept as {}.", copy.path.string()));
  }
}

void NoteIfProtected(const Service& service, const fs::path& path, Console& console) {
  if (service.manager().name() != "launchd") return;
  if (const std::optional<fs::path> folder = ProtectedFolderOf(service.machine(), path)) {
    console.Note(fmt::format("macOS keeps services out of {}; move {} elsewhere.", folder->string(),
                             path.string()));
  }
}

}  // namespace anelmctl::service
