#include "daemon/backend/coreml/runtime.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <string_view>
#include <utility>

namespace anelmd::coreml {
namespace {

std::string_view TextOf(const AnelmMlError& error) {
  return {error.message, strnlen(error.message, sizeof error.message)};
}

absl::Status Failed(std::string_view action, std::string_view subject, const AnelmMlError& error) {
  return Error(Reason::kBackendFailed, "Core ML could not {} {}: {}", action, subject,
               TextOf(error));
}

std::string Label(const std::filesystem::path& compiled, const std::string& function) {
  const std::string file = compiled.filename().string();
  return function.empty() ? file : fmt::format("'{}' of {}", function, file);
}

const char* OrNull(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

// Carries a visitor across the C interface, and its status or exception back.
template <typename Item>
class Visit {
 public:
  explicit Visit(absl::FunctionRef<absl::Status(const Item*)> visit) : visit_(visit) {}

  static void Call(void* context, const Item* item) {
    auto& self = *static_cast<Visit*>(context);
    if (!self.status_.ok() || self.thrown_) return;
    try {
      self.status_ = self.visit_(item);
    } catch (...) {
      self.thrown_ = std::current_exception();
    }
  }

  absl::Status Finish() {
    if (thrown_) std::rethrow_exception(thrown_);
    return status_;
  }

 private:
  absl::FunctionRef<absl::Status(const Item*)> visit_;
  absl::Status status_;
  std::exception_ptr thrown_;
};

auto Viewing(ArrayVisitor visit) {
  return [visit](const AnelmMlArray* array) -> absl::Status {
    ASSIGN_OR_RETURN(const ArrayView view, ArrayView::Of(*array));
    return visit(view);
  };
}

AnelmMlArray ArrayOf(const Input& input) {
  ANELM_CHECK(input.shape.size() <= kAnelmMlMaxRank);
  AnelmMlArray array{.name = input.name,
                     .type = static_cast<int32_t>(input.type),
                     .shape = {.rank = static_cast<int32_t>(input.shape.size())},
                     .data = const_cast<std::byte*>(input.data.data()),
                     .bytes = input.data.size()};
  int64_t elements = 1;
  for (int axis = array.shape.rank - 1; axis >= 0; --axis) {
    array.shape.sizes[axis] = input.shape[axis];
    array.strides[axis] = elements;
    elements *= input.shape[axis];
  }
  ANELM_CHECK(elements * SizeOf(input.type) == input.data.size());
  return array;
}

void AddFeature(const AnelmMlFeature& given, Signature& signature) {
  Feature feature{.name = given.name, .type = TypeOf(given.type), .optional = given.optional};
  for (const AnelmMlShape& shape : std::span(given.shapes, given.shape_count)) {
    feature.shapes.push_back(ShapeOf(shape));
  }
  std::vector<Feature>& list = given.role == kAnelmMlInput    ? signature.inputs
                               : given.role == kAnelmMlOutput ? signature.outputs
                                                              : signature.states;
  const auto place = std::ranges::upper_bound(list, feature.name, {}, &Feature::name);
  list.insert(place, std::move(feature));
}

absl::StatusOr<const AnelmMlSeam*> SeamIn(const std::string& library) {
  void* const handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    return Error(Reason::kBackendFailed,
                 "cannot open ANELM_COREML_LIBRARY: {}; correct or unset it", dlerror());
  }
  const auto get = reinterpret_cast<decltype(&anelm_ml_seam)>(dlsym(handle, "anelm_ml_seam"));
  const AnelmMlSeam* const seam = get != nullptr ? get() : nullptr;
  if (seam == nullptr || seam->version != kAnelmMlVersion) {
    return Error(Reason::kBackendFailed,
                 "ANELM_COREML_LIBRARY is {}, which is no stand-in for Core ML of this version of "
                 "anelm; correct or unset it",
                 library);
  }
  return seam;
}

}  // namespace

absl::Status State::Access(const std::string& name, ArrayVisitor visit) {
  const auto viewing = Viewing(visit);
  Visit<AnelmMlArray> arrays(viewing);
  AnelmMlError error{};
  if (!seam_->access_state(state_.get(), name.c_str(), arrays.Call, &arrays, &error)) {
    return Failed("open the state", name, error);
  }
  return arrays.Finish();
}

Function::Function(const AnelmMlSeam* seam, AnelmMlModel* model, std::string label)
    : seam_(seam), model_(model, seam->release_model), label_(std::move(label)) {}

absl::StatusOr<State> Function::MakeState() {
  AnelmMlState* state = nullptr;
  AnelmMlError error{};
  if (!seam_->make_state(model_.get(), &state, &error)) {
    return Failed("make a state for", label_, error);
  }
  return State(seam_, state);
}

absl::Status Function::Predict(State* state, std::span<const Input> inputs, ArrayVisitor visit) {
  std::vector<AnelmMlArray> given(inputs.size());
  std::ranges::transform(inputs, given.begin(), ArrayOf);
  const auto viewing = Viewing(visit);
  Visit<AnelmMlArray> outputs(viewing);
  AnelmMlError error{};
  if (!seam_->predict(model_.get(), state != nullptr ? state->state_.get() : nullptr, given.data(),
                      given.size(), outputs.Call, &outputs, &error)) {
    return Failed("run", label_, error);
  }
  return outputs.Finish();
}

absl::StatusOr<Runtime> Runtime::Open(const std::optional<std::string>& library) {
  const AnelmMlSeam* seam = anelm_ml_seam();
  if (library) {
    ASSIGN_OR_RETURN(seam, SeamIn(*library));
  }
  if (seam == nullptr) return Error(Reason::kBackendFailed, "this system has no Core ML");
  AnelmMlError error{};
  if (!seam->available(&error)) return MakeError(Reason::kBackendFailed, TextOf(error));
  return Runtime(seam);
}

absl::Status Runtime::Compile(const std::filesystem::path& package,
                              const std::filesystem::path& compiled) const {
  AnelmMlError error{};
  if (seam_->compile(package.c_str(), compiled.c_str(), &error)) return absl::OkStatus();
  return Failed("compile", Label(package, ""), error);
}

absl::StatusOr<std::vector<std::string>> Runtime::ListFunctions(
    const std::filesystem::path& compiled) const {
  std::vector<std::string> names;
  const auto add = [&](const char* name) {
    names.emplace_back(name);
    return absl::OkStatus();
  };
  Visit<char> visit(add);
  AnelmMlError error{};
  if (!seam_->list_functions(compiled.c_str(), visit.Call, &visit, &error)) {
    return Failed("read", Label(compiled, ""), error);
  }
  RETURN_IF_ERROR(visit.Finish());
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<AnelmMlPlacement> Runtime::Place(const std::filesystem::path& compiled,
                                                const std::string& function) const {
  AnelmMlPlacement placement{};
  AnelmMlError error{};
  if (seam_->place(compiled.c_str(), OrNull(function), &placement, &error)) return placement;
  return Failed("plan", Label(compiled, function), error);
}

absl::StatusOr<Function> Runtime::Load(const std::filesystem::path& compiled,
                                       const std::string& function) const {
  AnelmMlModel* model = nullptr;
  AnelmMlError error{};
  if (!seam_->load(compiled.c_str(), OrNull(function), &model, &error)) {
    return Failed("load", Label(compiled, function), error);
  }
  Function loaded(seam_, model, Label(compiled, function));
  const auto add = [&](const AnelmMlFeature* feature) {
    AddFeature(*feature, loaded.signature_);
    return absl::OkStatus();
  };
  Visit<AnelmMlFeature> visit(add);
  if (!seam_->describe(model, visit.Call, &visit, &error)) {
    return Failed("describe", loaded.label_, error);
  }
  RETURN_IF_ERROR(visit.Finish());
  return loaded;
}

}  // namespace anelmd::coreml
