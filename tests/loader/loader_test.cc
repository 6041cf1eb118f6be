#include "daemon/loader/loader.h"

#include <gtest/gtest.h>

#include <future>

#include "absl/synchronization/notification.h"
#include "tests/loader/scripted_devices.h"
#include "tests/support/files.h"

namespace anelmd {
namespace {

using test::FailsWith;
using test::IsOk;
using test::Must;

class LoaderTest : public ::testing::Test {
 protected:
  LoaderTest() { std::filesystem::copy(test::DataPath("models/llama2"), dir_.path()); }

  std::shared_ptr<const Model> Open() {
    return Must(catalog_.Open(admin_, dir_.path().string(), {}, never_));
  }

  const test::TempDir dir_;
  const Cancellation never_;
  test::ScriptedDevices devices_;
  const Caller admin_{.admin = true};
  const Settings settings_{.hub = {.cache = dir_.path() / "cache", .offline = true}};
  Catalog catalog_{settings_};
  Loader loader_{settings_, catalog_, devices_};
};

TEST_F(LoaderTest, ALoadSurvivesAHangUpAndServesTheNextCaller) {
  absl::Notification may_finish;
  devices_.while_loading = [&](const ProgressCallback& progress) {
    progress({Progress::Stage::kLoading, 1, 2});
    may_finish.WaitForNotification();
    return absl::OkStatus();
  };
  Cancellation hang_up;
  EXPECT_TRUE(FailsWith(loader_.Load(
                            admin_, Open(), [&](const Progress&) { hang_up.Cancel(); }, hang_up),
                        Reason::kCancelled));
  EXPECT_TRUE(loader_.Loaded().empty());
  EXPECT_TRUE(
      IsOk(loader_.Load(admin_, Open(), [&](const Progress&) { may_finish.Notify(); }, never_)));
  EXPECT_EQ(devices_.loads, 1);
}

TEST_F(LoaderTest, ACrowdSharesOneTokenizerAndOneLoad) {
  std::vector<std::future<std::pair<const void*, const void*>>> callers(8);
  for (auto& caller : callers) {
    caller = std::async(std::launch::async, [&]() -> std::pair<const void*, const void*> {
      const auto model = Open();
      return {model.get(), Must(loader_.Load(admin_, model, {}, never_)).backend.get()};
    });
  }
  const auto first = callers[0].get();
  for (auto& caller : std::span(callers).subspan(1)) EXPECT_EQ(caller.get(), first);
  EXPECT_EQ(devices_.loads, 1);
}

TEST_F(LoaderTest, AFailureNamesTheModelAndIsNotRemembered) {
  devices_.while_loading = [](const ProgressCallback&) { return Error(Reason::kIoFailed, "disk"); };
  EXPECT_TRUE(
      FailsWith(loader_.Load(admin_, Open(), {}, never_), Reason::kIoFailed, dir_.path().string()));
  devices_.while_loading = nullptr;
  EXPECT_TRUE(IsOk(loader_.Load(admin_, Open(), {}, never_)));
}

TEST_F(LoaderTest, AChangedFolderReplacesItsOldSelf) {
  const Placement old = Must(loader_.Load(admin_, Open(), {}, never_));
  dir_.Write("generation_config.json", R"({"do_sample": true, "temperature": 0.25})");
  EXPECT_EQ(Open()->defaults.temperature, 0.25F);
  EXPECT_NE(Must(loader_.Load(admin_, Open(), {}, never_)).backend, old.backend);
  EXPECT_EQ(loader_.Loaded().size(), 1);
}

TEST_F(LoaderTest, AnOldDescriptionNeverGetsNewWeights) {
  const auto old = Open();
  dir_.Write("generation_config.json", "{}");
  EXPECT_TRUE(
      FailsWith(loader_.Load(admin_, old, {}, never_), Reason::kModelNotFound, "have changed"));
}

TEST_F(LoaderTest, OnlyIdleModelsMakeRoomAndTheStalestFirst) {
  const auto load = [&](const char* name) {
    const std::string folder = (test::DataPath("models") / name).string();
    return loader_.Load(admin_, Must(catalog_.Open(admin_, folder, {}, never_)), {}, never_);
  };
  size_t room = 3;
  devices_.while_loading = [&](const ProgressCallback&) {
    devices_.backend = nullptr;  // or it would count as a user
    return loader_.Loaded().size() < room ? absl::OkStatus() : Error(Reason::kOutOfMemory, "full");
  };
  const Placement in_use = Must(load("llama3"));
  for (const char* name : {"qwen2", "qwen3", "qwen2", "mistral"}) ASSERT_TRUE(IsOk(load(name)));
  std::vector<std::string> loaded;
  for (const LoadedModel& one : loader_.Loaded()) loaded.push_back(one.model->spec.architecture);
  EXPECT_THAT(loaded, ::testing::UnorderedElementsAre("llama", "qwen2", "mistral"));
  room = 1;
  EXPECT_TRUE(FailsWith(load("qwen3"), Reason::kOutOfMemory));
}

TEST_F(LoaderTest, EveryFileContributesItsEndTokens) {
  dir_.Write("generation_config.json", R"({"eos_token_id": [7, 8]})");
  dir_.Write("tokenizer_config.json", R"({"eos_token": "<|im_start|>"})");
  const auto model = Open();
  EXPECT_THAT(model->defaults.end_tokens,
              ::testing::IsSupersetOf({7, 8, *model->tokenizer->Find("<|im_start|>")}));
}

}  // namespace
}  // namespace anelmd
