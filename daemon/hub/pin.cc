#include "daemon/hub/pin.h"

#include "daemon/hub/names.h"
#include "daemon/hub/record.h"

namespace anelmd {
namespace {

constexpr int kPinFormat = 1;

absl::Status UnreadablePin(std::string_view problem) {
  return Error(Reason::kStoreCorrupt,
               "the session's record of its model {}; upgrade anelm, or fork the session with a "
               "model",
               problem);
}

}  // namespace

std::string Pin::ExactName() const {
  if (revision.empty()) return name;
  const size_t colon = name.find(':');
  return fmt::format("{}@{}{}", name.substr(0, name.find_first_of("@:")), revision,
                     colon == std::string::npos ? "" : name.substr(colon));
}

bool Pin::HasSameFiles(const Pin& other) const {
  return fingerprint == other.fingerprint && ExactName() == other.ExactName();
}

std::string FormatPin(const Pin& pin) {
  Record record = {{"format", kPinFormat}, {"name", pin.name}};
  if (!pin.revision.empty()) record["revision"] = pin.revision;
  if (!pin.fingerprint.empty()) record["fingerprint"] = pin.fingerprint;
  if (pin.sponsored) record["sponsored"] = true;
  AddOptions(pin.options, record);
  return record.dump(-1, ' ', /*ensure_ascii=*/false, Record::error_handler_t::replace);
}

absl::StatusOr<Pin> ParsePin(std::string_view text) {
  const absl::StatusOr<Record> record = ParseRecord(text, kPinFormat);
  if (!record.ok()) return UnreadablePin(MessageOf(record.status()));
  RecordReader reader(*record);
  Pin pin{reader.Text("name"), reader.Text("revision"), reader.Text("fingerprint"),
          reader.Options(), reader.Flag("sponsored")};
  const bool whole = pin.name.starts_with('/') ? pin.revision.empty() && !pin.fingerprint.empty()
                                               : !pin.name.empty() && IsSha1(pin.revision);
  if (!reader.ok() || !whole) return UnreadablePin("is damaged");
  return pin;
}

}  // namespace anelmd
