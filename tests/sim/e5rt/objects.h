// What the handles refer to (rules 4 to 8, 12 and 25). All of it runs within Call().
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tests/sim/e5rt/compiler.h"
#include "tests/sim/e5rt/handles.h"

namespace sim {

inline constexpr uint64_t kNeuralEngineOnly = 0x4;

struct CompilerConfig : Object {
  static constexpr const char* kKind = "compiler config";
  std::string cache;
};

struct Compiler : Object {
  static constexpr const char* kKind = "compiler";
  std::string cache;
};

struct CompilerOptions : Object {
  static constexpr const char* kKind = "compiler options";
  uint64_t mask = 0x7;
  bool force = false;
  bool has_segmenter = false;
};

struct Library : Object {
  static constexpr const char* kKind = "library";
  std::shared_ptr<Compiled> compiled;
};

struct Function : Object {
  static constexpr const char* kKind = "function";
  std::shared_ptr<Compiled> compiled;
};

struct OperationOptions : Object {
  static constexpr const char* kKind = "operation options";
  std::shared_ptr<Function> function;
  bool allocate_intermediates = false;
};

struct TensorDescription : Object {
  static constexpr const char* kKind = "tensor description";
  Shape shape;
};

// Page-aligned and poisoned. The rest of its last page is watched, and the next page is a guard.
struct Buffer : Object {
  static constexpr const char* kKind = "buffer";
  explicit Buffer(uint64_t size);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() override;
  void OnRelease() override;
  void CheckForOverrun();

  uint64_t bytes;
  uint64_t paged_bytes;
  unsigned char* data;
  int encoded_uses = 0;
  Shape encoded_shape;  // That of every port among those uses.
};

struct Operation : Object {
  static constexpr const char* kKind = "operation";
  // Loads the function onto the device.
  explicit Operation(std::shared_ptr<Compiled> function);
  void OnRelease() override;

  // Ports are numbered inputs first.
  [[nodiscard]] size_t input_count() const;
  [[nodiscard]] const Port& port(size_t index) const;
  [[nodiscard]] size_t FindPort(const std::string& name, bool input) const;
  void Bind(size_t index, std::shared_ptr<Buffer> buffer);
  void Prepare();

  enum class State { kReady, kEncoded, kNeedsPrepare };

  std::shared_ptr<Compiled> compiled;
  std::shared_ptr<Slot> slot;
  std::vector<std::shared_ptr<Buffer>> buffers;  // By port.
  State state = State::kReady;
  bool has_run = false;
};

struct IoPort : Object {
  static constexpr const char* kKind = "port";
  // Fails if the operation has been released.
  [[nodiscard]] Operation& Owner() const;
  std::shared_ptr<Operation> operation;
  size_t index = 0;
};

class Stream : public Object {
 public:
  static constexpr const char* kKind = "stream";
  void OnRelease() override { Reset(); }
  void RequireIdle() const;
  void Encode(const std::shared_ptr<Operation>& operation);
  void Execute();
  void Reset();

 private:
  std::vector<std::shared_ptr<Operation>> operations_;
  std::vector<std::shared_ptr<Slot>> slots_;  // Of all that it ever encoded.
  bool busy_ = false;
};

}  // namespace sim
