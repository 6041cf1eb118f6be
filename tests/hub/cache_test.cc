// Names, and what counts as being in the cache.

#include <utility>

#include "daemon/base/files.h"
#include "daemon/hub/names.h"
#include "tests/hub/hub_fixture.h"

namespace anelmd::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

using NameTest = HubFixture;

TEST_F(NameTest, ReadsRepoIdsAndPastedAddresses) {
  for (const auto& [given, meant] : std::vector<std::pair<const char*, const char*>>{
           {"gpt2", "gpt2"},
           {" Qwen/Qwen2.5-0.5B\n", "Qwen/Qwen2.5-0.5B"},
           {"a/b@main", "a/b"},
           {"a/b@refs/pr/1", "a/b@refs/pr/1"},
           {"hf.co/a/b", "a/b"},
           {"hf.co/a/b@v1", "a/b@v1"},
           {"https://huggingface.co/a/b/", "a/b"},
           {"https://huggingface.co/a/b.git", "a/b"},
           {"https://huggingface.co/a/b?library=transformers#use", "a/b"},
           {"https://huggingface.co/a/b/blob/main/config.json", "a/b"},
           {"https://huggingface.co/a/b/tree/v2", "a/b@v2"},
           {"https://huggingface.co/a/b/tree/refs%2Fpr%2F7", "a/b@refs/pr/7"}}) {
    EXPECT_EQ(std::get<RepoName>(Must(ParseModelName(given))).ToString(), meant) << given;
  }
}

TEST_F(NameTest, ExplainsABadNameWithoutAskingTheHub) {
  for (const auto& [name, words] : std::vector<std::pair<std::string, const char*>>{
           {"", "no model"},
           {"  ", "no model"},
           {"llama3:8b", "Ollama"},
           {"./model", "make it absolute"},
           {"../model", "make it absolute"},
           {"~/model", "make it absolute"},
           {"models/llama/8b", "make it absolute"},
           {"a/b--c", "not a valid repo id"},
           {"a b", "not a valid repo id"},
           {"a/" + std::string(97, 'b'), "not a valid repo id"},
           {"a/b@", "revision"},
           {"a/b@../../c", "revision"},
           {"a/b@/c", "revision"},
           {"https://example.invalid/a/b", "HF_ENDPOINT"},
           {std::string("/a\0b", 4), "control character"},
           {std::string(5000, 'a'), "limit"}}) {
    EXPECT_TRUE(FailsWith(Pull(name), Reason::kInvalidRequest, words)) << name;
  }
  EXPECT_TRUE(server_.Requests().empty());
}

TEST_F(NameTest, AFolderGoesByItsCanonicalPath) {
  const fs::path folder = fs::canonical(dir_.Write("my model/config.json", "12345").parent_path());
  dir_.Write("my model/README.md", "not counted");
  fs::create_directory_symlink(folder, dir_.path() / "link");
  const ModelLocation model = Must(Pull((dir_.path() / "link/./").string()));
  EXPECT_EQ(model.name, folder.string());
  EXPECT_EQ(model.folder, folder);
  EXPECT_EQ(model.revision, "");
  EXPECT_EQ(model.bytes, 5);
}

TEST_F(NameTest, ExplainsAPathThatIsNoFolder) {
  EXPECT_TRUE(
      FailsWith(Find((dir_.path() / "nope").string()), Reason::kModelNotFound, "does not exist"));
  EXPECT_TRUE(FailsWith(Find(dir_.Write(kWeights, "").string()), Reason::kInvalidRequest,
                        "is a file", "name the folder"));
  EXPECT_EQ(Must(Find(dir_.Write("sha256-4f2a", "GGUF and the rest").string())).bytes, 17);
}

class CacheTest : public HubFixture {
 protected:
  // What transformers' from_pretrained leaves, with the ref written first and no listing.
  void DownloadAsPython(const std::string& commit, const Files& files) {
    dir_.Write(repo_ / "refs/main", commit);
    fs::create_directories(repo_ / "snapshots" / commit);
    for (const auto& [path, content] : files) {
      dir_.Write(repo_ / "blobs" / BlobName(path, content), content);
      fs::create_symlink("../../blobs/" + BlobName(path, content),
                         repo_ / "snapshots" / commit / path);
    }
  }

