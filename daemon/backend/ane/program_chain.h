#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "daemon/backend/ane/compiler/program.h"
#include "daemon/backend/ane/device/device.h"

namespace anelmd::ane {

// The loaded programs of one shape, or of the head, wired so that one dispatch runs them all.
// Destroying it unloads them. The device must outlive it.
class ProgramChain {
 public:
  struct Socket {
    Port port;
    BufferId buffer = {};
  };

  // Chains with the same `owner` share an arena if they have as many slots. The head has no shape.
  ProgramChain(Device& device, std::string owner, Shape shape)
      : device_(device), owner_(std::move(owner)), shape_(shape) {}
  ProgramChain(const ProgramChain&) = delete;
  ProgramChain& operator=(const ProgramChain&) = delete;
  ~ProgramChain();

  // Loads the next program from where Compiler::Write() put it. After a failure, drop the chain.
  absl::Status Append(const Program& program, const std::filesystem::path& folder,
                      const Cancellation& cancellation, const PauseCallback& on_pause);

  [[nodiscard]] Shape shape() const { return shape_; }
  [[nodiscard]] bool lost() const { return generation_ != device_.generation(); }
  [[nodiscard]] const std::vector<ProgramId>& programs() const { return programs_; }

  // What the host fills, each buffer once.
  [[nodiscard]] const std::vector<Socket>& inputs() const { return inputs_; }
  [[nodiscard]] const std::vector<Socket>& logits() const { return logits_; }
  [[nodiscard]] BufferId hidden_out() const { return hidden_out_; }

  // Layer 0's keys, its values, layer 1's keys and so on. Only the lean form has `new_rows`.
  [[nodiscard]] const std::vector<BufferId>& arena() const { return arena_; }
  [[nodiscard]] const std::vector<BufferId>& new_rows() const { return new_rows_; }

 private:
  [[nodiscard]] std::string BufferName(const Port& port) const;
  void Connect(const Port& port, BufferId buffer);

  Device& device_;
  const std::string owner_;
  const Shape shape_;
  uint64_t generation_ = 0;
  std::vector<ProgramId> programs_;
  std::vector<Socket> inputs_;
  std::vector<Socket> logits_;
  BufferId hidden_out_ = {};
  std::vector<BufferId> arena_;
  std::vector<BufferId> new_rows_;
};

}  // namespace anelmd::ane
