// Drives the simulator as a worker does: through dlopen and the C functions.
#pragma once

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/sim/e5rt/api.h"
#include "tests/sim/mil_text.h"
#include "tests/support/files.h"

#define E5RT(name) ::sim::test::Symbol<decltype(e5rt_##name)>("e5rt_" #name)

namespace sim::test {

template <typename Function>
Function* Symbol(const char* name) {
  static void* const library = dlopen(ANELM_LIBRARY_DIR "/libe5rt_sim.so", RTLD_NOW | RTLD_LOCAL);
  void* address = library ? dlsym(library, name) : nullptr;
  if (!address) throw std::runtime_error(dlerror());
  return reinterpret_cast<Function*>(address);
}

inline void Ok(int32_t status) {
  if (status != 0) throw std::runtime_error(E5RT(get_last_error_message)());
}

// out = x @ w^T + mask, where w swaps two columns and doubles one.
inline std::string SwapProgram() {
  return Mil({{"x", {2, 2}}, {"mask", {2, 2}}},
             Const("w", Blob(Tensor({2, 2}))) + Let("p", Tensor({2, 2}), Matmul("x", "w")) +
                 Let("out", Tensor({2, 2}), "add(x = p, y = mask)"));
}

struct Loaded {
  void* operation = nullptr;
  void* stream = nullptr;
  std::map<std::string, void*> ports;
  std::map<std::string, void*> buffers;
};

// Releases, last first, every handle that its methods made and the test has not released.
class E5rt : public ::testing::Test {
 protected:
  using Releaser = int32_t (*)(void**);

  E5rt() {
    Set("LOG", dir_.path() / "log");
    Set("FAULTS", dir_.path() / "faults");
    dir_.Write("weights.bin", WeightFile({0, 1, 2, 0}));
  }

  ~E5rt() override {
    while (!owned_.empty()) EXPECT_EQ(Release(owned_.back().first), 0);
    for (const std::string& name : settings_) unsetenv(name.c_str());
  }

  void Set(const std::string& name, const std::string& value) {
    setenv(settings_.emplace_back("ANELM_SIM_" + name).c_str(), value.c_str(), 1);
  }

  void Arm(const std::string& faults) { dir_.Write("faults", faults); }

  void* Own(void* handle, Releaser release) { return owned_.emplace_back(handle, release).first; }

  int32_t Release(void* handle) {
    const auto entry = std::find_if(owned_.begin(), owned_.end(),
                                    [&](const auto& each) { return each.first == handle; });
    const Releaser release = entry->second;
    owned_.erase(entry);
    return release(&handle);
  }

  int32_t TryCompile(const std::string& mil, void** library, bool force = true) const {
    const std::string path = dir_.Write("model.mil", mil);
    void* config = nullptr;
    void* compiler = nullptr;
    void* options = nullptr;
    Ok(E5RT(e5_compiler_config_options_create)(&config));
    Ok(E5RT(e5_compiler_config_options_set_cache_bundle_location)(config, dir_.path().c_str()));
    Ok(E5RT(e5_compiler_create_with_config)(&compiler, config));
    Ok(E5RT(e5_compiler_options_create)(&options));
    Ok(E5RT(e5_compiler_options_set_compute_device_types_mask)(options, 4));
    Ok(E5RT(e5_compiler_options_set_force_recompilation)(options, force));
    Ok(E5RT(e5_compiler_options_set_segmenter)(options, "graph"));
    const int32_t status = E5RT(e5_compiler_compile)(compiler, path.c_str(), options, library);
    Ok(E5RT(e5_compiler_options_release)(&options));
    Ok(E5RT(e5_compiler_release)(&compiler));
    Ok(E5RT(e5_compiler_config_options_release)(&config));
    return status;
  }

  void* Compile(const std::string& mil = SwapProgram(), bool force = true) {
    void* library = nullptr;
    Ok(TryCompile(mil, &library, force));
    return Own(library, E5RT(program_library_release));
  }

