#include "daemon/backend/ane/device/e5rt_device.h"

#include "daemon/platform/neural_engine.h"
#include "tests/backend/ane/device/fixture.h"

namespace anelmd::ane {
namespace {

using test::FailsWith;
using test::Must;

absl::StatusOr<std::unique_ptr<Device>> OpenHere(const std::filesystem::path& library) {
  return OpenE5rtDevice(library);
}

INSTANTIATE_TEST_SUITE_P(InProcess, DeviceContract, ::testing::Values(OpenHere));

using E5rtDeviceTest = DeviceFixture;

TEST_F(E5rtDeviceTest, AnExceptionFromTheRuntimeBecomesAStatus) {
  Use(OpenHere(ANELM_SIMULATOR));
  const ProgramSpec spec = Scaler("a", 2);
  for (const char* fault : {"throw at=load", "throw"}) {
    Arm(fault);
    const absl::StatusOr<LoadedProgram> program = Load(spec);
    const absl::Status status = program.ok() ? Scale(*program, {1}).status() : program.status();
    EXPECT_TRUE(FailsWith(status, Reason::kBackendFailed, "threw", "E5RTError")) << fault;
    EXPECT_EQ(FaultOf(status), Fault::kThrew);
  }
}

TEST(FindE5rtLibraryTest, TheVariableOverridesTheSystemsLibrary) {
  const Environment chosen(Environment::Variables{{"ANELM_E5RT_LIBRARY", "/lib/sim.so"}});
  EXPECT_EQ(Must(FindE5rtLibrary(chosen)), "/lib/sim.so");
  if (SystemE5rtLibrary()) {
    EXPECT_EQ(Must(FindE5rtLibrary(Environment())).filename(), "Espresso");
  } else {
    EXPECT_TRUE(FailsWith(FindE5rtLibrary(Environment()), Reason::kBackendFailed,
                          "no Neural Engine", "--backend cpu"));
  }
}

}  // namespace
}  // namespace anelmd::ane
