#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tools/anelmctl/service/service.h"

// `doctor`: what it has learnt, and its checks.
namespace anelmctl::service {

struct Finding {
  enum class Outcome : uint8_t { kOk, kNote, kFault };

  std::string check;  // a stable name
  Outcome outcome;
  std::string message;
  std::string remedy;
};

// Each check reads what earlier ones have filled in.
struct Examination {
  const Machine& machine;
  const Arguments& arguments;
  std::unique_ptr<Service> service = {};  // null without a manager
  std::optional<Job> job = {};            // if the service is installed
  fs::path program = {};                  // the job's or our own, if it is fit to run
  std::optional<Settings> settings = {};  // what that program would run with
  fs::path socket = {};                   // where this shell's apps end up
  std::optional<anelm::DaemonStatus> daemon = {};
  std::vector<Finding> findings = {};

  void Ok(std::string check, std::string message) {
    findings.push_back({std::move(check), Finding::Outcome::kOk, std::move(message), ""});
  }
  void Note(std::string check, std::string message, std::string remedy) {
    findings.push_back(
        {std::move(check), Finding::Outcome::kNote, std::move(message), std::move(remedy)});
  }
  void Fault(std::string check, std::string message, std::string remedy) {
    findings.push_back(
        {std::move(check), Finding::Outcome::kFault, std::move(message), std::move(remedy)});
  }

  [[nodiscard]] std::string Run(std::string_view verb) const {
    return "run " + service->Command(verb);
  }
};

// In the order to run them.
void CheckDefinition(Examination& exam);
void CheckProgram(Examination& exam);
void CheckConfig(Examination& exam);
void CheckService(Examination& exam);
void CheckDaemon(Examination& exam);
void CheckVersions(Examination& exam);
void CheckHub(Examination& exam);
void CheckPrivacy(Examination& exam);
void CheckState(Examination& exam);
void CheckDisk(Examination& exam);
void CheckGateway(Examination& exam);

}  // namespace anelmctl::service
