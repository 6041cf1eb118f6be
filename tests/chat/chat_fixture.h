#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>

#include "daemon/chat/conversations.h"
#include "tests/loader/scripted_devices.h"
#include "tests/support/files.h"

namespace anelmd::test {

inline Message User(std::string text) {
  return {.role = Role::kUser, .parts = {TextPart{std::move(text)}}};
}

// The text of each message.
inline std::vector<std::string> Texts(const SessionInfo& session) {
  std::vector<std::string> texts;
  for (const Message& message : session.transcript->messages) {
    for (const Part& part : message.parts) {
      if (const auto* text = std::get_if<TextPart>(&part)) texts.push_back(text->text);
    }
  }
  return texts;
}

// The daemon without its transport, over a model that says what it is told to. The model has a
// byte-level tokenizer, a context of 2,048, and a template that drops old thoughts as Qwen3's does.
class ChatTest : public ::testing::Test {
 protected:
  ChatTest() {
    Say("Fine.");
    Restart();
  }

  std::vector<TokenId> Encode(std::string_view text) const {
    return Must(model_->tokenizer->Encode(text, /*start=*/false));
  }

  // From now on, each reply is these tokens and then an end token. The script counts the rows that
  // it is asked for, so requests must make no guesses.
  void Say(std::vector<TokenId> reply) {
    reply.push_back(Encode("<|im_end|>")[0]);
    reply_ = std::move(reply);
    devices_.script = [this](auto /*history*/) { return reply_[said_++ % reply_.size()]; };
  }
  void Say(std::string_view reply) { Say(Encode(reply)); }

  GenerateRequest OneShot(Input input) const {
    return {.model = folder_, .input = std::move(input), .no_speculation = true};
  }
  static GenerateRequest Turn(std::string text) {
    return {.session = "s", .input = ChatInput{{User(std::move(text))}}, .no_speculation = true};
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
    return generator().Generate(caller_, std::move(request), sink, cancellation);
  }

  SessionInfo Create(NewSession request) {
    request.model = folder_;
    return Must(editor().Create(caller_, std::move(request), never_));
  }
  SessionInfo Create(SessionKind kind = SessionKind::kChat) {
    return Create({.name = "s", .kind = kind});
  }
  SessionInfo Session(const char* name = "s") { return Must(sessions().Get(caller_, name)); }

  // Takes a turn whose text is "Next", and says how many tokens of the history it had to compute.
  int Recomputed(const char* session = "s") {
    GenerateRequest turn = Turn("Next");
    turn.session = session;
    const GenerateResult result = Must(Generate(turn));
    chat_->Flush();
    const auto own = static_cast<int>(Encode("Next<|im_end|>\n<|im_start|>assistant\n").size());
    return result.prompt_tokens - result.cached_tokens - own;
  }

  SessionTable& sessions() { return chat_->sessions(); }
  SessionEditor& editor() { return chat_->editor(); }
  Generator& generator() { return chat_->generator(); }

  // Forgets all that is in memory but the model, and takes up any change to the settings.
  void Restart() {
    chat_.reset();
    if (devices_.backend != nullptr) {
      devices_.engine->DropIdleCaches();
      Eventually([&] { return devices_.ledger.used() == 0; });
    }
    chat_ = Must(Conversations::Open(settings_, catalog_, loader_, [this] { return now_; }));
  }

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
  std::unique_ptr<Conversations> chat_;
  const Cancellation never_;
  const std::shared_ptr<const Model> model_ =
      Must(catalog_.Open(caller_, folder_, {}, Cancellation()));
  ReplyDelta streamed_;
  std::function<void()> on_delta_;  // runs on the calling thread, as a slow client would
};

}  // namespace anelmd::test