  void WritePythonListing(const Files& files) {
    std::string entries = R"("README.md": {"size": 6, "blob_id": ")" + std::string(40, 'a') + "\"}";
    for (const auto& [path, content] : files) {
      entries += fmt::format(R"(, "{}": {{"size": {}, "blob_id": "{}"}})", path, content.size(),
                             BlobName("", content));
    }
    dir_.Write(repo_ / "trees" / (commit_ + ".json"),
               R"({"format_version": 1, "files": {)" + entries + "}}");
  }
};

TEST_F(CacheTest, APullIsLaidOutAsHuggingFaceHubLaysItOut) {
  files_["additional_chat_templates/tool use.jinja"] = "hello\n";
  commit_ = server_.Publish(files_);
  const ModelLocation model = Must(Pull());

  // From `echo hello | git hash-object --stdin`.
  const std::string hash = "ce013625030ba8dba906f756967f9e9ca394464a";
  EXPECT_EQ(model.folder, repo_ / "snapshots" / commit_);
  EXPECT_EQ(fs::read_symlink(model.folder / "chat_template.jinja"), "../../blobs/" + hash);
  EXPECT_EQ(fs::read_symlink(model.folder / "additional_chat_templates/tool use.jinja"),
            "../../../blobs/" + hash);
  EXPECT_EQ(Slurp(repo_ / "refs/main"), commit_);
  EXPECT_TRUE(fs::exists(repo_ / ".no_exist" / commit_ / "special_tokens_map.json"));
  EXPECT_FALSE(fs::exists(repo_ / ".no_exist" / commit_ / "tokenizer.json"));
  EXPECT_EQ(
      fs::status(settings_.cache / ".locks/models--acme--tiny" / (hash + ".lock")).permissions(),
      static_cast<fs::perms>(0664));
  EXPECT_FALSE(fs::exists(repo_ / "trees"));
}

TEST_F(CacheTest, FindsAndReusesWhatTransformersDownloaded) {
  DownloadAsPython(commit_, files_);
  EXPECT_EQ(Must(Find()).revision, commit_);
  EXPECT_TRUE(server_.Requests().empty());
  EXPECT_TRUE(IsOk(Pull()));
  EXPECT_TRUE(server_.Requests("/resolve/").empty());
}

TEST_F(CacheTest, AnInterruptedPythonDownloadIsNotAModel) {
  for (const bool with_listing : {false, true}) {
    for (const auto& [path, content] : files_) {
      fs::remove_all(repo_);
      Files some = files_;
      some.erase(path);
      DownloadAsPython(commit_, some);
      if (with_listing) WritePythonListing(files_);
      EXPECT_TRUE(FailsWith(Find(), Reason::kModelNotFound, "only partly", path));
      EXPECT_EQ(Find(kRepo, ModelParts::kDescription).ok(), path == kWeights);
    }
  }
}

TEST_F(CacheTest, AFileKnownToBeAbsentIsNotMissed) {
  files_.erase("chat_template.jinja");
  files_.erase("generation_config.json");
  DownloadAsPython(commit_, files_);
  dir_.Write(repo_ / ".no_exist" / commit_ / "chat_template.jinja", "");
  dir_.Write(repo_ / ".no_exist" / commit_ / "generation_config.json", "");
  EXPECT_TRUE(IsOk(Find()));

  fs::remove_all(repo_ / ".no_exist");
  WritePythonListing(files_);
  EXPECT_TRUE(IsOk(Find()));
}

TEST_F(CacheTest, ATemplateInTheTokenizerConfigIsEnough) {
  files_.erase("chat_template.jinja");
  files_["tokenizer_config.json"] = R"({"chat_template": "hello"})";
  DownloadAsPython(commit_, files_);
  EXPECT_TRUE(IsOk(Find()));

  files_["chat_template.json"] = "{}";
  WritePythonListing(files_);
  EXPECT_TRUE(IsOk(Find()));
}

