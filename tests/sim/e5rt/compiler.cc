#include "tests/sim/e5rt/compiler.h"

#include <fstream>
#include <iomanip>
#include <sstream>

#include "tests/sim/control/environment.h"
#include "tests/sim/control/faults.h"
#include "tests/sim/control/file_lock.h"
#include "tests/sim/e5rt/handles.h"

namespace sim {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOsBuild = "25A000";
// Where a bundle keeps a copy of the program. On a Mac, a system daemon keeps it.
constexpr const char* kProgramFolder = "program";

std::string Architecture(Chip chip) { return "H" + std::to_string(12 + static_cast<int>(chip)); }

// Covers the source's location and content.
std::string CacheKey(const fs::path& mil, const Report& report) {
  const std::hash<std::string_view> hash;
  uint64_t key = hash(fs::absolute(mil).string());
  std::vector<fs::path> files = {mil};
  for (const std::string& name : report.weight_files) files.push_back(mil.parent_path() / name);
  std::string chunk(1 << 16, 0);
  for (const fs::path& path : files) {
    std::ifstream file(path, std::ios::binary);
    while (file.read(chunk.data(), std::ssize(chunk)).gcount() > 0) {
      key = key * 31 + hash({chunk.data(), static_cast<size_t>(file.gcount())});
    }
  }
  std::ostringstream text;
  text << std::hex << std::uppercase << std::setw(16) << std::setfill('0') << key;
  return text.str();
}

// Says whether the bundle was already there.
bool WriteBundle(const fs::path& cache, const Compiled& compiled, const Options& options) {
  const fs::path mil = compiled.mil_path;
  const Report& report = compiled.executable->report();
  const std::string key = CacheKey(mil, report);
  const std::string architecture = Architecture(options.chip);
  const fs::path bundle = cache / "com.apple.e5rt.e5bundlecache" / kOsBuild / key /
                          (key + ".bundle") / (architecture + ".bundle");
  const bool existed = fs::remove_all(bundle) > 0;
  fs::create_directories(bundle / "main/main_ane");
  fs::create_directories(bundle / kProgramFolder);
  std::ofstream(bundle / "main/main_ane/model.anehash") << key;
  fs::copy_file(mil, bundle / kProgramFolder / "model.mil");
  for (const std::string& name : report.weight_files) {
    fs::create_directories((bundle / kProgramFolder / name).parent_path());
    fs::copy_file(mil.parent_path() / name, bundle / kProgramFolder / name);
  }
  // Written last, so that a bundle cut short by a kill cannot be opened.
  std::ofstream(bundle / (architecture + ".e5"))
      << std::quoted(compiled.mil_path) << " " << options.misread_weights << "\n";
  return existed;
}

// The real pause is machine-wide, so the time of a failure is kept in a file: beside the log, which
// all of a test's processes share, or else in the cache.
fs::path FailureRecord(const fs::path& cache) {
  const std::string log = Setting("LOG");
  return log.empty() ? cache / "failed-compile" : fs::path(log + ".failed-compile");
}

void CheckPause(const fs::path& cache, const std::string& mil_path) {
  int64_t failed_at = 0;
  if (!(std::ifstream(FailureRecord(cache)) >> failed_at)) return;
  const int64_t waited = NowMs() - failed_at;
  const int64_t pause = NumberSetting("COMPILE_PAUSE_MS", 15'000);
  if (waited < 0 || waited >= pause) return;
  LogViolation(9, mil_path + " was compiled " + std::to_string(waited) +
                      " ms after a failed compile; wait " + std::to_string(pause) + " ms");
}

std::shared_ptr<Compiled> Build(const std::string& mil_path, const fs::path& cache, bool force) {
  const Faults faults = TakeFaults("compile", mil_path);
  Require(!faults.error, kCompileFailed, kNoRule, "ANECCompile() FAILED");
  Options options = ProgramOptions();
  options.misread_weights = faults.wrong_offset;
  auto compiled = std::make_shared<Compiled>();
  compiled->mil_path = mil_path;
  try {
    Require(!fs::is_directory(mil_path), kCompileFailed, 13, mil_path + " is not a .mil file");
    compiled->executable = std::make_unique<Executable>(mil_path, options);
    const bool reused = WriteBundle(cache, *compiled, options) && !force;
    compiled->stale = reused && Switch("STALE_BUNDLES");
  } catch (const MilError& error) {
    throw Failure(kCompileFailed, error.rule(), error.what());
  } catch (const fs::filesystem_error& error) {
    throw Failure(kCompileFailed, kNoRule, error.what());
  }
  return compiled;
}

}  // namespace

std::shared_ptr<Compiled> Compile(const std::string& mil_path, const fs::path& cache, bool force) {
  const FileLock lock(cache);
  Require(lock.exists(), kInvalidArgument, 3,
          "the cache folder '" + cache.string() + "' does not exist");
  if (!lock.Try()) {
    LogViolation(9, "another compile is running in " + cache.string());
    lock.Wait();
  }
  CheckPause(cache, mil_path);
  std::shared_ptr<Compiled> compiled;
  try {
    compiled = Build(mil_path, cache, force);
  } catch (const std::exception&) {
    std::ofstream(FailureRecord(cache)) << NowMs();
    throw;
  }
  const Report& report = compiled->executable->report();
  for (const Diagnostic& warning : report.warnings) {
    LogLine("warning").Add("rule", warning.rule).Add("message", warning.message).Write();
  }
  LogLine("compile")
      .Add("program", mil_path)
      .Add("ops", report.op_count)
      .Add("weight_bytes", report.weight_bytes)
      .Write();
  return compiled;
}

std::shared_ptr<Compiled> Reopen(const fs::path& bundle) {
  Options options = ProgramOptions();
  const std::string architecture = Architecture(options.chip);
  const fs::path inner = bundle / (architecture + ".bundle");
  auto compiled = std::make_shared<Compiled>();
  std::ifstream manifest(inner / (architecture + ".e5"));
  manifest >> std::quoted(compiled->mil_path) >> options.misread_weights;
  Require(manifest.good(), kInvalidArgument, kNoRule,
          bundle.string() + " holds no complete " + architecture + ".bundle");
  try {
    compiled->executable = std::make_unique<Executable>(inner / kProgramFolder, options);
  } catch (const MilError& error) {
    throw Failure(kInvalidArgument, kNoRule, std::string("the bundle is damaged: ") + error.what());
  }
  compiled->stale = Switch("STALE_BUNDLES");
  LogLine("reopen").Add("program", compiled->mil_path).Write();
  return compiled;
}

}  // namespace sim
