#include "tests/chat/chat_fixture.h"

namespace anelmd::test {
namespace {

using SessionTableTest = ChatTest;

TEST_F(SessionTableTest, NamesBelongToAnAppAndIdsToAUser) {
  const std::string id = Create().id;
  const Caller other_app{501, "mail", "mail", /*admin=*/true};
  const Caller other_user{502, "notes"};
  EXPECT_TRUE(FailsWith(editor().Create(caller_, {folder_, "s"}, never_), Reason::kSessionExists));
  EXPECT_TRUE(FailsWith(sessions().Get(other_app, "s"), Reason::kSessionNotFound, "notes", id));
  EXPECT_TRUE(IsOk(sessions().Get(other_app, id)));
  EXPECT_EQ(sessions().List(other_app, /*all_apps=*/false).size(), 0);
  EXPECT_EQ(sessions().List(other_app, /*all_apps=*/true).size(), 1);
  EXPECT_TRUE(IsOk(editor().Create(other_app, {folder_, "s"}, never_)));

  EXPECT_EQ(sessions().List(other_user, /*all_apps=*/true).size(), 0);
  EXPECT_TRUE(FailsWith(sessions().Get(other_user, "s"), Reason::kSessionNotFound, "there is no"));
  EXPECT_TRUE(FailsWith(editor().Delete(other_user, id), Reason::kSessionNotFound));
}

TEST_F(SessionTableTest, ASecondTurnIsRefusedUnlessTheFirstIsCancelled) {
  Create();
  Cancellation first_call;
  const Cancellation second_call;
  auto first = Must(sessions().BeginTurn(caller_, "s", first_call));
  EXPECT_TRUE(FailsWith(sessions().BeginTurn(caller_, "s", second_call), Reason::kSessionBusy));
  first_call.Cancel();
  const auto second = Must(sessions().BeginTurn(caller_, "s", second_call));
  EXPECT_TRUE(FailsWith(first->Commit({}), Reason::kCancelled));
  first.reset();
  EXPECT_TRUE(Session().busy);
}

TEST_F(SessionTableTest, ASessionEndsADayAfterItsLastTurn) {
  Create();
  now_ += std::chrono::hours(23);
  ASSERT_TRUE(IsOk(Generate(Turn("One"))));
  now_ += std::chrono::hours(23);
  EXPECT_TRUE(IsOk(sessions().Get(caller_, "s")));
  now_ += std::chrono::hours(1);
  EXPECT_TRUE(FailsWith(sessions().Get(caller_, "s"), Reason::kSessionNotFound));
}

TEST_F(SessionTableTest, WhatCouldNeverWorkIsRefusedAtCreation) {
  for (const char* name : {"ses_1", "a\nb"}) {
    EXPECT_TRUE(
        FailsWith(editor().Create(caller_, {folder_, name}, never_), Reason::kInvalidRequest));
  }
  const ChatInput bad_options{{}, TemplateOptions{.variables_json = "{"}};
  EXPECT_TRUE(
      FailsWith(editor().Create(caller_, {folder_, "", SessionKind::kChat, bad_options}, never_),
                Reason::kInvalidRequest));
  const ChatInput too_long{{User(std::string(3000, 'Q'))}};
  EXPECT_TRUE(
      FailsWith(editor().Create(caller_, {folder_, "", SessionKind::kChat, too_long}, never_),
                Reason::kContextOverflow));
}

TEST_F(SessionTableTest, QuotasNestSoThatALabelGainsNothing) {
  settings_.limits.sessions_per_user = 3;
  settings_.limits.sessions_per_app = 2;
  Restart();
  const auto create = [&](const char* app, const char* executable) {
    return editor().Create({501, app, executable, /*admin=*/true}, {folder_}, never_);
  };
  const std::string first = Must(create("one", "notes")).id;
  ASSERT_TRUE(IsOk(create("two", "notes")));
  EXPECT_TRUE(
      FailsWith(create("three", "notes"), Reason::kLimitExceeded, "'notes'", "sessions_per_app"));
  ASSERT_TRUE(IsOk(create("mail", "mail")));
  EXPECT_TRUE(
      FailsWith(create("mail", "mail"), Reason::kLimitExceeded, "3 sessions", "sessions_per_user"));
  ASSERT_TRUE(IsOk(editor().Delete(caller_, first)));
  EXPECT_TRUE(IsOk(create("three", "notes")));
}

}  // namespace
}  // namespace anelmd::test