TEST_F(CacheTest, APullThatFailsAtAnyFileLeavesNoModelAndThenRecovers) {
  for (const auto& [path, content] : files_) {
    fs::remove_all(settings_.cache);
    server_.Inject(commit_ + "/" + path, {.status = 500});
    EXPECT_TRUE(FailsWith(Pull(), Reason::kHubUnavailable, path));
    EXPECT_FALSE(Find().ok()) << path;
    EXPECT_FALSE(Find("acme/tiny@" + commit_).ok()) << path;
    server_.Heal();
    EXPECT_TRUE(Holds(Must(Pull()), files_));
  }
}

TEST_F(CacheTest, TheOldRevisionServesUntilAnUpdateIsWhole) {
  Must(Pull());
  Files update = files_;
  update[kWeights] = RandomBytes(2);
  const std::string new_commit = server_.Publish(update);

  server_.Inject("/cdn/", {.status = 500});
  EXPECT_FALSE(Pull().ok());
  EXPECT_EQ(Must(Pull(kRepo, ModelParts::kDescription)).revision, new_commit);
  EXPECT_EQ(Slurp(repo_ / "refs/main"), commit_);
  EXPECT_TRUE(Holds(Must(Find()), files_));

  server_.Heal();
  Must(Pull());
  EXPECT_TRUE(Holds(Must(Find()), update));
  EXPECT_EQ(server_.Requests("/resolve/" + new_commit + "/tokenizer.json").size(), 0U);
}

TEST_F(CacheTest, TheOldRevisionSurvivesAnInterruptedUpdateByPython) {
  Must(Pull());
  DownloadAsPython(std::string(40, 'b'), {{"config.json", "{}"}});
  EXPECT_EQ(Must(Find()).revision, commit_);
}

TEST_F(CacheTest, APullRepairsACutOrDeletedBlob) {
  Must(Pull());
  fs::resize_file(Blob(kWeights), 10);
  EXPECT_TRUE(FailsWith(Find(), Reason::kModelNotFound, kWeights, "anelmctl pull"));
  fs::resize_file(Blob("config.json"), 5000);
  fs::remove(Blob("tokenizer.json"));
  EXPECT_TRUE(Holds(Must(Pull()), files_));
}

TEST_F(CacheTest, DeletingADamagedFileFromItsSnapshotGetsItDownloadedAgain) {
  const fs::path link = Must(Pull()).folder / kWeights;
  const std::string noise(fs::file_size(link), '?');
  ASSERT_TRUE(IsOk(WriteFileAtomically(Blob(kWeights), noise)));
  fs::remove(link);
  EXPECT_TRUE(Holds(Must(Pull()), files_));
}

TEST_F(CacheTest, OfflineUsesOnlyTheCache) {
  settings_.offline = true;
  EXPECT_TRUE(FailsWith(Pull(), Reason::kModelNotFound, "not in the cache", "HF_HUB_OFFLINE"));
  DownloadAsPython(commit_, files_);
  EXPECT_TRUE(IsOk(Pull()));
  EXPECT_TRUE(server_.Requests().empty());
}

TEST_F(CacheTest, ListsWholeModelsThatWeCanRun) {
  const auto names = [&] {
    std::vector<std::string> found;
    for (const ModelLocation& model : Hub(settings_).List()) found.push_back(model.name);
    return found;
  };
  EXPECT_THAT(names(), IsEmpty());
  Files other = files_;
  other["config.json"] = R"({"model_type": "mamba"})";
  DownloadAsPython(std::string(40, 'b'), other);
  EXPECT_THAT(names(), IsEmpty());
  Must(Pull(kRepo, ModelParts::kDescription));
  EXPECT_THAT(names(), IsEmpty());

  const std::string pinned = server_.Publish(files_, "unused");
  server_.Publish(files_, "refs/pr/1");
  Must(Pull());
  Must(Pull("acme/tiny@refs/pr/1"));
  Must(Pull("acme/tiny@" + pinned));
  EXPECT_THAT(names(), ElementsAre("acme/tiny", "acme/tiny@" + pinned, "acme/tiny@refs/pr/1"));
  EXPECT_EQ(server_.Requests("/revision/refs%2Fpr%2F1").size(), 1U);
}

}  // namespace
}  // namespace anelmd::test
