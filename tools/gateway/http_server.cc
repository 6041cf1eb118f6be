#include "tools/gateway/http_server.h"

#include <fmt/core.h>
#include <httplib.h>
#include <strings.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <functional>
#include <string>
#include <system_error>
#include <utility>

#include "tools/common/errors.h"
#include "tools/gateway/admission.h"
#include "tools/gateway/connection.h"
#include "tools/gateway/endpoints.h"
#include "tools/gateway/log.h"
#include "tools/gateway/openai/completion_writer.h"

namespace anelm_gateway {
namespace {

using httplib::Request;
using httplib::Response;

// A request holds its thread to its end. There are always some left to refuse with.
constexpr int kMaxRequests = 128;
constexpr size_t kThreads = 192;
constexpr time_t kReadSeconds = 10;
constexpr time_t kWriteSeconds = 300;  // for a caller that has stopped reading

// Every body is sent here, since the library reads one only for a route of its own.
constexpr char kPostRoute[] = "/post";

ApiError TooLarge() {
  return {413, "request_too_large",
          fmt::format("the body has over {} MiB; send less", kMaxBodyBytes >> 20U)};
}

// For what no caller should be able to cause.
ApiError Unexpected(const std::exception& error) {
  LogWarning(fmt::format("a request failed: {}", error.what()));
  return {500, "internal", "the gateway failed; its log has the details"};
}

Connection ConnectionOf(const Request& request) {
  return Connection::Find({request.local_addr, request.local_port},
                          {request.remote_addr, request.remote_port});
}

// Keeps the library from cutting replies into ranges, from spending seconds on compressing one for
// loopback, and from reading as a form the JSON that `curl -d` labels so.
void Simplify(Request& request) {
  request.ranges.clear();
  request.headers.erase("Accept-Encoding");
  request.headers.erase("Content-Type");
}

std::string SecretOf(const Request& request) {
  constexpr std::string_view kScheme = "Bearer ";
  std::string header = request.get_header_value("Authorization");
  if (strncasecmp(header.c_str(), kScheme.data(), kScheme.size()) == 0) {
    return header.erase(0, header.find_first_not_of(' ', kScheme.size()));
  }
  return request.get_header_value(request.has_header("api-key") ? "api-key" : "x-api-key");
}

uint64_t LengthOf(const Request& request) {
  return std::strtoull(request.get_header_value("Content-Length").c_str(), nullptr, 10);
}

std::string ReadBody(const Request& request, const httplib::ContentReader& reader) {
  if (LengthOf(request) > kMaxBodyBytes) throw TooLarge();
  std::string body;
  bool fits = true;
  const bool whole = reader([&](const char* data, size_t size) {
    fits = body.size() + size <= kMaxBodyBytes;
    if (fits) body.append(data, size);
    return fits;
  });
  if (!fits) throw TooLarge();
  if (!whole) throw ApiError(400, "invalid_request", "the body was cut short; send it again");
  return body;
}

// `after` runs once it is written, and is kept until then.
void SendJson(Response& response, int status, std::string json, std::function<void()> after) {
  response.status = status;
  const size_t size = json.size();
  response.set_content_provider(size, "application/json",
                                [json = std::move(json), after = std::move(after)](
                                    size_t /*offset*/, size_t /*length*/, httplib::DataSink& sink) {
                                  if (!sink.write(json.data(), json.size())) return false;
                                  after();
                                  return true;
                                });
}

void SendError(const Request& request, Response& response, const ApiError& error) {
  if (error.status() == 401) response.set_header("WWW-Authenticate", "Bearer");
  if (error.status() == 429 || error.status() == 503) response.set_header("Retry-After", "1");
  SendJson(response, error.status(), error.Body(),
           [connection = ConnectionOf(request)] { connection.Linger(); });
}

void SendStream(Response& response, Answer answer, Admission::Ticket ticket) {
  response.status = 200;
  response.set_header("Cache-Control", "no-cache");
  response.set_header("X-Accel-Buffering", "no");  // for nginx, if it stands in front
  response.set_chunked_content_provider("text/event-stream",
                                        [answer = std::move(answer), ticket = std::move(ticket)](
                                            size_t /*offset*/, httplib::DataSink& sink) {
                                          const Send send = [&sink](std::string_view bytes) {
                                            return sink.write(bytes.data(), bytes.size());
                                          };
                                          try {
                                            answer.stream(send);
                                          } catch (const std::exception& error) {
                                            send(ErrorEvent(Unexpected(error)));
                                          }
                                          sink.done();
                                          return true;
                                        });
}

void CheckMethod(const Request& request, const Route& route, Response& response) {
  const std::string wanted = route.has_body() ? "POST" : "GET";
  if ((request.method == "HEAD" ? "GET" : request.method) == wanted) return;
  response.set_header("Allow", wanted);
  throw ApiError(405, "method_not_allowed",
                 fmt::format("this route takes {}, not {}", wanted, request.method));
}

void AnswerPreflight(const Request& request, Response& response) {
  response.status = 204;
  response.set_header("Access-Control-Allow-Methods", "GET, POST");
  response.set_header("Access-Control-Max-Age", "600");
  response.set_header("Access-Control-Allow-Private-Network", "true");
  // OpenAI's packages send headers of their own, and "*" would not cover Authorization.
  const std::string asked = request.get_header_value("Access-Control-Request-Headers");
  if (!asked.empty() && std::ranges::all_of(asked, [](char c) { return c >= ' ' && c <= '~'; })) {
    response.set_header("Access-Control-Allow-Headers", asked);
  }
}

// For the refusals that the library makes itself, which have no body.
void FillRefusal(Response& response) {
  const ApiError error(response.status, "invalid_request",
                       "the request is not well-formed HTTP/1.1, or its head is too long");
  response.set_content(error.Body(), "application/json");
}

}  // namespace

class HttpServer::Impl {
 public:
  Impl(const SitePolicy& policy, Keyring& keyring, std::chrono::milliseconds heartbeat)
      : policy_(policy), keyring_(keyring), heartbeat_(heartbeat) {
    using Handling = httplib::Server::HandlerResponse;
    server.new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
    // An idle connection would hold a thread, and an unread body would pass for the next request.
    // On loopback a new connection costs next to nothing.
    server.set_keep_alive_max_count(1);
    server.set_tcp_nodelay(true);
    server.set_read_timeout(kReadSeconds);
    server.set_write_timeout(kWriteSeconds);
    server.set_pre_routing_handler([this](const Request& request, Response& response) {
      // The library's own object is not const.
      auto& ours = const_cast<Request&>(request);
      Simplify(ours);
      const bool has_body = LengthOf(request) > 0 || request.has_header("Transfer-Encoding");
      if (request.method == "POST" && has_body) {
        ours.target = std::exchange(ours.path, kPostRoute);
        return Handling::Unhandled;
      }
      Handle(request, request.path, response, nullptr);
      return Handling::Handled;
    });
    server.Post(kPostRoute, [this](const Request& request, Response& response,
                                   const httplib::ContentReader& reader) {
      Handle(request, request.target, response, &reader);
    });
    server.set_error_handler(
        httplib::Server::HandlerWithResponse([](const Request& request, Response& response) {
          if (response.has_header("Content-Type")) return Handling::Unhandled;
          Simplify(const_cast<Request&>(request));
          FillRefusal(response);
          return Handling::Handled;
        }));
  }

