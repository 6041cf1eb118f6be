#include <gmock/gmock.h>

#include <filesystem>
#include <future>
#include <ranges>
#include <thread>

#include "anelm/anelm.h"
#include "anelm/v1/errors.pb.h"
#include "client/cpp/socket.h"
#include "tests/client/sdk_fixture.h"

namespace anelm::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using namespace std::chrono_literals;  // NOLINT(google-build-using-namespace)

static_assert(std::ranges::input_range<Reply>);

TEST_F(SdkTest, AReplyGivesProgressThenDeltasThenTheWholeResult) {
  Stream({"progress { stage: STAGE_LOADING done: 1 total: 2 }", "",
          R"(delta { reasoning: "hm" token_ids: 1 })", R"(delta { text: "He" token_ids: [2, 3] })",
          R"(delta { text: "llo" })",
          R"(result { finish_reason: FINISH_REASON_LENGTH model: "m" backend: "cpu" seed: 7
                      usage { prompt_tokens: 9 cached_tokens: 4 generated_tokens: 3 }
                      timings { generation { seconds: 1 nanos: 500000000 } } })"});
  std::vector<Stage> stages;
  Reply reply = client_.Generate(
      "m", "Hi", {}, {.on_progress = [&](const Progress& step) { stages.push_back(step.stage); }});
  std::vector<std::string> pieces;
  for (const Delta& delta : reply) pieces.push_back(delta.text);
  const GenerateResult result = reply.Wait();

  EXPECT_THAT(stages, ElementsAre(Stage::kLoading));
  EXPECT_THAT(pieces, ElementsAre("", "He", "llo"));
  EXPECT_EQ(result.text, "Hello");
  EXPECT_EQ(result.reasoning, "hm");
  EXPECT_THAT(result.token_ids, ElementsAre(1, 2, 3));
  EXPECT_EQ(result.finish_reason, FinishReason::kLength);
  EXPECT_EQ(result.usage.cached_tokens, 4);
  EXPECT_EQ(result.timings.generation, 1500ms);
  EXPECT_EQ(result.seed, 7U);
  ExpectSent<v1::GenerateRequest>(
      R"(model: "m" sampling {} input { chat { messages { role: ROLE_USER parts { text: "Hi" } } } })");
}

TEST_F(SdkTest, EveryOptionIsSentAndZeroIsNotTakenForUnset) {
  client_
      .Generate("m", Tokens{{5, 6}},
                {.sampling = {0, 0, 0.5, 0.25, 2, 3, 4, {{8, -100}}, 0},
                 .max_tokens = 3,
                 .stop = {"\n", "END"},
                 .ignore_end_tokens = true})
      .Wait();
  ExpectSent<v1::GenerateRequest>(R"(
      model: "m" input { tokens { ids: [5, 6] } } max_tokens: 3 stop: ["\n", "END"]
      ignore_end_tokens: true
      sampling { temperature: 0 top_k: 0 top_p: 0.5 min_p: 0.25 repetition_penalty: 2 seed: 0
                 presence_penalty: 3 frequency_penalty: 4 logit_bias { key: 8 value: -100 } })");
}

TEST_F(SdkTest, AChatKeepsItsToolsThoughtsAndCalls) {
  const Chat chat{
      .messages = {{.role = Role::kAssistant, .reasoning = "r", .tool_calls = {{"c", "f", "{}"}}},
                   Message::ToolResult("c", "")},
      .options = {.tools = {{"f", "d", "{}"}},
                  .variables_json = "{}",
                  .time = std::chrono::system_clock::time_point(1500ms)}};
  (void)client_.Tokenize("m", chat, {.omit_generation_prompt = true});
  ExpectSent<v1::TokenizeRequest>(R"(model: "m" omit_generation_prompt: true input { chat {
      messages { role: ROLE_ASSISTANT parts { reasoning: "r" }
                 parts { tool_call { id: "c" name: "f" arguments_json: "{}" } } }
      messages { role: ROLE_TOOL tool_call_id: "c" parts { text: "" } }
      options { tools { name: "f" description: "d" parameters_json: "{}" } variables_json: "{}"
                time { seconds: 1 nanos: 500000000 } } } })");
}

