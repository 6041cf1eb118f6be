#pragma once

#include <cstddef>
#include <cstdint>

#include "daemon/base/units.h"
#include "daemon/model/spec.h"

namespace anelmd {

inline constexpr int kPageTokens = 32;

// Where keys and values lie in a page, which holds kPageTokens positions of every layer as fp16.
// Offsets count elements. Each head is cut into panels 16 wide, so that both products of
// attention read memory in order:
//   keys    [position / 16][head_dim][position % 16]
//   values  [dimension / 16][position][dimension % 16], the last panel padded with zeros
class KvLayout {
 public:
  static constexpr int kPanelWidth = 16;

  explicit KvLayout(const ModelSpec& spec)
      : layers_(spec.layers), heads_(spec.kv_heads), head_dim_(spec.head_dim) {}

  [[nodiscard]] int layers() const { return layers_; }
  [[nodiscard]] int heads() const { return heads_; }
  [[nodiscard]] int head_dim() const { return head_dim_; }

  [[nodiscard]] size_t KeysOffset(int layer, int head) const {
    return (static_cast<size_t>(layer) * heads_ + head) * kPageTokens *
           (head_dim_ + RoundUp(head_dim_, kPanelWidth));
  }
  [[nodiscard]] size_t ValuesOffset(int layer, int head) const {
    return KeysOffset(layer, head) + static_cast<size_t>(kPageTokens) * head_dim_;
  }
  [[nodiscard]] int64_t page_bytes() const {
    return static_cast<int64_t>(KeysOffset(layers_, 0) * sizeof(uint16_t));
  }

  // How long a sequence can grow in `bytes` of pages, up to `limit`.
  [[nodiscard]] int TokensWithin(int64_t bytes, int limit) const;

  // Copy one head's key and value, head_dim elements each, to or from a page's `slot`.
  void Write(uint16_t* page, int layer, int head, int slot, const uint16_t* key,
             const uint16_t* value) const;
  void Read(const uint16_t* page, int layer, int head, int slot, uint16_t* key,
            uint16_t* value) const;

 private:
  int layers_;
  int heads_;
  int head_dim_;
};

}  // namespace anelmd
