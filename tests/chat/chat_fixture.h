#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>

#include "daemon/chat/generator.h"
#include "tests/loader/scripted_devices.h"
#include "tests/support/files.h"

namespace anelmd::test {

inline Message User(std::string text) {
  return {.role = Role::kUser, .parts = {TextPart{std::move(text)}}};
}

// The daemon without its transport, over a model that says what it is told to. The model has a
// byte-level tokenizer, a context of 2,048, and a template that drops old thoughts as Qwen3's does.
class ChatTest : public ::testing::Test {
 protected:
  ChatTest() { Say("Fine."); }

  std::vector<TokenId> Encode(std::string_view text) const {
    return Must(model_->tokenizer->Encode(text, /*start=*/false));
  }

  // From now on, each reply is these tokens and then an end token.
  void Say(std::vector<TokenId> reply) {
    reply.push_back(Encode("<|im_end|>")[0]);
    reply_ = std::move(reply);
    devices_.script = [this](auto /*history*/) { return reply_[said_++ % reply_.size()]; };
  }
  void Say(std::string_view reply) { Say(Encode(reply)); }

  GenerateRequest OneShot(Input input) const {
    return {.model = folder_, .input = std::move(input)};
  }
  static GenerateRequest Turn(std::string text) {
    return {.session = "s", .input = ChatInput{{User(std::move(text))}}};
  }

  absl::StatusOr<GenerateResult> Generate(GenerateRequest request,
                                          const Cancellation& cancellation = Cancellation()) {
    streamed_ = {};
    said_ = 0;
    const ReplySink sink{[](const Progress&) {},
                         [this](const ReplyDelta& delta) {
                           streamed_.Append(delta);
                           if (on_delta_) on_delta_();
                         }};
    return generator_.Generate(caller_, std::move(request), sink, cancellation);
  }

  SessionInfo Create(SessionKind kind = SessionKind::kChat) {
    return Must(sessions_.Create(caller_, {model_, "s", kind}));
  }
  SessionInfo Session() { return Must(sessions_.Get(caller_, "s")); }

  // For what the engine does in its own time.
  template <typename Condition>
  static bool Eventually(const Condition& condition) {
    const auto give_up = std::chrono::steady_clock::now() + std::chrono::seconds(60);
    while (!condition() && std::chrono::steady_clock::now() < give_up) std::this_thread::yield();
    return condition();
  }

  const std::string folder_ = DataPath("models/qwen3").string();
  const Caller caller_{501, "notes", "notes", /*admin=*/true};
  std::vector<TokenId> reply_;
  std::atomic<size_t> said_ = 0;
  WallTime now_ = std::chrono::system_clock::now();
  ScriptedDevices devices_;
  const TempDir state_;
  Settings settings_{.state_dir = state_.path(), .hub = {.cache = "/nonexistent", .offline = true}};
  Catalog catalog_{settings_};
  Loader loader_{settings_, catalog_, devices_};
  SessionTable sessions_{{.sessions_per_user = 3}, [this] { return now_; }};
  Generator generator_{catalog_, loader_, sessions_};
  const std::shared_ptr<const Model> model_ =
      Must(catalog_.Open(caller_, folder_, {}, Cancellation()));
  ReplyDelta streamed_;
  std::function<void()> on_delta_;  // runs on the calling thread, as a slow client would
};

}  // namespace anelmd::test
