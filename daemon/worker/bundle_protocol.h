#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "daemon/backend/coreml/runner.h"
#include "daemon/base/units.h"

// What the daemon says to an anelm-worker that holds one Core ML bundle. It is started as
//
//   anelm-worker PROTOCOL LIBRARY
//
// with two sockets; LIBRARY is empty for the system's Core ML. On the first it answers each
// request. Nothing is sent on the second, and the worker exits as soon as that closes.
namespace anelmd::worker {

// Change it with any message, since an upgrade can replace the worker under a running daemon.
inline constexpr std::string_view kBundleProtocol = "bundle-protocol-1";

inline constexpr int kBundleCallsFd = 3;
inline constexpr int kBundleLifelineFd = 4;
inline constexpr size_t kMaxBundleMessageBytes = 256 * kMiB;

// Each is the call of that name of coreml::Runtime or coreml::Pipeline.
enum class BundleCall : uint64_t {
  // numbers; bytes -> the reply's bytes
  kCompile,   // the length of the package's path; that path and then the result's
  kPlace,     // role; path -> AnelmMlPlacement
  kLoad,      // role; path
  kAssemble,  // ; widths
  kFeed,      // state, position, method, whether logits are wanted; tokens -> fp16 logits
  kCopy,      // state, the other state, length
  kRead,      // state, begin, count -> KV
  kWrite,     // state, begin; KV
  kRelease,   // state
  kDropPrefill,
};

// Each message is one of these and then its bytes. Both ends run on one machine.
struct BundleRequest {
  BundleCall call{};
  std::array<uint64_t, 4> numbers{};
};
struct BundleReply {
  uint64_t failure = 0;  // one more than a Reason, and the bytes are then its message
  coreml::Geometry geometry;
};

template <typename Item>
std::string_view BytesOf(std::span<Item> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}

// Leaves out a last item that is not whole.
template <typename Item>
std::vector<Item> ItemsOf(std::string_view bytes) {
  std::vector<Item> items(bytes.size() / sizeof(Item));
  bytes.copy(reinterpret_cast<char*>(items.data()), items.size() * sizeof(Item));
  return items;
}

template <typename Header>
std::string WithHeader(const Header& header, std::string_view bytes) {
  return std::string(BytesOf(std::span(&header, 1))).append(bytes);
}

// Removes it from the message. Nothing if that is too short.
template <typename Header>
std::optional<Header> TakeHeader(std::string& message) {
  if (message.size() < sizeof(Header)) return std::nullopt;
  const Header header =
      ItemsOf<Header>(std::string_view(message).substr(0, sizeof(Header))).front();
  message.erase(0, sizeof(Header));
  return header;
}

}  // namespace anelmd::worker
