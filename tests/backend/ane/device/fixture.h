#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "daemon/backend/ane/device/device.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd::ane {

using Values = std::vector<float>;

// A device on the simulator, whose log must hold no violation or leak when the test ends.
class DeviceFixture : public ::testing::Test {
 protected:
  DeviceFixture();
  ~DeviceFixture() override;
  void TearDown() override;

  void Use(absl::StatusOr<std::unique_ptr<Device>> device);

  // Sets ANELM_SIM_`name` for this test. A worker sees only what was set before it started.
  void SetSimulator(const std::string& name, const std::string& value);
  void Arm(std::string_view fault) const;

  // The simulator's log lines of one kind.
  [[nodiscard]] std::vector<std::string> Logged(const std::string& kind) const;

  // Waits for what another thread or process is about to do.
  static bool Eventually(const std::function<bool()>& condition);
  [[nodiscard]] bool FaultBegins() const;

  // y = x * factor, in the folder `name`, over the buffers "`name`.x" and "`name`.y".
  [[nodiscard]] ProgramSpec Scaler(const std::string& name, int factor,
                                   const std::vector<int64_t>& shape = {2, 4}) const;

  // sum = sum * keep + x, over the buffers "sum", "keep" and "x" of shape [2, 4].
  [[nodiscard]] ProgramSpec Accumulator() const;

  absl::StatusOr<LoadedProgram> Load(const ProgramSpec& spec);

  // Each of these is one dispatch. Scale() runs a Scaler() on `x`.
  absl::StatusOr<Values> Scale(const LoadedProgram& scaler, const Values& x);
  absl::Status Write(BufferId buffer, const Values& values);
  absl::StatusOr<Values> Read(BufferId buffer, int64_t count = 8);

  void Stage(const Values& values);
  [[nodiscard]] Values Staged(int64_t count) const;

  test::TempDir dir_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Staging> staging_;  // 64 elements

 private:
  std::vector<std::string> variables_;
};

using DeviceOpener = absl::StatusOr<std::unique_ptr<Device>> (*)(const std::filesystem::path&);

class DeviceContract : public DeviceFixture, public ::testing::WithParamInterface<DeviceOpener> {
 protected:
  void Open(const char* library = ANELM_SIMULATOR) { Use(GetParam()(library)); }
};

}  // namespace anelmd::ane
