// The calls that change sessions, manage models and steer the daemon.

#include <filesystem>

#include "tests/client/sdk_fixture.h"

namespace anelm::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

class SdkSessionTest : public SdkTest {
 protected:
  Session Open(const std::string& kind = "SESSION_KIND_CHAT") {
    daemon_->Answer<v1::GetSessionResponse>("session { id: 'ses_1' kind: " + kind + " }");
    return client_.OpenSession("name");
  }
};

TEST_F(SdkTest, ARequestCarriesItsPriorityIdAndScope) {
  Stream({"result { dropped_message_ids: ['m1', 'm2'] replayed: true }"});
  const GenerateResult result =
      client_
          .Generate("", RawText{"t"},
                    {.priority = Priority::kBackground, .request_id = "r", .cache_scope = "s"})
          .Wait();
  ExpectSent<v1::GenerateRequest>(R"(input { text: "t" } sampling {}
      priority: PRIORITY_BACKGROUND request_id: "r" cache_scope: "s")");
  EXPECT_THAT(result.dropped_message_ids, ElementsAre("m1", "m2"));
  EXPECT_TRUE(result.replayed);

  (void)client_.Score("m", "t", {.priority = Priority::kInteractive, .cache_scope = "s"});
  ExpectSent<v1::ScoreRequest>(
      R"(model: "m" continuation { text: "t" } priority: PRIORITY_INTERACTIVE cache_scope: "s")");
}

TEST_F(SdkSessionTest, PersistenceOverflowAndScopeGoBothWays) {
  const Session session = client_.CreateSession(
      "m", {.persistent = true, .overflow = Overflow::kDropOldest, .cache_scope = "s"});
  const std::string fields = "persistent: true overflow: OVERFLOW_DROP_OLDEST cache_scope: 's'";
  ExpectSent<v1::CreateSessionRequest>("model: 'm' kind: SESSION_KIND_CHAT " + fields);
  daemon_->Answer<v1::GetSessionResponse>("session { model_revision: 'abc' " + fields + " }");
  const SessionInfo info = session.Get();
  EXPECT_TRUE(info.persistent);
  EXPECT_EQ(info.overflow, Overflow::kDropOldest);
  EXPECT_EQ(info.cache_scope, "s");
  EXPECT_EQ(info.model_revision, "abc");
}

TEST_F(SdkSessionTest, AppendSendsTextAsTheSessionsKindNeeds) {
  daemon_->Answer<v1::AppendSessionResponse>(
      "session { token_count: 9 } message_ids: 'new' dropped_message_ids: 'old'");
  const SessionChange change =
      Open().Append("Hi", {.wait = true, .priority = Priority::kNormal, .request_id = "r"});
  ExpectSent<v1::AppendSessionRequest>(R"(session: "ses_1" wait: true priority: PRIORITY_NORMAL
      request_id: "r" input { chat { messages { role: ROLE_USER parts { text: "Hi" } } } })");
  EXPECT_EQ(change.session.token_count, 9);
  EXPECT_THAT(change.message_ids, ElementsAre("new"));
  EXPECT_THAT(change.dropped_message_ids, ElementsAre("old"));

  Open("SESSION_KIND_TOKENS").Append("Hi");
  ExpectSent<v1::AppendSessionRequest>(R"(session: "ses_1" input { text: "Hi" })");
}

TEST_F(SdkSessionTest, RewindTakesEachKindOfPointAndZeroIsALength) {
  daemon_->Answer<v1::RewindSessionResponse>("session { message_count: 3 }");
  EXPECT_EQ(Open().Rewind().message_count, 3);
  ExpectSent<v1::RewindSessionRequest>("session: 'ses_1' point { turns_back: 1 }");
  Open().Rewind(AtLength{0});
  ExpectSent<v1::RewindSessionRequest>("session: 'ses_1' point { length: 0 }");
  Open().Rewind(AfterMessage{"m2"});
  ExpectSent<v1::RewindSessionRequest>("session: 'ses_1' point { after_message_id: 'm2' }");
}

TEST_F(SdkSessionTest, AForkIsAHandleToTheCopy) {
  daemon_->Answer<v1::ForkSessionResponse>("session { id: 'ses_2' name: 'b' }");
  EXPECT_EQ(Open().Fork().id(), "ses_2");
  ExpectSent<v1::ForkSessionRequest>("session: 'ses_1'");
  Open().Fork({.name = "b", .point = TurnsBack{2}, .persistent = true, .model = "m"}).Delete();
  ExpectSent<v1::ForkSessionRequest>(
      "session: 'ses_1' name: 'b' point { turns_back: 2 } persistent: true model: 'm'");
  ExpectSent<v1::DeleteSessionRequest>("session: 'ses_2'");
}

