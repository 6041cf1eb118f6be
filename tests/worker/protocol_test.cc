#include "daemon/worker/protocol.h"

#include <gtest/gtest.h>

#include <random>

namespace anelmd::worker {
namespace {

// Whatever is accepted can be written again, and is no longer than what was read.
template <typename Message>
void ExpectStrict(const Message& message) {
  const std::string bytes = Encode(message);
  ASSERT_TRUE(Decode<Message>(bytes));
  EXPECT_EQ(Encode(*Decode<Message>(bytes)), bytes);
  EXPECT_FALSE(Decode<Message>(bytes + '\0'));
  for (size_t length = 0; length < bytes.size(); ++length) {
    EXPECT_FALSE(Decode<Message>(bytes.substr(0, length))) << length;
  }
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string damaged = bytes;
    damaged[random() % bytes.size()] = static_cast<char>(random());
    if (const auto decoded = Decode<Message>(damaged)) {
      EXPECT_LE(Encode(*decoded).size(), damaged.size());
    }
  }
}

TEST(ProtocolTest, OnlyAWholeMessageIsAcceptedAndDamageIsHarmless) {
  const ane::BufferId buffer{7};
  ExpectStrict<ControlRequest>(
      LoadRequest{{"/folder", {{"x", ane::PortBinding::Direction::kOutput, {2, 3}, "buffer"}}}});
  ExpectStrict<ControlRequest>(CancelLoadRequest{});
  ExpectStrict<ControlRequest>(UnloadRequest{ane::ProgramId{3}});
  ExpectStrict<ControlRequest>(UnmapRequest{4});
  ExpectStrict(
      RunRequest{1, 2, {{{buffer, {3}}}, {{buffer, {4}}}, {ane::ProgramId{5}}, {{buffer}}}});
  ExpectStrict(Greeting{absl::OkStatus(), {"chip", "build", true}});
  ExpectStrict(LoadReply{absl::OkStatus(), {ane::ProgramId{1}, {{"a", buffer}, {"b", buffer}}}});
  ExpectStrict(RunReply{ane::DeviceError(ane::Fault::kThrew, "words")});
}

}  // namespace
}  // namespace anelmd::worker
