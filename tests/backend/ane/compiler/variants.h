#pragma once

#include <functional>
#include <vector>

#include "daemon/backend/ane/compiler/compiler.h"
#include "tests/backend/tiny_model.h"

// Tiny models changed to have the traits of large ones, and the CPU backend to judge them by.
namespace anelmd::test {

ane::Compiler Compile(const TinyModel& model, ane::WeightFormat format = ane::WeightFormat::kFp16,
                      ane::Chip chip = ane::Chip::kM1);

std::vector<float> ValuesOf(const Tensor& tensor);

// Replaces each value by change(row, column, value).
void Edit(Tensor& tensor, const std::function<float(int, int, float)>& change);

// Gives `tensor` a new size, and seeded bell-shaped values.
void Randomize(Tensor& tensor, int rows, int columns, float spread);

// The logits of the model's tokens on the CPU backend, with `weights` in place of its own.
std::vector<float> CpuLogits(const TinyModel& model, const ModelWeights& weights);

}  // namespace anelmd::test
