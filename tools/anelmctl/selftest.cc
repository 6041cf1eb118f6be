#include <fmt/core.h>

#include "tools/anelmctl/commands.h"
#include "tools/anelmctl/json_output.h"
#include "tools/anelmctl/render.h"

namespace anelmctl {
namespace {

std::string Describe(const anelm::SelfTestReport& report) {
  std::string text;
  if (report.simulated) {
    text = "SIMULATOR: no Neural Engine took part, so this says nothing of Apple's hardware.\n\n";
  }
  text += Table({{"anelm", report.version},
                 {"chip", report.chip},
                 {"OS build", report.os_build},
                 {"result", report.passed ? "passed" : "FAILED"}});
  for (const anelm::Finding& finding : report.findings) {
    text += fmt::format("\n[{}] {}\n    {}\n", NameOf(finding.outcome), OneLine(finding.question),
                        OneLine(finding.answer));
  }
  return text;
}

}  // namespace

int SelfTest(const Arguments& arguments, const anelm::Client& client, Console& console) {
  const anelm::SelfTestReport report = client.SelfTest(arguments.model, console.WithProgress());
  console.Print(console.json() ? ToJson(report).Dump() + '\n' : Describe(report));
  return report.passed ? 0 : 1;
}

}  // namespace anelmctl
