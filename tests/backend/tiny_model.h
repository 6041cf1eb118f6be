#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "daemon/backend/backend.h"
#include "daemon/model/spec.h"
#include "daemon/model/weights.h"

namespace anelmd::test {

// A folder of tests/data/models, or the whole path of a bundle, with the logits that transformers
// gives for some tokens.
struct TinyModel {
  explicit TinyModel(const std::string& name);

  // Seeded, and within the vocabulary.
  [[nodiscard]] std::vector<TokenId> RandomTokens(int count, unsigned seed) const;

  std::filesystem::path folder;
  ModelSpec spec;
  ModelWeights weights;  // none for a bundle
  std::vector<TokenId> tokens;
  std::vector<float> expected_logits;  // a row for each token
};

std::vector<std::string> TinyModelNames();

// Appends `tokens` in steps of at most `chunk`, and returns every position's logits.
std::vector<float> Feed(Backend& backend, SequenceId sequence, std::span<const TokenId> tokens,
                        int chunk);

// The root mean square of the difference, over that of `expected`.
double RelativeError(std::span<const float> actual, std::span<const float> expected);

}  // namespace anelmd::test
