// A stand-in for Core ML. docs/coreml-stand-in.md says what it holds a caller to.
#include "daemon/backend/coreml/seam.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <memory>
#include <mutex>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "tests/sim/control/environment.h"
#include "tests/sim/coreml/compiled_model.h"
#include "tests/sim/coreml/objects.h"
#include "tests/sim/coreml/package.h"

namespace sim::coreml {
namespace {

void LogMistake(const char* message) {
  LogLine("violation").Add("message", message).Write();
  std::fprintf(stderr, "Core ML stand-in: %s\n", message);
}

[[noreturn]] void Crash(const char* message) {
  LogMistake(message);
  std::abort();
}

// The handles of one type that are alive. Never destroyed, as a handle may be released at exit.
template <typename Handle>
class Live {
 public:
  static Handle* Add(std::unique_ptr<Handle> handle) {
    const std::scoped_lock lock(Get().mutex_);
    return *Get().handles_.insert(handle.release()).first;
  }

  static Handle& Check(Handle* handle) {
    const std::scoped_lock lock(Get().mutex_);
    if (!Get().handles_.contains(handle)) Crash("a handle is unknown, or was released");
    return *handle;
  }

  static void Release(Handle* handle, const char* kind) {
    if (Check(handle).busy) Crash("a handle was released during a call");
    LogLine(kind).Add("program", handle->label).Write();
    const std::scoped_lock lock(Get().mutex_);
    Get().handles_.erase(handle);
    delete handle;
  }

 private:
  static Live& Get() {
    static Live& live = *new Live;
    return live;
  }

  std::mutex mutex_;
  std::set<Handle*> handles_;
};

// Holds a model or a state for the length of one call.
class Turn {
 public:
  template <typename Handle>
  explicit Turn(Handle* handle) : busy_(Live<Handle>::Check(handle).busy) {
    Require(!busy_.exchange(true), "two calls overlap on one model or state");
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { busy_ = false; }

 private:
  std::atomic<bool>& busy_;
};

template <typename Body>
bool Guarded(AnelmMlError* error, Body body) {
  try {
    if (Switch("OLD_MACOS")) throw std::invalid_argument("this system has no usable Core ML");
    body();
    return true;
  } catch (const std::exception& failure) {
    if (dynamic_cast<const std::invalid_argument*>(&failure)) LogMistake(failure.what());
    std::snprintf(error->message, sizeof error->message, "%s", failure.what());
    return false;
  }
}

bool Available(AnelmMlError* error) {
  if (!Switch("OLD_MACOS")) return true;
  std::snprintf(error->message, sizeof error->message, "Core ML needs macOS 15 or later for this");
  return false;
}

bool Compile(const char* package, const char* compiled, AnelmMlError* error) {
  return Guarded(error, [&] {
    Require(!std::filesystem::exists(compiled), "the compiled model's path is taken");
    PassFaults("compile", package);
    CompilePackage(package, compiled);
    LogLine("compile").Add("program", package).Write();
  });
}

bool ListFunctions(const char* compiled, AnelmMlNameVisitor visit, void* context,
                   AnelmMlError* error) {
  return Guarded(error, [&] {
    const std::vector<Program> functions = ReadCompiledModel(compiled);
    for (auto function = functions.rbegin(); function != functions.rend(); ++function) {
      if (function->name != "main") visit(context, function->name.c_str());
    }
  });
}

bool Place(const char* compiled, const char* function, AnelmMlPlacement* placement,
           AnelmMlError* error) {
  return Guarded(error, [&] {
    const Program program = FindFunction(compiled, function);
    PassFaults("place", LabelOf(program));
    LogLine("place").Add("program", LabelOf(program)).Write();
    // A look-up alone stays on the CPU.
    const bool multiplies = std::ranges::any_of(program.ops, [](const Op& op) {
      return op.kind == "conv" || op.kind == "linear" || op.kind == "matmul";
    });
    const int64_t percent =
        multiplies ? std::min<int64_t>(NumberSetting("ENGINE_PERCENT", 100), 100) : 0;
    const int64_t count =
        std::ssize(program.ops) - std::ranges::count_if(program.ops, &Op::is_constant);
    *placement = {count, count * percent / 100, static_cast<double>(percent) / 100};
  });
}

bool Load(const char* compiled, const char* function, AnelmMlModel** model, AnelmMlError* error) {
  return Guarded(error, [&] {
    Program program = FindFunction(compiled, function);
    // A first load compiles for the engine, so the faults of that stage are due too.
    const bool misread = PassFaults("compile", LabelOf(program)).wrong_offset;
    PassFaults("load", LabelOf(program));
    *model = Live<AnelmMlModel>::Add(std::make_unique<AnelmMlModel>(std::move(program), misread));
    LogLine("load").Add("program", (*model)->label).Write();
  });
}

bool Describe(AnelmMlModel* model, AnelmMlFeatureVisitor visit, void* context,
              AnelmMlError* error) {
  return Guarded(error, [&] {
    const Turn turn(model);
    model->Describe(visit, context);
  });
}

bool MakeState(AnelmMlModel* model, AnelmMlState** state, AnelmMlError* error) {
  return Guarded(error, [&] {
    const Turn turn(model);
    PassFaults("state", model->label);
    auto made = std::make_unique<AnelmMlState>();
    model->InitializeState(*made);
    *state = Live<AnelmMlState>::Add(std::move(made));
    LogLine("make-state").Add("program", model->label).Write();
  });
}

bool AccessState(AnelmMlState* state, const char* name, AnelmMlArrayVisitor visit, void* context,
                 AnelmMlError* error) {
  return Guarded(error, [&] {
    const Turn turn(state);
    state->Access(name, visit, context);
  });
}

bool Predict(AnelmMlModel* model, AnelmMlState* state, const AnelmMlArray* inputs,
             size_t input_count, AnelmMlArrayVisitor visit, void* context, AnelmMlError* error) {
  return Guarded(error, [&] {
    const Turn model_turn(model);
    if (state == nullptr) return model->Predict(nullptr, {inputs, input_count}, visit, context);
    const Turn state_turn(state);
    try {
      model->Predict(state, {inputs, input_count}, visit, context);
    } catch (...) {
      state->Poison();
      throw;
    }
  });
}

constexpr AnelmMlSeam kSeam = {
    .version = kAnelmMlVersion,
    .stand_in = true,
    .available = Available,
    .compile = Compile,
    .list_functions = ListFunctions,
    .place = Place,
    .load = Load,
    .release_model = [](AnelmMlModel* model) { Live<AnelmMlModel>::Release(model, "release"); },
    .describe = Describe,
    .make_state = MakeState,
    .release_state =
        [](AnelmMlState* state) { Live<AnelmMlState>::Release(state, "release-state"); },
    .access_state = AccessState,
    .predict = Predict,
};

}  // namespace
}  // namespace sim::coreml

const AnelmMlSeam* anelm_ml_seam() { return &sim::coreml::kSeam; }
