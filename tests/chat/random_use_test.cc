// Random use of the daemon without its transport, on the CPU backend with too little KV memory,
// against a naive model: lists of tokens, each of whose replies is computed alone from nothing.

#include <gtest/gtest.h>

#include <future>
#include <map>
#include <random>

#include "daemon/backend/kv_layout.h"
#include "daemon/chat/conversations.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {
namespace {

using Tokens = std::vector<TokenId>;

const Cancellation kNever;

Caller AsUser(uint32_t uid) { return {uid, "app", "app", /*admin=*/true}; }
std::string Folder() { return DataPath("models/qwen3").string(); }

struct Daemon {
  explicit Daemon(const Settings& settings)
      : devices(Must(OpenDevices(settings, Environment::OfThisProcess()))),
        catalog(settings),
        loader(settings, catalog, *devices),
        model(Must(catalog.Open(AsUser(0), Folder(), nullptr, kNever))),
        placement(Must(loader.Load(AsUser(0), model, nullptr, kNever))),
        chat(Must(Conversations::Open(settings, catalog, loader))) {}

  // Hangs up once `patience` tokens have come.
  absl::StatusOr<GenerateResult> Generate(uint32_t uid, GenerateRequest request, Tokens& reply,
                                          size_t patience = SIZE_MAX) const {
    Cancellation hang_up;
    const ReplySink sink{[](const Progress&) {},
                         [&](const ReplyDelta& delta) {
                           reply.insert(reply.end(), delta.tokens.begin(), delta.tokens.end());
                           if (reply.size() >= patience) hang_up.Cancel();
                         }};
    return chat->generator().Generate(AsUser(uid), std::move(request), sink, hang_up);
  }

  // Once the engine has done all that it was told.
  [[nodiscard]] int64_t PagesInUse() const {
    chat->Flush();
    for (int i = 0; i < 2; ++i)
      placement.engine->TokensOf(*placement.engine->NewContext(placement.backend));
    return devices->Status().kv_used_bytes / KvLayout(model->spec).page_bytes();
  }

  std::unique_ptr<Devices> devices;
  Catalog catalog;
  Loader loader;
  std::shared_ptr<const Model> model;
  Placement placement;
  std::unique_ptr<Conversations> chat;
};

class RandomUseTest : public ::testing::TestWithParam<int> {
 protected:
  static constexpr int kPages = 24;
  static constexpr int kLongest = 200;

  struct Naive {
    uint32_t uid;
    bool persistent;
    Tokens tokens;
  };

  RandomUseTest() {
    reference_.emplace(SettingsIn("reference", kGiB, 1));
    settings_ = SettingsIn("subject", kPages * KvLayout(reference_->model->spec).page_bytes(), 2);
    daemon_.emplace(settings_);
  }

  [[nodiscard]] Settings SettingsIn(const char* folder, int64_t kv_bytes, int threads) const {
    return {.state_dir = dir_.path() / folder,
            .backend = BackendChoice::kCpu,
            .threads = threads,
            .kv_budget_bytes = kv_bytes,
            .hub = {.cache = dir_.path() / "hub", .offline = true},
            .models = {.memory_budget_bytes = kGiB}};
  }

  int Below(size_t bound) { return static_cast<int>(random_() % bound); }

  // From a small alphabet, so that sessions have prefixes in common by chance too.
  Tokens SomeTokens() {
    Tokens tokens(1 + Below(40), 'a' + Below(2));
    tokens.back() = Below(256);
    return tokens;
  }

  GenerateRequest SomeRequest(const Tokens& input) {
    return {.input = input,
            .sampling = {.temperature = 1.0F, .seed = random_()},
            .max_tokens = 1 + Below(12),
            .ignore_end_tokens = true,
            .priority = static_cast<Priority>(Below(3))};
  }

  Tokens Expected(GenerateRequest request, Tokens history) {
    const Tokens& input = std::get<Tokens>(request.input);
    history.insert(history.end(), input.begin(), input.end());
    request.input = history;
    request.model = Folder();
    request.session = "";
    request.no_speculation = true;
    request.cache_scope = std::to_string(++references_);
    Tokens reply;
    EXPECT_EQ(Must(reference_->Generate(0, request, reply)).cached_tokens, 0);
    return reply;
  }

  // All at once. Some are one-shot calls with a session's tokens, and some hang up.
  void TakeTurns(const std::vector<std::string>& ids) {
    std::vector<std::future<void>> turns;
    for (const std::string& id : ids) {
      Naive& naive = sessions_.at(id);
      if (std::ssize(naive.tokens) > kLongest) continue;
      Tokens whole = SomeTokens();
      GenerateRequest request = SomeRequest(whole);
      const Tokens expected = Expected(request, naive.tokens);
      whole.insert(whole.begin(), naive.tokens.begin(), naive.tokens.end());
      const bool one_shot = Below(5) == 0;
      if (one_shot) {
        request.input = whole;
        request.model = Folder();
      } else {
        request.session = id;
      }
      const size_t patience = Below(5) == 0 ? 1 + Below(expected.size()) : SIZE_MAX;
      if (!one_shot && patience == SIZE_MAX) {
        naive.tokens = whole;
        naive.tokens.insert(naive.tokens.end(), expected.begin(), expected.end());
      }
      turns.push_back(std::async(std::launch::async, [=, this, uid = naive.uid] {
        Tokens reply;
        const auto result = daemon_->Generate(uid, request, reply, patience);
        EXPECT_TRUE(patience == SIZE_MAX ? IsOk(result) : FailsWith(result, Reason::kCancelled));
        const size_t count =
            result.ok() ? expected.size() : std::min(reply.size(), expected.size());
        EXPECT_EQ(reply, Tokens(expected.begin(), expected.begin() + count));
        if (result.ok()) cached_ += result->cached_tokens;
      }));
    }
    for (auto& turn : turns) turn.get();
  }

