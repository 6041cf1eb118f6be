#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "daemon/backend/ane/compiler/program.h"
#include "daemon/backend/backend.h"

namespace anelmd {

// A form that passed the self-check.
struct FormTrial {
  std::shared_ptr<Backend> backend;
  double step_seconds = 0;
  int context = 0;  // tokens
};

struct FormPlan {
  std::vector<ane::Form> forms;  // the likely faster first
  bool race = false;             // whether to try both, and keep the better
  bool room_for_both = false;    // whether one may stay loaded while the other is tried
};

struct ChosenForm {
  ane::Form form = ane::Form::kLean;
  std::shared_ptr<Backend> backend;
  bool won_race = false;  // the other passed too, and was no better
  std::string failures;   // of a form that would have come first
};

// Whether another form or device might succeed where one met `failure`.
bool WorthSteppingDown(const absl::Status& failure);

// Whether `failure` came only of other models holding the device's program slots.
bool LacksProgramSlots(const absl::Status& failure);

// Whether a model's compiled files may be the cause of `failure`.
bool MayLieInFiles(const absl::Status& failure);

// A race goes to the faster form, but one that holds fewer tokens must be clearly faster.
// Fails with the last form's reason, and every form's message, if none passes.
absl::StatusOr<ChosenForm> ChooseForm(
    FormPlan plan, const std::function<absl::StatusOr<FormTrial>(ane::Form)>& attempt);

}  // namespace anelmd
