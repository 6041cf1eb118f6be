#include <gmock/gmock.h>

#include <random>
#include <string>
#include <vector>

#include "daemon/config/invocation.h"
#include "daemon/config/setting_table.h"
#include "daemon/config/values.h"
#include "daemon/platform/host.h"
#include "tests/support/files.h"
#include "tests/support/status_matchers.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using test::FailsWith;
using test::Must;
using testing::HasSubstr;
using testing::Not;

constexpr Reason kInvalid = Reason::kInvalidRequest;

TEST(ValuesTest, SizesAreBinaryUnlessTheUnitIsDecimal) {
  EXPECT_EQ(ParseSize("1048576"), 1048576);
  EXPECT_EQ(ParseSize("512M"), 536870912);
  EXPECT_EQ(ParseSize("2GiB"), 2147483648);
  EXPECT_EQ(ParseSize(" 1.5 gb "), 1500000000);
  EXPECT_EQ(ParseSize("8.2GB"), 8200000000);  // a byte short in floating point
  EXPECT_EQ(ParseSize("0.1K"), 102);
  for (const char* bad : {"", "G", "-1G", "1,5G", "1.G", "1..5G", "1.024", "2X", "1G1M", "1e9",
                          "8388608T", "99999999999999999999"}) {
    EXPECT_EQ(ParseSize(bad), std::nullopt) << bad;
  }
}

TEST(ValuesTest, DurationsNeedAUnit) {
  EXPECT_EQ(ParseDuration("90s"), 90s);
  EXPECT_EQ(ParseDuration("30m"), 30min);
  EXPECT_EQ(ParseDuration("1h 30m"), 90min);
  EXPECT_EQ(ParseDuration("1.5d"), 36h);
  for (const char* bad :
       {"", "30", "1h30", "-5m", "500ms", "h", "100000000000000d100000000000000d"}) {
    EXPECT_EQ(ParseDuration(bad), std::nullopt) << bad;
  }
}

class ConfigTest : public testing::Test {
 protected:
  absl::StatusOr<Invocation> Parse(std::vector<const char*> arguments = {}) {
    arguments.insert(arguments.begin(), "anelmd");
    return ParseInvocation(static_cast<int>(arguments.size()), arguments.data(), environment());
  }

  Settings Resolve(const std::vector<const char*>& arguments = {}) {
    return Must(Parse(arguments)).settings;
  }

  void UseFile(std::string_view content) {
    variables_["ANELM_CONFIG"] = home_.Write("etc/anelm.toml", content);
  }

  [[nodiscard]] Environment environment() const { return Environment(variables_); }

  test::TempDir home_;
  Environment::Variables variables_ = {{"HOME", home_.path()}};
};

TEST_F(ConfigTest, NothingGivenMeansTheMachinesDefaults) {
  const Settings settings = Resolve();
  EXPECT_EQ(settings.socket, Must(environment().DefaultSocket()));
  EXPECT_EQ(settings.state_dir, Must(environment().DefaultStateDir()));
  EXPECT_EQ(settings.socket_mode, 0600);
  EXPECT_EQ(settings.threads, DefaultThreadCount());
  EXPECT_EQ(settings.kv_budget_bytes, PhysicalMemoryBytes() / 4);
  EXPECT_EQ(settings.hub.cache, home_.path() / ".cache/huggingface/hub");
  EXPECT_EQ(settings.hub.token_file, home_.path() / ".cache/huggingface/token");
}

TEST_F(ConfigTest, AFlagBeatsAVariableWhichBeatsTheFile) {
  UseFile("threads = 103");
  variables_["ANELM_THREADS"] = "";
  EXPECT_EQ(Resolve().threads, 103);
  variables_["ANELM_THREADS"] = "105";
  EXPECT_EQ(Resolve().threads, 105);
  EXPECT_EQ(Resolve({"--threads", "107"}).threads, 107);
  EXPECT_EQ(Resolve({"--threads=107", "--threads=auto"}).threads, DefaultThreadCount());
}

