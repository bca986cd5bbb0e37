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
  enum class Body : uint8_t { kWhole, kTooLarge, kNoRoom };

  std::string method;  // HEAD counts as GET.
  std::string path;
  std::string host;  // From its header, without the port.
  std::string authorization;
  bool from_web_page = false;  // Whether it has an Origin.
  bool from_own_user = false;  // Or from root, on this host.
  Body state = Body::kWhole;
  std::string body;
};

struct HttpReply {
  int status = 200;
  std::string body;
  std::string type = "application/json";
  std::vector<std::pair<std::string, std::string>> headers;
  std::shared_ptr<void> held;  // Until it has been sent.
};

// One thread reads and writes for all connections, so an idle or slow one costs no thread. That one
// also calls the handler for each whole request, so the handler must not wait.
class HttpServer {
 public:
  struct Options {
    int64_t connections = 64;
    int patience_seconds = 1;  // With a silent client.
    // How much of a request's body to keep. The rest is read all the same, since a client that is
    // cut off while it sends would not see the reply.
    std::function<int64_t(const HttpRequest&)> most_bytes;
    int64_t memory = 0;        // For all large bodies together.
    std::string certificates;  // With these two, as PEM text, it speaks TLS.
    std::string key;
  };
  // To be called once, at any time and from any thread. The request is valid until then.
  using Respond = std::function<void(HttpReply)>;
  using Handler = std::function<void(const HttpRequest&, Respond)>;

  HttpServer(const HttpAddress& address, Options options, Handler handler);
  // Stops listening, and waits for the replies to the requests that have come.
  ~HttpServer();

  const std::string& address() const;

  // From now on, each reply ends its connection.
  void EndConnections();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace mqgnn
