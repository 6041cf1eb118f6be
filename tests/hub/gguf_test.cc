#include "daemon/hub/gguf_files.h"
#include "daemon/hub/names.h"
#include "daemon/hub/pin.h"
#include "tests/hub/hub_fixture.h"

namespace anelmd::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

constexpr const char* kFour = "Tiny-Q4_K_M.gguf";
constexpr const char* kEight = "Tiny-Q8_0.gguf";
constexpr const char* kFirstPart = "F16/Tiny-F16-00001-of-00002.gguf";
constexpr const char* kSecondPart = "F16/Tiny-F16-00002-of-00002.gguf";

TEST(GgufNameTest, AFileOrQuantisationFollowsAColon) {
  for (const auto& [given, meant] : std::vector<std::pair<const char*, const char*>>{
           {"a/b:q4.gguf", "a/b:q4.gguf"},
           {"hf.co/a/b:Q4_K_M", "a/b:Q4_K_M"},
           {"a/b@v1:x/q4.gguf", "a/b@v1:x/q4.gguf"},
           {"a/b:Q8_0@refs/pr/1", "a/b@refs/pr/1:Q8_0"},
           {"a/b:x@y.gguf", "a/b:x@y.gguf"},
           {"b@main:Q8_0", "b@main:Q8_0"},
           {"https://huggingface.co/a/b/blob/main/q4.gguf", "a/b:q4.gguf"},
           {"https://huggingface.co/a/b/resolve/v2/x/q4.gguf?download=true", "a/b@v2:x/q4.gguf"}}) {
    EXPECT_EQ(std::get<RepoName>(Must(ParseModelName(given))).ToString(), meant) << given;
  }
  for (const char* name : {"a/b:", "a/b:../../x.gguf", "a/b:/x.gguf", "a/b:@v1"}) {
    EXPECT_TRUE(FailsWith(ParseModelName(name), Reason::kInvalidRequest, "after the ':'")) << name;
  }
  EXPECT_TRUE(FailsWith(ParseModelName("models/x.gguf"), Reason::kInvalidRequest, "absolute"));
}

TEST(GgufNameTest, APinKeepsTheChoice) {
  for (const char* name : {"a/b:x@y.gguf", "a/b@v1:x@y.gguf"}) {
    EXPECT_EQ((Pin{name, "c0ffee"}.ExactName()), "a/b@c0ffee:x@y.gguf");
  }
}

TEST(GgufNameTest, AQuantisationMeansOneFileAsPeopleNameThem) {
  const std::vector<std::string> models = {
      "m-BF16.gguf",     "m.f16.gguf",       "m-Q4_0.gguf",
      "m-Q4_0_4_4.gguf", "m-Q6_K-imat.gguf", "m-Q6_K_L.gguf",
      "m_q5_k_m.gguf",   "m-q8_0.gguf",      "m-q8_0-00001-of-00002.gguf",
      "big-Q2_K.gguf",   "small-Q2_K.gguf"};
  for (const auto& [choice, file] :
       {std::pair{"F16", "m.f16.gguf"},
        {"bf16", "m-BF16.gguf"},
        {"Q4_0", "m-Q4_0.gguf"},
        {"Q6_K", "m-Q6_K-imat.gguf"},
        {"Q5_K_M", "m_q5_k_m.gguf"},
        {"Q8_0", "m-q8_0.gguf"},
        {"m-q8_0-00002-of-00002.gguf", "m-q8_0-00001-of-00002.gguf"}}) {
    EXPECT_EQ(Must(ChooseGguf(models, choice)), file);
  }
  EXPECT_TRUE(FailsWith(ChooseGguf(models, "Q2_K"), Reason::kInvalidRequest,
                        "big-Q2_K.gguf, small-Q2_K.gguf"));
  EXPECT_TRUE(FailsWith(ChooseGguf(models, "Q5_K"), Reason::kModelNotFound, "BF16, F16, Q4_0"));
}

class GgufPullTest : public HubFixture {
 protected:
  GgufPullTest() {
    files_ = {{kFour, RandomBytes(1)},          {kEight, RandomBytes(2)},
              {kFirstPart, RandomBytes(3)},     {kSecondPart, RandomBytes(4)},
              {"mmproj-Tiny-F16.gguf", "eyes"}, {"Tiny-IQ4_XS.gguf", "unread"}};
    commit_ = server_.Publish(files_);
  }

  static std::string Name(std::string_view choice) { return fmt::format("{}:{}", kRepo, choice); }

  [[nodiscard]] std::vector<std::string> Listed() const {
    const std::vector<ModelLocation> models = Hub(settings_).List();
    std::vector<std::string> names;
    names.reserve(models.size());
    for (const ModelLocation& model : models) names.push_back(model.name);
    return names;
  }

  [[nodiscard]] absl::StatusOr<int64_t> Remove(std::string_view choice) const {
    return Hub(settings_).Remove(Name(choice), /*force=*/false, nullptr);
  }
};