TEST_F(ConfigTest, EveryKeyReachesItsField) {
  UseFile(R"(
    socket = "run/a.sock"
    socket_mode = 660
    state_dir = "~/state"
    backend = "CoreML"
    weights = "int4"
    threads = 3
    kv_budget = "1.5GB"
    log_level = "debug"
    [limits]
    connections_per_user = 11
    calls_per_user = 12
    sessions_per_user = 13
    request_bytes = 65_536
    session_idle = "30m"
    [hub]
    endpoint = "https://mirror.example/hf/"
    cache = "/models"
    token_file = "token.txt"
    token = "hf_abc"
    offline = true
  )");
  const Settings settings = Resolve();
  EXPECT_EQ(settings.socket, home_.path() / "etc/run/a.sock");
  EXPECT_EQ(settings.socket_mode, 0660);
  EXPECT_EQ(settings.state_dir, home_.path() / "state");
  EXPECT_EQ(settings.backend, BackendChoice::kCoreMl);
  EXPECT_EQ(settings.weights, WeightsChoice::kInt4);
  EXPECT_EQ(settings.threads, 3);
  EXPECT_EQ(settings.kv_budget_bytes, 1500000000);
  EXPECT_EQ(settings.log_level, "debug");
  EXPECT_EQ(settings.limits.connections_per_user, 11);
  EXPECT_EQ(settings.limits.calls_per_user, 12);
  EXPECT_EQ(settings.limits.sessions_per_user, 13);
  EXPECT_EQ(settings.limits.request_bytes, 65536);
  EXPECT_EQ(settings.limits.session_idle, 30min);
  EXPECT_EQ(settings.hub.endpoint, "https://mirror.example/hf");
  EXPECT_EQ(settings.hub.cache, "/models");
  EXPECT_EQ(settings.hub.token_file, home_.path() / "etc/token.txt");
  EXPECT_EQ(settings.hub.token, "hf_abc");
  EXPECT_TRUE(settings.hub.offline);
}

TEST_F(ConfigTest, TheServicesKeysReachTheirFields) {
  UseFile(R"(
    snapshot_disk = "3G"
    idle_exit = "5m"
    stop_grace = "7s"
    log_file = "log/anelmd.log"
    [limits]
    kv_per_user = "2G"
    connections_per_app = 21
    calls_per_app = 22
    sessions_per_app = 23
    kv_per_app = "1G"
    [apps."com.example.notes"]
    connections = 31
    calls = 32
    sessions = 33
    kv = "34M"
    [apps.mail]
    calls = 2
    [models]
    memory = "6G"
    keep_alive = "1h"
    [access]
    model_folders = ["/a:b", "~/models", "near"]
    downloads = ["root", 501, "502"]
    download_per_user = "9G"
  )");
  const Settings settings = Resolve();
  EXPECT_EQ(settings.snapshot_disk_bytes, 3 * kGiB);
  EXPECT_EQ(settings.idle_exit, 5min);
  EXPECT_EQ(settings.stop_grace, 7s);
  EXPECT_EQ(settings.log_file, home_.path() / "etc/log/anelmd.log");
  const Limits& limits = settings.limits;
  EXPECT_EQ(limits.kv_bytes_per_user, 2 * kGiB);
  EXPECT_EQ(limits.connections_per_app, 21);
  EXPECT_EQ(limits.calls_per_app, 22);
  EXPECT_EQ(limits.sessions_per_app, 23);
  EXPECT_EQ(limits.kv_bytes_per_app, kGiB);
  EXPECT_THAT(limits.apps.at("com.example.notes"), testing::FieldsAre(31, 32, 33, 34 * kMiB));
  EXPECT_EQ(limits.apps.at("mail").calls, 2);
  EXPECT_EQ(limits.apps.at("mail").sessions, std::nullopt);
  EXPECT_EQ(settings.models.memory_budget_bytes, 6 * kGiB);
  EXPECT_EQ(settings.models.keep_alive, 1h);
  EXPECT_EQ(settings.access.model_folders,
            (std::vector<fs::path>{"/a:b", home_.path() / "models", home_.path() / "etc/near"}));
  EXPECT_FALSE(settings.access.everyone_downloads);
  EXPECT_EQ(settings.access.download_users, (std::vector<uint32_t>{0, 501, 502}));
  EXPECT_EQ(settings.access.download_bytes_per_user, 9 * kGiB);
}

