#include <gtest/gtest.h>

#include <fstream>
#include <numeric>

#include "daemon/store/snapshot_folder.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {
namespace {

namespace fs = std::filesystem;

KvChunk Chunk(int begin, int count) {
  KvChunk chunk{begin, std::vector<TokenId>(count), std::vector(20, static_cast<std::byte>(begin))};
  std::iota(chunk.tokens.begin(), chunk.tokens.end(), begin);
  return chunk;
}

class SnapshotTest : public ::testing::Test {
 protected:
  // Positions 0 to 9, in three chunks.
  void Write(const std::string& session) {
    SnapshotFile file = Must(folder_.FindOrCreate(session, "model"));
    for (const KvChunk& chunk : {Chunk(0, 4), Chunk(4, 3), Chunk(7, 3)}) {
      ASSERT_TRUE(folder_.Reserve(session, file.bytes() + SnapshotFile::BytesFor(chunk)));
      ASSERT_TRUE(IsOk(file.Append(chunk)));
    }
  }

  // How far it can be read, all of which must be what was written.
  int Readable(const std::string& session, const char* fingerprint = "model") {
    const std::optional<SnapshotFile> file = folder_.Find(session, fingerprint);
    int position = 0;
    while (file && position < std::ssize(file->tokens())) {
      const absl::StatusOr<KvChunk> chunk = file->Read(position);
      if (!chunk.ok()) break;
      const KvChunk written = Chunk(position, position == 0 ? 4 : 3);
      EXPECT_EQ(chunk->tokens, written.tokens);
      EXPECT_EQ(chunk->data, written.data);
      position = chunk->end();
    }
    return position;
  }

  TempDir dir_;
  const fs::path path_ = dir_.path() / "snapshots";
  SnapshotFolder folder_{path_, 450, {}};  // room for two
};

TEST_F(SnapshotTest, ItHoldsNothingForAnotherModel) {
  Write("a");
  EXPECT_EQ(Readable("a"), 10);
  EXPECT_EQ(Readable("a", "other"), 0);
  EXPECT_EQ(fs::status(path_ / "a.kv").permissions(), fs::perms{0600});
}

TEST_F(SnapshotTest, AnyChangedByteOrCutLeavesOnlyWhatCameBeforeIt) {
  Write("a");
  const std::string whole = Must(ReadFile(path_ / "a.kv", 1000));
  const int64_t first = SnapshotFile::BytesFor(Chunk(0, 4));
  const int64_t second = first + SnapshotFile::BytesFor(Chunk(4, 3));
  for (int64_t i = 0; i < std::ssize(whole); ++i) {
    std::string changed = whole;
    changed[i] = static_cast<char>(changed[i] ^ 0x10);
    for (const std::string& content : {changed, whole.substr(0, i)}) {
      std::ofstream(path_ / "a.kv", std::ios::binary) << content;
      EXPECT_EQ(Readable("a"), (i >= first ? 4 : 0) + (i >= second ? 3 : 0)) << i;
    }
  }
}

TEST_F(SnapshotTest, ItKeepsTheWholeChunksOfAPrefixAndGoesOnFromThere) {
  Write("a");
  SnapshotFile file = Must(folder_.FindOrCreate("a", "model"));
  ASSERT_TRUE(IsOk(file.KeepPrefixOf(std::vector<TokenId>{0, 1, 2, 3, 4, 5, 99})));
  EXPECT_EQ(Readable("a"), 4);
  EXPECT_EQ(fs::file_size(path_ / "a.kv"), SnapshotFile::BytesFor(Chunk(0, 4)));
  ASSERT_TRUE(IsOk(file.Append(Chunk(4, 3))));
  EXPECT_EQ(Readable("a"), 7);
}

TEST_F(SnapshotTest, TheOneWrittenLongestAgoMakesRoomButNotForOneThatCannotFit) {
  for (const char* session : {"c", "a", "b"}) Write(session);
  EXPECT_FALSE(folder_.Reserve("d", 451));
  EXPECT_FALSE(fs::exists(path_ / "c.kv"));
  EXPECT_EQ(Readable("a") + Readable("b"), 20);
}

TEST_F(SnapshotTest, AStartRemovesThoseWithoutASessionAndThoseBeyondTheBudget) {
  Write("a");
  Write("b");
  const SnapshotFolder again(path_, 450, {"a"});
  EXPECT_FALSE(fs::exists(path_ / "b.kv"));
  EXPECT_EQ(Readable("a"), 10);
  const SnapshotFolder off(path_, 0, {"a"});
  EXPECT_TRUE(fs::is_empty(path_));
}

}  // namespace
}  // namespace anelmd::test
