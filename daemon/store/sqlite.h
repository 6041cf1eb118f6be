#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "daemon/base/status.h"
#include "daemon/base/token.h"

struct sqlite3;
struct sqlite3_stmt;

namespace anelmd {

// One SQLite connection, with statuses for errors. Not thread-safe.
class Database {
 public:
  // Tokens are a blob of 32-bit little-endian numbers.
  using Value = std::variant<int64_t, std::string_view, std::span<const TokenId>>;

  // Each call takes the next column.
  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

    int64_t Integer();
    int Int() { return static_cast<int>(Integer()); }
    std::string Text();
    std::vector<TokenId> Tokens();

   private:
    sqlite3_stmt* statement_;
    int column_ = 0;
  };

  // The file must exist. Reads and writes nothing yet.
  static absl::StatusOr<Database> Open(const std::filesystem::path& path);

  // Statements without parameters.
  absl::Status RunScript(const char* sql);

  // One statement. It stops at the first failure of `on_row`.
  absl::Status Run(const char* sql, std::initializer_list<Value> values = {},
                   const std::function<absl::Status(Row&)>& on_row = nullptr);

  // All of what `body` writes, or none.
  absl::Status Transact(const std::function<absl::Status()>& body);

  // Moves the journal into the file, and cuts it. If that fails, a later checkpoint does it.
  void EmptyJournal();

  // STORE_CORRUPT, with the remedy.
  [[nodiscard]] absl::Status Damaged(std::string_view cause) const;

 private:
  struct Close {
    void operator()(sqlite3* connection) const;
  };

  [[nodiscard]] absl::Status Failure(int code) const;

  std::filesystem::path path_;
  std::unique_ptr<sqlite3, Close> connection_;
};

}  // namespace anelmd
