#include "daemon/loader/bundle_self_test.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "daemon/engine/logits.h"
#include "daemon/platform/neural_engine.h"

namespace anelmd {
namespace {

class BundleSelfTest {
 public:
  BundleSelfTest(const BundleTestSetting& setting, absl::StatusOr<worker::LoadedBundle> bundle,
                 const Cancellation& cancellation)
      : setting_(setting), bundle_(std::move(bundle)), cancellation_(cancellation) {}

  SelfTestReport Run(const ProgressCallback& progress) {
    static constexpr Question kQuestions[] = {
        {"load", "Does Core ML load and run this bundle?", &BundleSelfTest::Loads},
        {"rewind", "Does the mask hide later tokens?", &BundleSelfTest::Rewinds},
        {"batches", "Do batches agree with single tokens?", &BundleSelfTest::Batches},
        {"padding", "Does a padded batch agree with them?", &BundleSelfTest::Pads},
        {"state-copy", "Can a state be copied?", &BundleSelfTest::Copies},
        {"continuation", "What follows \"The quick brown fox jumps over the lazy\"?",
         &BundleSelfTest::Continues},
        {"soak", "Does it last through many calls, and how fast are they?", &BundleSelfTest::Lasts},
        {"placement", "How much of it runs on the Neural Engine?", &BundleSelfTest::Placed},
    };
    SelfTestReport report{
        .chip = ChipName(), .os_build = OsBuild(), .simulated = setting_.simulated};
    const OnCancel abandon(cancellation_, [this] {
      if (bundle_.ok()) bundle_->worker->Abandon();
    });
    for (const Question& question : kQuestions) {
      if (progress) {
        progress({Progress::Stage::kChecking, std::ssize(report.findings), std::ssize(kQuestions),
                  question.id});
      }
      const bool runs = report.findings.empty() || (agreement_ && !runner().lost());
      const absl::StatusOr<Verdict> verdict =
          runs ? (this->*question.ask)()
               : Verdict{Outcome::kUnsettled, "not tried, since the bundle does not run"};
      report.findings.push_back(
          {question.id, question.text, verdict.ok() ? verdict->outcome : Outcome::kFailed,
           verdict.ok() ? verdict->text : setting_.scrubber.Scrub(MessageOf(verdict.status()))});
    }
    return report;
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  struct Verdict {
    Outcome outcome;
    std::string text;
  };
  struct Question {
    const char* id;
    const char* text;
    absl::StatusOr<Verdict> (BundleSelfTest::*ask)();
  };

  // Leaks have been reported to show after about 1,000 calls.
  static constexpr int kSoakTokens = 20000;
  static constexpr int kSimulatedSoakTokens = 50;
  static constexpr Seconds kLongestSoak{300};
  static constexpr double kLeastEngineShare = 0.5;
  static constexpr coreml::StateId kState{1};

  worker::BundleWorker& runner() { return *bundle_->worker; }

  // A folder's name is its owner's business.
  absl::StatusOr<Verdict> Loads() {
    RETURN_IF_ERROR(bundle_.status());
    ASSIGN_OR_RETURN(agreement_, MeasureBundle(setting_.plan, *bundle_, cancellation_));
    const BundleMeta& meta = setting_.plan.meta;
    const Model& model = setting_.model;
    return Verdict{
        Outcome::kPassed,
        fmt::format("yes: {}, {}, {} layers in {} weights, context {}, batch {}",
                    model.location.revision.empty() ? "a folder" : model.name(), meta.architecture,
                    runner().geometry().layers, meta.weights, meta.context, meta.batch)};
  }

  // A daemon does without what is not `needed`, so its lack is a fact and no failure.
  absl::StatusOr<Verdict> Agrees(const absl::StatusOr<double>& error, double bound, bool needed) {
    const absl::Status fault = coreml::Judge(error, bound);
    if (fault.ok()) {
      return Verdict{Outcome::kPassed,
                     fmt::format("yes, error {:.2f}%, bound {:.0f}%", 100 * *error, 100 * bound)};
    }
    if (needed) return fault;
    return Verdict{Outcome::kMeasured,
                   "no, so anelm does without: " + setting_.scrubber.Scrub(MessageOf(fault))};
  }

  absl::StatusOr<Verdict> Rewinds() {
    return Agrees(agreement_->rewound, coreml::kAgreementBound, /*needed=*/true);
  }
  absl::StatusOr<Verdict> Batches() {
    return Agrees(agreement_->batched, coreml::kAgreementBound,
                  setting_.plan.meta.promises_prefill);
  }
  absl::StatusOr<Verdict> Pads() {
    return Agrees(agreement_->padded, coreml::kPaddingBound, /*needed=*/false);
  }
  absl::StatusOr<Verdict> Copies() {
    return Agrees(agreement_->copied, coreml::kAgreementBound, /*needed=*/true);
  }

  // The only question whose answer comes from outside the bundle: a language model says " dog".
  absl::StatusOr<Verdict> Continues() {
    const Tokenizer& tokenizer = *setting_.model.tokenizer;
    ASSIGN_OR_RETURN(const std::vector<TokenId> prompt,
                     tokenizer.Encode("The quick brown fox jumps over the lazy", /*start=*/true));
    if (prompt.empty() || std::ssize(prompt) > runner().geometry().context) {
      return Verdict{Outcome::kUnsettled, "that does not fit its context"};
    }
    std::vector<float> logits;
    RETURN_IF_ERROR(runner().Feed(kState, 0, prompt, coreml::Method::kSingles, &logits));
    RETURN_IF_ERROR(CheckFinite(logits));
    const TokenId next = Likeliest(std::span(logits).first(tokenizer.size()));
    ASSIGN_OR_RETURN(const std::string text, tokenizer.Decode({&next, 1}, /*keep_special=*/true));
    if (text == " dog") return Verdict{Outcome::kPassed, "\" dog\""};
    return Verdict{Outcome::kMeasured, fmt::format("token {}, and not \" dog\"", next)};
  }

  absl::StatusOr<Verdict> Lasts() {
    const coreml::Geometry geometry = runner().geometry();
    const std::vector<TokenId>& text = setting_.plan.text;
    const int most = setting_.simulated ? kSimulatedSoakTokens : kSoakTokens;
    const Clock::time_point start = Clock::now();
    std::vector<float> logits;
    int done = 0;
    for (; done < most && Clock::now() - start < kLongestSoak; ++done) {
      const size_t position = done % text.size();
      RETURN_IF_ERROR(runner().Feed(kState, static_cast<int>(position),
                                    std::span(text).subspan(position, 1), coreml::Method::kSingles,
                                    &logits));
      RETURN_IF_ERROR(CheckFinite(logits));
    }
    std::string answer = fmt::format("yes, {} tokens", done);
    if (setting_.simulated) return Verdict{Outcome::kPassed, answer + "; no times on a simulator"};
    answer += fmt::format(", at {:.1f} a second", done / Seconds(Clock::now() - start).count());
    if (agreement_->batched.ok()) {
      const std::vector<TokenId> batch(geometry.batch, text.front());
      const Clock::time_point before = Clock::now();
      RETURN_IF_ERROR(runner().Feed(kState, 0, batch, coreml::Method::kBatches, nullptr));
      answer += fmt::format("; a batch of {} takes {:.1f} ms", geometry.batch,
                            1000 * Seconds(Clock::now() - before).count());
    }
    return Verdict{Outcome::kPassed, answer};
  }

  // Asking for the Neural Engine does not prove its use. Embeddings are looked up on the CPU.
  absl::StatusOr<Verdict> Placed() {
    ASSIGN_OR_RETURN(const Turnstile::Turn turn, setting_.compiler.Enter(cancellation_));
    AnelmMlPlacement all{.engine_cost = 1};
    for (const auto& [role, path] : bundle_->functions) {
      if (role == coreml::Role::kEmbeddings) continue;
      const absl::StatusOr<AnelmMlPlacement> one = runner().Place(role, path);
      if (!one.ok()) {
        return Verdict{Outcome::kUnsettled, setting_.scrubber.Scrub(MessageOf(one.status()))};
      }
      all.operations += one->operations;
      all.engine_operations += one->engine_operations;
      all.engine_cost = std::min(all.engine_cost, one->engine_cost);
    }
    return Verdict{all.engine_cost >= kLeastEngineShare ? Outcome::kPassed : Outcome::kFailed,
                   fmt::format("{} of {} operations, and at least {:.0f}% of each function's work",
                               all.engine_operations, all.operations, 100 * all.engine_cost)};
  }

  const BundleTestSetting& setting_;
  absl::StatusOr<worker::LoadedBundle> bundle_;
  const Cancellation& cancellation_;
  std::optional<coreml::Agreement> agreement_;
};

}  // namespace

absl::StatusOr<SelfTestReport> RunBundleSelfTest(const BundleTestSetting& setting,
                                                 absl::StatusOr<worker::LoadedBundle> bundle,
                                                 const ProgressCallback& progress,
                                                 const Cancellation& cancellation) {
  SelfTestReport report = BundleSelfTest(setting, std::move(bundle), cancellation).Run(progress);
  RETURN_IF_ERROR(cancellation.Check());
  return report;
}

}  // namespace anelmd
