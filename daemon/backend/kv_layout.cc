#include "daemon/backend/kv_layout.h"

#include <algorithm>

namespace anelmd {
namespace {

constexpr int kWidth = KvLayout::kPanelWidth;

int KeyIndex(int head_dim, int slot, int dimension) {
  return (slot / kWidth * head_dim + dimension) * kWidth + slot % kWidth;
}

int ValueIndex(int slot, int dimension) {
  return (dimension / kWidth * kPageTokens + slot) * kWidth + dimension % kWidth;
}

}  // namespace

int KvLayout::TokensWithin(int64_t bytes, int limit) const {
  if (page_bytes() == 0) return limit;  // a bundle, whose KV is not in pages
  return static_cast<int>(std::min<int64_t>(bytes / page_bytes() * kPageTokens, limit));
}

void KvLayout::Write(uint16_t* page, int layer, int head, int slot, const uint16_t* key,
                     const uint16_t* value) const {
  uint16_t* keys = page + KeysOffset(layer, head);
  uint16_t* values = page + ValuesOffset(layer, head);
  for (int i = 0; i < head_dim_; ++i) keys[KeyIndex(head_dim_, slot, i)] = key[i];
  for (int i = 0; i < head_dim_; i += kWidth) {
    std::copy_n(value + i, std::min(kWidth, head_dim_ - i), values + ValueIndex(slot, i));
  }
}

void KvLayout::Read(const uint16_t* page, int layer, int head, int slot, uint16_t* key,
                    uint16_t* value) const {
  const uint16_t* keys = page + KeysOffset(layer, head);
  const uint16_t* values = page + ValuesOffset(layer, head);
  for (int i = 0; i < head_dim_; ++i) key[i] = keys[KeyIndex(head_dim_, slot, i)];
  for (int i = 0; i < head_dim_; i += kWidth) {
    std::copy_n(values + ValueIndex(slot, i), std::min(kWidth, head_dim_ - i), value + i);
  }
}

}  // namespace anelmd
