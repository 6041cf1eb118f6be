#include "tests/chat/chat_fixture.h"

namespace anelmd::test {
namespace {

using WaitingTest = ChatTest;

TEST_F(WaitingTest, AClientHearsWhatTheBackendIsWaitingForAndThenGetsItsReply) {
  ASSERT_TRUE(IsOk(Generate(OneShot(ChatInput{{User("Load it")}}))));
  const Progress compiling{Progress::Stage::kCompiling, 1, 2};
  std::atomic<bool> heard = false;
  devices_.backend->prepare = [&](int /*length*/, const Waker& /*waker*/) {
    return heard ? std::nullopt : std::optional(compiling);
  };
  std::string text;
  const ReplySink sink{[&](const Progress& progress) {
                         if (progress != compiling) return;
                         heard = true;
                         devices_.engine->Wake();
                       },
                       [&](const ReplyDelta& delta) { text += delta.text; }};
  said_ = 0;
  EXPECT_TRUE(
      IsOk(generator().Generate(caller_, OneShot(ChatInput{{User("Hi")}}), sink, Cancellation())));
  EXPECT_EQ(text, "Fine.");
}

}  // namespace
}  // namespace anelmd::test
