#include "common/daemon/http_server.h"

#include <httplib.h>

#include <atomic>
#include <thread>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/network.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

constexpr double kLongestUploadSeconds = 30;

// The library's pool, which also counts the connections that it has been given.
class CountingPool final : public httplib::TaskQueue {
 public:
  CountingPool(const HttpServer::Options& options, std::atomic<int64_t>& connections)
      : pool_(options.threads, options.threads, options.most_waiting), connections_(connections) {}

  bool enqueue(std::function<void()> serve) override {
    ++connections_;
    const bool taken = pool_.enqueue([this, serve = std::move(serve)] {
      serve();
      --connections_;
    });
    if (!taken) --connections_;
    return taken;
  }
  void shutdown() override { pool_.shutdown(); }

 private:
  httplib::ThreadPool pool_;
  std::atomic<int64_t>& connections_;
};

HttpRequest::Body ReadBody(const httplib::Request& request, const httplib::Response& response,
                           const httplib::ContentReader& reader, int64_t most_bytes) {
  using enum HttpRequest::Body::State;
  if (request.is_multipart_form_data()) return {kBroken};
  HttpRequest::Body body;
  const Stopwatch watch;
  const bool whole = reader([&](const char* data, size_t size) {
    if (std::cmp_greater(body.text.size() + size, most_bytes)) body = {kTooLarge};
    if (body.state == kWhole) body.text.append(data, size);
    return watch.seconds() < kLongestUploadSeconds;
  });
  if (whole || body.state == kTooLarge) return body;
  return {response.status == httplib::PayloadTooLarge_413 ? kTooLarge : kBroken};
}

}  // namespace

HttpAddress::HttpAddress(const std::string& text, std::string_view option) {
  const size_t colon = std::min(text.rfind(':'), text.size());
  host = text.substr(0, colon);
  const int64_t number = ParseInteger(text.substr(std::min(colon + 1, text.size()))).value_or(-1);
  if (host.empty() || host.find('/') != std::string::npos || number < 0 || number > 65535)
    throw InputError("{} is \"{}\"; expected HOST:PORT, such as 127.0.0.1:9601", option, text);
  port = static_cast<int>(number);
}

bool HttpAddress::IsLoopback() const {
  if (host == "*" || host.find(':') != std::string::npos) return host == "[::1]" || host == "::1";
  const std::vector<std::string> found = Resolve(host);
  return !found.empty() &&
         std::ranges::all_of(found, [](const std::string& ip) { return ip.starts_with("127."); });
}

struct HttpServer::State {
  void Answer(const httplib::Request& request, httplib::Response& response,
              const httplib::ContentReader* reader) const {
    HttpReply reply = handler({request.method == "HEAD" ? std::string_view("GET") : request.method,
                               request.path, request.get_header_value("Authorization"),
                               request.has_header("Origin"), [&](int64_t most_bytes) {
                                 return reader != nullptr
                                            ? ReadBody(request, response, *reader, most_bytes)
                                            : HttpRequest::Body();
                               }});
    response.status = reply.status;
    response.set_content(std::move(reply.body), reply.type);
    for (const auto& [name, value] : reply.headers) response.set_header(name, value);
    if (reply.held) response.user_data.set("held", std::move(reply.held));
  }

  // A connection holds a thread, so connections take turns while some wait. Otherwise one that was
  // only told to come back later stays, since connecting again would add to the load.
  void DecideOnConnection(const httplib::Request& request, httplib::Response& response) const {
    // The library would take the next request for the body of this one.
    const bool unmeasured = request.method == "POST" && !request.has_header("Content-Length") &&
                            !request.has_header("Transfer-Encoding");
    if (ending || unmeasured || connections > options.threads) {
      response.headers.erase("Keep-Alive");
      response.headers.erase("Connection");
      response.set_header("Connection", "close");
    } else if (options.keep_alive && response.status == httplib::ServiceUnavailable_503 &&
               request.get_header_value("Connection") != "close") {
      response.headers.erase("Connection");
    }
  }

  void Configure() {
    using Routed = httplib::Server::HandlerResponse;
    http.new_task_queue = [this] { return new CountingPool(options, connections); };
    http.set_keep_alive_max_count(options.keep_alive ? INT32_MAX : 1)
        .set_keep_alive_timeout(options.patience_seconds)
        .set_read_timeout(options.patience_seconds)
        .set_payload_max_length(options.most_discarded)
        .set_tcp_nodelay(true);
    // The default would let a second server share the port.
    http.set_socket_options([this](socket_t socket) {
      const int yes = 1;
      setsockopt(listener = socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    });
    http.set_pre_routing_handler([this](const auto& request, auto& response) {
      if (request.method == "POST") return Routed::Unhandled;  // Only its route gets a reader.
      Answer(request, response, nullptr);
      return Routed::Handled;
    });
    http.Post(".*",
              [this](const auto& request, auto& response, const httplib::ContentReader& reader) {
                Answer(request, response, &reader);
              });
    http.set_error_handler([](const httplib::Request&, httplib::Response& response) {
      if (!response.body.empty()) return;
      response.headers.erase("Content-Type");
      response.set_content(Format(R"({{"error":"{}"}})", httplib::status_message(response.status)),
                           "application/json");
    });
    http.set_post_routing_handler(std::bind_front(&State::DecideOnConnection, this));
  }

  Options options;
  Handler handler;
  std::atomic<int64_t> connections = 0;
  std::atomic<bool> ending = false;
  socket_t listener = -1;
  std::string address;
  httplib::Server http;
  std::jthread thread;
};

HttpServer::HttpServer(const HttpAddress& address, const Options& options, Handler handler)
    : state_(std::make_unique<State>(options, std::move(handler))) {
  state_->Configure();
  httplib::Server& http = state_->http;
  const std::string& shown = address.host;
  const std::string host = shown == "*"             ? "0.0.0.0"
                           : shown.starts_with('[') ? shown.substr(1, shown.size() - 2)
                                                    : shown;
  errno = EADDRNOTAVAIL;  // What a name that does not resolve leaves.
  const int port = address.port == 0                       ? http.bind_to_any_port(host)
                   : http.bind_to_port(host, address.port) ? address.port
                                                           : -1;
  // The library asks for a backlog of 5, which would drop a burst of connections.
  if (port < 0 || listen(state_->listener, SOMAXCONN) != 0)
    throw Error("cannot listen on {}:{} for HTTP: {}", shown, address.port, LastSystemError());
  state_->address = Format("{}:{}", shown, port);
  state_->thread = std::jthread([&http] { http.listen_after_bind(); });
  http.wait_until_ready();
}

HttpServer::~HttpServer() { state_->http.stop(); }

const std::string& HttpServer::address() const { return state_->address; }

void HttpServer::EndConnections() { state_->ending = true; }

}  // namespace mqgnn
