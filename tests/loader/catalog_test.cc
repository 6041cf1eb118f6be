#include <fstream>

#include "daemon/hub/identity.h"
#include "tests/loader/loader_fixture.h"

namespace anelmd::test {
namespace {

namespace fs = std::filesystem;

class CatalogTest : public LoaderFixture {
 protected:
  absl::StatusOr<std::shared_ptr<const Model>> OpenAs(const Caller& caller,
                                                      const std::string& name) {
    return catalog_.Open(caller, name, {}, never_);
  }

  absl::StatusOr<std::shared_ptr<const Model>> ResumeAfterRestart(const std::string& pin) {
    return Catalog(settings_).OpenPinned(user_, pin, {}, never_);
  }

  const Caller user_{.uid = 501};
};

TEST_F(CatalogTest, EveryFileContributesItsEndTokens) {
  const std::string folder = Folder("a");
  dir_.Write("models/a/generation_config.json", R"({"eos_token_id": [7, 8]})");
  dir_.Write("models/a/tokenizer_config.json", R"({"eos_token": "<|im_start|>"})");
  const auto model = Open(folder);
  EXPECT_THAT(model->defaults.end_tokens,
              ::testing::IsSupersetOf({7, 8, *model->tokenizer->Find("<|im_start|>")}));
}

TEST_F(CatalogTest, ATokenizerLingersAndThenGoesByItself) {
  const std::weak_ptr<const Tokenizer> lingering = Open(Folder("a"))->tokenizer;
  EXPECT_FALSE(lingering.expired());

  Settings settings = settings_;
  settings.models.keep_alive = {};
  Catalog catalog(settings);
  const std::weak_ptr<const Tokenizer> going =
      Must(catalog.Open(admin_, Folder("a"), {}, never_))->tokenizer;
  while (!going.expired()) std::this_thread::yield();
}

TEST_F(CatalogTest, NoNameMeansTheDefaultAliasAndAMistypedOneListsTheOthers) {
  EXPECT_TRUE(
      FailsWith(OpenAs(user_, ""), Reason::kInvalidRequest, "anelmctl alias default MODEL"));
  SetAlias({"default", Folder("a")});
  SetAlias({"qwen:small", Folder("b")});
  EXPECT_EQ(Must(OpenAs(user_, ""))->name(), Folder("a"));
  EXPECT_EQ(Must(OpenAs(user_, " qwen:small\n"))->name(), Folder("b"));
  EXPECT_TRUE(FailsWith(OpenAs(user_, "qwen:smal"), Reason::kModelNotFound, "default, qwen:small"));
}

TEST_F(CatalogTest, AnAliasCannotRaiseTheContext) {
  SetAlias({"huge", Folder("a"), {.context_tokens = 1 << 30}});
  EXPECT_EQ(Open("huge")->spec.context_length, Open(Folder("a"))->spec.context_length);
}

TEST_F(CatalogTest, ADamagedOrNewerAliasFileIsReportedAndNeverOverwritten) {
  for (const auto& [text, words] :
       {std::pair("", "damaged"),
        {R"({"format": 1, "aliases": {"x": {"model": 7}}})", "damaged"},
        {R"({"format": 1, "aliases": {"x": {"model": "a/b", "weights": "int3"}}})", "damaged"},
        {R"({"format": 1, "aliases": {"x": {"model": "a/b", "context_tokens": -1}}})", "damaged"},
        {R"({"format": 1, "aliases": []})", "damaged"},
        {R"({"format": 2, "aliases": {}})", "newer"}}) {
    const fs::path file = dir_.Write("state/aliases.json", text);
    AliasStore& aliases = catalog_.names().aliases();
    EXPECT_TRUE(FailsWith(OpenAs(admin_, "x"), Reason::kStoreCorrupt, "aliases.json", words));
    EXPECT_TRUE(FailsWith(aliases.Set({"y", "a/b"}), Reason::kStoreCorrupt, words));
    EXPECT_TRUE(FailsWith(aliases.Delete("x"), Reason::kStoreCorrupt, words));
    EXPECT_EQ(Slurp(file), text);
    EXPECT_TRUE(IsOk(OpenAs(admin_, Folder("a"))));
  }
  dir_.Write("state/aliases.json",
             "\xEF\xBB\xBF{\"format\": 1,\r\n\"aliases\": {\"x\": {\"model\": \"" + Folder("a") +
                 "\"}}}\r\n");
  EXPECT_TRUE(IsOk(OpenAs(admin_, "x")));
}

TEST_F(CatalogTest, APinOutlivesItsAliasARestartAndATouch) {
  const ModelOptions options{BackendChoice::kCpu, WeightsChoice::kFp16, 16, std::chrono::hours(1)};
  SetAlias({"mine", Folder("a"), options});
  const auto first = Must(OpenAs(user_, "mine"));
  SetAlias({"mine", Folder("b")});
  EXPECT_EQ(Must(catalog_.OpenPinned(user_, first->pin, {}, never_)), first);
  const auto again = Must(ResumeAfterRestart(first->pin));
  EXPECT_EQ(again->identity, first->identity);
  EXPECT_EQ(again->options, options);
  EXPECT_EQ(again->spec.context_length, 16);

  const fs::path weights = fs::path(Folder("a")) / "model.safetensors";
  fs::last_write_time(weights, fs::last_write_time(weights) + std::chrono::hours(1));
  dir_.Write("models/a/trainer_state.json", "{}");
  EXPECT_EQ(Must(ResumeAfterRestart(first->pin))->pin, first->pin);

  std::fstream(weights, std::ios::in | std::ios::out).seekp(-1, std::ios::end).put('\x55');
  EXPECT_TRUE(FailsWith(ResumeAfterRestart(first->pin), Reason::kModelNotFound, "have changed"));
  fs::remove_all(Folder("a"));
  EXPECT_TRUE(FailsWith(ResumeAfterRestart(first->pin), Reason::kModelNotFound, "fork"));
}

// Sessions keep these for good, so this text may never stop being read.
TEST(PinTest, FormatOneIsReadAndANewerOneRefused) {
  const std::string commit(40, 'c');
  const Pin pin = Must(ParsePin(R"({"format":1,"name":"a/b@v2","revision":")" + commit +
                                R"(","backend":"ane","weights":"int4","context_tokens":9,)"
                                R"("keep_alive_ms":0,"sponsored":true})"));
  EXPECT_EQ(pin, (Pin{"a/b@v2",
                      commit,
                      "",
                      {BackendChoice::kAne, WeightsChoice::kInt4, 9, std::chrono::seconds(0)},
                      true}));
  EXPECT_EQ(pin.ExactName(), "a/b@" + commit);
  EXPECT_EQ(Must(ParsePin(FormatPin(pin))), pin);
  EXPECT_TRUE(FailsWith(ParsePin(R"({"format":2})"), Reason::kStoreCorrupt, "newer"));
  for (const char* text : {"", "a/b", "[1]", R"({"format":1,"name":"a/b","revision":"../x"})"}) {
    EXPECT_TRUE(FailsWith(ParsePin(text), Reason::kStoreCorrupt, "damaged")) << text;
  }
}

