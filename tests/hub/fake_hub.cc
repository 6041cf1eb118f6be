#include "tests/hub/fake_hub.h"

#include <fmt/core.h>
#include <httplib.h>
#include <openssl/evp.h>

#include <array>
#include <mutex>
#include <thread>

#include "daemon/base/status.h"

namespace anelmd::test {
namespace {

constexpr size_t kPageSize = 3;

std::string HexDigest(const EVP_MD* kind, std::string_view bytes) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest = {};
  unsigned size = 0;
  EVP_Digest(bytes.data(), bytes.size(), digest.data(), &size, kind, nullptr);
  std::string hex;
  for (unsigned i = 0; i < size; ++i) hex += fmt::format("{:02x}", digest[i]);
  return hex;
}

bool IsLarge(std::string_view path) { return path.ends_with(".safetensors"); }

std::optional<std::string> After(const std::string& text, const std::string& prefix) {
  if (!text.starts_with(prefix)) return std::nullopt;
  return text.substr(prefix.size());
}

struct Reply {
  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
};

Reply Refusal(int status, const char* code) { return {status, {{"X-Error-Code", code}}, "{}"}; }

Reply ListPage(const Files& files, const httplib::Request& request) {
  const size_t first = std::stoul("0" + request.get_param_value("cursor"));
  Reply reply{.body = R"([{"type":"directory","oid":"0","size":0,"path":"onnx"})"};
  size_t index = 0;
  for (const auto& [path, content] : files) {
    if (index++ / kPageSize != first / kPageSize) continue;
    reply.body += fmt::format(R"(,{{"type":"file","path":"{}","size":{},"oid":"{}")", path,
                              content.size(), BlobName("", IsLarge(path) ? "pointer" : content));
    if (IsLarge(path)) {
      reply.body += fmt::format(R"(,"lfs":{{"oid":"{}"}})", BlobName(path, content));
    }
    reply.body += "}";
  }
  reply.body += "]";
  if (first + kPageSize < files.size()) {
    reply.headers["Link"] =
        fmt::format(R"(<http://{}{}?cursor={}>; rel="next")", request.get_header_value("Host"),
                    request.path, first + kPageSize);
  }
  return reply;
}

void Send(const Reply& reply, const FakeHub::Fault& fault, httplib::Response& response) {
  response.status = reply.status;
  for (const auto& [name, value] : reply.headers) response.set_header(name, value);
  if (!fault.drop_after.has_value() || *fault.drop_after >= reply.body.size()) {
    response.set_content(reply.body, "application/octet-stream");
    return;
  }
  response.set_content_provider(
      reply.body.size(), "application/octet-stream",
      [body = reply.body, fault](size_t /*offset*/, size_t /*length*/, httplib::DataSink& sink) {
        sink.write(body.data(), *fault.drop_after);
        if (fault.before_drop) fault.before_drop();
        return false;
      });
}

class Server {
 public:
  explicit Server(const httplib::Server::Handler& handler) {
    server_.new_task_queue = [] { return new httplib::ThreadPool(6); };
    server_.set_tcp_nodelay(true);
    server_.Get(".*", handler);
    port_ = server_.bind_to_any_port("127.0.0.1");
    ANELM_CHECK(port_ > 0);
    thread_ = std::thread([this] { server_.listen_after_bind(); });
    while (!server_.is_running()) std::this_thread::yield();
  }
  ~Server() {
    server_.stop();
    thread_.join();
  }

  [[nodiscard]] std::string url() const { return fmt::format("http://127.0.0.1:{}", port_); }

 private:
  httplib::Server server_;
  int port_ = 0;
  std::thread thread_;
};

}  // namespace

std::string BlobName(std::string_view path, std::string_view content) {
  if (IsLarge(path)) return HexDigest(EVP_sha256(), content);
  return HexDigest(EVP_sha1(), fmt::format("blob {}{}{}", content.size(), '\0', content));
}

class FakeHub::Servers {
 private:
  friend class FakeHub;

  struct Injection {
    std::string part;
    Fault fault;
    int times = 0;
  };

