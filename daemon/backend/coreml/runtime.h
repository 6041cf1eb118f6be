#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "daemon/backend/coreml/array_view.h"
#include "daemon/backend/coreml/seam.h"
#include "daemon/base/status.h"

// The seam in C++. Its rules on threads hold here too, and every failure is BACKEND_FAILED.
namespace anelmd::coreml {

struct Feature {
  std::string name;
  Type type = Type::kOther;
  bool optional = false;
  std::vector<Shape> shapes;  // each that it may have; none if the model does not say
};

// Each list is sorted by name, as text.
struct Signature {
  std::vector<Feature> inputs;
  std::vector<Feature> outputs;
  std::vector<Feature> states;
};

struct Input {
  const char* name;
  Type type;
  Shape shape;
  std::span<const std::byte> data;  // dense, and of just that shape
};

// Its first failure becomes that of the call.
using ArrayVisitor = absl::FunctionRef<absl::Status(const ArrayView&)>;

class State {
 public:
  // Shows one of the buffers, to be read or written.
  absl::Status Access(const std::string& name, ArrayVisitor visit);

 private:
  friend class Function;
  State(const AnelmMlSeam* seam, AnelmMlState* state)
      : seam_(seam), state_(state, seam->release_state) {}

  const AnelmMlSeam* seam_;
  std::unique_ptr<AnelmMlState, void (*)(AnelmMlState*)> state_;
};

// One function of a compiled model, loaded.
class Function {
 public:
  [[nodiscard]] const Signature& signature() const { return signature_; }

  // All zeros. It serves every function that declares the same states.
  absl::StatusOr<State> MakeState();

  // Visits each output, in no particular order. `state` is null for a function that has none.
  absl::Status Predict(State* state, std::span<const Input> inputs, ArrayVisitor visit);

 private:
  friend class Runtime;
  Function(const AnelmMlSeam* seam, AnelmMlModel* model, std::string label);

  const AnelmMlSeam* seam_;
  std::unique_ptr<AnelmMlModel, void (*)(AnelmMlModel*)> model_;
  std::string label_;
  Signature signature_;
};

// Core ML, or a stand-in for it. Cheap to copy, and need not outlive what it loads.
// An empty `function` is the model's default one.
class Runtime {
 public:
  // `library` is the value of ANELM_COREML_LIBRARY; without it this is the system's Core ML, and a
  // failure means that there is none, or none new enough. A library is never closed.
  static absl::StatusOr<Runtime> Open(const std::optional<std::string>& library);

  [[nodiscard]] bool stand_in() const { return seam_->stand_in; }

  // Makes `compiled`, which must not exist, from an .mlpackage. It may lack a metadata.json.
  [[nodiscard]] absl::Status Compile(const std::filesystem::path& package,
                                     const std::filesystem::path& compiled) const;

  // Sorted. A model of one function may list none.
  [[nodiscard]] absl::StatusOr<std::vector<std::string>> ListFunctions(
      const std::filesystem::path& compiled) const;

  [[nodiscard]] absl::StatusOr<AnelmMlPlacement> Place(const std::filesystem::path& compiled,
                                                       const std::string& function) const;

  [[nodiscard]] absl::StatusOr<Function> Load(const std::filesystem::path& compiled,
                                              const std::string& function) const;

 private:
  explicit Runtime(const AnelmMlSeam* seam) : seam_(seam) {}

  const AnelmMlSeam* seam_;
};

}  // namespace anelmd::coreml
