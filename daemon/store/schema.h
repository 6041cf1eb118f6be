#pragma once

#include "daemon/store/sqlite.h"

namespace anelmd {

inline constexpr int kSchemaVersion = 1;

// Makes the tables in an empty database, and sets a connection up for durable, private writes.
// A database from a later release gives IO_FAILED, and is not changed.
absl::Status PrepareSchema(Database& database);

}  // namespace anelmd