// The expected value is from Python's hashlib, by the same recipe.
TEST(PinTest, TheFingerprintsRecipeStaysAsItIs) {
  const TempDir dir;
  dir.Write("config.json", "{}");
  std::string weights(17 << 20, '\0');
  for (size_t i = 0; i < weights.size(); i += 1021) weights[i] = static_cast<char>(i % 251);
  dir.Write("model.safetensors", weights);
  EXPECT_EQ(Must(FingerprintOf(dir.path())),
            "b31a1644a017dd5f558af8ae3e14f6639fd0f6c44b8d8fad8bfec1afe1894b7b");
}

TEST_F(CatalogTest, OtherUsersNameOnlyWhatLiesInAModelFolderAndLearnNothingOfTheRest) {
  const fs::path shared = fs::path(Folder("public/a")).parent_path();
  const std::string secret = Folder("public-not");
  fs::create_directory_symlink(secret, shared / "out");
  fs::create_directory_symlink(root_ / "absent", shared / "nowhere");
  fs::create_directory_symlink(shared / "a", root_ / "in");
  fs::remove(fs::path(Folder("public/lure")) / "config.json");
  fs::create_symlink(secret + "/config.json", shared / "lure/config.json");

  for (const fs::path& path : {shared / "a", shared / "a/", root_ / "in", shared / "b/../a",
                               fs::path(secret) / "../public/a", root_ / "absent/../in"}) {
    EXPECT_EQ(Must(OpenAs(user_, path))->name(), shared / "a") << path;
  }
  EXPECT_TRUE(FailsWith(OpenAs(user_, shared / "b"), Reason::kModelNotFound));

  const absl::Status refusal = OpenAs(user_, secret).status();
  EXPECT_TRUE(FailsWith(refusal, Reason::kPermissionDenied, shared.string()));
  for (const fs::path& path : {root_ / "absent", shared / "../public-not", shared / "out",
                               shared / "out/absent", shared / "nowhere", shared / "lure", root_}) {
    EXPECT_EQ(OpenAs(user_, path).status(), refusal) << path;
    EXPECT_EQ(catalog_.Find(user_, path.native()).status(), refusal) << path;
    EXPECT_EQ(catalog_.Pull(user_, path.native(), {}, never_).status(), refusal) << path;
  }
  EXPECT_TRUE(IsOk(OpenAs(admin_, secret)));
}

}  // namespace
}  // namespace anelmd::test
