#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "daemon/backend/ane/compiler/graph.h"
#include "daemon/backend/ane/device/device.h"

namespace anelmd {

// A small graph that is loaded while this lives. The device must outlive it.
class ProbeProgram {
 public:
  // The files of `graph`, whose constants are in `blob`.
  static absl::Status Write(const ane::Graph& graph, const ane::Blob& blob,
                            const std::filesystem::path& folder, const Cancellation& cancellation);

  // With `alias`, the first output shares the first input's buffer.
  static absl::StatusOr<std::unique_ptr<ProbeProgram>> Load(ane::Device& device,
                                                            const ane::Graph& graph,
                                                            const std::filesystem::path& folder,
                                                            bool alias,
                                                            const Cancellation& cancellation);

  ProbeProgram(const ProbeProgram&) = delete;
  ProbeProgram& operator=(const ProbeProgram&) = delete;
  ~ProbeProgram() { device_.Unload(program_.id); }

  // Fills every input with `values`, repeated, and gives the first output.
  absl::StatusOr<std::vector<float>> Run(std::span<const float> values);

  // The median time of a dispatch that copies nothing.
  absl::StatusOr<double> Milliseconds(int runs);

  [[nodiscard]] bool reused() const { return program_.reused; }

 private:
  struct Buffer {
    ane::BufferId id;
    int64_t elements;
  };

  ProbeProgram(ane::Device& device, ane::LoadedProgram program)
      : device_(device), program_(std::move(program)) {}

  ane::Device& device_;
  ane::LoadedProgram program_;
  std::vector<Buffer> inputs_;
  Buffer output_ = {};
  std::unique_ptr<ane::Staging> staging_;
};

}  // namespace anelmd