TEST_F(SdkTest, APlainStringIsRawTextToTokenizeAndScore) {
  daemon_->Answer<v1::ScoreResponse>("tokens { token_id: 3 logprob: -2 top_token_id: 4 }");
  EXPECT_EQ(client_.Score("m", "b", {.context = "a"}).tokens.at(0).top_token_id, 4);
  ExpectSent<v1::ScoreRequest>(R"(model: "m" context { text: "a" } continuation { text: "b" })");
  (void)client_.Score("m", "b");
  ExpectSent<v1::ScoreRequest>(R"(model: "m" continuation { text: "b" })");
  (void)client_.Tokenize("m", "t");
  ExpectSent<v1::TokenizeRequest>(R"(model: "m" input { text: "t" })");
}

TEST_F(SdkTest, ASessionHandleActsOnItsIdAndSendsTextAsItsKindNeeds) {
  daemon_->Answer<v1::CreateSessionResponse>(R"(session { id: "ses_1" kind: SESSION_KIND_CHAT })");
  daemon_->Answer<v1::InterruptSessionResponse>("interrupted: true");
  const Session chat =
      client_.CreateSession("m", {.name = "n", .messages = {Message::System("s")}});
  ExpectSent<v1::CreateSessionRequest>(
      R"(model: "m" name: "n" kind: SESSION_KIND_CHAT overflow: OVERFLOW_ERROR
                                          messages { role: ROLE_SYSTEM parts { text: "s" } })");
  chat.Send("Hi").Wait();
  ExpectSent<v1::GenerateRequest>(R"(session: "ses_1" sampling {}
      input { chat { messages { role: ROLE_USER parts { text: "Hi" } } } })");
  chat.Send({}).Wait();
  ExpectSent<v1::GenerateRequest>(R"(session: "ses_1" sampling {})");
  EXPECT_TRUE(chat.Interrupt());
  chat.Delete();
  ExpectSent<v1::DeleteSessionRequest>(R"(session: "ses_1")");

  daemon_->Answer<v1::GetSessionResponse>(
      R"(session { id: "ses_2" kind: SESSION_KIND_TOKENS token_ids: [1, 2] })");
  const Session tokens = client_.OpenSession("name", "m");
  tokens.Send("Hi").Wait();
  ExpectSent<v1::GenerateRequest>(
      R"(model: "m" session: "ses_2" sampling {} input { text: "Hi" })");
  EXPECT_THAT(tokens.Get().token_ids, ElementsAre(1, 2));
}

TEST_F(SdkTest, APullReportsProgressThenTheModel) {
  daemon_->Answer<v1::PullModelResponse>(R"(model { name: "a/b" residency { weights: "int8" } })");
  Progress seen;
  const ModelInfo model =
      client_.PullModel("a/b", {.on_progress = [&](const Progress& step) { seen = step; }});
  EXPECT_EQ(seen.item, "weights");
  EXPECT_EQ(seen.total, 9);
  EXPECT_EQ(model.residency.value().weights, "int8");
}

TEST_F(SdkTest, AnErrorInMidReplyFollowsTheDeltasAndStays) {
  Stream({R"(delta { text: "a" })"}, "CONTEXT_OVERFLOW");
  Reply reply = client_.Generate("m", "Hi");
  EXPECT_EQ(reply.Next().value().text, "a");
  const Error error = ErrorOf([&] { reply.Next(); });
  EXPECT_EQ(error.code(), Code::kOutOfRange);
  EXPECT_EQ(error.reason(), Reason::kContextOverflow);
  EXPECT_STREQ(error.what(), "cause; remedy é");
  EXPECT_EQ(ErrorOf([&] { reply.Wait(); }).reason(), Reason::kContextOverflow);
}

