#include <fstream>

#include "daemon/base/files.h"
#include "tests/chat/chat_fixture.h"

namespace anelmd::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

class PersistenceTest : public ChatTest {
 protected:
  PersistenceTest() {
    id_ = Create({.name = "s", .persistent = true}).id;
    Must(Generate(Turn(long_)));
    chat_->Flush();
  }

  [[nodiscard]] fs::path Snapshot() const { return state_.path() / "snapshots" / (id_ + ".kv"); }

  const std::string long_ = std::string(500, 'Q');
  std::string id_;
};

TEST_F(PersistenceTest, ItComesBackWithItsCacheAndOthersDoNot) {
  Create({.name = "brief"});
  const SessionInfo before = Session();
  for (int i = 0; i < 3; ++i) {
    Restart();
    EXPECT_EQ(sessions().List(caller_, false).at(0).message_count, 2 + 2 * i);
    EXPECT_EQ(Recomputed(), 0);
  }
  EXPECT_EQ(Session().id, before.id);
  EXPECT_EQ(Session().created, before.created);
  EXPECT_TRUE(FailsWith(sessions().Get(caller_, "brief"), Reason::kSessionNotFound));
  EXPECT_TRUE(FailsWith(sessions().Get({502, "notes"}, id_), Reason::kSessionNotFound));
}

TEST_F(PersistenceTest, ItOutlastsIdleTimeAndEviction) {
  now_ += std::chrono::days(400);
  EXPECT_EQ(sessions().Count().persistent, 1);
  ASSERT_TRUE(Eventually([&] { return devices_.ledger.used() == 0; }));
  EXPECT_EQ(Recomputed(), 0);
  EXPECT_THAT(Texts(Session()), ElementsAre(long_, "Fine.", "Next", "Fine."));
}

TEST_F(PersistenceTest, AForkStartsFromItsOriginalsSnapshot) {
  Restart();
  const int computed = devices_.backend->rows_computed;
  Must(editor().Fork(caller_, {"s", "copy"}, never_));
  chat_->Flush();
  EXPECT_EQ(devices_.backend->rows_computed, computed);
  EXPECT_EQ(Recomputed("copy"), 0);
}

TEST_F(PersistenceTest, ADamagedSnapshotCostsTimeOnceAndNothingElse) {
  Restart();
  std::fstream(Snapshot(), std::ios::in | std::ios::out).seekp(3000) << "damage";
  EXPECT_GT(Recomputed(), 400);
  Restart();
  EXPECT_EQ(Recomputed(), 0);
}

TEST_F(PersistenceTest, ASnapshotIsNotUsedWithOtherWeights) {
  Restart();
  devices_.backend->mutable_info().weights = "others";
  EXPECT_GT(Recomputed(), 500);
}

TEST_F(PersistenceTest, SnapshotsKeepToTheirBudget) {
  settings_.snapshot_disk_bytes = 1000;
  Restart();
  EXPECT_GT(Recomputed(), 500);
  EXPECT_THAT(fs::file_size(Snapshot()), ::testing::AllOf(::testing::Gt(0U), ::testing::Le(1000U)));
}

TEST_F(PersistenceTest, ARewindTakesWhatItCutOutOfTheSnapshot) {
  ASSERT_GT(fs::file_size(Snapshot()), 4000);
  Must(editor().Rewind(caller_, "s", AtLength{0}, never_));
  chat_->Flush();
  EXPECT_LT(fs::file_size(Snapshot()), 400);
}

TEST_F(PersistenceTest, DeletingItRemovesItsSnapshotEvenWhileThatIsWritten) {
  Must(Generate(Turn("Two")));
  ASSERT_TRUE(IsOk(editor().Delete(caller_, "s")));
  EXPECT_FALSE(fs::exists(Snapshot()));
  chat_->Flush();
  EXPECT_FALSE(fs::exists(Snapshot()));
  Restart();
  EXPECT_TRUE(sessions().List(caller_, true).empty());
}

TEST_F(PersistenceTest, ADamagedStoreIsNamedAndKeptWhileOtherSessionsWork) {
  chat_.reset();
  const fs::path file = state_.Write("sessions.db", std::string(5000, 'x'));
  Restart();
  EXPECT_TRUE(FailsWith(Generate(Turn("Two")), Reason::kStoreCorrupt, file.string(), "backup"));
  EXPECT_TRUE(FailsWith(editor().Create(caller_, {.model = folder_, .persistent = true}, never_),
                        Reason::kStoreCorrupt));
  Create();
  EXPECT_TRUE(IsOk(Generate(Turn("One"))));
  EXPECT_EQ(Slurp(file), std::string(5000, 'x'));
}

TEST_F(PersistenceTest, ARewindLeavesWhatItCutInNoFile) {
  const auto is_on_disk = [&](const std::string& text) {
    chat_->Flush();  // or the snapshot could be cut while it is read
    return std::ranges::any_of(
        fs::recursive_directory_iterator(state_.path()), [&](const auto& file) {
          if (!file.is_regular_file()) return false;
          return Must(ReadFile(file.path(), 100 * kMiB)).find(text) != std::string::npos;
        });
  };
  Must(Generate(Turn("a secret")));
  ASSERT_TRUE(is_on_disk("a secret"));
  Must(editor().Rewind(caller_, "s", TurnsBack{1}, never_));
  EXPECT_FALSE(is_on_disk("a secret"));
}

}  // namespace
}  // namespace anelmd::test
