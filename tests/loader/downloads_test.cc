#include <future>

#include "daemon/loader/catalog.h"
#include "tests/hub/fake_hub.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {
namespace {

constexpr const char* kRepo = FakeHub::kRepo;

Files ModelFiles() {
  Files files;
  for (const char* name :
       {"config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"}) {
    files[name] = Slurp(DataPath("models/llama2") / name);
  }
  return files;
}

// Each call has a Catalog of its own, as if the daemon had restarted.
class DownloadsTest : public ::testing::Test {
 protected:
  // Opens a model and fetches its weights, as a request does.
  absl::StatusOr<std::shared_ptr<const Model>> Use(const Caller& caller, const char* name = kRepo) {
    Catalog catalog(settings_);
    ASSIGN_OR_RETURN(auto model, catalog.Open(caller, name, {}, never_));
    RETURN_IF_ERROR(catalog.FetchWeights(caller, *model, {}, never_));
    return model;
  }

  absl::StatusOr<ModelSummary> Pull(const Caller& caller) {
    return Catalog(settings_).Pull(caller, kRepo, {}, never_);
  }

  void Remove() { Must(Hub(settings_.hub).Remove(kRepo, /*force=*/false, nullptr)); }

  [[nodiscard]] int64_t ModelBytes() const {
    int64_t bytes = 0;
    for (const auto& [name, content] : files_) bytes += std::ssize(content);
    return bytes;
  }

  const TempDir dir_;
  FakeHub server_;
  Files files_ = ModelFiles();
  const std::string commit_ = server_.Publish(files_);
  Settings settings_{.state_dir = dir_.path() / "state",
                     .hub = {.endpoint = server_.url(),
                             .cache = dir_.path() / "hub",
                             .token_file = dir_.path() / "token"}};
  const Cancellation never_;
  const Caller admin_{.admin = true}, user_{.uid = 501}, other_{.uid = 502};
};

TEST_F(DownloadsTest, ByDefaultOthersUseOnlyWhatIsWhollyCached) {
  EXPECT_TRUE(FailsWith(Use(user_), Reason::kPermissionDenied, "anelmctl pull acme/tiny"));
  EXPECT_TRUE(server_.Requests().empty());
  Must(Catalog(settings_).Open(admin_, kRepo, {}, never_));
  EXPECT_TRUE(FailsWith(Use(user_), Reason::kPermissionDenied));
  Must(Pull(admin_));
  EXPECT_TRUE(IsOk(Use(user_)));
  EXPECT_TRUE(FailsWith(Pull(user_), Reason::kPermissionDenied));
}

TEST_F(DownloadsTest, TheAdminChoosesWhoDownloads) {
  settings_.access.download_users = {user_.uid};
  EXPECT_TRUE(FailsWith(Pull(other_), Reason::kPermissionDenied));
  EXPECT_TRUE(IsOk(Pull(user_)));
  settings_.access.everyone_downloads = true;
  EXPECT_TRUE(IsOk(Pull(other_)));
}

TEST_F(DownloadsTest, AnAliasIsFetchedForAnyoneAndCountsAgainstNobody) {
  settings_.access.download_bytes_per_user = 0;
  ASSERT_TRUE(IsOk(Catalog(settings_).names().aliases().Set({"tiny", kRepo})));
  EXPECT_EQ(Must(Use(user_, "tiny"))->location.revision, commit_);
}

TEST_F(DownloadsTest, AnAliasLetsNobodyElseBringItsModelUpToDate) {
  ASSERT_TRUE(IsOk(Catalog(settings_).names().aliases().Set({"tiny", kRepo})));
  EXPECT_TRUE(IsOk(Pull(user_)));
  EXPECT_TRUE(FailsWith(Pull(user_), Reason::kPermissionDenied));
}

TEST_F(DownloadsTest, TheAllowanceIsEachUsersHoldsToTheByteAndLastsAcrossRestarts) {
  settings_.access = {.everyone_downloads = true, .download_bytes_per_user = ModelBytes() - 1};
  const auto weights = std::ssize(files_["model.safetensors"]);
  EXPECT_TRUE(FailsWith(Use(user_), Reason::kLimitExceeded, "needs " + FormatBytes(weights),
                        FormatBytes(ModelBytes() - 1)));
  EXPECT_TRUE(server_.Requests("/cdn/").empty());
  ++settings_.access.download_bytes_per_user;
  EXPECT_TRUE(IsOk(Use(user_)));
  Remove();
  EXPECT_TRUE(FailsWith(Pull(user_), Reason::kLimitExceeded, "has 0 B left"));
  EXPECT_TRUE(IsOk(Pull(other_)));
}

TEST_F(DownloadsTest, ACrowdOfOneUserPaysOnce) {
  settings_.access = {.everyone_downloads = true, .download_bytes_per_user = ModelBytes()};
  Catalog catalog(settings_);
  std::vector<std::future<absl::Status>> pulls(4);
  for (auto& pull : pulls) {
    pull = std::async(std::launch::async,
                      [&] { return catalog.Pull(user_, kRepo, {}, never_).status(); });
  }
  for (auto& pull : pulls) EXPECT_TRUE(IsOk(pull.get()));
}

TEST_F(DownloadsTest, ACountInTheFirstFormatStillCounts) {
  settings_.access = {.everyone_downloads = true, .download_bytes_per_user = 1000};
  dir_.Write("state/downloads/501.json", R"({"format": 1, "bytes": 993})");
  EXPECT_TRUE(FailsWith(Pull(user_), Reason::kLimitExceeded, "has 7 B left"));
}

TEST_F(DownloadsTest, ADamagedCountStopsDownloadsAndIsLeftAlone) {
  settings_.access.everyone_downloads = true;
  const auto file = dir_.Write("state/downloads/501.json", R"({"format": 1, "bytes": -5})");
  EXPECT_TRUE(FailsWith(Pull(user_), Reason::kStoreCorrupt, "501.json", "delete it"));
  EXPECT_EQ(Slurp(file), R"({"format": 1, "bytes": -5})");
}

TEST_F(DownloadsTest, APinKeepsItsRevisionAfterTheBranchMovesAndTheModelIsRemoved) {
  Must(Pull(admin_));
  const auto first = Must(Use(user_));
  files_["generation_config.json"] = "{}";
  const std::string newer = server_.Publish(files_);
  EXPECT_EQ(Must(Pull(admin_)).location.revision, newer);

  for (const bool removed : {false, true}) {
    if (removed) Remove();
    const size_t requests = server_.Requests().size();
    Catalog catalog(settings_);
    const auto model = Must(catalog.OpenPinned(user_, first->pin, {}, never_));
    ASSERT_TRUE(IsOk(catalog.FetchWeights(user_, *model, {}, never_)));
    EXPECT_EQ(model->name(), kRepo);
    EXPECT_EQ(model->identity, first->identity);
    EXPECT_EQ(model->pin, first->pin);
    EXPECT_TRUE(Slurp(model->location.folder / "model.safetensors") == files_["model.safetensors"]);
    EXPECT_EQ(server_.Requests().size() > requests, removed);
  }
}

}  // namespace
}  // namespace anelmd::test