  int32_t TryLoad(void* library, void** operation = nullptr) {
    void* function = nullptr;
    void* options = nullptr;
    void* made = nullptr;
    Ok(E5RT(program_library_retain_program_function)(library, "main", &function));
    Own(function, E5RT(program_function_release));
    Ok(E5RT(precompiled_compute_op_create_options_create_with_program_function)(&options,
                                                                                function));
    Own(options, E5RT(precompiled_compute_op_create_options_release));
    Ok(E5RT(precompiled_compute_op_create_options_set_operation_name)(options, "main"));
    Ok(E5RT(precompiled_compute_op_create_options_set_allocate_intermediate_buffers)(options, 1));
    const int32_t status =
        E5RT(execution_stream_operation_create_precompiled_compute_operation_with_options)(&made,
                                                                                           options);
    if (status == 0) Own(made, E5RT(execution_stream_operation_release));
    if (operation) *operation = made;
    return status;
  }

  void* Allocate(uint64_t bytes) {
    void* buffer = nullptr;
    Ok(E5RT(buffer_object_alloc)(&buffer, bytes, 0));
    return Own(buffer, E5RT(buffer_object_release));
  }

  // Binds four zeros to each of the ports x, mask and out, and makes an empty stream.
  Loaded Load(void* library) {
    Loaded loaded;
    Ok(TryLoad(library, &loaded.operation));
    for (const std::string name : {"x", "mask", "out"}) {
      const auto retain = name == "out" ? E5RT(execution_stream_operation_retain_output_port)
                                        : E5RT(execution_stream_operation_retain_input_port);
      Ok(retain(loaded.operation, name.c_str(), &loaded.ports[name]));
      Own(loaded.ports[name], E5RT(io_port_release));
      loaded.buffers[name] = Allocate(8);
      Write(loaded.buffers[name], Floats(4));
      Ok(Bind(loaded, name, loaded.buffers[name]));
    }
    Ok(E5RT(execution_stream_create)(&loaded.stream));
    Own(loaded.stream, E5RT(execution_stream_release));
    return loaded;
  }

  // SwapProgram, encoded, with x = [[1, 2], [3, 4]].
  Loaded Ready(void* library = nullptr) {
    Loaded loaded = Load(library ? library : Compile());
    Write(loaded.buffers["x"], {1, 2, 3, 4});
    Ok(Encode(loaded));
    return loaded;
  }

  static int32_t Bind(const Loaded& loaded, const std::string& port, void* buffer) {
    return E5RT(io_port_bind_buffer_object)(loaded.ports.at(port), buffer);
  }
  static int32_t Encode(const Loaded& loaded) {
    return E5RT(execution_stream_encode_operation)(loaded.stream, loaded.operation);
  }
  static int32_t Execute(const Loaded& loaded) {
    return E5RT(execution_stream_execute_sync)(loaded.stream);
  }

  static Half* Data(void* buffer) {
    void* data = nullptr;
    Ok(E5RT(buffer_object_get_data_ptr)(buffer, &data));
    return static_cast<Half*>(data);
  }

  static void Write(void* buffer, const Floats& values) {
    std::transform(values.begin(), values.end(), Data(buffer), ToHalf);
  }

  static Floats Result(const Loaded& loaded) {
    Ok(Execute(loaded));
    Floats values(4);
    const Half* data = Data(loaded.buffers.at("out"));
    std::transform(data, data + 4, values.begin(), FromHalf);
    return values;
  }

  // One field from each of the log's lines of a kind.
  template <typename T = int>
  std::vector<T> Logged(const std::string& kind, const std::string& field) const {
    std::vector<T> values;
    if (!std::filesystem::exists(dir_.path() / "log")) return values;
    std::istringstream log(anelmd::test::Slurp(dir_.path() / "log"));
    for (std::string text; std::getline(log, text) && !log.eof();) {
      const auto line = nlohmann::json::parse(text);
      if (line.at("kind") == kind) values.push_back(line.at(field));
    }
    return values;
  }
  std::vector<int> Violations() const { return Logged("violation", "rule"); }

  anelmd::test::TempDir dir_;

 private:
  std::vector<std::pair<void*, Releaser>> owned_;
  std::vector<std::string> settings_;
};

}  // namespace sim::test
