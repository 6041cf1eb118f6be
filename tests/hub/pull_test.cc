// What a pull fetches and refuses, and how it bears a bad network.

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cstdlib>
#include <future>
#include <thread>

#include "daemon/base/files.h"
#include "tests/hub/hub_fixture.h"

namespace anelmd::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr const char* kIndex = "model.safetensors.index.json";

class PullTest : public HubFixture {
 protected:
  [[nodiscard]] std::vector<std::string> CdnRanges() const {
    std::vector<std::string> ranges;
    for (const auto& request : server_.Requests("/cdn/")) ranges.push_back(request.range);
    return ranges;
  }

  // Sends some of the body, calls `then`, and stays silent until the test ends.
  FakeHub::Fault Stall(size_t bytes, const std::function<void()>& then = [] {}) {
    return {.drop_after = bytes, .before_drop = [then, ended = ended_] {
              then();
              ended.wait();
            }};
  }

  // Lists a model whose weights have the given size and hash.
  void ListWeightsAs(std::string_view size, std::string_view hash) {
    std::string page =
        fmt::format(R"([{{"type": "file", "path": "{}", "size": {}, "lfs": {{"oid": "{}"}}}})",
                    kWeights, size, hash);
    for (const char* path : {"config.json", "tokenizer.json"}) {
      page += fmt::format(R"(, {{"type": "file", "path": "{}", "size": {}, "oid": "{}"}})", path,
                          files_[path].size(), BlobName(path, files_[path]));
    }
    server_.Inject("/tree/", {.status = 200, .body = page + "]"}, 1);
  }

  void TearDown() override { end_.set_value(); }

 private:
  std::promise<void> end_;
  std::shared_future<void> ended_ = end_.get_future().share();
};

TEST_F(PullTest, FetchesOnlyWhatTheModelNeeds) {
  files_["special_tokens_map.json"] = "";
  files_["chat_template.json"] = "{}";
  files_["additional_chat_templates/tool_use.jinja"] = "tools";
  Files all = files_;
  for (const char* path :
       {"README.md", "pytorch_model.bin", "consolidated.safetensors", "q4.gguf", "onnx/config.json",
        "additional_chat_templates/notes.txt", "additional_chat_templates/../../../escape.jinja"}) {
    all[path] = "unwanted";
  }
  const std::string commit = server_.Publish(all);

  const ModelLocation model = Must(Pull());
  EXPECT_TRUE(Holds(model, files_));
  EXPECT_EQ(model.name, kRepo);
  EXPECT_EQ(model.revision, commit);
  int64_t bytes = 0;
  for (const auto& [path, content] : files_) bytes += std::ssize(content);
  EXPECT_EQ(model.bytes, bytes);
  EXPECT_EQ(server_.Requests("main").size(), 1U);
  EXPECT_TRUE(server_.Requests("escape").empty());
}

TEST_F(PullTest, FetchesTheShardsThatTheIndexNames) {
  files_.erase(kWeights);
  files_[kIndex] = R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})";
  files_["1.safetensors"] = RandomBytes(1);
  files_["2.safetensors"] = RandomBytes(2);
  Files all = files_;
  all["consolidated.safetensors"] = "unwanted";
  server_.Publish(all);

  EXPECT_TRUE(Holds(Must(Pull()), files_));
  fs::remove(Must(Find()).folder / "2.safetensors");
  EXPECT_TRUE(FailsWith(Find(), Reason::kModelNotFound, "2.safetensors"));
}

TEST_F(PullTest, RefusesAnIndexThatNamesOtherFiles) {
  files_.erase(kWeights);
  files_["weights.bin"] = "unwanted";
  for (const char* shard : {"absent.safetensors", "../up.safetensors", "weights.bin"}) {
    files_[kIndex] = fmt::format(R"({{"weight_map": {{"a": "{}"}}}})", shard);
    server_.Publish(files_);
    EXPECT_TRUE(FailsWith(Pull(), Reason::kModelCorrupt, kIndex)) << shard;
    EXPECT_TRUE(server_.Requests(shard).empty());
  }
}

