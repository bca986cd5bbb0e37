#include "common/daemon/http_server.h"

#include <microhttpd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <thread>

#include "common/base/clock.h"
#include "common/base/error.h"
#include "common/base/network.h"
#include "common/base/text.h"

namespace mqgnn {
namespace {

constexpr double kLongestUploadSeconds = 30;
constexpr double kSecondsForLastUploads = 2;
constexpr int64_t kSmallBodyBytes = 16 << 10;  // There is always room for one of these.
constexpr const char* kTlsVersions = "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2";

// A request, from its headers until its reply has been sent.
struct Exchange {
  HttpRequest request;
  int64_t most_bytes = 0;
  int64_t counted_bytes = 0;
  Stopwatch age;
  bool whole = false;
  bool suspended = false;
  std::optional<HttpReply> reply;
};

HttpRequest HeadOf(MHD_Connection* connection, const char* path, std::string_view method) {
  const auto header = [&](const char* name) -> std::optional<std::string> {
    const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
    return value != nullptr ? std::optional(value) : std::nullopt;
  };
  const std::string host = header("Host").value_or("");
  const MHD_ConnectionInfo* marked =
      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT);
  return {.method = std::string(method == "HEAD" ? "GET" : method),
          .path = path,
          .host = ToLower(host.ends_with(']') ? host : host.substr(0, host.rfind(':'))),
          .authorization = header("Authorization").value_or(""),
          .from_web_page = header("Origin").has_value(),
          .from_own_user = marked->socket_context != nullptr};
}

void MarkIfOwnUsers(void* /*unused*/, MHD_Connection* connection, void** mark,
                    MHD_ConnectionNotificationCode event) {
  if (event != MHD_CONNECTION_NOTIFY_STARTED) return;
  const int socket =
      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
  *mark = IsFromOwnUser(socket) ? connection : nullptr;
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
  const std::vector<std::string> found = host == "*" ? std::vector<std::string>() : Resolve(host);
  return !found.empty() && std::ranges::all_of(found, mqgnn::IsLoopback);
}

class HttpServer::State {
 public:
  State(const HttpAddress& place, Options options, Handler handler)
      : options_(std::move(options)),
        handler_(std::move(handler)),
        listener_(ListenOn(place.host, place.port)) {
    if (!listener_)
      throw Error("cannot listen on {}:{} for HTTP: {}", place.host, place.port, LastSystemError());
    address = Format("{}:{}", place.host, PortOf(listener_));
    const bool tls = !options_.key.empty();
    std::array<MHD_OptionItem, 4> secure = {
        {{MHD_OPTION_HTTPS_MEM_CERT, 0, options_.certificates.data()},
         {MHD_OPTION_HTTPS_MEM_KEY, 0, options_.key.data()},
         {MHD_OPTION_HTTPS_PRIORITIES, 0, const_cast<char*>(kTlsVersions)},
         {MHD_OPTION_END, 0, nullptr}}};
    daemon_ = MHD_start_daemon(
        MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME |
            (tls ? MHD_USE_TLS : MHD_NO_FLAG),
        0, nullptr, nullptr, OnRequest, this,                                             //
        MHD_OPTION_LISTEN_SOCKET, listener_.get(),                                        //
        MHD_OPTION_CONNECTION_LIMIT, static_cast<unsigned>(options_.connections),         //
        MHD_OPTION_CONNECTION_TIMEOUT, static_cast<unsigned>(options_.patience_seconds),  //
        MHD_OPTION_NOTIFY_CONNECTION, MarkIfOwnUsers, nullptr,                            //
        MHD_OPTION_NOTIFY_COMPLETED, OnEnd, this,                                         //
        MHD_OPTION_ARRAY, tls ? secure.data() : &secure.back(), MHD_OPTION_END);
    if (daemon_ != nullptr) return;
    if (tls)
      throw InputError(
          "cannot start TLS; give a certificate and its own key as PEM files, without a password");
    throw Error("cannot serve HTTP on {}: {}", address, LastSystemError());
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;

  ~State() {
    MHD_quiesce_daemon(daemon_);
    shutdown(listener_.get(), SHUT_RDWR);
    for (const Stopwatch waited;; std::this_thread::sleep_for(Seconds(0.01))) {
      const std::scoped_lock lock(mutex_);
      stopped_ = whole_ == 0 && resuming_ == 0 &&
                 (begun_ == 0 || waited.seconds() > kSecondsForLastUploads);
      if (stopped_) break;
    }
    MHD_stop_daemon(daemon_);
  }

  std::string address;
  std::atomic<bool> ending = false;

 private:
  // The library calls this for the headers, for each piece of the body, and then until it has a
  // reply.
  static MHD_Result OnRequest(void* state, MHD_Connection* connection, const char* path,
                              const char* method, const char* /*version*/, const char* piece,
                              size_t* size, void** kept) try {
    State& self = *static_cast<State*>(state);
    if (*kept == nullptr) {
      *kept = self.Begin(HeadOf(connection, path, method)).release();
      return MHD_YES;
    }
    Exchange& exchange = *static_cast<Exchange*>(*kept);
    const bool goes_on = *size > 0 ? self.Receive(exchange, {piece, std::exchange(*size, 0)})
                                   : self.Answer(exchange, connection);
    return goes_on ? MHD_YES : MHD_NO;
  } catch (const std::exception&) {
    return MHD_NO;  // Out of memory.
  }

  static void OnEnd(void* state, MHD_Connection* /*connection*/, void** kept,
                    MHD_RequestTerminationCode /*reason*/) {
    State& self = *static_cast<State*>(state);
    const std::unique_ptr<Exchange> exchange(static_cast<Exchange*>(std::exchange(*kept, nullptr)));
    if (!exchange) return;
    self.held_bytes_ -= exchange->counted_bytes;
    const std::scoped_lock lock(self.mutex_);
    --self.begun_;
    self.whole_ -= exchange->whole ? 1 : 0;
  }

  std::unique_ptr<Exchange> Begin(HttpRequest head) {
    auto exchange = std::make_unique<Exchange>(std::move(head));
    if (options_.most_bytes) exchange->most_bytes = options_.most_bytes(exchange->request);
    const std::scoped_lock lock(mutex_);
    ++begun_;
    return exchange;
  }

  bool Receive(Exchange& exchange, std::string_view piece) {
    using enum HttpRequest::Body;
    HttpRequest& request = exchange.request;
    const int64_t size = std::ssize(request.body) + std::ssize(piece);
    held_bytes_ -= std::exchange(exchange.counted_bytes, 0);
    if (request.state == kWhole && size > exchange.most_bytes) request.state = kTooLarge;
    if (request.state == kWhole && size > kSmallBodyBytes) {
      if (held_bytes_ + size > options_.memory) request.state = kNoRoom;
      if (request.state == kWhole) held_bytes_ += exchange.counted_bytes = size;
    }
    request.state == kWhole ? static_cast<void>(request.body += piece)
                            : std::string().swap(request.body);
    return exchange.age.seconds() < kLongestUploadSeconds;
  }

  bool Answer(Exchange& exchange, MHD_Connection* connection) {
    std::unique_lock lock(mutex_);
    if (stopped_) return false;
    if (!std::exchange(exchange.whole, true)) {
      ++whole_;
      lock.unlock();
      handler_(exchange.request, std::bind_front(&State::Deliver, this, &exchange, connection));
      lock.lock();
    }
    if (exchange.reply) return Send(*exchange.reply, connection);
    MHD_suspend_connection(connection);
    return exchange.suspended = true;
  }

  void Deliver(Exchange* exchange, MHD_Connection* connection, HttpReply reply) {
    std::unique_lock lock(mutex_);
    exchange->reply = std::move(reply);
    if (!exchange->suspended) return;
    ++resuming_;
    lock.unlock();
    MHD_resume_connection(connection);
    --resuming_;
  }

  bool Send(const HttpReply& reply, MHD_Connection* connection) const {
    const std::unique_ptr<MHD_Response, void (*)(MHD_Response*)> response(
        MHD_create_response_from_buffer_static(reply.body.size(), reply.body.data()),
        MHD_destroy_response);
    if (!response) return false;
    MHD_add_response_header(response.get(), "Content-Type", reply.type.c_str());
    for (const auto& [name, value] : reply.headers)
      MHD_add_response_header(response.get(), name.c_str(), value.c_str());
    if (ending) MHD_add_response_header(response.get(), "Connection", "close");
    return MHD_queue_response(connection, reply.status, response.get()) == MHD_YES;
  }

  Options options_;
  Handler handler_;
  Descriptor listener_;
  int64_t held_bytes_ = 0;  // For the library's thread.
  std::mutex mutex_;        // Guards the next three, and each exchange's reply.
  int64_t begun_ = 0;       // Open exchanges, and those of them whose request is whole.
  int64_t whole_ = 0;
  bool stopped_ = false;
  std::atomic<int> resuming_ = 0;
  MHD_Daemon* daemon_ = nullptr;
};

HttpServer::HttpServer(const HttpAddress& address, Options options, Handler handler)
    : state_(std::make_unique<State>(address, std::move(options), std::move(handler))) {}

HttpServer::~HttpServer() = default;

const std::string& HttpServer::address() const { return state_->address; }

void HttpServer::EndConnections() { state_->ending = true; }

}  // namespace mqgnn
