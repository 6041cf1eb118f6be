#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace anelmd::ane {

enum class Form : uint8_t {
  // Only ops that ANEForge's decoder has run on hardware. The graph rewrites the whole arena at
  // every step, through aliased ports.
  kConservative,
  // The graph only reads the arena, and the host writes the new keys and values into it.
  kLean,
};

constexpr std::string_view FormName(Form form) {
  return form == Form::kLean ? "lean" : "conservative";
}

// A step takes `rows` tokens, of any sessions, over an arena that holds `slots` tokens' keys and
// values. It costs the same however many of either are in use.
struct Shape {
  int rows = 0;
  int slots = 0;

  friend bool operator==(const Shape&, const Shape&) = default;
};

inline constexpr int kMaxConservativeSlots = 2048;

// Rows that the output head takes in one run.
inline constexpr int kHeadRows = 8;

// The graph clamps each new key and value to this magnitude, so that one row's overflow cannot
// reach another row. A value that equals it was clamped.
inline constexpr float kKvLimit = 16384.0F;

// Every port is dense, row-major fp16. Below, R is the shape's rows and A its slots, D is
// hidden_size, KV is kv_heads and dh is head_dim.
enum class Role : uint8_t {
  // [R, D], the residual stream in the compiler's own scale. A shape's first program takes
  // embeddings (Host::Fill); each later one takes the kHiddenOut of the one before.
  kHiddenIn,
  kHiddenOut,

  // Host::Fill writes these. Ports of one shape and form that have the same name take the same
  // bytes, so its programs may share one buffer. A program lists only those that it reads.
  kCos,        // [R, dh]
  kSin,        // [R, dh]
  kBiasCos,    // [R, dh], for models with key biases
  kMask,       // conservative [1, R, A]; lean [1, R, A + R]. One for each distinct window
  kPlacement,  // conservative only: [KV, A, R]
  kKeep,       // conservative only: [1, A, 1]

  // [KV, A, dh], one layer's part of the arena. Every element must be finite, also in unused slots,
  // so zero it before the first step. The contents are the same in both forms and all shapes, but
  // are not the CPU backend's: the keys of a model with key biases are offset by a constant.
  kKeys,
  kValues,
  // Conservative only: [KV, A, dh], the arena with each row written at its slot. Bind it to the
  // buffer of the layer's kKeys or kValues, and read the new rows back from there.
  kUpdatedKeys,
  kUpdatedValues,
  // Lean only: [KV, R, dh], this step's rows, for the host to check and copy to their slots.
  kNewKeys,
  kNewValues,

  // The head's ports.
  kHeadIn,  // [kHeadRows, D], the same for each of the head's programs
  kLogits,  // [kHeadRows, n], for the n tokens from Port::first_token on
};

struct Port {
  std::string name;
  Role role = Role::kHiddenIn;
  std::vector<int> dims;
  int layer = 0;        // of keys and values, counted over the whole model
  int window = 0;       // of a mask, as in ModelSpec::sliding_windows
  int first_token = 0;  // of logits

  [[nodiscard]] int64_t elements() const {
    int64_t count = 1;
    for (const int extent : dims) count *= extent;
    return count;
  }
  [[nodiscard]] int64_t bytes() const { return 2 * elements(); }
};

// One MIL function named "main", which takes one of the device's program slots.
struct Program {
  std::string name;  // "lean-8x1024-0" or "head-0": unique among a compiler's programs
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  int first_layer = 0;
  int layers = 0;  // 0 for the head
  std::string mil;
  int blob = 0;  // which of the compiler's weight files it reads
};

}  // namespace anelmd::ane