TEST_F(SdkSessionTest, ARangeOfMessagesIsReplaced) {
  daemon_->Answer<v1::ReplaceMessagesResponse>("message_ids: 'm9'");
  EXPECT_THAT(Open().ReplaceMessages({"m1", "m4"}, {Message::User("Summary")}).message_ids,
              ElementsAre("m9"));
  ExpectSent<v1::ReplaceMessagesRequest>(R"(session: "ses_1" first_message_id: "m1"
      last_message_id: "m4" messages { role: ROLE_USER parts { text: "Summary" } })");
}

TEST_F(SdkTest, ALoadReportsProgressAndLeavesUnsetOptionsOut) {
  daemon_->Answer<v1::LoadModelResponse>(
      "model { residency { pinned: true busy: true expire_time { seconds: 60 } } }");
  Stage stage = Stage::kUnknown;
  const Residency place =
      client_.LoadModel("m", {}, {.on_progress = [&](const Progress& step) { stage = step.stage; }})
          .residency.value();
  ExpectSent<v1::LoadModelRequest>("model: 'm'");
  EXPECT_EQ(stage, Stage::kLoading);
  EXPECT_TRUE(place.pinned && place.busy);
  EXPECT_EQ(place.expire_time, std::chrono::system_clock::time_point(60s));

  client_.LoadModel("m", {.keep_alive = 0s, .pin = false});
  ExpectSent<v1::LoadModelRequest>("model: 'm' keep_alive {} pin: false");
}

TEST_F(SdkTest, ModelsAreUnloadedAndDeleted) {
  daemon_->Answer<v1::UnloadModelResponse>("models: ['a', 'b']");
  EXPECT_THAT(client_.UnloadAllModels(), ElementsAre("a", "b"));
  ExpectSent<v1::UnloadModelRequest>("all: true");
  client_.UnloadModel("a");
  ExpectSent<v1::UnloadModelRequest>("model: 'a'");
  daemon_->Answer<v1::DeleteModelResponse>("freed_bytes: 5000000000");
  EXPECT_EQ(client_.DeleteModel("a/b", {.force = true}), 5'000'000'000);
  ExpectSent<v1::DeleteModelRequest>("model: 'a/b' force: true");
}

TEST_F(SdkTest, AnAliasKeepsEverySetting) {
  const Alias alias{"fast", "a/b", "cpu", "int8", 512, 10min, true};
  const std::string proto = R"({ name: "fast" model: "a/b" backend: "cpu" weights: "int8"
      context_tokens: 512 keep_alive { seconds: 600 } pinned: true })";
  daemon_->Answer<v1::SetAliasResponse>("alias " + proto);
  EXPECT_EQ(client_.SetAlias(alias), alias);
  ExpectSent<v1::SetAliasRequest>("alias " + proto);
  daemon_->Answer<v1::ListAliasesResponse>("aliases " + proto + " aliases { name: 'z' }");
  EXPECT_THAT(client_.ListAliases(), ElementsAre(alias, Alias{.name = "z"}));
  client_.DeleteAlias("z");
  ExpectSent<v1::DeleteAliasRequest>("name: 'z'");
}

TEST_F(SdkTest, RequestsAreListedAndCancelled) {
  daemon_->Answer<v1::ListRequestsResponse>(R"(
      requests { id: 7 method: "Generate" uid: 501 pid: 9 app: "a" model: "m" session: "s"
                 priority: PRIORITY_INTERACTIVE age { seconds: 2 } prompt_tokens: 30
                 generated_tokens: 4 progress { stage: STAGE_READING_PROMPT done: 5 } }
      requests { id: 8 })");
  const std::vector<RequestInfo> requests = client_.ListRequests();
  EXPECT_THAT(requests.at(0),
              testing::FieldsAre(7, "Generate", 501, 9, "a", "m", "s", Priority::kInteractive, 2s,
                                 testing::Optional(testing::Field(&Progress::done, 5)), 30, 4));
  EXPECT_FALSE(requests.at(1).priority || requests.at(1).progress);
  client_.CancelRequest(7);
  ExpectSent<v1::CancelRequestRequest>("id: 7");
}

