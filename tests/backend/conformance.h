#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "daemon/backend/backend.h"
#include "daemon/backend/kv_ledger.h"
#include "tests/backend/tiny_model.h"

namespace anelmd::test {

struct BackendCase {
  std::string name;
  std::function<std::shared_ptr<Backend>(const TinyModel&, KvLedger&)> make;
  // The most RelativeError() allowed against transformers in float32,
  double tolerance = 0;
  // and between two ways of computing one position. At 0 they must have the same bits.
  double repeat_tolerance = 0;
  std::vector<std::string> families = TinyModelNames();
  // For most tests. The default has grouped queries, biases, and a sliding window on some layers.
  std::string model = "qwen2";
};

// The contract of backend.h. Instantiate it with BackendCase values.
class BackendConformance : public ::testing::TestWithParam<BackendCase> {
 public:
  static std::string Name(const ::testing::TestParamInfo<BackendCase>& info) {
    return info.param.name;
  }

 protected:
  [[nodiscard]] static ::testing::AssertionResult Same(std::span<const float> actual,
                                                       std::span<const float> expected);

  // The logits of `tokens` from position `first` on, computed alone.
  std::vector<float> Alone(std::span<const TokenId> tokens, int first = 0);

  // Seeded tokens: `count`, or fewer if those fill the context.
  [[nodiscard]] std::vector<TokenId> UpTo(int count, unsigned seed) const;

  TinyModel model_{GetParam().model};
  KvLedger ledger_{int64_t{1} << 30};
  std::shared_ptr<Backend> backend_ = GetParam().make(model_, ledger_);
};

}  // namespace anelmd::test
