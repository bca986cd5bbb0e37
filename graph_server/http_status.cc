#include "graph_server/http_status.h"

#include <httplib.h>

#include <mutex>
#include <thread>

#include "common/base/text.h"
#include "graph_server/metrics.h"

namespace mqgnn {
namespace {

constexpr double kStaleSeconds = 10;

}  // namespace

struct HttpStatus::State {
  std::string_view Health() const {
    if (!status) return "starting";
    if (status->stuck || since_update.seconds() > kStaleSeconds) return "stuck";
    return status->load.draining ? "draining" : "ok";
  }

  std::mutex mutex;  // Guards the next two.
  std::optional<ServerStatus> status;
  Stopwatch since_update;

  std::string address;
  httplib::Server http;
  std::jthread thread;
};

HttpStatus::HttpStatus(const std::string& address) : state_(std::make_unique<State>()) {
  const size_t colon = std::min(address.rfind(':'), address.size());
  const std::string shown = address.substr(0, colon);
  int64_t port = ParseInteger(address.substr(std::min(colon + 1, address.size()))).value_or(-1);
  if (shown.empty() || shown.find('/') != std::string::npos || port < 0 || port > 65535) {
    throw InputError("--http is \"{}\"; expected HOST:PORT, such as 127.0.0.1:9601", address);
  }
  const std::string host = shown == "*"             ? "0.0.0.0"
                           : shown.starts_with('[') ? shown.substr(1, shown.size() - 2)
                                                    : shown;
  State& state = *state_;
  httplib::Server& http = state.http;
  http.new_task_queue = [] { return new httplib::ThreadPool(4, 4, 64); };
  http.set_keep_alive_max_count(1).set_keep_alive_timeout(1).set_read_timeout(1);
  http.set_payload_max_length(0);
  // The default would let a second server share the port.
  http.set_socket_options([](socket_t socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  });
  http.Get("/healthz", [&state](const httplib::Request&, httplib::Response& response) {
    const std::scoped_lock lock(state.mutex);
    response.status = state.Health() == "ok" ? 200 : 503;
    response.set_content(Format("{}\n", state.Health()), "text/plain");
  });
  http.Get("/metrics", [&state](const httplib::Request&, httplib::Response& response) {
    std::unique_lock lock(state.mutex);
    const ServerStatus status = state.status.value_or(ServerStatus{});
    const bool healthy = state.Health() == "ok";
    lock.unlock();
    response.set_content(MetricsText(status, healthy), "text/plain; version=0.0.4");
  });
  errno = EADDRNOTAVAIL;  // What a name that does not resolve leaves.
  if (port == 0) {
    port = http.bind_to_any_port(host);
  } else if (!http.bind_to_port(host, static_cast<int>(port))) {
    port = -1;
  }
  if (port < 0) throw Error("cannot listen on {} for HTTP: {}", address, LastSystemError());
  state.address = Format("{}:{}", shown, port);
  state.thread = std::jthread([&http] { http.listen_after_bind(); });
  http.wait_until_ready();
}

HttpStatus::~HttpStatus() { state_->http.stop(); }

const std::string& HttpStatus::address() const { return state_->address; }

void HttpStatus::Update(const ServerStatus& status) {
  const std::scoped_lock lock(state_->mutex);
  state_->status = status;
  state_->since_update.Restart();
}

}  // namespace mqgnn