TEST_F(PullTest, ADescriptionComesWithoutWeights) {
  files_.erase(kWeights);
  EXPECT_TRUE(Holds(Must(Pull(kRepo, ModelParts::kDescription)), files_));
  EXPECT_TRUE(IsOk(Find(kRepo, ModelParts::kDescription)));
  EXPECT_TRUE(FailsWith(Find(), Reason::kModelNotFound, kWeights));
}

TEST_F(PullTest, RefusesAnArchitectureAfterFetchingOnlyItsConfig) {
  files_["config.json"] = R"({"model_type": "mamba"})";
  server_.Publish(files_);
  EXPECT_TRUE(FailsWith(Pull(), Reason::kModelUnsupported, kRepo, "mamba"));
  EXPECT_EQ(server_.Requests("/resolve/").size(), 1U);
}

TEST_F(PullTest, RefusesARepositoryByItsFileNames) {
  struct Case {
    const char* without;
    const char* with;
    const char* words;
  };
  for (const Case& repo : {Case{kWeights, "pytorch_model.bin", ".bin weights"},
                           Case{kWeights, "q4.gguf", "put ':' and one of Q4"},
                           Case{"tokenizer.json", "tokenizer.model", "no tokenizer.json"},
                           Case{"config.json", "params.json", "no config.json"},
                           Case{"config.json", "adapter_config.json", "only an adapter"}}) {
    Files files = files_;
    files.erase(repo.without);
    files[repo.with] = "x";
    server_.Publish(files);
    EXPECT_TRUE(FailsWith(Pull(), Reason::kModelUnsupported, repo.words));
  }
  EXPECT_TRUE(server_.Requests("/resolve/").empty());
  EXPECT_FALSE(fs::exists(repo_));
}

TEST_F(PullTest, RefusesAModelTooLargeForTheDisk) {
  constexpr uintmax_t kBytes = 16000 * kGiB;
  if (fs::space(dir_.path()).available >= kBytes) GTEST_SKIP() << "this disk is too large";
  ListWeightsAs(std::to_string(kBytes), std::string(64, 'a'));
  EXPECT_TRUE(FailsWith(Pull(), Reason::kIoFailed, "free some space", "HF_HUB_CACHE"));
  EXPECT_THAT(CdnRanges(), IsEmpty());
}