TEST_F(GgufPullTest, FetchesOnlyTheChosenFile) {
  const ModelLocation model = Must(Pull(Name("q4_k_m")));
  EXPECT_EQ(model.folder, repo_ / "snapshots" / commit_ / kFour);
  EXPECT_EQ(model.bytes, kWeightBytes);
  EXPECT_TRUE(Slurp(model.folder) == files_[kFour]);
  EXPECT_EQ(server_.Requests("/resolve/").size(), 1U);
  EXPECT_EQ(Must(Find(Name(kFour))).folder, model.folder);
  EXPECT_TRUE(FailsWith(Find(Name("Q8_0")), Reason::kModelNotFound, "anelmctl pull"));
  EXPECT_THAT(Listed(), ElementsAre(Name(kFour)));
}

TEST_F(GgufPullTest, ASplitModelIsHereOnlyWithAllItsParts) {
  const ModelLocation model = Must(Pull(Name("F16")));
  EXPECT_EQ(model.bytes, 2 * kWeightBytes);
  EXPECT_THAT(Listed(), ElementsAre(Name(kFirstPart)));
  // By its path too, though its parts are links to files with other names.
  EXPECT_EQ(Must(Find((repo_ / "snapshots" / commit_ / kSecondPart).string())).bytes, model.bytes);

  fs::resize_file(repo_ / "snapshots" / commit_ / kSecondPart, 10);
  EXPECT_TRUE(FailsWith(Find(Name("F16")), Reason::kModelNotFound));
  EXPECT_EQ(Must(Pull(Name("F16"))).bytes, 2 * kWeightBytes);
}

TEST_F(GgufPullTest, ABadChoiceIsExplainedBeforeAnyDownload) {
  EXPECT_TRUE(FailsWith(Pull(), Reason::kModelUnsupported, "GGUF", "F16, IQ4_XS, Q4_K_M, Q8_0"));
  EXPECT_TRUE(FailsWith(Pull(Name("Q5_0")), Reason::kModelNotFound, "Q4_K_M, Q8_0"));
  EXPECT_TRUE(FailsWith(Pull(Name("IQ4_XS")), Reason::kModelUnsupported, "IQ4_XS"));
  files_.erase(kSecondPart);
  server_.Publish(files_);
  EXPECT_TRUE(FailsWith(Pull(Name("F16")), Reason::kModelCorrupt, kSecondPart));
  EXPECT_TRUE(server_.Requests("/resolve/").empty());
}

TEST_F(GgufPullTest, AFileKeepsItsNameWhenAnotherIsPulledFromALaterCommit) {
  ASSERT_TRUE(IsOk(Pull(Name("Q4_K_M"))));
  files_["README.md"] = "new";
  const std::string later = server_.Publish(files_);
  const size_t requests = server_.Requests(kFour).size();
  ASSERT_TRUE(IsOk(Pull(Name("Q8_0"))));
  EXPECT_EQ(Must(Find(Name("Q4_K_M"))).revision, later);
  EXPECT_EQ(server_.Requests(kFour).size(), requests);

  EXPECT_EQ(Must(Remove("Q4_K_M")), kWeightBytes);
  EXPECT_THAT(Listed(), ElementsAre(Name(kEight)));
}

TEST_F(GgufPullTest, AFileThatAnotherToolFetchedIsFoundButNotOursToRemove) {
  dir_.Write(repo_ / "refs/main", commit_);
  dir_.Write(repo_ / "snapshots" / commit_ / kFour, files_[kFour]);
  EXPECT_TRUE(IsOk(Find(Name("Q4_K_M"))));
  ASSERT_TRUE(IsOk(Pull(Name("Q8_0"))));
  EXPECT_TRUE(FailsWith(Remove("Q4_K_M"), Reason::kModelNotOurs));
  EXPECT_EQ(Must(Remove("Q8_0")), kWeightBytes);
  EXPECT_TRUE(IsOk(Find(Name("Q4_K_M"))));
}

TEST_F(GgufPullTest, RemovingAFileTwiceDoesNotTakeOneWithALikeName) {
  files_ = {{"m-Q4_0.gguf", RandomBytes(1)}, {"m-Q4_0-imat.gguf", RandomBytes(2)}};
  server_.Publish(files_);
  ASSERT_TRUE(IsOk(Pull(Name("Q4_0"))));
  ASSERT_TRUE(IsOk(Pull(Name("m-Q4_0-imat.gguf"))));
  EXPECT_EQ(Must(Remove("Q4_0")), kWeightBytes);
  EXPECT_TRUE(FailsWith(Remove("Q4_0"), Reason::kModelNotFound));
  EXPECT_THAT(Listed(), ElementsAre(Name("m-Q4_0-imat.gguf")));
}

TEST_F(GgufPullTest, RemovingTheLastFileRemovesTheRepository) {
  ASSERT_TRUE(IsOk(Pull(Name("F16"))));
  ASSERT_TRUE(IsOk(Pull(Name("Q8_0"))));
  EXPECT_TRUE(FailsWith(Remove("Q4_K_M"), Reason::kModelNotFound));
  EXPECT_EQ(Must(Remove("F16")), 2 * kWeightBytes);
  EXPECT_THAT(Listed(), ElementsAre(Name(kEight)));
  EXPECT_EQ(Must(Remove(kEight)), kWeightBytes);
  EXPECT_FALSE(fs::exists(repo_));
}

}  // namespace
}  // namespace anelmd::test
