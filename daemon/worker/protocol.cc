#include "daemon/worker/protocol.h"

#include <cstring>
#include <type_traits>

// Both ends run on one machine, so numbers keep its byte order.
namespace anelmd::worker {
namespace {

// Every bit pattern of these is a value, and they have no padding.
template <typename T>
concept Plain = std::has_unique_object_representations_v<T> && sizeof(T) % sizeof(uint64_t) == 0 &&
                !std::is_pointer_v<T>;

template <typename T, typename Wanted>
concept Is = std::is_same_v<std::remove_const_t<T>, Wanted>;

// Each structure's fields, listed once for both directions.
void Fields(auto& io, Is<ane::PortBinding> auto& m) {
  io.All(m.name, m.direction, m.shape, m.buffer);
}
void Fields(auto& io, Is<LoadRequest> auto& m) { io.All(m.spec.folder, m.spec.ports); }
void Fields(auto& /*io*/, Is<CancelLoadRequest> auto& /*m*/) {}
void Fields(auto& io, Is<RunReply> auto& m) { io.All(m.status); }
void Fields(auto& io, Is<Greeting> auto& m) {
  io.All(m.status, m.info.chip, m.info.os_build, m.info.simulated);
}
void Fields(auto& io, Is<LoadReply> auto& m) {
  io.All(m.status, m.program.id, m.program.buffers, m.program.reused);
}
void Fields(auto& io, Is<RunRequest> auto& m) {
  io.All(m.staging, m.staging_bytes, m.dispatch.zeros, m.dispatch.writes, m.dispatch.programs,
         m.dispatch.reads);
}

using BufferIds = decltype(ane::LoadedProgram::buffers);

class Writer {
 public:
  void All(const auto&... values) { (Put(values), ...); }

  std::string bytes;

 private:
  template <typename T>
  void Put(const T& value) {
    if constexpr (Plain<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
    } else if constexpr (std::is_enum_v<T> || std::is_same_v<T, bool>) {
      Put(static_cast<uint64_t>(value));
    } else {
      Fields(*this, value);
    }
  }
  template <typename T>
  void Put(const std::vector<T>& items) {
    Put(uint64_t{items.size()});
    for (const T& item : items) Put(item);
  }
  void Put(const std::string& text) {
    Put(uint64_t{text.size()});
    bytes += text;
  }
  void Put(const std::filesystem::path& path) { Put(path.native()); }
  void Put(const BufferIds& buffers) {
    Put(uint64_t{buffers.size()});
    for (const auto& [name, id] : buffers) All(name, id);
  }
  void Put(const absl::Status& status) {
    Put(status.ok());
    if (!status.ok()) All(ReasonOf(status), ane::FaultOf(status), std::string(MessageOf(status)));
  }
  void Put(const ControlRequest& request) {
    Put(uint64_t{request.index()});
    std::visit([this](const auto& held) { this->Put(held); }, request);
  }
};

// After the first fault it yields zeros, so that only the end needs a check.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  void All(auto&... values) { (Get(values), ...); }

  [[nodiscard]] bool complete() const { return ok_ && rest_.empty(); }

 private:
  uint64_t NumberUpTo(uint64_t most) {
    uint64_t number = 0;
    Get(number);
    ok_ = ok_ && number <= most;
    return ok_ ? number : 0;
  }
  template <typename Enum>
  Enum EnumUpTo(Enum last) {
    return static_cast<Enum>(NumberUpTo(static_cast<uint64_t>(last)));
  }

  template <typename T>
  void Get(T& value) {
    if constexpr (Plain<T>) {
      ok_ = ok_ && rest_.size() >= sizeof(T);
      if (!ok_) return;
      rest_.copy(reinterpret_cast<char*>(&value), sizeof(T));
      rest_.remove_prefix(sizeof(T));
    } else {
      Fields(*this, value);
    }
  }
  template <typename T>
  void Get(std::vector<T>& items) {
    for (uint64_t left = NumberUpTo(rest_.size()); ok_ && left > 0; --left) {
      Get(items.emplace_back());
    }
  }
  void Get(bool& flag) { flag = NumberUpTo(1) == 1; }
  void Get(ane::PortBinding::Direction& direction) {
    direction = EnumUpTo(ane::PortBinding::Direction::kOutput);
  }
  void Get(std::string& text) {
    const uint64_t length = NumberUpTo(rest_.size());
    text = rest_.substr(0, length);
    ok_ = ok_ && text.size() == length;
    rest_.remove_prefix(text.size());
  }
  void Get(std::filesystem::path& path) {
    std::string text;
    Get(text);
    path = text;
  }
  void Get(BufferIds& buffers) {
    for (uint64_t left = NumberUpTo(rest_.size()); ok_ && left > 0; --left) {
      std::string name;
      Get(name);
      Get(buffers[name]);
    }
  }
  void Get(absl::Status& status) {
    if (NumberUpTo(1) == 1) return;
    const Reason reason = EnumUpTo(Reason::kBackendFailed);
    const ane::Fault fault = EnumUpTo(ane::Fault::kThrew);
    std::string message;
    Get(message);
    status =
        fault == ane::Fault::kOther ? MakeError(reason, message) : ane::DeviceError(fault, message);
  }
  void Get(ControlRequest& request) {
    static_assert(std::variant_size_v<ControlRequest> == 4);
    const uint64_t index = NumberUpTo(3);
    if (index == 0) Get(request.emplace<0>());
    if (index == 1) Get(request.emplace<1>());
    if (index == 2) Get(request.emplace<2>());
    if (index == 3) Get(request.emplace<3>());
  }

  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace

template <typename Message>
std::string Encode(const Message& message) {
  Writer writer;
  writer.All(message);
  return std::move(writer.bytes);
}

template <typename Message>
std::optional<Message> Decode(std::string_view bytes) {
  Reader reader(bytes);
  Message message;
  reader.All(message);
  if (!reader.complete()) return std::nullopt;
  return message;
}

template std::string Encode(const ControlRequest&);
template std::string Encode(const RunRequest&);
template std::string Encode(const Greeting&);
template std::string Encode(const LoadReply&);
template std::string Encode(const RunReply&);
template std::optional<ControlRequest> Decode(std::string_view);
template std::optional<RunRequest> Decode(std::string_view);
template std::optional<Greeting> Decode(std::string_view);
template std::optional<LoadReply> Decode(std::string_view);
template std::optional<RunReply> Decode(std::string_view);

}  // namespace anelmd::worker
