#include "daemon/store/session_store.h"

#include <gmock/gmock.h>
#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>

#include "absl/cleanup/cleanup.h"
#include "daemon/base/files.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

Message Said(std::string id, std::string text) {
  return {.id = std::move(id), .parts = {TextPart{std::move(text)}}};
}

std::vector<std::string> Texts(const Transcript& transcript) {
  std::vector<std::string> texts(transcript.messages.size());
  std::ranges::transform(transcript.messages, texts.begin(), [](const Message& message) {
    return std::get<TextPart>(message.parts.at(0)).text;
  });
  return texts;
}

class SessionStoreTest : public ::testing::Test {
 protected:
  void Restart() { store_.emplace(file_); }

  void RunSql(const char* sql) {
    store_.reset();
    sqlite3* connection = nullptr;
    ASSERT_EQ(sqlite3_open(file_.c_str(), &connection), SQLITE_OK);
    EXPECT_EQ(sqlite3_exec(connection, sql, nullptr, nullptr, nullptr), SQLITE_OK);
    sqlite3_close(connection);
    Restart();
  }

  [[nodiscard]] std::string AllBytes() const {
    std::string bytes;
    for (const auto& file : fs::directory_iterator(file_.parent_path())) {
      bytes += Must(ReadFile(file, 1 << 26));
    }
    return bytes;
  }

  TempDir dir_;
  const fs::path file_ = dir_.path() / "a state?#%20" / "sessions.db";
  std::optional<SessionStore> store_{std::in_place, file_};
  const SessionRecord record_{.id = "ses_1"};
  const Transcript two_{.messages = {Said("m1", "one"), Said("m2", "two")}};
};

TEST_F(SessionStoreTest, NoFileIsMadeUntilASessionIsSaved) {
  EXPECT_TRUE(Must(store_->List()).empty());
  EXPECT_FALSE(fs::exists(file_));
}

