// The input is damage to a sound snapshot, which no fuzzer could get past the checksums without:
// each three bytes are a place and its new value, and a last odd byte or two cut the file.
// What is then read must be a start of what was written.

#include <string>
#include <vector>

#include "daemon/store/private_files.h"
#include "daemon/store/snapshot_file.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/files.h"

namespace anelmd::fuzz {
namespace {

constexpr int kChunks = 4;
constexpr int kChunkTokens = 3;

KvChunk ChunkAt(int begin) {
  return {begin, std::vector<TokenId>(kChunkTokens, begin),
          std::vector<std::byte>(20, static_cast<std::byte>(begin))};
}

SnapshotFile Open() {
  const std::filesystem::path path = Scratch() / "session.kv";
  return {OpenPrivateFile(path).value(), path, "fingerprint"};
}

void Complete(SnapshotFile file) {
  while (std::ssize(file.tokens()) < kChunks * kChunkTokens) {
    ANELM_CHECK(file.Append(ChunkAt(static_cast<int>(file.tokens().size()))).ok());
  }
}

}  // namespace

bool Try(std::string_view input) {
  static const std::string sound = (Complete(Open()), test::Slurp(Scratch() / "session.kv"));
  std::string bytes = sound;
  for (; input.size() >= 3; input.remove_prefix(3)) {
    const size_t place = static_cast<uint8_t>(input[0]) + 256 * static_cast<uint8_t>(input[1]);
    bytes[place % bytes.size()] = input[2];
  }
  if (!input.empty()) bytes.resize(static_cast<uint8_t>(input[0]) * input.size());
  Overwrite(Scratch() / "session.kv", bytes);

  SnapshotFile file = Open();
  ANELM_CHECK(std::ssize(file.tokens()) <= kChunks * kChunkTokens);
  int held = 0;
  for (; held < std::ssize(file.tokens()); held += kChunkTokens) {
    const absl::StatusOr<KvChunk> chunk = file.Read(held);
    if (!Accepted(chunk.status())) break;
    ANELM_CHECK(chunk->tokens == ChunkAt(held).tokens && chunk->data == ChunkAt(held).data);
  }
  // Written on from there, it is whole again.
  const std::vector<TokenId> kept(file.tokens().begin(), file.tokens().begin() + held);
  ANELM_CHECK(file.KeepPrefixOf(kept).ok());
  Complete(std::move(file));
  ANELM_CHECK(test::Slurp(Scratch() / "session.kv") == sound);
  return held > 0;
}

}  // namespace anelmd::fuzz
