#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "client/cpp/reply_reader.h"
#include "client/cpp/transport.h"

namespace anelm::internal {

// Reads a Generate stream, and gathers the whole reply on the way.
class StreamReader final : public ReplyReader {
 public:
  StreamReader(Transport& transport, const v1::GenerateRequest& request, const CallOptions& call)
      : stream_(transport.Open(request, call)), on_progress_(call.on_progress) {
    result_.reply_start = request.reply_start();
  }

  std::optional<Delta> Next() override;
  void Cancel() override { stream_->Cancel(); }
  [[nodiscard]] const GenerateResult& result() const override { return result_; }

 private:
  Delta Gather(Delta delta);
  void End(const v1::GenerateResult& ending);

  const std::unique_ptr<Stream<v1::GenerateResponse>> stream_;
  const std::function<void(const Progress&)> on_progress_;
  GenerateResult result_;
  bool ended_ = false;
};

}  // namespace anelm::internal
