#include "daemon/hub/aliases.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "daemon/hub/record.h"

namespace anelmd {
namespace {

constexpr int kAliasFormat = 1;
constexpr size_t kMaxAliasBytes = 64;
constexpr size_t kMaxAliases = 1024;
constexpr size_t kAliasesInAMessage = 20;
constexpr std::string_view kAliasRemedy =
    "it was left as it is, so repair it, upgrade anelm, or move it away to start with no aliases";

}  // namespace

bool IsAliasName(std::string_view name) {
  return !name.empty() && name.size() <= kMaxAliasBytes && name != "." && name != ".." &&
         std::ranges::all_of(name, [](char c) {
           return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-' || c == ':';
         });
}

std::string DescribeAliases(const Aliases& aliases) {
  if (aliases.empty()) return "there are none";
  std::string text = "the aliases are";
  size_t shown = 0;
  for (const auto& [name, alias] : aliases) {
    if (shown == kAliasesInAMessage) {
      return fmt::format("{} and {} more", text, aliases.size() - shown);
    }
    text += fmt::format("{} {}", shown++ == 0 ? "" : ",", name);
  }
  return text;
}

absl::StatusOr<Aliases> AliasStore::Load() const {
  ASSIGN_OR_RETURN(const auto record, ReadRecordFile(file_, kAliasFormat, kAliasRemedy));
  Aliases aliases;
  if (!record) return aliases;
  const auto damaged = [&] {
    return Error(Reason::kStoreCorrupt, "{} is damaged; {}", file_.string(), kAliasRemedy);
  };
  const auto listed = record->find("aliases");
  if (listed == record->end() || !listed->is_object()) return damaged();
  for (auto entry = listed->begin(); entry != listed->end(); ++entry) {
    RecordReader reader(*entry);
    Alias alias{entry.key(), reader.Text("model"), reader.Options(), reader.Flag("pinned")};
    if (!reader.ok() || !IsAliasName(alias.name) || alias.model.empty()) return damaged();
    aliases[entry.key()] = std::move(alias);
  }
  return aliases;
}

absl::Status AliasStore::Save(Aliases aliases) {
  Record record = {{"format", kAliasFormat}, {"aliases", Record::object()}};
  for (const auto& [name, alias] : aliases) {
    Record& entry = record["aliases"][name];
    entry["model"] = alias.model;
    AddOptions(alias.options, entry);
    if (alias.pinned) entry["pinned"] = true;
  }
  RETURN_IF_ERROR(WriteRecordFile(file_, record));
  Remember(std::move(aliases));
  return absl::OkStatus();
}

std::shared_ptr<const Aliases> AliasStore::Remember(Aliases aliases) {
  const std::scoped_lock lock(last_mutex_);
  return last_ = std::make_shared<const Aliases>(std::move(aliases));
}

std::shared_ptr<const Aliases> AliasStore::Last() const {
  const std::scoped_lock lock(last_mutex_);
  return last_;
}

absl::StatusOr<std::shared_ptr<const Aliases>> AliasStore::Read() {
  const std::scoped_lock lock(file_mutex_);
  ASSIGN_OR_RETURN(Aliases aliases, Load());
  return Remember(std::move(aliases));
}

absl::Status AliasStore::Set(const Alias& alias) {
  if (!IsAliasName(alias.name)) {
    return Error(Reason::kInvalidRequest,
                 "'{}' cannot be an alias; use 1 to {} letters, digits and any of \"._-:\"",
                 alias.name, kMaxAliasBytes);
  }
  const std::scoped_lock lock(file_mutex_);
  ASSIGN_OR_RETURN(Aliases aliases, Load());
  if (aliases.size() >= kMaxAliases && !aliases.contains(alias.name)) {
    return Error(Reason::kLimitExceeded, "there are already {} aliases; remove one",
                 aliases.size());
  }
  aliases[alias.name] = alias;
  return Save(std::move(aliases));
}

absl::Status AliasStore::Delete(std::string_view name) {
  const std::scoped_lock lock(file_mutex_);
  ASSIGN_OR_RETURN(Aliases aliases, Load());
  if (aliases.erase(std::string(name)) == 0) {
    return Error(Reason::kModelNotFound, "there is no alias '{}' ({}); check the spelling", name,
                 DescribeAliases(aliases));
  }
  return Save(std::move(aliases));
}

}  // namespace anelmd
