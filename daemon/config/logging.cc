#include "daemon/config/logging.h"

#include <fcntl.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <iterator>
#include <memory>
#include <mutex>
#include <tuple>
#include <utility>

#include "daemon/base/files.h"
#include "daemon/platform/folders.h"

namespace anelmd {
namespace {

// In the order of kLogLevels.
constexpr std::array kLevels = {spdlog::level::trace, spdlog::level::debug, spdlog::level::info,
                                spdlog::level::warn,  spdlog::level::err,   spdlog::level::off};

// A message may quote a path, a model's file or a server. With its control characters spelled out,
// none of them can forge a line or command the reader's terminal.
class InertMessage final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& message, const std::tm& /*time*/,
              spdlog::memory_buf_t& line) override {
    const std::string_view text(message.payload.data(), message.payload.size());
    for (size_t at = 0; at < text.size(); ++at) {
      const auto byte = static_cast<uint8_t>(text[at]);
      const auto next = static_cast<uint8_t>(at + 1 < text.size() ? text[at + 1] : 0);
      if (byte == 0xC2 && next >= 0x80 && next < 0xA0) {  // U+0080 to U+009F
        fmt::format_to(std::back_inserter(line), "\\u{:04x}", next);
        ++at;
      } else if (byte < ' ' || byte == 0x7F) {
        fmt::format_to(std::back_inserter(line), "\\x{:02x}", byte);
      } else {
        line.push_back(text[at]);
      }
    }
  }

  [[nodiscard]] std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<InertMessage>();
  }
};

// spdlog's own rotating sink counts only the bytes that it wrote, and this file also takes
// standard error.
class FileSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit FileSink(const LogOptions& options)
      : path_(*options.file),
        most_bytes_(options.file_bytes),
        take_standard_error_(options.take_standard_error && isatty(STDERR_FILENO) == 0) {}

  absl::Status Open() {
    // Rotation renames the path, which must never happen to a device or a link to one.
    struct stat info = {};
    if (lstat(path_.c_str(), &info) == 0 && !S_ISREG(info.st_mode)) {
      return Error(Reason::kIoFailed,
                   "the log file {} is not a regular file; name one, or leave log_file out to log "
                   "to standard error",
                   path_.string());
    }
    RETURN_IF_ERROR(MakeFolders(path_.parent_path(), 0700));
    UniqueFd file(
        open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
    if (!file.valid()) return FileError("open the log file", path_, errno);
    file_ = std::move(file);
    if (take_standard_error_) dup2(file_.get(), STDERR_FILENO);
    return absl::OkStatus();
  }

 private:
  // A failure here has nowhere to be reported.
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    struct stat info = {};
    if (fstat(file_.get(), &info) != 0) return;
    if (info.st_nlink == 0) {
      Open().IgnoreError();  // somebody removed it
    } else if (info.st_size + static_cast<int64_t>(line.size()) > most_bytes_) {
      Rotate();
    }
    WriteAll(file_.get(), {line.data(), line.size()}, path_).IgnoreError();
  }

  void flush_() override {}

  void Rotate() {
    const std::string older = path_.native() + ".1";
    std::rename(older.c_str(), (path_.native() + ".2").c_str());
    std::rename(path_.c_str(), older.c_str());
    Open().IgnoreError();
    // In a folder that may not be changed, the bound can be kept only by starting again.
    struct stat info = {};
    if (fstat(file_.get(), &info) == 0 && info.st_size > most_bytes_) {
      std::ignore = ftruncate(file_.get(), 0);
    }
  }

  const std::filesystem::path path_;
  const int64_t most_bytes_;
  const bool take_standard_error_;
  UniqueFd file_;
};

}  // namespace

absl::Status StartLogging(const LogOptions& options) {
  spdlog::sink_ptr sink = std::make_shared<spdlog::sinks::stderr_color_sink_mt>();
  if (options.file) {
    auto file = std::make_shared<FileSink>(options);
    RETURN_IF_ERROR(file->Open());
    sink = std::move(file);
  }
  spdlog::set_default_logger(std::make_shared<spdlog::logger>("anelmd", std::move(sink)));
  auto formatter = std::make_unique<spdlog::pattern_formatter>();
  formatter->add_flag<InertMessage>('*').set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$ %*");
  spdlog::set_formatter(std::move(formatter));
  return absl::OkStatus();
}

absl::Status SetLogLevel(std::string_view level) {
  const auto found = std::ranges::find(kLogLevels, level);
  if (found == kLogLevels.end()) {
    return Error(Reason::kInvalidRequest,
                 "'{}' is not a log level; give trace, debug, info, warn, error or off", level);
  }
  spdlog::set_level(kLevels[found - kLogLevels.begin()]);
  return absl::OkStatus();
}

std::string_view LogLevel() {
  return kLogLevels.at(std::ranges::find(kLevels, spdlog::get_level()) - kLevels.begin());
}

}  // namespace anelmd
