#include "daemon/backend/cpu/weight_cache.h"

#include <sys/resource.h>

#include <csignal>

#include "daemon/backend/cpu/kernels/dispatch.h"
#include "daemon/backend/cpu/packed_model.h"
#include "daemon/model/description.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd::test {
namespace {

namespace fs = std::filesystem;

class WeightCacheTest : public ::testing::Test {
 protected:
  struct Load {
    bool packed = false;  // or else mapped
    std::string bytes;
  };

  fs::path CopyModel(const std::string& name) {
    fs::copy(DataPath("models") / "llama2", dir_.path() / name);
    return dir_.path() / name;
  }

  static std::shared_ptr<const cpu::PackedModel> Pack(const fs::path& model,
                                                      const cpu::PackOptions& options) {
    const ModelSpec spec = Must(ReadModelDescription(model)).spec;
    return Must(cpu::PackModel(*cpu::SupportedKernels().front(), spec,
                               Must(OpenWeights(model, spec)), options));
  }

  static std::string BytesOf(const cpu::PackedModel& model) {
    return {reinterpret_cast<const char*>(model.memory.bytes.data()), model.memory.bytes.size()};
  }

  // As a daemon that starts, loads one model and stops.
  Load Run(const fs::path& model, WeightsChoice weights = WeightsChoice::kAuto) {
    cpu::WeightCache cache(folder_, max_bytes_);
    Load load;
    const auto watch = [&load](const Progress& now) { load.packed |= now.done < now.total; };
    load.bytes = BytesOf(*Pack(model, {.weights = weights, .progress = watch, .cache = &cache}));
    return load;
  }

  [[nodiscard]] std::vector<fs::path> Files() const {
    if (!fs::is_directory(folder_)) return {};
    return {fs::directory_iterator(folder_), fs::directory_iterator()};
  }

  const TempDir dir_;
  fs::path folder_ = dir_.path() / "state" / "weights";
  int64_t max_bytes_ = kGiB;
  const fs::path model_ = CopyModel("a");
  const std::string uncached_ = BytesOf(*Pack(model_, {}));
};

TEST_F(WeightCacheTest, ASecondLoadMapsWhatTheFirstPacked) {
  EXPECT_TRUE(Run(model_).packed);
  const Load second = Run(model_);
  EXPECT_FALSE(second.packed);
  EXPECT_TRUE(second.bytes == uncached_);
  ASSERT_EQ(Files().size(), 1);
  EXPECT_EQ(fs::status(folder_).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(Files()[0]).permissions(), fs::perms::owner_read);
}

TEST_F(WeightCacheTest, ALoadThatFollowsAtOnceWaitsForTheFile) {
  cpu::WeightCache cache(folder_, max_bytes_);
  const auto first = Pack(model_, {.cache = &cache});
  const auto mapped = [](const Progress& now) { EXPECT_EQ(now.done, now.total); };
  EXPECT_TRUE(BytesOf(*Pack(model_, {.progress = mapped, .cache = &cache})) == uncached_);
}

TEST_F(WeightCacheTest, EachFormatHasItsOwnFile) {
  Run(model_);
  EXPECT_TRUE(Run(model_, WeightsChoice::kFp16).packed);
  EXPECT_FALSE(Run(model_, WeightsChoice::kFp16).packed);
  EXPECT_FALSE(Run(model_, WeightsChoice::kInt8).packed);
}

TEST_F(WeightCacheTest, AFileRewrittenWithItsOldSizeAndTimeIsPackedAgain) {
  Run(model_);
  const fs::path path = model_ / "model.safetensors";
  const fs::file_time_type time = fs::last_write_time(path);
  std::string content = Slurp(path);
  for (size_t i = 20001; i < 22000; i += 2) content[i] ^= '\x80';  // signs
  fs::rename(dir_.Write("changed", content), path);
  fs::last_write_time(path, time);

  const Load after = Run(model_);
  EXPECT_TRUE(after.bytes == BytesOf(*Pack(model_, {})));
  EXPECT_FALSE(after.bytes == uncached_);
  EXPECT_EQ(Files().size(), 1);
}

TEST_F(WeightCacheTest, ACutOrDamagedFileIsReplaced) {
  Run(model_);
  const fs::path path = Files().at(0);
  const std::string whole = Slurp(path);
  std::vector<std::string> damaged = {"", whole.substr(0, 4096), whole.substr(1), whole + "x",
                                      std::string(whole.size(), '\0')};
  for (const size_t at :
       {size_t{0}, uncached_.size() / 2, uncached_.size() - 1, uncached_.size()}) {
    damaged.push_back(whole);
    damaged.back()[at] ^= 0x10;
  }
  for (size_t from_end = 1; from_end <= 33; from_end += 4) {
    damaged.push_back(whole);
    damaged.back()[whole.size() - from_end] ^= 0x10;
  }
  for (const std::string& content : damaged) {
    fs::rename(dir_.Write("damaged", content), path);
    const Load load = Run(model_);
    EXPECT_TRUE(load.packed && load.bytes == uncached_);
    EXPECT_TRUE(Slurp(path) == whole);
  }
}

TEST_F(WeightCacheTest, TheLeastRecentlyUsedFileGoesFirst) {
  const fs::path b = CopyModel("b");
  const fs::path c = CopyModel("c");
  Run(model_);
  max_bytes_ = static_cast<int64_t>(fs::file_size(Files().at(0))) * 5 / 2;
  Run(b);
  Run(model_);
  Run(c);
  EXPECT_EQ(Files().size(), 2);
  EXPECT_FALSE(Run(model_).packed);
  EXPECT_FALSE(Run(c).packed);
  EXPECT_TRUE(Run(b).packed);
}

TEST_F(WeightCacheTest, AModelLargerThanTheCacheEvictsNothing) {
  Run(model_);
  max_bytes_ = static_cast<int64_t>(fs::file_size(Files().at(0)));
  Run(model_, WeightsChoice::kFp16);
  EXPECT_FALSE(Run(model_).packed);
}

TEST_F(WeightCacheTest, ASizeOfZeroClearsOnlyItsOwnFiles) {
  Run(model_);
  dir_.Write(folder_ / "left-by-a-crash.packed.draft", "x");
  const fs::path foreign = dir_.Write(folder_ / "notes.txt", "x");
  max_bytes_ = 0;
  EXPECT_TRUE(Run(model_).packed);
  EXPECT_THAT(Files(), ::testing::ElementsAre(foreign));
}

TEST_F(WeightCacheTest, ADeletedModelLosesItsFileButGoesOnWorking) {
  Run(model_);
  cpu::WeightCache cache(folder_, max_bytes_);
  const auto mapped = Pack(model_, {.cache = &cache});
  fs::remove_all(model_);
  cache.DropOrphans();
  EXPECT_TRUE(Files().empty());
  EXPECT_TRUE(BytesOf(*mapped) == uncached_);
}

TEST_F(WeightCacheTest, AFolderThatCannotBeMadeCostsOnlyTime) {
  folder_ = dir_.Write("a-file", "x") / "weights";
  Run(model_);
  const Load second = Run(model_);
  EXPECT_TRUE(second.packed && second.bytes == uncached_);
}

TEST_F(WeightCacheTest, AWriteThatFailsHalfwayLeavesNothing) {
  rlimit usual = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit small = {uncached_.size() / 2, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  const Load load = Run(model_);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(load.bytes == uncached_);
  EXPECT_TRUE(Files().empty());
}

}  // namespace
}  // namespace anelmd::test