TEST_F(ConfigTest, SomeSettingsCanBeTurnedOff) {
  UseFile("snapshot_disk = 0\n[limits]\nkv_per_app = '1G'\n[models]\nmemory = '1G'");
  variables_["ANELM_LIMITS_KV_PER_APP"] = "none";
  variables_["ANELM_MODELS_MEMORY"] = "auto";
  variables_["ANELM_MODELS_KEEP_ALIVE"] = "0s";
  const Settings settings = Resolve({"--idle-exit", "Never", "--stop-grace", "0"});
  EXPECT_EQ(settings.snapshot_disk_bytes, 0);
  EXPECT_EQ(settings.limits.kv_bytes_per_app, std::nullopt);
  EXPECT_NEAR(settings.models.memory_budget_bytes, 0.75 * PhysicalMemoryBytes(), 4);
  EXPECT_EQ(settings.models.keep_alive, 0s);
  EXPECT_EQ(settings.idle_exit, std::nullopt);
  EXPECT_EQ(settings.stop_grace, 0s);
  EXPECT_TRUE(FailsWith(Parse({"--idle-exit", "0"}), kInvalid, "never, or a time"));
  EXPECT_TRUE(FailsWith(Parse({"--stop-grace", "30"}), kInvalid, "'30'", "90s"));
}

TEST_F(ConfigTest, AListInAVariableReplacesTheFiles) {
  UseFile("[access]\nmodel_folders = '/one:folder'\ndownloads = 'everyone'");
  EXPECT_EQ(Resolve().access.model_folders, std::vector<fs::path>{"/one:folder"});
  EXPECT_TRUE(Resolve().access.everyone_downloads);
  variables_["ANELM_ACCESS_MODEL_FOLDERS"] = "/a::/b c:";
  variables_["ANELM_ACCESS_DOWNLOADS"] = "7, root";
  EXPECT_EQ(Resolve().access.model_folders, (std::vector<fs::path>{"/a", "/b c"}));
  EXPECT_FALSE(Resolve().access.everyone_downloads);
  EXPECT_EQ(Resolve().access.download_users, (std::vector<uint32_t>{7, 0}));
  variables_["ANELM_ACCESS_DOWNLOADS"] = "admins";
  EXPECT_FALSE(Resolve().access.everyone_downloads);
  EXPECT_TRUE(Resolve().access.download_users.empty());
}

TEST_F(ConfigTest, ABadItemOrAppIsNamed) {
  UseFile("[access]\ndownloads = ['root', 'no such user']");
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "toml:2: access.downloads: 'no such user'", "everyone"));
  UseFile("[access]\ndownloads = [4294967296]");
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "'4294967296'"));
  UseFile("[access]\nmodel_folders = [['/a']]");
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "a list", "a path"));
  UseFile("[apps.notes]\ncalls = 0");
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "toml:2: apps.\"notes\".calls", "from 1 to"));
  UseFile("[apps.notes]\ncall = 1");
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "toml:2", "'call'", "connections, calls"));
  UseFile("[apps.python3.12]\ncalls = 1");
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "quotes around a name that has dots"));
  UseFile("[apps]\ncalls = 1");
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "[apps.\"NAME\"]"));
  UseFile("[app.notes]\ncalls = 1");
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "the table [apps]"));
}

TEST_F(ConfigTest, TheFlagsThatScriptsRelyOnWork) {
  const Settings settings =
      Resolve({"--socket", "a.sock", "--state-dir", "state", "--config", "/dev/null", "--backend",
               "cpu", "--weights", "int8", "--threads", "2", "--kv-budget", "512M"});
  EXPECT_EQ(settings.socket, "a.sock");
  EXPECT_EQ(settings.state_dir, fs::current_path() / "state");
  EXPECT_EQ(settings.backend, BackendChoice::kCpu);
  EXPECT_EQ(settings.weights, WeightsChoice::kInt8);
  EXPECT_EQ(settings.kv_budget_bytes, 512 * kMiB);
}

