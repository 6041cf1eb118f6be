#include "tests/backend/ane/device/fixture.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "daemon/base/half.h"

namespace anelmd::ane {
namespace {

constexpr auto kInput = PortBinding::Direction::kInput;
constexpr auto kOutput = PortBinding::Direction::kOutput;

std::string Mil(const std::string& function) {
  return R"(program(1.3)
[buildInfo = dict<string, string>({{"coremlc-component-MIL", "3520.4.1"}, {"coremlc-version", "3520.5.1"}})]
{
)" + function +
         "\n}\n";
}

}  // namespace

DeviceFixture::DeviceFixture() {
  SetSimulator("LOG", dir_.Write("log", ""));
  SetSimulator("FAULTS", dir_.Write("faults", ""));
}

DeviceFixture::~DeviceFixture() {
  for (const std::string& name : variables_) unsetenv(name.c_str());
}

void DeviceFixture::TearDown() {
  staging_.reset();
  device_.reset();
  // Leaks are reported when a process exits, so it is a worker's run of a test that shows them.
  for (const char* kind : {"violation", "leak", "non_finite"}) {
    EXPECT_THAT(Logged(kind), ::testing::IsEmpty());
  }
}

void DeviceFixture::Use(absl::StatusOr<std::unique_ptr<Device>> device) {
  staging_.reset();
  device_ = test::Must(std::move(device));
  staging_ = test::Must(device_->NewStaging(64));
}

void DeviceFixture::SetSimulator(const std::string& name, const std::string& value) {
  setenv(variables_.emplace_back("ANELM_SIM_" + name).c_str(), value.c_str(), 1);
}

void DeviceFixture::Arm(std::string_view fault) const { dir_.Write("faults", fault); }

std::vector<std::string> DeviceFixture::Logged(const std::string& kind) const {
  std::vector<std::string> lines;
  std::ifstream log(dir_.path() / "log");
  for (std::string line; std::getline(log, line);) {
    if (line.starts_with(R"({"kind":")" + kind + '"')) lines.push_back(line);
  }
  return lines;
}

bool DeviceFixture::Eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

bool DeviceFixture::FaultBegins() const {
  return Eventually([this] { return !Logged("fault").empty(); });
}

ProgramSpec DeviceFixture::Scaler(const std::string& name, int factor,
                                  const std::vector<int64_t>& shape) const {
  const std::string function = fmt::format(R"(func main<ios18>(tensor<fp16, {0}> x) {{
    tensor<fp16, {0}> y = mul(x = x, y = fp16({1}.0))[name = string("y")];
}} -> (y);)",
                                           shape, factor);
  return {dir_.Write(name + "/model.mil", Mil(function)).parent_path(),
          {{"x", kInput, shape, name + ".x"}, {"y", kOutput, shape, name + ".y"}}};
}

ProgramSpec DeviceFixture::Accumulator() const {
  const std::string function = R"(func main<ios18>(tensor<fp16, [2, 4]> old,
                 tensor<fp16, [2, 4]> keep, tensor<fp16, [2, 4]> x) {
    tensor<fp16, [2, 4]> kept = mul(x = old, y = keep)[name = string("kept")];
    tensor<fp16, [2, 4]> sum = add(x = kept, y = x)[name = string("sum")];
} -> (sum);)";
  return {dir_.Write("accumulator/model.mil", Mil(function)).parent_path(),
          {{"old", kInput, {2, 4}, "sum"},
           {"keep", kInput, {2, 4}, "keep"},
           {"x", kInput, {2, 4}, "x"},
           {"sum", kOutput, {2, 4}, "sum"}}};
}

absl::StatusOr<LoadedProgram> DeviceFixture::Load(const ProgramSpec& spec) {
  return device_->Load(spec, Cancellation());
}

absl::StatusOr<Values> DeviceFixture::Scale(const LoadedProgram& scaler, const Values& x) {
  Stage(x);
  const Extent all = {std::ssize(x)};
  RETURN_IF_ERROR(device_->Run({.writes = {{scaler.buffers.begin()->second, all}},
                                .programs = {scaler.id},
                                .reads = {{scaler.buffers.rbegin()->second, all}}},
                               *staging_));
  return Staged(all.length);
}

absl::Status DeviceFixture::Write(BufferId buffer, const Values& values) {
  Stage(values);
  return device_->Run({.writes = {{buffer, {std::ssize(values)}}}}, *staging_);
}

absl::StatusOr<Values> DeviceFixture::Read(BufferId buffer, int64_t count) {
  Stage(Values(count, -1));
  RETURN_IF_ERROR(device_->Run({.reads = {{buffer, {count}}}}, *staging_));
  return Staged(count);
}

void DeviceFixture::Stage(const Values& values) {
  std::ranges::transform(values, staging_->data().begin(), FloatToHalf);
}

Values DeviceFixture::Staged(int64_t count) const {
  Values values(count);
  std::ranges::transform(staging_->data().first(count), values.begin(), HalfToFloat);
  return values;
}

}  // namespace anelmd::ane