  void DoSomething() {
    SessionEditor& editor = daemon_->chat->editor();
    const int choice = Below(100);
    const bool persistent = Below(3) > 0;
    if (sessions_.empty() || choice < 6) {
      const uint32_t uid = Below(2);
      const NewSession request{
          .model = Folder(), .kind = SessionKind::kTokens, .persistent = persistent};
      sessions_[Must(editor.Create(AsUser(uid), request, kNever)).id] = {uid, persistent};
      return;
    }
    std::vector<std::string> ids = Ids();
    std::ranges::shuffle(ids, random_);
    const std::string id = ids.front();
    Naive& naive = sessions_.at(id);
    const Caller caller = AsUser(naive.uid);
    const int point =
        Below(2) == 0 ? Below(naive.tokens.size() + 1) : static_cast<int>(naive.tokens.size());
    if (choice < 50) {
      ids.resize(std::min<size_t>(ids.size(), 1 + Below(8)));
      TakeTurns(ids);
    } else if (choice < 62) {
      const SessionInfo fork =
          Must(editor.Fork(caller, {id, "", AtLength{point}, persistent}, kNever));
      sessions_[fork.id] = {
          naive.uid, persistent, {naive.tokens.begin(), naive.tokens.begin() + point}};
    } else if (choice < 78 || std::ssize(naive.tokens) > kLongest) {
      Must(editor.Rewind(caller, id, AtLength{point}, kNever));
      naive.tokens.resize(point);
    } else if (choice < 86) {
      const Tokens more = SomeTokens();
      Must(editor.Append(caller, {id, more, /*wait=*/Below(2) == 0}, kNever));
      naive.tokens.insert(naive.tokens.end(), more.begin(), more.end());
    } else if (choice < 92) {
      ASSERT_TRUE(IsOk(editor.Delete(caller, id)));
      sessions_.erase(id);
    } else if (choice < 96) {
      daemon_->placement.engine->DropIdleCaches();
    } else {
      daemon_.emplace(settings_);
      std::erase_if(sessions_, [](const auto& entry) { return !entry.second.persistent; });
    }
  }

  // Oldest first, which is the same in every run though the ids are not.
  std::vector<std::string> Ids() {
    std::vector<std::string> ids;
    for (const uint32_t uid : {0, 1}) {
      for (const SessionInfo& session : daemon_->chat->sessions().List(AsUser(uid), true))
        ids.push_back(session.id);
    }
    return ids;
  }

  // Compares each session, and each position that its cache holds, with one computed afresh.
  void Audit() {
    daemon_->chat->Flush();
    ASSERT_EQ(Ids().size(), sessions_.size());
    for (const auto& [id, naive] : sessions_) {
      const SessionInfo session = Must(daemon_->chat->sessions().Get(AsUser(naive.uid), id));
      ASSERT_EQ(session.transcript->tokens, naive.tokens);
      if (session.cached_tokens() == 0) continue;
      Engine& engine = *daemon_->placement.engine;
      const Tokens held = engine.TokensOf(*session.cache.context);
      // An eviction that was asked for has happened by now.
      if (held.empty()) continue;
      const NewSession fresh{.model = Folder(),
                             .kind = SessionKind::kTokens,
                             .cache_scope = std::to_string(++references_)};
      SessionEditor& editor = reference_->chat->editor();
      const std::string twin = Must(editor.Create(AsUser(0), fresh, kNever)).id;
      const auto context =
          Must(editor.Append(AsUser(0), {twin, held, /*wait=*/true}, kNever)).session.cache.context;
      ASSERT_TRUE(Must(engine.Export(*session.cache.context, held, 0)).data ==
                  Must(reference_->placement.engine->Export(*context, held, 0)).data);
      ++audited_;
    }
  }

  TempDir dir_;
  std::mt19937 random_{static_cast<unsigned>(GetParam())};
  Settings settings_;
  std::optional<Daemon> reference_, daemon_;
  std::map<std::string, Naive> sessions_;
  std::atomic<int> cached_ = 0;
  int references_ = 0;
  int audited_ = 0;
};

TEST_P(RandomUseTest, EveryReplyIsAsItWouldBeAloneAndEveryPageIsAccountedFor) {
  for (int round = 1; round <= 250; ++round) {
    SCOPED_TRACE(round);
    DoSomething();
    if (round % 25 == 0) Audit();
    ASSERT_FALSE(HasFailure());
    ASSERT_LE(daemon_->devices->Status().kv_used_bytes, settings_.kv_budget_bytes);
  }
  EXPECT_GT(audited_, 10);
  EXPECT_GT(cached_, 2000);

  for (const auto& [id, naive] : sessions_)
    ASSERT_TRUE(IsOk(daemon_->chat->editor().Delete(AsUser(naive.uid), id)));
  daemon_->chat->Flush();
  daemon_->placement.engine->DropIdleCaches();
  EXPECT_EQ(daemon_->PagesInUse(), 0);
  EXPECT_TRUE(daemon_->devices->Status().kv_used_by_quota.empty());
  EXPECT_TRUE(std::filesystem::is_empty(settings_.state_dir / "snapshots"));
}

INSTANTIATE_TEST_SUITE_P(Seeds, RandomUseTest, ::testing::Range(1, 5));

}  // namespace
}  // namespace anelmd::test