TEST_F(SdkTest, EveryReasonOfTheApiIsKnownAndANewerOneKeepsItsName) {
  for (int number = 1; number <= v1::ErrorReason_MAX; ++number) {
    const std::string name = v1::ErrorReason_Name(static_cast<v1::ErrorReason>(number))
                                 .substr(std::string_view("ERROR_REASON_").size());
    EXPECT_EQ(static_cast<int>(Error(Code::kUnknown, name, "").reason()), number) << name;
  }
  Stream({}, "FROM_THE_FUTURE");
  const Error error = ErrorOf([&] { client_.Generate("m", "Hi").Wait(); });
  EXPECT_EQ(error.reason(), Reason::kUnknown);
  EXPECT_EQ(error.reason_name(), "FROM_THE_FUTURE");
}

TEST_F(SdkTest, AStreamWithoutAResultAndAMissingCallAreErrors) {
  Stream({R"(delta { text: "a" })"});
  EXPECT_EQ(ErrorOf([&] { client_.Generate("m", "Hi").Wait(); }).reason(), Reason::kInternal);
  EXPECT_EQ(ErrorOf([&] { (void)client_.ListModels(); }).reason(), Reason::kUnimplemented);
}

TEST_F(SdkTest, LeavingTheLoopHangsUp) {
  StreamForever();
  for (const Delta& delta : Client({.socket = socket_}).Generate("m", "Hi")) {
    if (delta.text == "a") break;
  }
  EXPECT_TRUE(DaemonSawHangUp());
}

TEST_F(SdkTest, AnotherThreadCancelsAReaderThatWaits) {
  StreamForever("progress {}");
  std::promise<void> waiting;
  std::once_flag once;
  Reply reply = client_.Generate("m", "Hi", {}, {.on_progress = [&](const Progress& /*step*/) {
                                   std::call_once(once, [&] { waiting.set_value(); });
                                 }});
  auto reader = std::async(std::launch::async, [&] { return ErrorOf([&] { reply.Wait(); }); });
  waiting.get_future().wait();
  reply.Cancel();
  EXPECT_EQ(reader.get().reason(), Reason::kCancelled);
  EXPECT_TRUE(DaemonSawHangUp());
}

TEST_F(SdkTest, ATokenCancelsCallsInFlightAndLaterOnes) {
  StreamForever();
  const CancelToken token;
  Reply reply = client_.Generate("m", "Hi", {}, {.cancel = token});
  ASSERT_TRUE(reply.Next());
  token.Cancel();
  EXPECT_EQ(ErrorOf([&] { reply.Next(); }).reason(), Reason::kCancelled);
  EXPECT_EQ(ErrorOf([&] { (void)client_.GetStatus({.cancel = token}); }).code(), Code::kCancelled);
  EXPECT_EQ(daemon_->calls(), 1);
}

TEST_F(SdkTest, ATimeoutEndsTheWaitForASilentServer) {
  const MuteServer server(other_);
  const Client impatient({.socket = other_, .timeout = 20ms});
  EXPECT_EQ(ErrorOf([&] { (void)impatient.GetStatus(); }).reason(), Reason::kDeadlineExceeded);
  EXPECT_THAT(ErrorOf([&] { impatient.Generate("m", "Hi", {}, {.timeout = 5ms}).Wait(); }).what(),
              HasSubstr("within 5 ms"));
  EXPECT_NO_THROW((void)client_.GetStatus({.timeout = std::chrono::milliseconds::max()}));
}

TEST_F(SdkTest, TextThatIsNotUtf8IsNeverSent) {
  for (const char* bad : {"ab\xE9", "ab\xC0\x80", "ab\xE0\x9F\xBF", "ab\xED\xA0\x80",
                          "ab\xF4\x90\x80\x80", "ab\xF0\x9F\x98", "ab\x80"}) {
    const Error error =
        ErrorOf([&] { client_.Generate("m", {Message::System("ok"), Message::User(bad)}).Wait(); });
    EXPECT_EQ(error.reason(), Reason::kInvalidRequest);
    EXPECT_THAT(error.what(), testing::AllOf(HasSubstr("messages[1]"), HasSubstr("offset 2")));
  }
  EXPECT_EQ(daemon_->calls(), 0);
  client_.Generate("m", RawText{"\u0080\u0800\uD7FF\uFFFF\U00010000\U0010FFFF"}).Wait();
  EXPECT_EQ(daemon_->calls(), 1);
}

