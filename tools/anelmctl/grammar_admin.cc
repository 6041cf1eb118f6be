#include "tools/anelmctl/grammar.h"
#include "tools/anelmctl/values.h"

namespace anelmctl {
namespace {

void AddTop(Syntax root) {
  Arguments& arguments = root.arguments();
  Syntax top = root.Add("top", Top, "Watch the daemon's work, by app and by model",
                        R"(  anelmctl top
  anelmctl top --json --count 0 --interval 10s >> activity.jsonl

On a terminal it runs until you press q. Elsewhere it prints one reading.)");
  top.Value("--interval", "TIME", "Between readings (default 1s)", [&](const std::string& text) {
    const bool bare = text.find_first_not_of("0123456789.") == std::string::npos;
    arguments.interval = ParseSpan(bare ? text + 's' : text);
    if (arguments.interval < std::chrono::milliseconds(50) ||
        arguments.interval > std::chrono::hours(24)) {
      throw UsageError(fmt::format("needs a time from 50ms to 1d, not '{}'", text));
    }
  });
  top.Value("-n,--count", "N", "Print N readings, one below the other; 0 for no end",
            [&](const std::string& text) { arguments.count = ParseWhole<int32_t>(text, 0); });
}

}  // namespace

void AddAdminCommands(Syntax root) {
  Arguments& arguments = root.arguments();
  const auto take_text = [&](const std::string& text) { arguments.text = text; };
  root.Add("status", Status, "Say whether the daemon answers, and what it holds",
           "  anelmctl status\n  anelmctl status --json > /dev/null || echo down");
  root.Add("ps", ListRequests, "List the requests in flight", "  anelmctl ps");
  AddTop(root);
  root.Add("cancel", CancelRequests, "End requests in flight", "  anelmctl cancel 12 15")
      .Words("REQUEST", "Ids from `anelmctl ps`")
      .Required();
  root.Add("metrics", Metrics, "Print the daemon's metrics, for Prometheus",
           "  anelmctl metrics > anelm.prom");
  root.Add("log-level", LogLevel, "Show how much the daemon logs, or change it until it stops",
           "  anelmctl log-level\n  anelmctl log-level debug")
      .Choice("LEVEL", {"trace", "debug", "info", "warn", "error", "off"}, "The new level",
              take_text);
  root.Add("shutdown", Shutdown, "Stop the daemon once the replies in progress have finished",
           "  anelmctl shutdown");
  AddModel(root.Add("selftest", SelfTest, "Test the Neural Engine, and print a report to share",
                    "  anelmctl selftest\n  anelmctl selftest HuggingFaceTB/SmolLM2-135M-Instruct"),
           "a small random model");
  root.Add("completion", PrintCompletionScript,
           "Print a script that makes a shell complete anelmctl",
           R"sh(  eval "$(anelmctl completion bash)"  # in ~/.bashrc
  eval "$(anelmctl completion zsh)"   # in ~/.zshrc)sh")
      .Choice("SHELL", {"bash", "zsh"}, "The shell", take_text)
      .Required();
}

}  // namespace anelmctl