TEST_F(ConfigTest, AModeIsOctalHoweverItIsWritten) {
  for (const std::string mode : {"660", "0o660", "'0660'"}) {
    UseFile("socket_mode = " + mode);
    EXPECT_EQ(Resolve().socket_mode, 0660) << mode;
  }
  UseFile("socket_mode = 432");  // 0660 as a launchd job would give it
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "'432'", "octal"));
}

TEST_F(ConfigTest, HubVariablesRankAsHuggingFaceRanksThemAndAboveTheFile) {
  variables_["XDG_CACHE_HOME"] = "/xdg";
  EXPECT_EQ(Resolve().hub.cache, "/xdg/huggingface/hub");
  UseFile("[hub]\ncache = '/file'\nhome = '/file-home'\ntoken = 'from_file'");
  EXPECT_EQ(Resolve().hub.cache, "/file");
  variables_["HF_HOME"] = "/hf";
  EXPECT_EQ(Resolve().hub.cache, "/hf/hub");
  EXPECT_EQ(Resolve().hub.token_file, "/hf/token");
  variables_["HUGGINGFACE_HUB_CACHE"] = "/old";
  EXPECT_EQ(Resolve().hub.cache, "/old");
  variables_["HF_HUB_CACHE"] = "~/new";
  EXPECT_EQ(Resolve().hub.cache, home_.path() / "new");

  EXPECT_EQ(Resolve().hub.token, "from_file");
  variables_["HF_TOKEN_PATH"] = "/secret";
  EXPECT_EQ(Resolve().hub.token, "");
  variables_["HF_TOKEN"] = "hf_abc\r\n";
  EXPECT_EQ(Resolve().hub.token, "hf_abc");

  variables_["TRANSFORMERS_OFFLINE"] = "YES";
  EXPECT_TRUE(Resolve().hub.offline);
  variables_["HF_HUB_OFFLINE"] = "0";
  EXPECT_FALSE(Resolve().hub.offline);
}

TEST_F(ConfigTest, TheUsersOwnFileIsReadIfItExists) {
  EXPECT_EQ(Must(Parse()).config_file, "");
  const fs::path path = Must(environment().DefaultConfigFile());
  home_.Write(path.lexically_relative(home_.path()), "\xEF\xBB\xBFthreads = 109\r\n\r\n");
  EXPECT_EQ(Must(Parse()).config_file, path);
  EXPECT_EQ(Resolve().threads, 109);
  EXPECT_EQ(Resolve({"--config", "/dev/null"}).threads, DefaultThreadCount());
  EXPECT_TRUE(FailsWith(Parse({"--config", "~/absent.toml"}), kInvalid, "--config", "absent.toml"));
}

TEST_F(ConfigTest, ABadValueIsReportedWithItsSourceAndWhatIsAllowed) {
  EXPECT_TRUE(FailsWith(Parse({"--backend", "gpu"}), kInvalid, "--backend", "'gpu'",
                        "auto, ane, coreml, cpu"));
  EXPECT_TRUE(FailsWith(Parse({"--kv-budget", "4"}), kInvalid, "'4'", "512M"));
  EXPECT_TRUE(FailsWith(Parse({"--socket", "unix:///a"}), kInvalid, "without unix:"));
  EXPECT_TRUE(FailsWith(Parse({"--state-dir="}), kInvalid, "--state-dir", "a path"));
  variables_["ANELM_LIMITS_CALLS_PER_USER"] = "0";
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "ANELM_LIMITS_CALLS_PER_USER", "'0'", "from 1 to"));
  UseFile("# first\nthreads = 2.5");
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "anelm.toml:2: threads", "'2.5'", "whole number"));
  UseFile("state_dir = '$HOME/state'");
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "'$HOME/state'", "only a leading ~/"));
  UseFile("backend = ['cpu']");
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "anelm.toml:1: backend", "a list", "one of"));
  UseFile("\n\nkv_budget = 2G");
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "anelm.toml:3", "quotes"));
}

