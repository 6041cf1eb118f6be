#include <algorithm>
#include <utility>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/failure.h"
#include "tools/anelmctl/json.h"
#include "tools/anelmctl/render.h"
#include "tools/anelmctl/service/examination.h"

namespace anelmctl::service {
namespace {

using Outcome = Finding::Outcome;

constexpr std::pair<const char*, void (*)(Examination&)> kChecks[] = {
    {"definition", CheckDefinition},
    {"program", CheckProgram},
    {"config", CheckConfig},
    {"service", CheckService},
    {"daemon", CheckDaemon},
    {"versions", CheckVersions},
    {"hub", CheckHub},
    {"privacy", CheckPrivacy},
    {"state", CheckState},
    {"disk", CheckDisk},
    {"gateway", CheckGateway},
};

// The one that this user's apps reach: their own, else the system's.
std::unique_ptr<Service> ChooseService(const Machine& machine, bool system) {
  if (system || machine.UnderSudo()) return Service::Find(machine, /*system=*/true);
  std::unique_ptr<Service> own = Service::Find(machine, /*system=*/false);
  if (!own || own->Installed()) return own;
  std::unique_ptr<Service> shared = Service::Find(machine, /*system=*/true);
  return shared->Installed() ? std::move(shared) : std::move(own);
}

const char* NameOf(Outcome outcome) {
  constexpr const char* kNames[] = {"ok", "note", "fault"};
  return kNames[static_cast<int>(outcome)];
}

std::string AsJson(const std::vector<Finding>& findings, int64_t faults) {
  Json list = Json::Array();
  for (const Finding& finding : findings) {
    list.Append(Json::Object({{"check", finding.check},
                              {"outcome", NameOf(finding.outcome)},
                              {"message", finding.message},
                              {"remedy", finding.remedy.empty() ? Json() : Json(finding.remedy)}}));
  }
  return Json::Object({{"faults", faults}, {"findings", list}}).Dump();
}

std::string AsText(const std::vector<Finding>& findings, int64_t faults) {
  Rows rows;
  for (const Finding& finding : findings) {
    const char* outcome = finding.outcome == Outcome::kFault ? "FAULT" : NameOf(finding.outcome);
    rows.push_back({outcome, finding.check, finding.message});
    if (!finding.remedy.empty()) rows.push_back({"", "", "remedy: " + finding.remedy});
  }
  return Table(rows) + (faults == 0 ? "No faults" : Counted(faults, "fault")) + '.';
}

}  // namespace

int Doctor(const Arguments& arguments, const anelm::Client& /*client*/, Console& console) {
  const Machine machine;
  Examination exam = {machine, arguments, ChooseService(machine, arguments.service.system)};
  if (exam.service && exam.service->Installed()) exam.job = exam.service->manager().Read();
  for (const auto& [name, check] : kChecks) {
    try {
      check(exam);
    } catch (const anelm::Error& error) {
      exam.Fault(name, error.what(), "");  // its message has the remedy
    }
  }
  const int64_t faults = std::ranges::count(exam.findings, Outcome::kFault, &Finding::outcome);
  console.PrintLine(console.json() ? AsJson(exam.findings, faults) : AsText(exam.findings, faults));
  return faults == 0 ? 0 : kExitFailure;
}

}  // namespace anelmctl::service