TEST_F(SdkTest, ALargeRequestIsExplainedAndALargeResponseArrives) {
  const std::string large(5 << 20, 'x');
  const Error error = ErrorOf([&] { client_.Generate("m", large).Wait(); });
  EXPECT_EQ(error.reason(), Reason::kLimitExceeded);
  EXPECT_THAT(error.what(), HasSubstr(std::to_string(FakeDaemon::kRequestLimit)));
  daemon_->Answer<v1::DetokenizeResponse>("text: '" + large + "'");
  EXPECT_EQ(client_.Detokenize("m", {1}).size(), large.size());
}

TEST_F(SdkTest, TheAppLabelTravelsAsAHeader) {
  (void)client_.GetStatus();
  EXPECT_EQ(daemon_->last_app(), "(none)");
  (void)Client({.socket = socket_, .app = "My Notes"}).GetStatus();
  EXPECT_EQ(daemon_->last_app(), "My Notes");
  EXPECT_THROW(Client({.socket = socket_, .app = "a\nb"}), Error);
}

TEST_F(SdkTest, ManyThreadsShareOneClient) {
  std::vector<std::future<void>> callers(8);
  for (auto& caller : callers) {
    caller = std::async(std::launch::async, [copy = client_] {
      for (int i = 0; i < 10; ++i) copy.Generate("m", "Hi").Wait();
    });
  }
  for (auto& caller : callers) caller.get();
  EXPECT_EQ(daemon_->calls(), 80);
}

TEST_F(SdkTest, AClientOutlivesRestartsOfTheDaemon) {
  (void)client_.GetStatus();
  daemon_.emplace(socket_);
  StreamForever();
  Reply reply = client_.Generate("m", "Hi");
  auto stopped = std::async(std::launch::async, [&] { daemon_.reset(); });
  EXPECT_EQ(ErrorOf([&] { reply.Wait(); }).reason(), Reason::kConnectionLost);
  stopped.get();
  EXPECT_EQ(ErrorOf([&] { (void)client_.GetStatus(); }).reason(), Reason::kNoDaemon);
  daemon_.emplace(socket_);
  daemon_->Answer<v1::GetStatusResponse>("pid: 3");
  EXPECT_EQ(client_.GetStatus().pid, 3);
}

TEST_F(SdkTest, AConnectionThatHasRestedIsNotUsedAgain) {
  Reply finished = client_.Generate("m", "Hi");
  finished.Wait();
  // The old daemon keeps its connection open, as one does while it exits for being idle.
  fs::rename(socket_, other_);
  FakeDaemon successor(socket_);
  std::this_thread::sleep_for(510ms);  // the rest itself; a longer one does no harm
  (void)client_.GetStatus();
  EXPECT_EQ(successor.calls(), 1);
}

TEST_F(SdkTest, AServerThatDiesInMidCallIsALostConnection) {
  const MuteServer server(other_);
  auto caller = std::async(std::launch::async, [&] { return StatusErrorAt(other_); });
  EXPECT_THAT(server.DropNextClient(), testing::StartsWith("PRI * HTTP/2.0"));
  EXPECT_EQ(caller.get().reason(), Reason::kConnectionLost);
}

TEST_F(SdkTest, AnAbsentDaemonIsExplained) {
  const Error missing = StatusErrorAt(other_);
  EXPECT_EQ(missing.reason_name(), "NO_DAEMON");
  EXPECT_THAT(missing.what(), HasSubstr(other_ + " (no such socket); start one with `anelmd"));
  {
    const MuteServer leaves_its_file(other_);
  }
  EXPECT_THAT(StatusErrorAt(other_).what(), HasSubstr("nothing listens"));
  EXPECT_THAT(StatusErrorAt(other_ + std::string(100, 'x')).what(), HasSubstr("too long"));
}

