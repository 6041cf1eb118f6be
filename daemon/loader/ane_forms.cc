#include "daemon/loader/ane_forms.h"

#include <map>

#include "daemon/backend/ane/device/device.h"

namespace anelmd {
namespace {

// A form that holds fewer tokens must save this much of a step's time.
constexpr double kClearSaving = 0.25;

bool Beats(const FormTrial& one, const FormTrial& other) {
  if (one.context == other.context) return one.step_seconds < other.step_seconds;
  if (one.context > other.context) return !Beats(other, one);
  return one.step_seconds <= (1 - kClearSaving) * other.step_seconds;
}

}  // namespace

bool LacksProgramSlots(const absl::Status& failure) {
  return ane::FaultOf(failure) == ane::Fault::kNoSlot;
}

bool MayLieInFiles(const absl::Status& failure) { return !LacksProgramSlots(failure); }

bool WorthSteppingDown(const absl::Status& failure) {
  const Reason reason = ReasonOf(failure);
  return reason != Reason::kCancelled && reason != Reason::kModelCorrupt;
}

absl::StatusOr<ChosenForm> ChooseForm(
    FormPlan plan, const std::function<absl::StatusOr<FormTrial>(ane::Form)>& attempt) {
  std::map<ane::Form, absl::StatusOr<FormTrial>> trials;
  const auto run = [&](ane::Form form) {
    for (auto& [other, trial] : trials) {
      if (trial.ok() && !plan.room_for_both) trial->backend = nullptr;
    }
    const absl::Status& status = (trials[form] = attempt(form)).status();
    return WorthSteppingDown(status) ? absl::OkStatus() : status;
  };

  std::vector<ane::Form>& forms = plan.forms;
  bool raced = false;
  if (plan.race && forms.size() == 2) {
    // The likely winner goes last, so that it is still loaded.
    RETURN_IF_ERROR(run(forms[1]));
    RETURN_IF_ERROR(run(forms[0]));
    raced = trials[forms[0]].ok() && trials[forms[1]].ok();
    if (raced && Beats(*trials[forms[1]], *trials[forms[0]])) {
      std::swap(forms[0], forms[1]);
    }
  }
  std::string failures;
  for (const ane::Form form : forms) {
    if (!trials.contains(form) || (trials[form].ok() && trials[form]->backend == nullptr)) {
      RETURN_IF_ERROR(run(form));
    }
    const absl::StatusOr<FormTrial>& trial = trials[form];
    if (trial.ok()) return ChosenForm{form, trial->backend, raced && failures.empty(), failures};
    failures += fmt::format("{}{} form: {}", failures.empty() ? "" : "; ", ane::FormName(form),
                            MessageOf(trial.status()));
  }
  const absl::Status& last = trials[forms.back()].status();
  if (LacksProgramSlots(last)) return ane::DeviceError(ane::Fault::kNoSlot, failures);
  return MakeError(ReasonOf(last), failures);
}

}  // namespace anelmd