  void Handle(bool to_cdn, const httplib::Request& request, httplib::Response& response) {
    const std::lock_guard lock(mutex_);
    const std::string range = request.get_header_value("Range");
    requests_.push_back({to_cdn, request.target, request.get_header_value("Authorization"), range});
    const Fault fault = TakeFault(request.target);
    Reply reply = fault.status == 0 ? Route(request) : Reply{fault.status, fault.headers};
    if (fault.body.has_value()) reply.body = *fault.body;

    // httplib would apply the range itself, in ways that differ between its releases.
    const_cast<httplib::Request&>(request).ranges.clear();
    if (reply.status == 200 && !range.empty() && !fault.ignore_range) {
      const size_t start = std::stoul(*After(range, "bytes="));
      reply.status = 206;
      reply.headers["Content-Range"] =
          fmt::format("bytes {}-{}/{}", start, reply.body.size() - 1, reply.body.size());
      reply.body.erase(0, start);
    }
    Send(reply, fault, response);
  }

  Fault TakeFault(const std::string& target) {
    for (Injection& injection : injections_) {
      if (injection.times > 0 && target.find(injection.part) != std::string::npos) {
        --injection.times;
        return injection.fault;
      }
    }
    return {};
  }

  Reply Route(const httplib::Request& request) {
    const std::string& path = request.path;
    if (const auto revision = After(path, fmt::format("/api/models/{}/revision/", kRepo))) {
      if (!refs_.contains(*revision)) return Refusal(404, "RevisionNotFound");
      return {.body = fmt::format(R"({{"sha":"{}"}})", refs_[*revision])};
    }
    if (const auto commit = After(path, fmt::format("/api/models/{}/tree/", kRepo))) {
      return ListPage(commits_.at(*commit), request);
    }
    if (const auto file = After(request.target, fmt::format("/{}/resolve/", kRepo))) {
      const std::string base = IsLarge(path) ? cdn_.url() + "/cdn/" : "/api/resolve-cache/";
      return {IsLarge(path) ? 302 : 307, {{"Location", base + *file + "?signature=s3"}}, "moved"};
    }
    for (const char* prefix : {"/cdn/", "/api/resolve-cache/"}) {
      if (const auto file = After(path, prefix)) {
        if (request.get_param_value("signature") != "s3") return {.status = 400};
        return {.body = commits_.at(file->substr(0, 40)).at(file->substr(41))};
      }
    }
    // As the Hub does, so as not to reveal which private repositories exist.
    return {401, {{"X-Error-Message", "Invalid username or password."}}, "{}"};
  }

  std::mutex mutex_;
  std::map<std::string, Files> commits_;
  std::map<std::string, std::string> refs_;
  std::vector<Injection> injections_;
  std::vector<Request> requests_;
  Server cdn_{[this](const auto& request, auto& response) { Handle(true, request, response); }};
  Server hub_{[this](const auto& request, auto& response) { Handle(false, request, response); }};
};

FakeHub::FakeHub() : servers_(std::make_unique<Servers>()) {}
FakeHub::~FakeHub() = default;

std::string FakeHub::url() const { return servers_->hub_.url(); }
std::string FakeHub::cdn_url() const { return servers_->cdn_.url(); }

std::string FakeHub::Publish(const Files& files, const std::string& revision) {
  const std::lock_guard lock(servers_->mutex_);
  std::string commit = HexDigest(EVP_sha1(), std::to_string(servers_->commits_.size()));
  servers_->commits_[commit] = files;
  servers_->refs_[revision] = commit;
  servers_->refs_[commit] = commit;
  return commit;
}

void FakeHub::Inject(const std::string& part, const Fault& fault, int times) {
  const std::lock_guard lock(servers_->mutex_);
  servers_->injections_.push_back({part, fault, times});
}

void FakeHub::Heal() {
  const std::lock_guard lock(servers_->mutex_);
  servers_->injections_.clear();
}

std::vector<FakeHub::Request> FakeHub::Requests(std::string_view part) const {
  const std::lock_guard lock(servers_->mutex_);
  std::vector<Request> found;
  for (const Request& request : servers_->requests_) {
    if (request.target.find(part) != std::string::npos) found.push_back(request);
  }
  return found;
}

}  // namespace anelmd::test
