#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/base/cancel.h"
#include "daemon/base/status.h"

// The Neural Engine as a runner of programs over buffers. Every element is an fp16 value held as
// its bit pattern, and every offset, length and stride counts elements.
namespace anelmd::ane {

inline constexpr int kProgramBudget = 15;

// A device never gives the same id twice, and never gives 0.
enum class ProgramId : uint64_t {};
enum class BufferId : uint64_t {};

struct DeviceInfo {
  std::string chip;      // the brand string, such as "Apple M1 Pro"
  std::string os_build;  // such as "24G90"
  bool simulated = false;
  int program_budget = kProgramBudget;
  int programs_loaded = 0;
};

// An input or output of a program's function `main`.
struct PortBinding {
  enum class Direction : uint8_t { kInput, kOutput };

  std::string name;  // as in the MIL text
  Direction direction = Direction::kInput;
  std::vector<int64_t> shape;  // rank 1 to 5; the buffer is dense and row-major

  // Ports that give one name share one buffer, and must have equal shapes. Within a program this
  // aliases an input to an output. Names are device-wide, so give each model its own prefix.
  std::string buffer;
};

struct ProgramSpec {
  // Holds model.mil and its weights. The device keeps the compiled form in a subfolder named
  // "compiled", and reuses it while the other files are untouched.
  std::filesystem::path folder;
  std::vector<PortBinding> ports;  // all of them
};

struct LoadedProgram {
  ProgramId id = {};
  std::map<std::string, BufferId, std::less<>> buffers;  // by PortBinding::buffer
  uint64_t generation = 0;  // the program is lost once Device::generation() differs
  bool reused = false;      // no compile was needed
};

// A block of `planes` x `rows` runs, each of `length` adjacent elements.
struct Extent {
  int64_t length = 0;
  int64_t rows = 1;
  int64_t planes = 1;
};

// Where a block lies: a run starts at offset + plane * plane_stride + row * row_stride. None of
// these is negative.
struct Placement {
  int64_t offset = 0;
  int64_t row_stride = 0;
  int64_t plane_stride = 0;
};

struct Fill {
  BufferId buffer = {};
  Extent extent;
  Placement in_buffer;
};

// For example, n staged rows [n, heads, dim] go to slots s and up of a cache [heads, slots, dim] by
// extent {dim, heads, n}, in_buffer {s * dim, slots * dim, dim}, in_staging {0, dim, heads * dim}.
struct Copy {
  BufferId buffer = {};
  Extent extent;
  Placement in_buffer;
  Placement in_staging;
};

// One round trip. The lists are carried out in this order, each from first to last, and any may be
// empty. A block may hold no more elements than its buffer.
struct Dispatch {
  std::vector<Fill> zeros;
  std::vector<Copy> writes;  // staging to buffer
  std::vector<ProgramId> programs;
  std::vector<Copy> reads;  // buffer to staging
};

// Memory that the caller fills before a dispatch and reads after it. It starts zeroed, takes up
// room only where it is touched, and survives the loss of programs. It must not outlive its device.
class Staging {
 public:
  virtual ~Staging() = default;

  [[nodiscard]] virtual std::span<uint16_t> data() const = 0;
};

// What a caller may want to tell apart among a device's failures.
enum class Fault : uint8_t {
  kOther,
  kLost,           // every program and buffer of that generation is gone; Load() them again
  kNoSlot,         // too many programs are loaded; Unload() one. The reason is LIMIT_EXCEEDED
  kCompileFailed,  // the system's compiler refused this program
  kThrew,          // the runtime threw in this process. A worker's device reports kLost instead
};

// BACKEND_FAILED, except as noted above.
absl::Status DeviceError(Fault fault, std::string_view message);

// kOther for success, and for a status that DeviceError() did not make, even by WithContext().
Fault FaultOf(const absl::Status& status);

// Told, on the loading thread, how long a load will wait because a compile or a worker failed.
using PauseCallback = std::function<void(std::chrono::milliseconds)>;

// Thread-safe. No call may be in progress when it is destroyed, which unloads every program.
class Device {
 public:
  virtual ~Device() = default;

  // Neither of these waits for a load or a dispatch.
  [[nodiscard]] virtual DeviceInfo info() const = 0;

  // Starts at 1, and grows each time that all programs are lost, which may happen between calls.
  [[nodiscard]] virtual uint64_t generation() const = 0;

  // Compiles a program and binds its ports. A buffer that no loaded program names is made and
  // zeroed; one that exists keeps its contents. A failure other than kLost changes nothing.
  //
  // Blocks, perhaps for minutes, and loads take turns; dispatches go on meanwhile. A cancelled load
  // leaves nothing loaded. Programs that are meant to share buffers do so only if their
  // generations are equal.
  virtual absl::StatusOr<LoadedProgram> Load(const ProgramSpec& spec,
                                             const Cancellation& cancellation,
                                             const PauseCallback& on_pause = {}) = 0;

  // Returns at once. The slot, and any buffer that no other program names, is free for the next
  // Load(). A lost or unknown id is ignored. A dispatch that races with it finishes or is refused.
  virtual void Unload(ProgramId program) = 0;

  // OUT_OF_MEMORY if the system refuses.
  virtual absl::StatusOr<std::unique_ptr<Staging>> NewStaging(int64_t elements) = 0;

  // Blocks until the reads are in `staging`, which must come from this device. Dispatches take
  // turns, and never wait for a load.
  //
  // INTERNAL, with nothing done, if an id is not loaded or a block is out of bounds; kLost if an id
  // is of an earlier generation, or the programs are lost meanwhile. After any other failure the
  // programs stay loaded, but what the dispatch would have written is unspecified.
  virtual absl::Status Run(const Dispatch& dispatch, Staging& staging) = 0;
};

}  // namespace anelmd::ane
