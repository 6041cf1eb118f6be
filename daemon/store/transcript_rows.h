#pragma once

#include <string>

#include "daemon/store/session_record.h"
#include "daemon/store/sqlite.h"

// A transcript's lists, to and from their tables: tools, messages and receipts.
namespace anelmd {

// Within a transaction.
absl::Status WriteLists(Database& database, const std::string& session, const Transcript& before,
                        const Transcript& after);

absl::Status ReadLists(Database& database, const std::string& session, Transcript& transcript);

}  // namespace anelmd
