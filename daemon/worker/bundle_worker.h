#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/backend/coreml/pipeline.h"
#include "daemon/base/cancel.h"
#include "daemon/platform/child_process.h"
#include "daemon/worker/bundle_protocol.h"
#include "daemon/worker/channel.h"
#include "daemon/worker/output_tail.h"

namespace anelmd::worker {

struct BundleWorkerOptions {
  std::string library;            // the value of ANELM_COREML_LIBRARY, if any
  std::filesystem::path program;  // if empty, FindWorker() of the running executable

  // A worker that takes longer is lost. A first load compiles for the engine, which takes minutes.
  std::chrono::milliseconds load_timeout = std::chrono::minutes(15);
  std::chrono::milliseconds run_timeout = std::chrono::seconds(30);

  // Called when a call finds that the worker has ended, but not when one hangs.
  std::function<void()> on_crash = [] {};
};

// A coreml::Pipeline in a process of its own, so that a crash or a hang in Core ML costs only this
// bundle's states. The process ends with this object, or with the daemon.
class BundleWorker final : public coreml::Runner {
 public:
  static absl::StatusOr<std::unique_ptr<BundleWorker>> Start(BundleWorkerOptions options);

  // As those of coreml::Runtime and coreml::Pipeline.
  absl::Status Compile(const std::filesystem::path& package, const std::filesystem::path& compiled);
  absl::StatusOr<AnelmMlPlacement> Place(coreml::Role role, const std::filesystem::path& compiled);
  absl::Status Load(coreml::Role role, const std::filesystem::path& compiled);
  absl::Status Assemble(std::span<const int> argmax_widths);

  // Ends the worker, and so fails the call in progress. Any thread may call it.
  void Abandon() { lifeline_.Shut(); }

  [[nodiscard]] const coreml::Geometry& geometry() const override { return geometry_; }
  [[nodiscard]] bool lost() const override { return !loss_.ok(); }
  absl::Status Feed(coreml::StateId state, int position, std::span<const TokenId> tokens,
                    coreml::Method method, std::vector<float>* logits) override;
  absl::Status Copy(coreml::StateId from, coreml::StateId to, int length) override;
  absl::StatusOr<std::string> Read(coreml::StateId state, int begin, int count) override;
  absl::Status Write(coreml::StateId state, int begin, std::string_view bytes) override;
  void Release(coreml::StateId state) override;
  absl::Status DropPrefill() override;

 private:
  BundleWorker(BundleWorkerOptions options, ChildProcess child, UniqueFd calls, UniqueFd lifeline,
               UniqueFd output);

  // A reply that succeeds must have `reply_bytes`.
  absl::StatusOr<std::string> Ask(const BundleRequest& request, std::string_view bytes,
                                  std::chrono::milliseconds limit, size_t reply_bytes = 0);
  void AwaitReply(Clock::time_point deadline);
  absl::Status Lose(std::string_view cause);

  const BundleWorkerOptions options_;
  ChildProcess child_;
  Channel calls_;
  Channel lifeline_;
  OutputTail output_;
  bool output_open_ = true;
  bool has_prefilled_ = false;
  coreml::Geometry geometry_;
  absl::Status loss_;
};

}  // namespace anelmd::worker