TEST_F(PullTest, ProgressRisesToTheBytesThatAreLacking) {
  Must(Pull(kRepo, ModelParts::kDescription));
  fs::remove(Blob("chat_template.jinja"));
  reports_.clear();
  server_.Inject("/cdn/", {.drop_after = 50'000}, 1);
  server_.Inject("/cdn/", {.ignore_range = true});
  Must(Pull());

  ASSERT_FALSE(reports_.empty());
  EXPECT_EQ(reports_.front().done, 0);
  EXPECT_EQ(reports_.back().done, kWeightBytes + 6);
  EXPECT_EQ(reports_.back().item, kWeights);
  EXPECT_TRUE(std::ranges::is_sorted(reports_, {}, &Progress::done));
  for (const Progress& report : reports_) {
    EXPECT_EQ(report.stage, Progress::Stage::kDownloading);
    EXPECT_EQ(report.total, kWeightBytes + 6);
  }
}

TEST_F(PullTest, ExplainsEachRefusalOfTheHubWithoutTryingAgain) {
  EXPECT_TRUE(FailsWith(Pull("acme/tyni"), Reason::kModelNotFound, "acme/tyni", "spelling",
                        "private", "HF_TOKEN"));
  EXPECT_TRUE(FailsWith(Pull("acme/tiny@v9"), Reason::kModelNotFound, "no revision 'v9'"));
  server_.Inject("/revision/", {.status = 404}, 1);
  EXPECT_TRUE(FailsWith(Pull(), Reason::kModelNotFound, "no such repository"));
  server_.Inject("/revision/", {.status = 403}, 1);
  EXPECT_TRUE(FailsWith(Pull(), Reason::kPermissionDenied, "HTTP 403", "mirror"));
  server_.Inject("/resolve/", {.status = 401, .headers = {{"X-Error-Code", "GatedRepo"}}}, 1);
  EXPECT_TRUE(FailsWith(Pull(), Reason::kModelGated, server_.url() + "/acme/tiny", "HF_TOKEN",
                        "hf auth login"));
  ListWeightsAs("1", std::string(64, '*'));
  EXPECT_TRUE(FailsWith(Pull(), Reason::kModelGated, "gated"));
  EXPECT_THAT(waits_ms_, IsEmpty());
}

TEST_F(PullTest, RejectsMalformedAnswersBeforeTouchingTheDisk) {
  const std::string deep = std::string(100'000, '[') + std::string(100'000, ']');
  for (const std::string& body :
       {std::string("<html>Sign in</html>"), deep, std::string(R"({"sha": "../../up"})")}) {
    server_.Inject("/revision/", {.body = body}, 1);
    EXPECT_TRUE(FailsWith(Pull(), Reason::kHubUnavailable, "valid commit"));
  }
  ListWeightsAs("1", "../" + std::string(61, 'a'));
  EXPECT_TRUE(FailsWith(Pull(), Reason::kHubUnavailable, "valid list"));
  ListWeightsAs("-1", std::string(64, 'a'));
  EXPECT_TRUE(FailsWith(Pull(), Reason::kHubUnavailable, "valid list"));
  EXPECT_FALSE(fs::exists(settings_.cache));
}

TEST_F(PullTest, FollowsOnlyRedirectsThatEndAtHttp) {
  const std::string file = "file://" + dir_.Write("local", "{}").string();
  server_.Inject("/revision/", {.status = 302, .headers = {{"Location", file}}}, 1);
  EXPECT_TRUE(FailsWith(Pull(), Reason::kHubUnavailable, "unsafe address"));
  server_.Inject("/revision/", {.status = 302, .headers = {{"Location", "main"}}});
  EXPECT_TRUE(FailsWith(Pull(), Reason::kHubUnavailable, "without end"));
}

TEST_F(PullTest, TheTokenGoesToTheHubAndNotToTheCdn) {
  dir_.Write("token", "hf_secret\r\n");
  Must(Pull());
  EXPECT_EQ(CdnRanges().size(), 1U);
  for (const auto& request : server_.Requests()) {
    EXPECT_EQ(request.authorization, request.to_cdn ? "" : "Bearer hf_secret") << request.target;
  }
  settings_.token = "hf_other";
  Must(Pull());
  EXPECT_EQ(server_.Requests().back().authorization, "Bearer hf_other");
}

TEST_F(PullTest, ABadTokenIsExplainedAndNeverQuoted) {
  const auto expect_failure = [&](Reason reason, const char* words) {
    const auto result = Pull();
    EXPECT_TRUE(FailsWith(result, reason, words));
    EXPECT_THAT(std::string(MessageOf(result.status())), Not(HasSubstr("secret")));
  };
  settings_.token = "hf_secret";
  server_.Inject("/", {.status = 403, .headers = {{"X-Error-Message", "bad hf_secret"}}}, 1);
  expect_failure(Reason::kPermissionDenied, "403");
  server_.Inject("/",
                 {.status = 401,
                  .headers = {{"X-Error-Message", "Invalid credentials in Authorization header"}}});
  expect_failure(Reason::kModelGated, "rejected the daemon's token");
  settings_.token = "hf_secret\nmore";
  expect_failure(Reason::kModelGated, "line break");
}

TEST_F(PullTest, AProxyVariableDoesNotCaptureLoopback) {
  const FakeHub proxy;
  unsetenv("no_proxy");
  unsetenv("NO_PROXY");
  setenv("http_proxy", proxy.url().c_str(), 1);
  EXPECT_TRUE(IsOk(Pull()));
  unsetenv("http_proxy");
  EXPECT_TRUE(proxy.Requests().empty());
}

TEST_F(PullTest, ResumesAfterAnyNumberOfDropsThatMakeHeadway) {
  server_.Inject("/cdn/", {.drop_after = 12'000});
  EXPECT_TRUE(Holds(Must(Pull()), files_));
  ASSERT_EQ(CdnRanges().size(), 9U);
  EXPECT_EQ(CdnRanges().back(), "bytes=96000-");
}

TEST_F(PullTest, StartsAgainWhenTheRangeIsIgnoredOrRefused) {
  dir_.Write(PartialWeights(), files_[kWeights].substr(0, 500));
  server_.Inject("/cdn/", {.ignore_range = true, .drop_after = 700}, 1);
  server_.Inject("/cdn/", {.status = 416}, 1);
  EXPECT_TRUE(Holds(Must(Pull()), files_));
  EXPECT_THAT(CdnRanges(), ElementsAre("bytes=500-", "bytes=700-", ""));
}

TEST_F(PullTest, GivesUpWhenDropsMakeNoHeadway) {
  server_.Inject("/cdn/", {.ignore_range = true, .drop_after = 700});
  EXPECT_TRUE(FailsWith(Pull(), Reason::kHubUnavailable, kWeights, "try again"));
  EXPECT_THAT(waits_ms_, ElementsAre(1000, 2000, 4000, 8000, 8000));
}

TEST_F(PullTest, ACancelledPullResumesInTheNextRun) {
  server_.Inject("/cdn/", Stall(40'000), 1);
  Cancellation first;
  const auto cancel_midway = [&](const Progress&) {
    if (fs::exists(PartialWeights()) && fs::file_size(PartialWeights()) > 0) first.Cancel();
  };
  EXPECT_TRUE(FailsWith(Hub(settings_).Pull(kRepo, ModelParts::kEverything, cancel_midway, first),
                        Reason::kCancelled));
  const uintmax_t kept = fs::file_size(PartialWeights());

  EXPECT_TRUE(Holds(Must(Pull()), files_));
  EXPECT_THAT(CdnRanges(), ElementsAre("", fmt::format("bytes={}-", kept)));
  EXPECT_FALSE(fs::exists(PartialWeights()));
}

TEST_F(PullTest, RecoversFromAnyPartialFile) {
  for (const std::string& partial :
       {std::string("garbage"), files_[kWeights], RandomBytes(9), files_[kWeights] + "more"}) {
    fs::remove_all(repo_);
    dir_.Write(PartialWeights(), partial);
    EXPECT_TRUE(Holds(Must(Pull()), files_));
  }
}

TEST_F(PullTest, DeletesADownloadThatIsNotTheListedFile) {
  server_.Inject("/resolve-cache/" + commit_ + "/chat_template.jinja", {.body = "jello\n"}, 1);
  EXPECT_TRUE(FailsWith(Pull(), Reason::kModelCorrupt, "chat_template.jinja", "checksum"));
  for (const std::string& body : {RandomBytes(2), files_[kWeights] + "more"}) {
    server_.Inject("/cdn/", {.body = body}, 1);
    EXPECT_TRUE(FailsWith(Pull(), Reason::kModelCorrupt, kWeights, "deleted"));
    EXPECT_FALSE(fs::exists(PartialWeights()));
    EXPECT_FALSE(fs::exists(Blob(kWeights)));
  }
}

TEST_F(PullTest, AsksTheHubForANewLinkWhenTheCdnRefusesOne) {
  server_.Inject("/cdn/", {.status = 403, .body = "expired"}, 1);
  EXPECT_TRUE(Holds(Must(Pull()), files_));
  EXPECT_EQ(server_.Requests("/resolve/" + commit_ + "/" + kWeights).size(), 2U);
}

TEST_F(PullTest, WaitsAsLongAsARateLimitAsks) {
  server_.Inject("/revision/", {.status = 429, .headers = {{"RateLimit", R"("api";r=0;t=55)"}}}, 1);
  server_.Inject("/cdn/", {.status = 429, .headers = {{"Retry-After", "7"}}}, 1);
  EXPECT_TRUE(IsOk(Pull()));
  EXPECT_THAT(waits_ms_, ElementsAre(56'000, 8'000));

  server_.Inject("/revision/", {.status = 429, .headers = {{"Retry-After", "86400"}}});
  EXPECT_TRUE(FailsWith(Pull(), Reason::kHubUnavailable, "86400 s", "HF_TOKEN"));
  EXPECT_EQ(waits_ms_.size(), 2U);
}

TEST_F(PullTest, AnUnreachableHubFailsSoonAndTheCacheStillServes) {
  Must(Pull());
  settings_.endpoint = FakeHub().url();  // stopped again at once
  EXPECT_TRUE(FailsWith(Pull(), Reason::kHubUnavailable, "cannot reach", settings_.endpoint));
  EXPECT_THAT(waits_ms_, ElementsAre(250, 500));
  EXPECT_TRUE(IsOk(Find()));
}

TEST_F(PullTest, AStalledDownloadIsDroppedAndResumed) {
  patience_.stall = 300ms;
  server_.Inject("/cdn/", Stall(1000), 1);
  EXPECT_TRUE(Holds(Must(Pull()), files_));
  EXPECT_EQ(CdnRanges().back(), "bytes=1000-");
}

// In the next three, only the cancellation can end the wait before the test's time runs out.
TEST_F(PullTest, CancelsWhileTheServerIsSilent) {
  patience_.stall = 1h;
  server_.Inject("/cdn/", Stall(0, [this] { cancellation_.Cancel(); }));
  EXPECT_TRUE(FailsWith(Pull(), Reason::kCancelled));
}

TEST_F(PullTest, CancelsDuringABackOff) {
  server_.Inject("/revision/", {.status = 503});
  std::thread canceller;
  patience_.wait = [&](std::chrono::milliseconds, const Cancellation& cancellation) {
    canceller = std::thread([this] { cancellation_.Cancel(); });
    SleepUnlessCancelled(1h, cancellation);
  };
  EXPECT_TRUE(FailsWith(Pull(), Reason::kCancelled));
  canceller.join();
}

TEST_F(PullTest, ShowsTheProgressOfALocksHolderUntilCancelled) {
  const fs::path lock = dir_.Write(
      "hub/.locks/models--acme--tiny/" + Blob(kWeights).filename().string() + ".lock", "");
  const UniqueFd holder(open(lock.c_str(), O_RDWR));
  ASSERT_EQ(flock(holder.get(), LOCK_EX), 0);
  on_progress_ = [&](const Progress& report) {
    if (report.item != kWeights) return;
    dir_.Write(PartialWeights(), std::string(60'000, 'x'));
    if (report.done >= 60'000) cancellation_.Cancel();
  };
  EXPECT_TRUE(FailsWith(Pull(), Reason::kCancelled));
  EXPECT_THAT(CdnRanges(), IsEmpty());
}

TEST_F(PullTest, ConcurrentPullsFetchEachFileOnce) {
  const Hub hub(settings_);
  std::vector<std::future<absl::StatusOr<ModelLocation>>> pulls(4);
  for (auto& pull : pulls) {
    pull = std::async(std::launch::async, [&] {
      return hub.Pull(kRepo, ModelParts::kEverything, nullptr, cancellation_);
    });
  }
  for (auto& pull : pulls) EXPECT_TRUE(Holds(Must(pull.get()), files_));
  EXPECT_EQ(server_.Requests("/resolve/").size(), files_.size());
}

}  // namespace
}  // namespace anelmd::test
