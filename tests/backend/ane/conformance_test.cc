#include "tests/backend/conformance.h"

#include "tests/backend/ane/simulated.h"
#include "tests/support/status_matchers.h"

namespace anelmd::ane {
namespace {

using test::BackendConformance;

// The backends of one test share a simulator and a device, and have their whole ladders loaded,
// since the suite does not wait.
std::shared_ptr<Backend> Make(Chip chip, Form form, const test::TinyModel& model,
                              KvLedger& ledger) {
  struct Machine {
    explicit Machine(Chip chip) : simulated(chip) {}
    Simulated simulated;
    std::shared_ptr<Device> device = Simulated::InProcess();
  };
  static std::weak_ptr<Machine> current;
  const auto machine = current.expired() ? std::make_shared<Machine>(chip) : current.lock();
  current = machine;

  // Small enough to be quick, and for the suite's sequences to use every shape and to push each
  // other out of both arenas.
  auto backend = test::Must(machine->simulated.Create(machine->device, model, form, ledger,
                                                      {{8, 128}, {32, 128}, {16, 640}}));
  for (const Shape shape : backend->state().ladder) {
    EXPECT_TRUE(test::IsOk(backend->Load(shape, {}, Cancellation())));
  }
  return {backend.release(), [machine = machine](Backend* done) mutable {
            delete done;
            machine.reset();
          }};
}

test::BackendCase Case(Chip chip, Form form) {
  return {.name = fmt::format("{}_{}", FormName(form), ChipName(chip)),
          .make = [=](const test::TinyModel& model,
                      KvLedger& ledger) { return Make(chip, form, model, ledger); },
          // Each of about a hundred ops rounds to fp16, by up to 5e-4, and such errors add as a
          // random walk to about 3e-3. The conservative form adds the error of silu's table.
          .tolerance = form == Form::kLean ? 6e-3 : 1e-2,
          // The simulator adds in index order, masked terms are exactly zero, and a sequence's
          // slots rise with position.
          .repeat_tolerance = 0};
}

INSTANTIATE_TEST_SUITE_P(Ane, BackendConformance,
                         ::testing::Values(Case(Chip::kM1, Form::kLean),
                                           Case(Chip::kM4, Form::kLean),
                                           Case(Chip::kM1, Form::kConservative),
                                           Case(Chip::kM4, Form::kConservative)),
                         BackendConformance::Name);

}  // namespace
}  // namespace anelmd::ane
