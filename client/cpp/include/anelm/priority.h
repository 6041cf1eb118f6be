#pragma once

namespace anelm {

// How urgent a request is. A higher one goes first, and a lower one still gets some steps.
enum class Priority {
  kUnknown = 0,      // in a listing: newer than this SDK
  kInteractive = 1,  // a person is waiting for each token
  kNormal = 2,
  kBackground = 3,  // nobody is waiting
};

}  // namespace anelm