TEST_F(ConfigTest, ABadTokenIsNotShown) {
  variables_["HF_TOKEN"] = "Bearer hf_private";
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "HF_TOKEN", "without spaces"));
  EXPECT_THAT(Parse().status().ToString(), Not(HasSubstr("hf_private")));
}

TEST_F(ConfigTest, AnUnknownNameSuggestsTheNearOne) {
  EXPECT_TRUE(FailsWith(Parse({"--kv_budget=1G"}), kInvalid, "did you mean --kv-budget?"));
  EXPECT_TRUE(FailsWith(Parse({"serve"}), kInvalid, "argument 'serve'", "--help"));
  EXPECT_TRUE(FailsWith(Parse({"--socket", "--threads", "2"}), kInvalid, "--socket needs a value"));
  UseFile("\ntreads = 2");
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "anelm.toml:2", "'treads'", "did you mean 'threads'?"));
  UseFile("[hub]\nthreads = 2");
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "'threads', above the first table"));
  UseFile("offline = true");
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "'offline' under [hub]"));
  UseFile("[limit]\ncalls_per_user = 2");
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "the table [limits]"));
}

TEST_F(ConfigTest, AHugeOrDeeplyNestedFileIsRefused) {
  UseFile(std::string(kMiB, '#'));
  EXPECT_TRUE(FailsWith(Parse(), Reason::kLimitExceeded, "anelm.toml"));
  UseFile("threads = " + std::string(30000, '['));
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "anelm.toml:1"));
  std::string deep_key;
  while (deep_key.size() < 32 * kKiB - 10) deep_key += "a.";
  UseFile(deep_key + "a = 1");
  EXPECT_TRUE(FailsWith(Parse(), kInvalid, "anelm.toml:1"));
}

TEST_F(ConfigTest, ADamagedFileIsReadOrRefusedByName) {
  const std::string sample =
      "threads = 2 # note\nsocket_mode = 0o660\n[limits]\nsession_idle = \"1h\"\n"
      "[hub]\noffline = true\ncache = 'é'\n";
  std::mt19937 random(1);
  for (int i = 0; i < 1000; ++i) {
    std::string damaged = sample;
    damaged[random() % damaged.size()] = static_cast<char>(random() % 160);
    UseFile(damaged);
    const auto result = Parse();
    EXPECT_TRUE(result.ok() || FailsWith(result, kInvalid, "anelm.toml")) << damaged;
  }
}

TEST_F(ConfigTest, HelpAndVersionWorkWhateverElseIsWrong) {
  UseFile("not toml");
  EXPECT_THAT(Must(Parse({"--bad", "--help"})).text, HasSubstr("--weights auto|fp16|int8|int4"));
  EXPECT_THAT(Must(Parse({"--version"})).text, testing::MatchesRegex("anelmd [0-9.]+\n"));
}

TEST_F(ConfigTest, TheManualListsEverySettingAndItsExampleIsValid) {
  const std::string manual = test::Slurp(ANELM_DOCS_DIR "/configuration.md");
  for (const Setting& setting : AllSettings()) {
    EXPECT_THAT(manual, HasSubstr("| `" + setting.key.substr(setting.key.find('.') + 1) + "` |"));
    for (const std::string& name : setting.Variables()) EXPECT_THAT(manual, HasSubstr(name));
  }
  const size_t start = manual.find('\n', manual.find("```toml"));
  UseFile(manual.substr(start, manual.find("```", start) - start));
  EXPECT_EQ(Resolve().weights, WeightsChoice::kInt8);
  const size_t apps = manual.find('\n', manual.rfind("```toml"));
  UseFile(manual.substr(apps, manual.find("```", apps) - apps));
  EXPECT_EQ(Resolve().limits.apps.size(), 2);
}

}  // namespace
}  // namespace anelmd
