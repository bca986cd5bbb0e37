#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace mqgnn {

// HOST:PORT, where the host may be * and port 0 picks a free one.
struct HttpAddress {
  // Throws InputError, naming the `option`.
  HttpAddress(const std::string& text, std::string_view option);

  bool IsLoopback() const;

  std::string host;  // As it was written.
  int port = 0;
};

struct HttpRequest {
  struct Body {
    enum class State : uint8_t { kWhole, kTooLarge, kBroken };
    State state = State::kWhole;
    std::string text;
  };

  std::string_view method;  // HEAD counts as GET.
  std::string_view path;
  std::string authorization;
  bool from_web_page = false;                    // Whether it has an Origin.
  std::function<Body(int64_t most_bytes)> read;  // For a POST, once.
};

struct HttpReply {
  int status = 200;
  std::string body;
  std::string type = "application/json";
  std::vector<std::pair<std::string, std::string>> headers;
  std::shared_ptr<void> held;  // Until it has been sent.
};

// Listens, and calls a handler on the thread of each connection.
class HttpServer {
 public:
  struct Options {
    int64_t threads = 4;
    int64_t most_waiting = 0;  // Connections without a thread, past which they are cut; 0 for any.
    int patience_seconds = 1;  // With a silent client.
    bool keep_alive = false;
    // Of a body that is not wanted. A client that is cut off while it sends would not see the
    // reply.
    int64_t most_discarded = 0;
  };
  using Handler = std::function<HttpReply(const HttpRequest&)>;

  HttpServer(const HttpAddress& address, const Options& options, Handler handler);
  // Stops listening, and waits for the replies to the requests that have come.
  ~HttpServer();

  const std::string& address() const;

  // From now on, each reply ends its connection.
  void EndConnections();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace mqgnn
