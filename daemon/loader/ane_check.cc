#include "daemon/loader/ane_check.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>

#include "absl/cleanup/cleanup.h"
#include "daemon/backend/kv_layout.h"
#include "daemon/engine/logits.h"

namespace anelmd {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr size_t kSampledLogits = 4096;

// Together they fill a step of 128 rows, and go on into another.
constexpr std::array<int, 2> kLengths = {102, 34};
// Together they fill one run of the head.
constexpr std::array<int, 2> kLogitRows = {6, 2};

constexpr std::array<std::string_view, 2> kTexts = {
    "The ferry left the harbour at seven, with four cars and a crate of apples on its deck. By "
    "eight the fog had come down, and the pilot slowed the engine to listen for the bell on the "
    "north rock. A girl in a yellow coat counted the strokes aloud, while her father read the "
    "timetable again and worked out that they would miss the morning train. Nobody minded very "
    "much. The cook made tea, the apples were passed around, and a little before ten the island "
    "came out of the mist, exactly where the pilot had said that it would be.",
    "To find the median of a list, sort it and take the value in the middle. If the list has 10 "
    "items, add the fifth to the sixth and divide the sum by 2."};

std::vector<float> Sample(std::span<const float> logits) {
  const size_t stride = CeilDiv(logits.size(), kSampledLogits);
  std::vector<float> sample;
  for (size_t i = 0; i < logits.size(); i += stride) sample.push_back(logits[i]);
  return sample;
}

double Deviation(std::span<const float> values) {
  double mean = 0;
  for (const float value : values) mean += value;
  mean /= static_cast<double>(values.size());
  double squares = 0;
  for (const float value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / static_cast<double>(values.size()));
}

double RelativeError(std::span<const float> logits, std::span<const float> expected) {
  // Logits that barely differ make every token as likely, whatever their errors.
  constexpr double kLeastDeviation = 1e-2;
  std::vector<float> errors = Sample(logits);
  for (size_t i = 0; i < errors.size(); ++i) errors[i] -= expected[i];
  return Deviation(errors) / std::max(Deviation(expected), kLeastDeviation);
}

}  // namespace

absl::Status Agreement::Verdict() const {
  if (error <= kSelfCheckBound) return absl::OkStatus();
  if (std::isinf(error)) {
    return Error(Reason::kBackendFailed, "the self-check failed: its arithmetic overflowed");
  }
  return Error(Reason::kBackendFailed,
               "the self-check failed: logits differ from the CPU's by {:.1f}%, and the bound is "
               "{:.0f}%",
               100 * error, 100 * kSelfCheckBound);
}

CheckTexts MakeCheckTexts(const ModelSpec& spec, const Tokenizer* tokenizer) {
  CheckTexts texts;
  for (size_t i = 0; i < texts.size(); ++i) {
    std::vector<TokenId>& tokens = texts[i];
    if (tokenizer != nullptr) {
      tokens = tokenizer->Encode(kTexts[i], /*start=*/true).value_or(std::vector<TokenId>());
    }
    std::erase_if(tokens, [&](TokenId token) { return token >= spec.vocab_size; });
    const size_t length = std::min(kLengths[i], spec.context_length);
    while (tokens.size() < length) {
      tokens.push_back(static_cast<TokenId>((tokens.size() * 7919 + i * 101) % spec.vocab_size));
    }
    tokens.resize(length);
  }
  return texts;
}

absl::StatusOr<Reference> Reference::Record(Backend& cpu, CheckTexts texts,
                                            const Cancellation& cancellation) {
  Reference reference;
  const size_t chunk = cpu.info().logit_rows_per_step;
  for (size_t i = 0; i < texts.size(); ++i) {
    const SequenceId sequence = cpu.Open();
    const absl::Cleanup close = [&] { cpu.Close(sequence); };
    for (std::span<const TokenId> rest = texts[i]; !rest.empty();) {
      RETURN_IF_ERROR(cancellation.Check());
      const size_t rows = std::min(chunk, rest.size());
      const StepEntry entry{sequence, rest.first(rows), static_cast<int>(rows)};
      ASSIGN_OR_RETURN(const Logits logits, cpu.Step({&entry, 1}));
      for (int row = 0; row < entry.logit_rows; ++row) {
        RETURN_IF_ERROR(CheckFinite(logits.Row(row)));
        reference.positions_[i].push_back({Sample(logits.Row(row)), Likeliest(logits.Row(row))});
      }
      rest = rest.subspan(rows);
    }
  }
  reference.texts_ = std::move(texts);
  return reference;
}

absl::StatusOr<Agreement> Reference::Compare(Backend& backend, int rows,
                                             const Cancellation& cancellation) const {
  const std::array<SequenceId, 2> sequences = {backend.Open(), backend.Open()};
  const absl::Cleanup close = [&] {
    for (const SequenceId sequence : sequences) backend.Close(sequence);
  };
  // At least two steps, and past the end of a page. The second session takes a quarter of each.
  const int quarter = std::max(1, rows / 4);
  const int steps = std::max(2, kPageTokens / (3 * quarter) + 1);
  const std::array<int, 2> chunks = {3 * quarter, quarter};

  Agreement agreement{.step_seconds = kInfinity};
  std::array<int, 2> done = {};
  for (int step = 0; step < steps; ++step) {
    std::vector<StepEntry> entries;
    std::vector<const Position*> expected;
    for (size_t i = 0; i < sequences.size(); ++i) {
      const int length = std::min(static_cast<int>(texts_[i].size()), backend.info().context);
      const int count = std::min(chunks[i], length - done[i]);
      if (count == 0) continue;
      const int wanted = std::min(count, kLogitRows[i]);
      entries.push_back({sequences[i], std::span(texts_[i]).subspan(done[i], count), wanted});
      done[i] += count;
      for (int p = done[i] - wanted; p < done[i]; ++p) expected.push_back(&positions_[i][p]);
    }
    if (entries.empty()) break;
    RETURN_IF_ERROR(cancellation.Check());

    const auto start = std::chrono::steady_clock::now();
    ASSIGN_OR_RETURN(const Logits logits, backend.Step(entries));
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    agreement.step_seconds = std::min(agreement.step_seconds, taken.count());

    for (int row = 0; row < std::ssize(expected); ++row) {
      ++agreement.positions;
      if (!CheckFinite(logits.Row(row)).ok()) {
        agreement.error = kInfinity;
        return agreement;
      }
      agreement.error =
          std::max(agreement.error, RelativeError(logits.Row(row), expected[row]->sample));
      agreement.same_top += static_cast<int>(Likeliest(logits.Row(row)) == expected[row]->top);
    }
  }
  return agreement;
}

}  // namespace anelmd