TEST_F(SdkTest, AnAdminReadsAndSteersTheDaemon) {
  daemon_->Answer<v1::GetActivityResponse>(R"(uptime { seconds: 9 } models { name: "m" }
      apps { name: "a" uid: 1 active_requests: 2 requests: 3 failed_requests: 4 computed_tokens: 5
             cached_tokens: 6 generated_tokens: 7 kv_bytes: 8 })");
  const ActivityReport report = client_.GetActivity();
  EXPECT_THAT(report.apps, ElementsAre(testing::FieldsAre("a", 1, 2, 3, 4, 5, 6, 7, 8)));
  EXPECT_EQ(report.models.at(0).name, "m");
  EXPECT_EQ(report.uptime, 9s);

  daemon_->Answer<v1::GetMetricsResponse>("text: 'up 1'");
  EXPECT_EQ(client_.GetMetrics(), "up 1");
  daemon_->Answer<v1::SetLogLevelResponse>("previous_level: 'info'");
  EXPECT_EQ(client_.SetLogLevel("debug"), "info");
  ExpectSent<v1::SetLogLevelRequest>("level: 'debug'");
  client_.Shutdown();
  ExpectSent<v1::ShutdownRequest>("");
}

TEST_F(SdkTest, TheStatusSaysHowTheDaemonWasStarted) {
  daemon_->Answer<v1::GetStatusResponse>(R"(caller_is_admin: true activated_by: "launchd"
      executable: "e" config_file: "c" state_dir: "s" hub_cache: "h" weights_used_bytes: 1
      weights_budget_bytes: 2)");
  const DaemonStatus s = client_.GetStatus();
  EXPECT_EQ(std::tie(s.caller_is_admin, s.activated_by, s.executable, s.config_file, s.state_dir,
                     s.hub_cache, s.weights_used_bytes, s.weights_budget_bytes),
            std::make_tuple(true, "launchd", "e", "c", "s", "h", 1, 2));
}

// Runs in a working directory that holds models and other things.
class ModelNameTest : public SdkTest {
 protected:
  ModelNameTest() {
    for (const char* file : {"work/local/config.json", "work/org/local/model.safetensors",
                             "work/tiny.gguf", "work/sources/main.py", "work/notes"}) {
      folder_.Write(file, "");
    }
    fs::current_path(work_);
  }
  ~ModelNameTest() override { fs::current_path(before_); }

  std::string Sent(const char* model) {
    (void)client_.GetModel(model);
    return daemon_->Last<v1::GetModelRequest>().model();
  }

  const fs::path before_ = fs::current_path();
  const std::string root_ = fs::canonical(folder_.path());
  const std::string work_ = root_ + "/work";
};

TEST_F(ModelNameTest, WhatIsSpelledAsAPathIsMadeAbsolute) {
  const ScopedVariable home("HOME", root_.c_str());
  EXPECT_EQ(Sent("sources/"), work_ + "/sources");
  EXPECT_EQ(Sent("."), work_);
  EXPECT_EQ(Sent("./missing"), work_ + "/missing");
  EXPECT_EQ(Sent("../missing/"), root_ + "/missing");
  EXPECT_EQ(Sent("~/work"), work_);
}

TEST_F(ModelNameTest, OtherNamesGoAsTheyAreInOneCall) {
  for (const char* name : {"", "fast", "org/hub@main", "sources", "notes", "org", "/abs/"}) {
    const int before = daemon_->calls();
    EXPECT_EQ(Sent(name), name);
    EXPECT_EQ(daemon_->calls(), before + 1) << name;
  }
}

TEST_F(ModelNameTest, AModelInTheWorkingDirectoryComesAfterAnAliasAndBeforeTheHub) {
  for (const char* name : {"local", "org/local", "tiny.gguf"}) {
    EXPECT_EQ(Sent(name), work_ + "/" + name);
  }
  daemon_->Answer<v1::ListAliasesResponse>("aliases { name: 'local' }");
  EXPECT_EQ(Sent("local"), "local");
  EXPECT_EQ(Sent("./local"), work_ + "/local");
}

TEST_F(ModelNameTest, AGgufFileIsKnownByItsStartAndALinkToItKeepsItsName) {
  folder_.Write("work/sha256-1", "GGUF....");
  fs::create_symlink("sha256-1", "part.gguf");
  EXPECT_EQ(Sent("sha256-1"), work_ + "/sha256-1");
  EXPECT_EQ(Sent("./part.gguf"), work_ + "/part.gguf");
}

TEST_F(ModelNameTest, PullAndDeleteMeanTheHubsModel) {
  daemon_->Answer<v1::PullModelResponse>("model {}");
  client_.PullModel("org/local");
  ExpectSent<v1::PullModelRequest>("model: 'org/local'");
  client_.DeleteModel("org/local");
  ExpectSent<v1::DeleteModelRequest>("model: 'org/local'");
}

}  // namespace
}  // namespace anelm::test
