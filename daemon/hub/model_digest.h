#pragma once

#include <string>
#include <string_view>

#include "daemon/base/cancel.h"
#include "daemon/base/status.h"
#include "daemon/model/spec.h"
#include "daemon/model/weights.h"

// Apps store what is made of these, so the recipes must never change.
namespace anelmd {

// Stands for all that decides a model's final hidden states: its shape, and every byte of its
// tensors but the head. Their names, and the files that hold them, do not count.
absl::StatusOr<std::string> DigestOfDecoder(const ModelSpec& spec, const ModelWeights& weights,
                                            const Cancellation& cancellation);

// SHA-256, in hexadecimal.
std::string DigestOfText(std::string_view text);

}  // namespace anelmd
