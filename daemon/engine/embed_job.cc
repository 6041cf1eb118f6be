#include "daemon/engine/embed_job.h"

#include <utility>

namespace anelmd {
namespace {

class EmbedJob final : public Job {
 public:
  using Done = std::function<void(absl::StatusOr<PooledText>)>;

  EmbedJob(std::shared_ptr<Context> context, Sponsor sponsor, std::vector<TokenId> tokens,
           const Pooler& pooler, int dimensions, Done done)
      : Job(std::move(context), std::move(sponsor), std::move(tokens), pooler.first_position()),
        pooler_(pooler),
        dimensions_(dimensions),
        done_(std::move(done)) {
    ANELM_CHECK(backend().hidden_size > 0);
  }

 private:
  [[nodiscard]] bool WantsHidden() const override { return true; }
  void Cached(int tokens) override { cached_tokens_ = tokens; }

  absl::Status UseLogits(int /*position*/, std::span<const float> state) override {
    pooler_.Add(state);
    return absl::OkStatus();
  }

  void End(absl::Status status) override {
    if (status.ok()) {
      done_(PooledText{pooler_.Finish(dimensions_), cached_tokens_});
    } else {
      done_(std::move(status));
    }
  }

  Pooler pooler_;
  int dimensions_;
  int cached_tokens_ = 0;
  Done done_;
};

}  // namespace

std::shared_ptr<Job> MakeEmbedJob(std::shared_ptr<Context> context, Sponsor sponsor,
                                  std::vector<TokenId> tokens, const Pooler& pooler, int dimensions,
                                  EmbedJob::Done done) {
  return std::make_shared<EmbedJob>(std::move(context), std::move(sponsor), std::move(tokens),
                                    pooler, dimensions, std::move(done));
}

}  // namespace anelmd
