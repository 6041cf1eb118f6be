#include "daemon/backend/ane/device/e5rt_api.h"

#include <dlfcn.h>

#include <cstring>
#include <exception>

#include "daemon/backend/ane/device/device.h"

namespace anelmd::ane {
namespace {

std::string_view Bounded(const char* text) {
  constexpr size_t kMaxBytes = 2000;
  return text == nullptr ? std::string_view() : std::string_view(text, strnlen(text, kMaxBytes));
}

}  // namespace

absl::Status E5rtSymbol::Failed(int32_t code) const {
  const std::string_view detail = Bounded(last_error_ != nullptr ? last_error_() : nullptr);
  return Error(Reason::kBackendFailed, "{} returned {}{}{}", name_, code,
               detail.empty() ? "" : ": ", detail);
}

absl::Status E5rtSymbol::Threw() const {
  try {
    throw;
  } catch (const std::exception& error) {
    return DeviceError(Fault::kThrew, fmt::format("{} threw: {}", name_, Bounded(error.what())));
  } catch (...) {
    return DeviceError(Fault::kThrew, fmt::format("{} threw", name_));
  }
}

absl::StatusOr<std::unique_ptr<const E5rtApi>> E5rtApi::Open(const std::filesystem::path& library) {
  void* const handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    return Error(Reason::kBackendFailed,
                 "cannot open the Neural Engine's library {}: {}; check ANELM_E5RT_LIBRARY, or use "
                 "--backend cpu",
                 library.string(), Bounded(dlerror()));
  }
  std::unique_ptr<const E5rtApi> api(new E5rtApi(handle));
  if (api->first_missing_ != nullptr) {
    return Error(Reason::kBackendFailed,
                 "{} lacks {}, so its Neural Engine interface is not one that anelm knows; update "
                 "anelm, or use --backend cpu",
                 library.string(), api->first_missing_);
  }
  return api;
}

std::optional<std::string> E5rtApi::SimulatedChip() const {
  void* const chip = dlsym(library_, "anelm_sim_chip");
  if (chip == nullptr) return std::nullopt;
  return std::string(Bounded(reinterpret_cast<const char* (*)()>(chip)()));
}

bool E5rtApi::describes_ports() const {
  return port_retain_desc.present() && desc_get_rank.present() && desc_get_size.present() &&
         desc_get_length.present() && desc_get_stride.present() && desc_release.present();
}

E5rtSymbol E5rtApi::Optional(const char* name) const {
  void* const last_error = dlsym(library_, "e5rt_get_last_error_message");
  return {name, dlsym(library_, name), reinterpret_cast<E5rtSymbol::LastError>(last_error)};
}

E5rtSymbol E5rtApi::Required(const char* name) {
  const E5rtSymbol symbol = Optional(name);
  if (!symbol.present() && first_missing_ == nullptr) first_missing_ = name;
  return symbol;
}

}  // namespace anelmd::ane