  httplib::Server server;
  Admission admission{kMaxRequests};

 private:
  void Handle(const Request& request, const std::string& path, Response& response,
              const httplib::ContentReader* reader) {
    std::string app = "(no key)";
    try {
      CheckSite(request, response);
      if (request.method == "OPTIONS") {
        AnswerPreflight(request, response);
        return;
      }
      const Route route = FindRoute(path);
      CheckMethod(request, route, response);
      const Call call = {
          .app = keyring_.Admit(SecretOf(request)),
          .hung_up = [connection = ConnectionOf(request)] { return connection.HungUp(); },
          .heartbeat = heartbeat_};
      app = call.app->key.name;
      Admission::Ticket ticket = admission.Enter();
      Answer answer = Serve(route, reader != nullptr ? ReadBody(request, *reader) : "", call);
      if (answer.stream) {
        SendStream(response, std::move(answer), std::move(ticket));
      } else {
        SendJson(response, 200, std::move(answer.json), [ticket]() mutable { ticket.reset(); });
      }
    } catch (const ApiError& error) {
      SendError(request, response, error);
    } catch (const std::exception& error) {
      SendError(request, response, Unexpected(error));
    }
    LogDetail(fmt::format("{}: {} {}: {}", app, request.method, path, response.status));
  }

  void CheckSite(const Request& request, Response& response) const {
    response.set_header("Vary", "Origin");
    policy_.CheckHost(request.get_header_value("Host"));
    if (!request.has_header("Origin")) return;
    const std::string origin = request.get_header_value("Origin");
    policy_.CheckOrigin(origin);
    response.set_header("Access-Control-Allow-Origin", origin);
  }

  const SitePolicy& policy_;
  Keyring& keyring_;
  const std::chrono::milliseconds heartbeat_;
};

HttpServer::HttpServer(const SitePolicy& policy, Keyring& keyring,
                       std::chrono::milliseconds heartbeat)
    : impl_(std::make_unique<Impl>(policy, keyring, heartbeat)) {}

HttpServer::~HttpServer() = default;

anelm_tools::ListenAddress HttpServer::Listen(anelm_tools::ListenAddress address) {
  httplib::Server& server = impl_->server;
  const auto listener = std::make_shared<int>(-1);
  // In place of the library's SO_REUSEPORT, with which a second gateway would share the port.
  server.set_socket_options([listener](int fd) {
    const int on = 1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    *listener = fd;
  });
  int port = address.port;
  if (port == 0) {
    port = server.bind_to_any_port(address.host);
  } else if (!server.bind_to_port(address.host, port)) {
    port = -1;
  }
  // Debian's library has room for only five connections that wait to be accepted.
  if (port < 0 || listen(*listener, SOMAXCONN) != 0) {
    const std::string cause = std::generic_category().message(errno);
    throw anelm_tools::IoFailure(
        fmt::format("cannot listen on {}: {}; stop what has that port, or give another --listen",
                    address.ToString(), cause));
  }
  address.port = static_cast<uint16_t>(port);
  return address;
}

void HttpServer::Run() { impl_->server.listen_after_bind(); }

bool HttpServer::Drain(std::chrono::seconds patience) { return impl_->admission.Drain(patience); }

}  // namespace anelm_gateway
