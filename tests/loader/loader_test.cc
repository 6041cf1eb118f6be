#include <future>
#include <random>

#include "absl/synchronization/notification.h"
#include "daemon/loader/residents.h"
#include "tests/loader/loader_fixture.h"

namespace anelmd::test {
namespace {

using std::chrono::seconds;

class LoaderTest : public LoaderFixture {
 protected:
  std::future<Names> UnloadSoon(const std::string& folder) {
    return std::async(std::launch::async, [this, target = Target{Folder(folder)}] {
      return Must(loader_.Unload(target, never_));
    });
  }

  // For a model that was pinned, which is the first thing that unloading undoes.
  void AwaitUnpinning() {
    while (loader_.Loaded().at(0).pinned) std::this_thread::yield();
  }
};

TEST_F(LoaderTest, ALoadSurvivesAHangUpAndServesTheNextCaller) {
  absl::Notification may_finish;
  devices_.while_loading = [&](const ProgressCallback& progress, const Cancellation& stop) {
    progress({Progress::Stage::kLoading, 1, 2});
    may_finish.WaitForNotification();
    return stop.Check();
  };
  const auto model = Open(Folder("a"));
  Cancellation hang_up;
  const auto then_hang_up = [&](const Progress&) { hang_up.Cancel(); };
  EXPECT_TRUE(FailsWith(loader_.Load(admin_, model, then_hang_up, hang_up), Reason::kCancelled));
  EXPECT_EQ(LoadedAfter(seconds(9999)), Names{});
  EXPECT_TRUE(loader_.Loading());
  EXPECT_FALSE(loader_.IfLoaded(*model).has_value());
  const auto then_finish = [&](const Progress&) { may_finish.Notify(); };
  EXPECT_TRUE(IsOk(loader_.Load(admin_, model, then_finish, never_)));
  EXPECT_EQ(devices_.loads, 1);
  EXPECT_FALSE(loader_.Loading());
}

TEST_F(LoaderTest, ACrowdSharesOneTokenizerAndOneLoad) {
  const std::string folder = Folder("a");
  std::vector<std::future<std::pair<const void*, const void*>>> callers(8);
  for (auto& caller : callers) {
    caller = std::async(std::launch::async, [&]() -> std::pair<const void*, const void*> {
      const auto model = Open(folder);
      return {model.get(), Must(loader_.Load(admin_, model, {}, never_)).backend.get()};
    });
  }
  const auto first = callers[0].get();
  for (auto& caller : std::span(callers).subspan(1)) EXPECT_EQ(caller.get(), first);
  EXPECT_EQ(devices_.loads, 1);
}

TEST_F(LoaderTest, AFailureNamesTheModelAndIsNotRemembered) {
  devices_.while_loading = [](auto&&...) { return Error(Reason::kIoFailed, "disk"); };
  EXPECT_TRUE(FailsWith(Load("a"), Reason::kIoFailed, Folder("a")));
  devices_.while_loading = nullptr;
  EXPECT_TRUE(IsOk(Load("a")));
}

TEST_F(LoaderTest, TheKeepAliveRunsFromTheEndOfTheLastLease) {
  std::shared_ptr<const void> lease = Must(Load("a")).lease;
  EXPECT_EQ(LoadedAfter(seconds(5000)), Names{"a"});
  EXPECT_TRUE(loader_.Loaded().at(0).busy);
  EXPECT_EQ(loader_.Loaded().at(0).placement.lease, nullptr);
  lease = nullptr;
  EXPECT_EQ(LoadedAfter(seconds(599)), Names{"a"});
  EXPECT_EQ(loader_.Loaded().at(0).expires_in, seconds(1));
  EXPECT_EQ(LoadedAfter(seconds(1)), Names{});
  EXPECT_EQ(devices_.memory.used(), 0);
}

TEST_F(LoaderTest, AModelThatWasSlowToLoadStaysLongerButNotForEver) {
  for (const auto& [load, stay] : {std::pair(1, 600), {60, 1800}, {1000, 3600}}) {
    devices_.while_loading = [&, time = load](auto&&...) {
      seconds_ += time;
      return absl::OkStatus();
    };
    Must(Load("a"));
    EXPECT_EQ(LoadedAfter(seconds(stay - 1)), Names{"a"}) << load;
    EXPECT_EQ(LoadedAfter(seconds(1)), Names{}) << load;
  }
}

TEST_F(LoaderTest, IfLoadedHoldsAModelButNeitherLoadsNorRenewsIt) {
  const auto model = Open(Folder("a"));
  EXPECT_FALSE(loader_.IfLoaded(*model).has_value());
  EXPECT_EQ(devices_.loads, 0);
  Must(Load("a"));
  std::optional<Placement> borrowed = loader_.IfLoaded(*model);
  EXPECT_EQ(LoadedAfter(seconds(600)), Names{"a"});
  borrowed.reset();
  EXPECT_EQ(LoadedAfter(), Names{});
}

TEST_F(LoaderTest, AnAdminsKeepAliveAndPinLastUntilTheModelIsUnloaded) {
  Must(Load("a"));
  Must(Load("a", {.keep_alive = seconds(5), .pin = true}));
  EXPECT_EQ(LoadedAfter(seconds(9999)), Names{"a"});
  Must(Load("a", {.pin = false}));
  Must(Load("a"));
  EXPECT_EQ(LoadedAfter(seconds(4)), Names{"a"});
  EXPECT_EQ(LoadedAfter(seconds(1)), Names{});
  Must(Load("a"));
  EXPECT_EQ(LoadedAfter(seconds(599)), Names{"a"});
}

TEST_F(LoaderTest, AliasesShareWeightsUnlessTheirFormatsDiffer) {
  SetAlias({"short", Folder("a"), {.context_tokens = 16, .keep_alive = seconds(1)}});
  SetAlias({"wide", Folder("a"), {.weights = WeightsChoice::kFp16, .keep_alive = seconds(1)}});
  const auto limited = Open("short");
  const auto whole = Open(Folder("a"));
  EXPECT_EQ(limited->spec.context_length, 16);
  EXPECT_EQ(limited->name(), Folder("a"));
  EXPECT_EQ(limited->tokenizer, whole->tokenizer);
  {
    const Placement first = Must(loader_.Load(admin_, limited, {}, never_));
    EXPECT_EQ(first.backend->info().context, whole->spec.context_length);
    EXPECT_EQ(Must(Load("a")).backend, first.backend);
    EXPECT_NE(Must(loader_.Load(admin_, Open("wide"), {}, never_)).backend, first.backend);
  }
  EXPECT_EQ(LoadedAfter(), (Names{"a", "a"}));
  EXPECT_EQ(LoadedAfter(seconds(599)), Names{"a"});
}

TEST_F(LoaderTest, AnAliasPinsOnlyWhileItSaysSoWhateverSessionsRemember) {
  SetAlias({"kept", Folder("a"), {}, /*pinned=*/true});
  const std::string pin = Open("kept")->pin;
  Must(Load("a"));
  EXPECT_EQ(LoadedAfter(seconds(9999)), Names{"a"});
  ASSERT_TRUE(IsOk(catalog_.names().aliases().Delete("kept")));
  EXPECT_EQ(LoadedAfter(), Names{});
  Must(loader_.Load(admin_, Must(catalog_.OpenPinned(admin_, pin, {}, never_)), {}, never_));
  EXPECT_EQ(LoadedAfter(seconds(600)), Names{});
}

TEST_F(LoaderTest, OnlyIdleModelsMakeRoomAndTheStalestFirst) {
  const Placement in_use = Must(Load("a"));
  for (const char* name : {"b", "c", "b", "d"}) {
    ++seconds_;
    Must(Load(name));
  }
  EXPECT_EQ(LoadedAfter(), (Names{"a", "b", "d"}));
  EXPECT_EQ(devices_.loads, 4);
}

TEST_F(LoaderTest, AModelThatCannotFitIsRefusedWithBothNumbersAndUnloadsNothing) {
  Must(Load("a", {.pin = true}));
  Must(Load("b"));
  devices_.next_bytes = 201;
  EXPECT_TRUE(FailsWith(Load("c"), Reason::kOutOfMemory, "needs 201 B", "leave 200 B", "300 B"));
  devices_.next_bytes = 301;
  EXPECT_TRUE(FailsWith(Load("c"), Reason::kOutOfMemory, "needs 301 B", "is 300 B"));
  EXPECT_EQ(LoadedAfter(), (Names{"a", "b"}));
  devices_.next_bytes = 200;
  Must(Load("c"));
  EXPECT_EQ(LoadedAfter(), (Names{"a", "c"}));
}

TEST_F(LoaderTest, ALoadInProgressKeepsItsRoom) {
  for (const char* name : {"a", "b"}) Must(Load(name));
  const auto late = Open(Folder("late"));
  std::atomic<bool> first = true;
  devices_.while_loading = [&](auto&&...) {
    if (!first.exchange(false)) return absl::OkStatus();
    seconds_ += 1;
    return loader_.Load(admin_, late, {}, never_).status();
  };
  Must(Load("c"));
  EXPECT_THAT(LoadedAfter(), ::testing::ElementsAre(::testing::_, "c", "late"));
}

TEST_F(LoaderTest, MemoryThatASelfTestHoldsCountsToo) {
  Must(Load("a"));
  const auto self_test = std::make_shared<int>();
  WeightMemory::Turn(devices_.memory).Charge(self_test, 150);
  Must(Load("b"));
  EXPECT_EQ(LoadedAfter(), Names{"b"});
}

TEST(CountToUnloadTest, TakesTheBestNeedThatCanBeMet) {
  const std::vector<int64_t> idle = {10, 20};
  EXPECT_EQ(CountToUnload(std::vector<int64_t>{35, 5}, 5, idle), 2);
  EXPECT_EQ(CountToUnload(std::vector<int64_t>{36, 6}, 5, idle), 1);
  EXPECT_EQ(CountToUnload(std::vector<int64_t>{36, 5}, 5, idle), 0);
  EXPECT_EQ(CountToUnload(std::vector<int64_t>{36}, 5, idle), std::nullopt);
}

TEST_F(LoaderTest, UnloadingWaitsForTheLastPointerButNeverFreesOnItsThread) {
  std::shared_ptr<Backend> engines = Must(Load("a")).backend;
  const std::weak_ptr<Backend> caches = engines;
  const std::weak_ptr<const Tokenizer> tokenizer = Open(Folder("a"))->tokenizer;
  std::future<Names> unloaded = UnloadSoon("a");
  while (!LoadedAfter().empty()) std::this_thread::yield();
  EXPECT_EQ(devices_.memory.used(), 100);
  EXPECT_EQ(unloaded.wait_for(seconds(0)), std::future_status::timeout);

  engines = nullptr;
  EXPECT_EQ(unloaded.get(), Names{Folder("a")});
  EXPECT_EQ(devices_.memory.used(), 0);
  EXPECT_TRUE(caches.expired());
  EXPECT_TRUE(tokenizer.expired());
  EXPECT_NE(devices_.freed_by.load(), std::this_thread::get_id());
  EXPECT_EQ(UnloadSoon("a").get(), Names{});
}

TEST_F(LoaderTest, UnloadingWaitsForEarlierRequestsButNotForLaterOnes) {
  Placement earlier = Must(Load("a", {.pin = true}));
  std::future<Names> unloaded = UnloadSoon("a");
  AwaitUnpinning();
  Placement later = Must(Load("a"));
  EXPECT_EQ(LoadedAfter(), Names{"a"});
  EXPECT_EQ(unloaded.wait_for(seconds(0)), std::future_status::timeout);
  earlier = {};
  EXPECT_EQ(unloaded.get(), Names{Folder("a")});
  later = {};
  EXPECT_EQ(LoadedAfter(), Names{});
  EXPECT_EQ(devices_.loads, 1);
}

TEST_F(LoaderTest, UnloadingStopsALoadThatNobodyWaitsFor) {
  Cancellation hang_up;
  devices_.while_loading = [&](const ProgressCallback&, const Cancellation& stop) {
    hang_up.Cancel();
    return SleepFor(std::chrono::hours(1), stop);
  };
  EXPECT_TRUE(FailsWith(loader_.Load(admin_, Open(Folder("a")), {}, hang_up), Reason::kCancelled));
  EXPECT_EQ(Must(loader_.Unload(std::nullopt, never_)), Names{Folder("a")});
  devices_.while_loading = nullptr;
  EXPECT_TRUE(IsOk(Load("a")));
}

TEST_F(LoaderTest, PressureDropsCachesAndWhenCriticalAlsoIdleModels) {
  Must(Load("idle"));
  Must(Load("pinned", {.pin = true}));
  const Placement in_use = Must(Load("busy"));
  devices_.report_pressure(MemoryPressure::kWarning);
  EXPECT_EQ(devices_.cache_drops, 1);
  EXPECT_EQ(LoadedAfter(), (Names{"busy", "idle", "pinned"}));
  devices_.report_pressure(MemoryPressure::kCritical);
  EXPECT_EQ(devices_.cache_drops, 2);
  EXPECT_EQ(LoadedAfter(), (Names{"busy", "pinned"}));
}

TEST_F(LoaderTest, AModelThatWasCrowdedOutTriesAgainOnceTheNeuralEngineIsQuiet) {
  const auto on_neural_engine = [](Placement& placement) { placement.form = "lean"; };
  devices_.on_placed = on_neural_engine;
  Placement rival = Must(Load("rival"));
  devices_.on_placed = [](Placement& placement) { placement.crowded_out = true; };
  Must(Load("a"));
  devices_.on_placed = on_neural_engine;
  EXPECT_EQ(Must(Load("a")).form, "");
  rival = {};
  EXPECT_EQ(Must(Load("a")).form, "lean");
  EXPECT_EQ(LoadedAfter(), (Names{"a", "rival"}));
}

TEST_F(LoaderTest, AnIdleModelIsUnloadedBeforeANewOneStepsDownForLackOfPrograms) {
  devices_.on_placed = [&](Placement& placement) {
    placement.crowded_out = !loader_.Loaded().empty();
    placement.form = placement.crowded_out ? "" : "lean";
  };
  Must(Load("idle"));
  EXPECT_EQ(Must(Load("a")).form, "lean");
  EXPECT_EQ(LoadedAfter(), Names{"a"});
}

TEST_F(LoaderTest, TheCpusCopyIsListedWithItsModelAndGoesWithIt) {
  Must(Load("a"));
  Placement fallback = Must(loader_.LoadFallback(admin_, Open(Folder("a")), {}, never_));
  EXPECT_EQ(LoadedAfter(), Names{"a"});
  EXPECT_TRUE(loader_.Loaded().at(0).busy);
  fallback = {};
  EXPECT_EQ(UnloadSoon("a").get(), Names{Folder("a")});
  EXPECT_EQ(devices_.memory.used(), 0);
}

TEST_F(LoaderTest, AChangedFolderTakesOverThePinWhileTheOldServesItsSessions) {
  const std::string pin = Open(Folder("a"))->pin;
  const Backend* old = Must(Load("a", {.pin = true})).backend.get();
  dir_.Write("models/a/generation_config.json", R"({"do_sample": true, "temperature": 0.25})");
  EXPECT_NE(Must(Load("a")).backend.get(), old);
  const auto resume = [&]() -> absl::StatusOr<Placement> {
    ASSIGN_OR_RETURN(const auto model, catalog_.OpenPinned(admin_, pin, {}, never_));
    return loader_.Load(admin_, model, {}, never_);
  };
  EXPECT_EQ(Must(resume()).backend.get(), old);
  EXPECT_EQ(LoadedAfter(seconds(600)), Names{"a"});
  EXPECT_EQ(loader_.Loaded().at(0).model->defaults.temperature, 0.25F);
  EXPECT_TRUE(FailsWith(resume(), Reason::kModelNotFound, "have changed", "fork the session"));
}

TEST_F(LoaderTest, ANameThatMovesOnLeavesThePinOfAnotherNameOfTheSameFiles) {
  const auto residents = std::make_shared<Residents>(
      seconds(600),
      Residents::Hooks{std::chrono::steady_clock::now, [] {},
                       [](const Resident& one) { return one.IsMeantBy("repo@old"); }});
  KvLedger ledger(1);
  const auto load = [&](const std::string& name, const std::string& identity) {
    const auto model = std::make_shared<Model>(*Open(Folder("a")));
    model->location.name = name;
    bool added = false;
    const Residents::Claim claim = residents->JoinOrAdd({identity}, model, {}, identity, added);
    if (!added) return;
    residents->Finish(claim.resident,
                      Placement{std::make_shared<ScriptedBackend>(ledger, nullptr)});
  };
  load("repo@old", "old");
  load("repo", "old");
  load("repo", "new");
  EXPECT_TRUE(residents->List().at(0).pinned);
  EXPECT_FALSE(residents->List().at(1).pinned);
  residents->Close();
  residents->Sweep([](const std::string&) {});
}

TEST_F(LoaderTest, AnOldDescriptionNeverGetsNewWeights) {
  const auto old = Open(Folder("a"));
  dir_.Write("models/a/generation_config.json", "{}");
  EXPECT_TRUE(
      FailsWith(loader_.Load(admin_, old, {}, never_), Reason::kModelNotFound, "have changed"));
}

TEST_F(LoaderTest, ALeaseMayOutliveTheLoader) {
  Placement placement;
  {
    Loader other(settings_, catalog_, devices_);
    placement = Must(other.Load(admin_, Open(Folder("a")), {}, never_));
  }
  EXPECT_EQ(placement.backend->info().vocab_size, Open(Folder("a"))->spec.vocab_size);
  placement = {};
  EXPECT_EQ(devices_.memory.used(), 0);
}

// Three threads hold at most one model each, so there is always room for what they ask.
TEST_F(LoaderTest, UnderRandomUseEveryLoadSucceedsAndEveryByteComesBack) {
  std::vector<std::shared_ptr<const Model>> models;
  models.reserve(5);
  for (const char* name : {"a", "b", "c", "d", "e"}) models.push_back(Open(Folder(name)));
  const auto act = [&](unsigned seed) {
    std::mt19937 random(seed);
    for (int step = 0; step < 200; ++step) {
      const auto& model = models[random() % models.size()];
      const unsigned action = random() % 8;
      if (action == 0) {
        Must(loader_.Unload(Target{model->name()}, never_));
      } else if (action == 1) {
        seconds_ += 400;
      } else if (action == 2) {
        devices_.report_pressure(MemoryPressure::kCritical);
      } else {
        const Placement placement = Must(loader_.Load(admin_, model, {}, never_));
        EXPECT_EQ(loader_.IfLoaded(*model).value().backend, placement.backend);
      }
    }
  };
  std::vector<std::future<void>> threads;
  threads.reserve(3);
  for (unsigned seed = 0; seed < 3; ++seed) {
    threads.push_back(std::async(std::launch::async, act, seed));
  }
  for (auto& thread : threads) thread.get();
  Must(loader_.Unload(std::nullopt, never_));
  EXPECT_EQ(devices_.memory.used(), 0);
}

}  // namespace
}  // namespace anelmd::test
