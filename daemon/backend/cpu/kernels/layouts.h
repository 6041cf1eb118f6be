#pragma once

#include <cstdint>

// How weights lie in memory. Every instruction set of an architecture reads the same bytes.
namespace anelmd::cpu {

// Outputs to a panel of weights, and floats to a vector.
inline constexpr int kLanes = 16;
// Inputs that share a scale.
inline constexpr int kBlock = 32;
// A block's inputs come in groups of four, as dot-product instructions take them.
inline constexpr int kGroups = kBlock / 4;

// The quantised ones come first, and are named for the GGUF type that each was made to hold.
enum class WeightFormat : uint8_t {
  kQ4_0,
  kQ5_0,
  kQ5_1,
  kQ2K,
  kQ4K,
  kQ5K,
  kQ6K,
  kInt8,
  kF16,
  kBf16
};
inline constexpr int kQuantFormats = static_cast<int>(WeightFormat::kF16);

// Arm multiplies signed bytes and x86 unsigned ones, so on Arm the top bit of an 8-bit quant is
// stored flipped, which takes its zero away.
#if defined(__aarch64__)
inline constexpr uint8_t kByteFlip = 0x80;
#else
inline constexpr uint8_t kByteFlip = 0;
#endif

// One byte for each lane and each input of a group.
inline constexpr int kPlaneBytes = kLanes * 4;

// Weights of 4, 5, 6 or 8 bits, whose quants are unsigned:
//   weight = scale * scale step * (quant - zero) + offset * offset step
// A panel is a series of runs:
//   fp16 scales[16], and offsets[16] if it has them
//   for each of the run's blocks:
//     `bits` planes, which hold the quants as PieceOf() says
//     if it has steps, for each span: int8 scale steps[16], and offset steps[16] if it has offsets
struct QuantLayout {
  int bits;
  int zero = 0;
  bool has_offsets = false;
  bool has_steps = false;
  int span;             // inputs that share their steps
  int first_start = 0;  // if it has a zero, where ActivationBlock::starts has its spans

  // These follow from the above.
  int spans = kBlock / span;
  int run_blocks = has_steps ? 8 : 1;
  int head_bytes = (has_offsets ? 4 : 2) * kLanes;
  int steps_start = bits * kPlaneBytes;  // in a block
  int span_bytes = has_steps ? head_bytes / 2 : 0;
  int block_bytes = steps_start + spans * span_bytes;
  int run_bytes = head_bytes + run_blocks * block_bytes;
};

// By WeightFormat.
inline constexpr QuantLayout kQuantLayouts[kQuantFormats] = {
    {.bits = 4, .zero = 8, .span = 32, .first_start = 0},
    {.bits = 5, .zero = 16, .span = 32, .first_start = 1},
    {.bits = 5, .has_offsets = true, .span = 32},
    {.bits = 4, .has_offsets = true, .has_steps = true, .span = 16},
    {.bits = 4, .has_offsets = true, .has_steps = true, .span = 32},
    {.bits = 5, .has_offsets = true, .has_steps = true, .span = 32},
    {.bits = 6, .zero = 32, .has_steps = true, .span = 16, .first_start = 2},
    {.bits = 8, .zero = 128, .span = 32, .first_start = 4},
};
inline constexpr int kStarts = 5;

// Some bits of a quant: its plane's byte >> shift & mask. A mask of 0 is no piece.
struct Piece {
  int plane;
  int shift;
  int mask;
};
inline constexpr int kMostPieces = 3;

// By bits less 4, and group. Most groups are the low bits of a plane, which take one instruction
// to read; the rest are gathered from the bits above those.
inline constexpr Piece kPieces[3][kGroups][kMostPieces] = {
    {{{0, 0, 0x0F}},
     {{0, 4, 0x0F}},
     {{1, 0, 0x0F}},
     {{1, 4, 0x0F}},
     {{2, 0, 0x0F}},
     {{2, 4, 0x0F}},
     {{3, 0, 0x0F}},
     {{3, 4, 0x0F}}},
    {{{0, 0, 0x1F}},
     {{1, 0, 0x1F}},
     {{0, 3, 0x1C}, {1, 5, 0x03}},
     {{2, 0, 0x1F}},
     {{3, 0, 0x1F}},
     {{2, 3, 0x1C}, {3, 5, 0x03}},
     {{4, 0, 0x1F}},
     {{4, 3, 0x1C}, {1, 6, 0x02}, {3, 7, 0x01}}},
    {{{0, 0, 0x3F}},
     {{1, 0, 0x3F}},
     {{2, 0, 0x3F}},
     {{0, 2, 0x30}, {1, 4, 0x0C}, {2, 6, 0x03}},
     {{3, 0, 0x3F}},
     {{4, 0, 0x3F}},
     {{5, 0, 0x3F}},
     {{3, 2, 0x30}, {4, 4, 0x0C}, {5, 6, 0x03}}},
};

// Always inlined, since the vector kernels' files may share no function.
[[gnu::always_inline]] constexpr Piece PieceOf(int bits, int group, int index) {
  if (bits < 8) return kPieces[bits - 4][group][index];
  return index == 0 ? Piece{group, 0, 0xFF} : Piece{};
}

}  // namespace anelmd::cpu
