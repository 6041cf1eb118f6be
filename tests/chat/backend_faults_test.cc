// Fails the first backend call, then the second, and so on until a run passes untouched.

#include <atomic>
#include <string>
#include <vector>

#include "tests/chat/chat_fixture.h"

namespace anelmd::test {
namespace {

// The parameter is whether the fault lasts.
class BackendFaultsTest : public ChatTest, public ::testing::WithParamInterface<bool> {
 protected:
  BackendFaultsTest() {
    // Each token follows from all before it, so a wrong cache gives a wrong reply.
    devices_.script = [letters = Encode("a b c d ")](std::span<const TokenId> history) {
      size_t hash = 0;
      for (const TokenId token : history) hash = (hash * 31 + token) % 1'000'003;
      return letters[hash % letters.size()];
    };
    Must(Generate(Short(OneShot(RawText{"Load"}))));
    devices_.backend->before_call = [this] {
      const int call = ++calls_;
      const bool due = failing_ > 0 && (GetParam() ? call >= failing_ : call == failing_);
      return due ? Error(Reason::kBackendFailed, "a fault") : absl::OkStatus();
    };
  }

  // The snapshots' thread must not outlive the counters.
  ~BackendFaultsTest() override { chat_.reset(); }

  static GenerateRequest Short(GenerateRequest request) {
    request.max_tokens = 3;
    request.sampling.temperature = 0.0F;
    return request;
  }

  // A turn that fails must say so, change nothing, and work once the fault is over.
  void TakeTurn(const char* session, const std::string& text) {
    GenerateRequest turn = Short(Turn(text));
    turn.session = session;
    const std::vector<std::string> before = Texts(Session(session));
    if (const auto result = Generate(turn); !result.ok()) {
      EXPECT_TRUE(FailsWith(result, Reason::kBackendFailed));
      EXPECT_EQ(Texts(Session(session)), before);
      ++failed_turns_;
      failing_ = 0;
      Must(Generate(turn));
    }
    chat_->Flush();
  }

  // Takes steps, forks, exports and imports. Gives the transcripts, and leaves nothing behind.
  std::vector<std::vector<std::string>> Story(int failing) {
    calls_ = 0;
    failing_ = failing;
    Create({.name = "s", .persistent = true});
    TakeTurn("s", std::string(100, 'Q'));
    Must(editor().Fork(caller_, {"s", "copy", AtLength{2}, /*persistent=*/true}, never_));
    TakeTurn("copy", "Two");
    Restart();
    TakeTurn("s", "Three");
    std::vector<std::vector<std::string>> transcripts;
    for (const char* name : {"s", "copy"}) {
      transcripts.push_back(Texts(Session(name)));
      EXPECT_TRUE(IsOk(editor().Delete(caller_, name)));
    }
    Restart();
    EXPECT_EQ(devices_.ledger.used(), 0);
    EXPECT_TRUE(std::filesystem::is_empty(state_.path() / "snapshots"));
    return transcripts;
  }

  std::atomic<int> calls_ = 0, failing_ = 0;
  int failed_turns_ = 0;
};

TEST_P(BackendFaultsTest, NoFaultChangesAReplyOrKeepsMemory) {
  const auto expected = Story(0);
  int place = 0;
  do {
    SCOPED_TRACE(++place);
    ASSERT_EQ(Story(place), expected);
  } while (calls_ >= place && !HasFailure());
  EXPECT_GT(failed_turns_, 8);
  // The others struck work that no client waits for.
  EXPECT_GT(place, failed_turns_);
}

INSTANTIATE_TEST_SUITE_P(OnceOrLasting, BackendFaultsTest, ::testing::Bool());

}  // namespace
}  // namespace anelmd::test