TEST_F(SessionStoreTest, EveryFieldComesBack) {
  const WallTime made{std::chrono::microseconds(1'700'000'000'123'456)};
  const SessionRecord record{"ses_1",
                             "trip'; --",
                             {4'000'000'000, "label", "exe"},
                             SessionKind::kTokens,
                             true,
                             Overflow::kDropOldest,
                             "scope",
                             "org/model",
                             "fast",
                             "abc",
                             "pin",
                             made,
                             made + std::chrono::seconds(1),
                             1,
                             7,
                             99};
  const std::string odd = "nul\0 é \"'"s;
  const Receipt receipt{"r",    ~0ULL,       {"m1", "m2"},
                        {"m0"}, 3,           odd,
                        "why",  {5, 6},      FinishReason::kInterrupted,
                        "END",  true,        8,
                        4,      1ULL << 63U, "cpu",
                        2};
  const Transcript saved{{{"m1",
                           Role::kAssistant,
                           {ReasoningPart{"hm"}, TextPart{odd}, ToolCallPart{"c", "f", "{}"}},
                           "n",
                           "t",
                           true}},
                         {{"{\"b\": 1}", "{\"a\": 2}"}, "{\"x\": 1}", 1234},
                         {1, 1 << 20, 0},
                         7,
                         5,
                         {std::make_shared<Receipt>(receipt)}};
  ASSERT_TRUE(IsOk(store_->Save(record, nullptr, saved)));
  Restart();

  using ::testing::_;
  using ::testing::FieldsAre;
  using ::testing::VariantWith;
  EXPECT_THAT(
      Must(store_->List()).at(0),
      FieldsAre("ses_1", "trip'; --", FieldsAre(4'000'000'000U, "label", "exe", false, false),
                SessionKind::kTokens, true, Overflow::kDropOldest, "scope", "org/model", "fast",
                "abc", "pin", made, record.updated, 1, 7, 99));
  const Transcript read = Must(store_->Read("ses_1"));
  EXPECT_THAT(read, FieldsAre(_, FieldsAre(saved.options.tools_json, "{\"x\": 1}", 1234),
                              saved.tokens, 7, 5, _));
  EXPECT_THAT(
      read.messages.at(0),
      FieldsAre("m1", Role::kAssistant,
                ::testing::ElementsAre(VariantWith<ReasoningPart>(FieldsAre("hm")),
                                       VariantWith<TextPart>(FieldsAre(odd)),
                                       VariantWith<ToolCallPart>(FieldsAre("c", "f", "{}"))),
                "n", "t", true));
  EXPECT_THAT(*read.receipts.at(0),
              FieldsAre("r", ~0ULL, receipt.message_ids, receipt.dropped_message_ids, 3, odd, "why",
                        receipt.tokens, FinishReason::kInterrupted, "END", true, 8, 4, 1ULL << 63U,
                        "cpu", 2));
}

TEST_F(SessionStoreTest, AChangeMayCutReplaceAndAdd) {
  Transcript before = two_;
  before.receipts = {std::make_shared<Receipt>(Receipt{"r", 1})};
  const Transcript after{.messages = {Said("m3", "summary"), Said("m2", "two"), Said("m4", "four")},
                         .receipts = {std::make_shared<Receipt>(Receipt{"r", 2})}};
  ASSERT_TRUE(IsOk(store_->Save(record_, nullptr, before)));
  ASSERT_TRUE(IsOk(store_->Save(record_, &before, after)));
  const Transcript read = Must(store_->Read("ses_1"));
  EXPECT_EQ(Texts(read), Texts(after));
  EXPECT_EQ(read.receipts.at(0)->input_digest, 2);
}

TEST_F(SessionStoreTest, OnlyItsUserCanReadItsFiles) {
  const mode_t before = umask(0);
  ASSERT_TRUE(IsOk(store_->Save(record_, nullptr, two_)));
  umask(before);
  EXPECT_EQ(fs::status(file_.parent_path()).permissions(), fs::perms::owner_all);
  for (const char* suffix : {"", "-wal", "-shm"}) {
    EXPECT_EQ(fs::status(file_.string() + suffix).permissions(), fs::perms{0600}) << suffix;
  }
}

TEST_F(SessionStoreTest, ADeletedSessionsTextIsInNoFile) {
  ASSERT_TRUE(IsOk(store_->Save({.id = "ses_2"}, nullptr, two_)));
  ASSERT_TRUE(IsOk(store_->Save(record_, nullptr, {.messages = {Said("m1", "hunter2")}})));
  ASSERT_NE(AllBytes().find("hunter2"), std::string::npos);
  ASSERT_TRUE(IsOk(store_->Delete("ses_1")));
  EXPECT_EQ(AllBytes().find("hunter2"), std::string::npos);
  EXPECT_TRUE(FailsWith(store_->Read("ses_1"), Reason::kSessionNotFound));
  EXPECT_EQ(Texts(Must(store_->Read("ses_2"))), Texts(two_));
}

TEST_F(SessionStoreTest, AWriteThatTheDiskRefusesChangesNothingAndCanBeTriedAgain) {
  ASSERT_TRUE(IsOk(store_->Save(record_, nullptr, two_)));
  const Transcript large{.messages = {Said("m1", "one"), Said("m3", std::string(1 << 20, 'x'))}};
  {
    rlimit before{};
    getrlimit(RLIMIT_FSIZE, &before);
    const rlimit small{1 << 19, before.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    const absl::Cleanup restore = [&] {
      setrlimit(RLIMIT_FSIZE, &before);
      static_cast<void>(std::signal(SIGXFSZ, handler));
    };
    setrlimit(RLIMIT_FSIZE, &small);
    EXPECT_TRUE(FailsWith(store_->Save(record_, &two_, large), Reason::kIoFailed, "sessions.db"));
  }
  EXPECT_EQ(Texts(Must(store_->Read("ses_1"))), Texts(two_));
  EXPECT_TRUE(IsOk(store_->Save(record_, &two_, large)));
}

TEST_F(SessionStoreTest, ALaterFormatIsRefusedAndLeftAsItIs) {
  ASSERT_TRUE(IsOk(store_->Save(record_, nullptr, two_)));
  RunSql("PRAGMA user_version = 2");
  const std::string before = AllBytes();
  EXPECT_TRUE(FailsWith(store_->List(), Reason::kIoFailed, "format 2", "upgrade"));
  EXPECT_TRUE(FailsWith(store_->Save({.id = "ses_2"}, nullptr, two_), Reason::kIoFailed));
  EXPECT_EQ(AllBytes(), before);
}

TEST_F(SessionStoreTest, DamageIsReportedAndNotWrittenOver) {
  ASSERT_TRUE(IsOk(store_->Save(record_, nullptr, two_)));
  RunSql("DELETE FROM messages WHERE position = 1");
  EXPECT_TRUE(FailsWith(store_->Read("ses_1"), Reason::kStoreCorrupt, "missing"));
  RunSql("PRAGMA application_id = 7");
  EXPECT_TRUE(FailsWith(store_->List(), Reason::kStoreCorrupt, "not anelm's"));
  std::ofstream(file_) << std::string(5000, 'x');
  EXPECT_TRUE(FailsWith(store_->List(), Reason::kStoreCorrupt, "backup"));
  EXPECT_EQ(AllBytes(), std::string(5000, 'x'));
}

}  // namespace
}  // namespace anelmd::test
