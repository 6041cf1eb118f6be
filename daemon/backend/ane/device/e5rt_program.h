#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "daemon/backend/ane/device/compiled_folder.h"
#include "daemon/backend/ane/device/device.h"
#include "daemon/backend/ane/device/e5rt_api.h"

namespace anelmd::ane {

struct E5rtBuffer {
  // Zeroed. The runtime starts with its first program, and may crash if asked for a buffer sooner.
  static absl::StatusOr<std::shared_ptr<const E5rtBuffer>> Allocate(
      const E5rtApi& api, BufferId id, const std::vector<int64_t>& shape);

  BufferId id;
  std::vector<int64_t> shape;
  E5rtHandle handle;
  std::span<uint16_t> data;
};

// One program on the engine, with a stream of its own that is encoded once. Use it from one thread
// at a time. `api` must outlive it.
class E5rtProgram {
 public:
  using Buffers = std::map<std::string, std::shared_ptr<const E5rtBuffer>, std::less<>>;

  // Both of these load the program onto the device and check its ports' layout. kNoSlot if the
  // device refuses it.
  static absl::StatusOr<std::unique_ptr<E5rtProgram>> Compile(
      const E5rtApi& api, const CompiledFolder& folder, const std::vector<PortBinding>& ports);
  static absl::StatusOr<std::unique_ptr<E5rtProgram>> Reopen(const E5rtApi& api,
                                                             const std::filesystem::path& bundle,
                                                             const std::vector<PortBinding>& ports);

  // Call it once, with every buffer that a port names. The program keeps them alive.
  absl::Status Bind(Buffers buffers);

  absl::Status Execute();

  [[nodiscard]] const Buffers& buffers() const { return buffers_; }

 private:
  E5rtProgram(const E5rtApi& api, std::vector<PortBinding> ports);

  absl::Status LoadFromLibrary();

  const E5rtApi& api_;

  // The runtime holds on to some of the strings that it is given.
  const std::vector<PortBinding> ports_;
  std::string source_path_;
  std::string cache_path_;

  // Released from last to first, which is the order that the runtime needs.
  E5rtHandle library_{api_.library_release};
  E5rtHandle function_{api_.function_release};
  E5rtHandle op_options_{api_.op_options_release};
  E5rtHandle op_{api_.op_release};
  std::vector<E5rtHandle> port_handles_;
  Buffers buffers_;
  E5rtHandle stream_{api_.stream_release};
};

}  // namespace anelmd::ane