TEST_F(SdkTest, OddPathsAndProxyVariablesDoNotMatter) {
  const std::string odd = folder_.path() / "a b%20#?.sock";
  fs::rename(socket_, odd);
  const std::string proxy = "http://proxy.invalid:1";
  const ScopedVariable grpc_proxy("grpc_proxy", proxy.c_str());
  const ScopedVariable http_proxy("http_proxy", proxy.c_str());
  for (const std::string& spelling : {odd, "unix:" + odd, "unix://" + odd}) {
    const ScopedVariable variable("ANELM_SOCKET", spelling.c_str());
    (void)Client().GetStatus();
  }
  EXPECT_EQ(daemon_->calls(), 3);
}

TEST_F(SdkTest, TheSearchGoesFromTheOptionToTheVariableToTheUsersToTheSystems) {
  const ScopedVariable home("HOME", "/h");
  const ScopedVariable runtime("XDG_RUNTIME_DIR", "/r");
  const ScopedVariable empty("ANELM_SOCKET", "");
  EXPECT_THAT(internal::PlanSearch("").paths,
              testing::AnyOf(ElementsAre("/r/anelm/anelm.sock", "/h/.local/state/anelm/anelm.sock",
                                         "/run/anelm/anelm.sock"),
                             ElementsAre("/h/Library/Application Support/anelm/anelm.sock",
                                         "/var/run/anelm.sock")));
  const ScopedVariable variable("ANELM_SOCKET", "/v");
  EXPECT_THAT(internal::PlanSearch("").paths, ElementsAre("/v"));
  EXPECT_THAT(internal::PlanSearch("/o").paths, ElementsAre("/o"));
  EXPECT_THROW(internal::PlanSearch("unix:"), Error);

  {
    const MuteServer stale(other_);
  }
  EXPECT_FALSE(internal::Socket::Connect({.paths = {other_, socket_}}).HungUp());
}

TEST_F(SdkTest, AnotherUsersServerGetsNothingAndAClosedSocketIsExplained) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as another user";
  constexpr uid_t kStranger = 54321;
  fs::permissions(folder_.path(), fs::perms::all);
  fs::permissions(socket_, fs::perms::owner_all);
  if (seteuid(kStranger) != 0) GTEST_SKIP() << "this system has no other user id";
  const MuteServer server(other_);
  const Error closed = StatusErrorAt(socket_);
  ASSERT_EQ(seteuid(0), 0);

  EXPECT_THAT(closed.what(), HasSubstr("no permission"));
  const Error untrusted = StatusErrorAt(other_);
  EXPECT_EQ(untrusted.reason(), Reason::kUntrustedSocket);
  EXPECT_THAT(untrusted.what(), HasSubstr("user 54321"));
  EXPECT_EQ(server.DropNextClient(), "");
}

// As when launchd listens for a job: the peer is root, whoever's job it is.
TEST_F(SdkTest, ASocketThatRootListensOnIsTrustedOnlyIfItsOwnerIs) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as another user";
  constexpr uid_t kUser = 54321;
  fs::permissions(folder_.path(), fs::perms::all);
  const MuteServer server(other_);
  fs::permissions(other_, fs::perms::all);
  const auto user_trusts = [&](uid_t owner) {
    EXPECT_EQ(chown(other_.c_str(), owner, 0), 0);
    EXPECT_EQ(seteuid(kUser), 0);
    bool trusted = true;
    try {
      internal::Socket::Connect({.paths = {other_}});
    } catch (const Error& error) {
      EXPECT_EQ(error.reason(), Reason::kUntrustedSocket);
      trusted = false;
    }
    EXPECT_EQ(seteuid(0), 0);
    return trusted;
  };
  if (chown(other_.c_str(), kUser, 0) != 0) GTEST_SKIP() << "this system has no other user id";
  EXPECT_TRUE(user_trusts(0));
  EXPECT_TRUE(user_trusts(kUser));
  EXPECT_FALSE(user_trusts(kUser + 1));
}

}  // namespace
}  // namespace anelm::test
