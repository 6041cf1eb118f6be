#include "tests/sim/e5rt/objects.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "tests/sim/control/environment.h"
#include "tests/sim/control/faults.h"

namespace sim {
namespace {

constexpr unsigned char kPoison = 0x7E;                  // Two of them are a NaN.
constexpr uint64_t kMaxBufferBytes = uint64_t{7} << 29;  // The M1's address window.

int64_t live_functions = 0;
bool device_started = false;

uint64_t PageSize() { return sysconf(_SC_PAGESIZE); }
int64_t BytesOf(const Port& port) { return ElementCount(port.shape) * 2; }

void CheckBindings(const Operation& operation) {
  const size_t inputs = operation.input_count();
  for (size_t i = 0; i < operation.buffers.size(); ++i) {
    const Buffer* buffer = operation.buffers[i].get();
    const Port& port = operation.port(i);
    Require(buffer && !buffer->released, kInvalidOperation, 5,
            "port '" + port.name + "' is unbound, or its buffer was released");
    Require(
        buffer->encoded_uses == 0 || buffer->encoded_shape == port.shape, kInvalidOperation, 12,
        "port '" + port.name + "' shares a buffer with another program's port of another shape");
    for (size_t j = 0; j < i; ++j) {
      if (operation.buffers[j].get() != buffer) continue;
      const std::string pair = "ports '" + operation.port(j).name + "' and '" + port.name + "'";
      Require(operation.port(j).shape == port.shape, kInvalidOperation, 12,
              pair + " share a buffer but differ in shape");
      Require(i < inputs || (j < inputs && operation.compiled->executable->MayAlias(j, i - inputs)),
              kInvalidOperation, 12,
              pair + " share a buffer, which needs new = add(mul(old, a), b) and no other reader");
    }
  }
}

// Moves each row of the port one place towards its end, and the last element to the front.
std::vector<Half> Shifted(const Half* data, const Shape& shape) {
  std::vector<Half> copy(data, data + ElementCount(shape));
  for (auto row = copy.begin(); row != copy.end(); row += shape.back()) {
    std::rotate(row, row + shape.back() - 1, row + shape.back());
  }
  return copy;
}

// Runs without the library's lock. What it reads cannot change while the operation is encoded.
void Dispatch(Operation& operation) {
  static std::mutex engine;
  static int64_t dispatches = 0;
  const std::lock_guard lock(engine);
  const std::string& program = operation.compiled->mil_path;
  const Faults faults = TakeFaults("execute", program, !std::exchange(operation.has_run, true));
  Require(!faults.error, kInvalidOperation, kNoRule, "ANE program execution failed");

  std::vector<const Half*> inputs;
  std::vector<Half*> outputs;
  std::vector<std::vector<Half>> corrupted;
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
  int64_t cache_bytes = 0;
  for (size_t i = 0; i < operation.buffers.size(); ++i) {
    const Port& port = operation.port(i);
    auto* data = reinterpret_cast<Half*>(operation.buffers[i]->data);
    if (i >= operation.input_count()) {
      outputs.push_back(data);
      output_bytes += BytesOf(port);
      if (std::count(inputs.begin(), inputs.end(), data) > 0) cache_bytes += BytesOf(port);
      continue;
    }
    if (faults.shifted_port && port.name.find(*faults.shifted_port) != std::string::npos) {
      data = corrupted.emplace_back(Shifted(data, port.shape)).data();
    }
    inputs.push_back(data);
    input_bytes += BytesOf(port);
  }
  Executable& executable = *operation.compiled->executable;
  for (const NonFinite& value : executable.Run(inputs, outputs, faults.overflow_row)) {
    LogLine("non_finite")
        .Add("rule", 22)
        .Add("program", program)
        .Add("variable", value.variable)
        .Add("op", value.op)
        .Add("count", value.count)
        .Write();
  }
  LogLine("dispatch")
      .Add("program", program)
      .Add("dispatches", ++dispatches)
      .Add("weight_bytes", executable.report().weight_bytes)
      .Add("cache_bytes", cache_bytes)
      .Add("input_bytes", input_bytes)
      .Add("output_bytes", output_bytes)
      .Write();
}

}  // namespace

struct Slot {
  Slot() { ++live_functions; }
  Slot(const Slot&) = delete;
  Slot& operator=(const Slot&) = delete;
  ~Slot() { --live_functions; }
};

Buffer::Buffer(uint64_t size)
    : bytes(size), paged_bytes((size + PageSize() - 1) / PageSize() * PageSize()) {
  Require(device_started || Switch("LENIENT"), kInvalidOperation, 3,
          "no buffer may be allocated before the process has created an operation");
  Require(size > 0, kInvalidArgument, 3, "a buffer cannot be empty");
  Require(size <= kMaxBufferBytes, kAllocationFailed, kNoRule, "the buffer is too large");
  void* pages = mmap(nullptr, paged_bytes + PageSize(), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANON, -1, 0);
  Require(pages != MAP_FAILED, kAllocationFailed, kNoRule, "out of memory");
  data = static_cast<unsigned char*>(pages);
  std::memset(data, kPoison, paged_bytes);
  mprotect(data + paged_bytes, PageSize(), PROT_NONE);
}

Buffer::~Buffer() {
  if (data) munmap(data, paged_bytes + PageSize());
}

void Buffer::CheckForOverrun() {
  if (std::all_of(data + bytes, data + paged_bytes, [](auto byte) { return byte == kPoison; }))
    return;
  LogViolation(4,
               "something wrote past the end of a buffer of " + std::to_string(bytes) + " bytes");
  std::memset(data + bytes, kPoison, paged_bytes - bytes);
}

void Buffer::OnRelease() {
  if (encoded_uses > 0) Fatal(6, "a buffer was released while bound to an encoded operation");
  CheckForOverrun();
  munmap(std::exchange(data, nullptr), paged_bytes + PageSize());
}

Operation::Operation(std::shared_ptr<Compiled> function) : compiled(std::move(function)) {
  const std::string failure = "GetANEFModel failed; recompile the model";
  device_started = true;
  Faults faults;
  Unlocked([&] { faults = TakeFaults("load", compiled->mil_path); });
  Require(!faults.error && !compiled->stale, kLoadFailed, kNoRule, failure);
  slot = compiled->slot.lock();
  if (!slot) {
    const int64_t cap = NumberSetting("MAX_FUNCTIONS", Switch("LENIENT") ? 128 : 15);
    Require(live_functions < cap, kLoadFailed, 8, failure);
    compiled->slot = slot = std::make_shared<Slot>();
  }
  buffers.resize(input_count() + compiled->executable->report().outputs.size());
  LogLine("load").Add("program", compiled->mil_path).Add("live_functions", live_functions).Write();
}

void Operation::OnRelease() {
  if (state == State::kEncoded)
    Fatal(6, "an operation was released while encoded in a live stream");
  slot.reset();
  buffers.clear();
}

size_t Operation::input_count() const { return compiled->executable->report().inputs.size(); }

const Port& Operation::port(size_t index) const {
  const Report& report = compiled->executable->report();
  return index < input_count() ? report.inputs[index] : report.outputs[index - input_count()];
}

size_t Operation::FindPort(const std::string& name, bool input) const {
  for (size_t i = 0; i < buffers.size(); ++i) {
    if ((i < input_count()) == input && port(i).name == name) return i;
  }
  throw Failure(kInvalidArgument, 3,
                (input ? "there is no input '" : "there is no output '") + name + "'");
}

void Operation::Bind(size_t index, std::shared_ptr<Buffer> buffer) {
  Require(state != State::kEncoded, kInvalidOperation, 5,
          "the operation is encoded; reset its stream first");
  const uint64_t needed = BytesOf(port(index));
  Require(buffer->bytes >= needed, kInvalidArgument, 5,
          "port '" + port(index).name + "' needs " + std::to_string(needed) + " bytes, not " +
              std::to_string(buffer->bytes));
  buffers[index] = std::move(buffer);
}

void Operation::Prepare() {
  if (state == State::kEncoded) Fatal(6, "an encoded operation was prepared without a reset");
  Require(state == State::kNeedsPrepare, kInvalidOperation, 5,
          "only an operation whose stream was reset can be prepared");
  state = State::kReady;
}

Operation& IoPort::Owner() const {
  Require(!operation->released, kInvalidArgument, 2, "the port's operation was released");
  return *operation;
}

void Stream::RequireIdle() const {
  Require(!busy_, kInvalidOperation, 7, "another call is running on this stream");
}

void Stream::Encode(const std::shared_ptr<Operation>& operation) {
  RequireIdle();
  Require(operation->state == Operation::State::kReady, kInvalidOperation, 5,
          "the operation has been encoded; reset its stream and prepare it first");
  CheckBindings(*operation);
  for (size_t i = 0; i < operation->buffers.size(); ++i) {
    ++operation->buffers[i]->encoded_uses;
    operation->buffers[i]->encoded_shape = operation->port(i).shape;
  }
  operation->state = Operation::State::kEncoded;
  operations_.push_back(operation);
  if (std::count(slots_.begin(), slots_.end(), operation->slot) == 0)
    slots_.push_back(operation->slot);
}

void Stream::Execute() {
  RequireIdle();
  Require(!operations_.empty(), kInvalidOperation, 5, "the stream is empty");
  busy_ = true;
  try {
    for (const auto& operation : operations_) {
      for (const auto& buffer : operation->buffers) buffer->CheckForOverrun();
      Unlocked([&] { Dispatch(*operation); });
    }
  } catch (...) {
    busy_ = false;
    throw;
  }
  busy_ = false;
}

void Stream::Reset() {
  RequireIdle();
  for (const auto& operation : std::exchange(operations_, {})) {
    operation->state = Operation::State::kNeedsPrepare;
    for (const auto& buffer : operation->buffers) --buffer->encoded_uses;
  }
}

}  // namespace sim
