// Asks `mqgnn serve-model` on this host about random nodes, and prints what came of it as JSON. It
// is one thread on plain sockets, so that it leaves the cores to the service.

#include <arpa/inet.h>
#include <sys/epoll.h>

#include <algorithm>
#include <map>

#include "common/base/descriptor.h"
#include "common/base/error.h"
#include "common/base/program.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "common/daemon/long_life.h"

namespace mqgnn {
namespace {

constexpr double kLongestIdle = 2;  // Less than the service keeps a connection for.
constexpr double kLongestWait = 60;
// Replies are read in between, or a client that falls behind would only open connections.
constexpr int kMostSentAtOnce = 64;

struct Load {
  int64_t port = 0;
  int64_t nodes = 1;
  int64_t ids = 1;
  int64_t clients = 1;
  double rate = 0;
  double seconds = 5;
  std::string more;
};

class QueryClient {
 public:
  explicit QueryClient(Load load) : load_(std::move(load)), poll_(epoll_create1(0)) {}

  std::string Run() {
    std::array<epoll_event, 256> events{};
    while (clock_.seconds() < load_.seconds + (open_ > 0 ? kLongestWait : 0)) {
      for (int i = 0; i < kMostSentAtOnce; ++i) {
        const std::optional<double> due = Due();
        if (!due) break;
        Send(*due);
      }
      const int count = epoll_wait(poll_.get(), events.data(), events.size(), 1);
      for (int i = 0; i < count; ++i) Receive(events[i].data.fd);
    }
    std::ranges::sort(latencies_);
    const auto at = [&](double share) {
      return latencies_.empty() ? 0
                                : 1000 * latencies_[static_cast<size_t>(
                                             share * static_cast<double>(latencies_.size() - 1))];
    };
    return Format(
        R"({{"sent":{},"answered":{},"busy":{},"seconds":{},"median_ms":{},"p99_ms":{}}})", sent_,
        latencies_.size(), busy_, clock_.seconds(), at(0.5), at(0.99));
  }

 private:
  struct Connection {
    Descriptor socket;
    std::string received;
    bool asking = false;
    double since = 0;
  };

  // At a fixed rate, a query's time runs from when it was due, however late it is sent.
  std::optional<double> Due() const {
    const double now = clock_.seconds();
    if (load_.rate == 0 && open_ >= load_.clients) return std::nullopt;
    const double due = load_.rate > 0 ? static_cast<double>(sent_) / load_.rate : now;
    return due <= now && due < load_.seconds ? std::optional(due) : std::nullopt;
  }

  Connection& Idle() {
    while (!idle_.empty()) {
      const auto found = connections_.find(idle_.back());
      idle_.pop_back();
      if (clock_.seconds() - found->second.since < kLongestIdle) return found->second;
      connections_.erase(found);
    }
    Descriptor made(socket(AF_INET, SOCK_STREAM, 0));
    const int fd = made.get();
    const sockaddr_in address{AF_INET, htons(load_.port), {htonl(INADDR_LOOPBACK)}};
    epoll_event event{EPOLLIN, {.fd = fd}};
    if (connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
        epoll_ctl(poll_.get(), EPOLL_CTL_ADD, fd, &event) != 0)
      throw Error("cannot connect: {}", LastSystemError());
    return connections_[fd] = {std::move(made)};
  }

  void Send(double due) {
    std::vector<int64_t> ids(load_.ids);
    for (int64_t i = 0; i < load_.ids; ++i) ids[i] = RandomKey().With(sent_).Below(load_.nodes, i);
    const std::string body =
        Format(R"({{"ids":[{}]{}{}}})", Join(ids, ","), load_.more.empty() ? "" : ",", load_.more);
    const std::string request =
        Format("POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{}",
               body.size(), body);
    Connection& connection = Idle();
    connection.asking = true;
    connection.since = due;
    send(connection.socket.get(), request.data(), request.size(), MSG_NOSIGNAL);
    ++sent_;
    ++open_;
  }

  void Receive(int fd) {
    Connection& connection = connections_.at(fd);
    const ssize_t count = recv(fd, buffer_.data(), buffer_.size(), 0);
    if (count <= 0) {
      open_ -= connection.asking ? 1 : 0;
      std::erase(idle_, fd);
      connections_.erase(fd);
      return;
    }
    std::string& text = connection.received.append(buffer_.data(), count);
    const size_t body = text.find("\r\n\r\n");
    if (body == std::string::npos) return;
    constexpr std::string_view kLength = "Content-Length: ";
    if (text.size() < body + 4 + std::stoul(text.substr(text.find(kLength) + kLength.size(), 12)))
      return;
    if (text.starts_with("HTTP/1.1 200")) latencies_.push_back(clock_.seconds() - connection.since);
    busy_ += text.starts_with("HTTP/1.1 503") ? 1 : 0;
    --open_;
    if (text.find("Connection: close") < body) {
      connections_.erase(fd);
      return;
    }
    connection = {std::move(connection.socket), "", false, clock_.seconds()};
    idle_.push_back(fd);
  }

  Load load_;
  Descriptor poll_;
  Stopwatch clock_;
  std::map<int, Connection> connections_;
  std::vector<int> idle_;
  std::array<char, 1 << 16> buffer_{};
  int64_t sent_ = 0;
  int64_t open_ = 0;
  int64_t busy_ = 0;
  std::vector<double> latencies_;
};

int AskService(const Arguments& arguments) {
  Load load;
  Options options("query_client", "Put load on a model service on this host.",
                  "  query_client --port 8080 --nodes 2708 --clients 32");
  options.Integer("--port", load.port, 1, 65535, "The service's").required = true;
  options.Integer("--nodes", load.nodes, 1, kLargestInteger, "The ids run from 0 to this");
  options.Integer("--ids", load.ids, 1, 10'000, "In each query");
  options.Integer("--clients", load.clients, 1, 10'000, "Each asks again once it has its reply");
  options.Number("--rate", load.rate, 0, 1e7,
                 "In place of that: queries a second, whatever the replies");
  options.Number("--seconds", load.seconds, 0.1, 1e6, "For how long");
  options.Text("--more", "JSON", load.more, "Further members of each body");
  if (!options.Parse(arguments)) return 0;
  MakeRoomFor(INT32_MAX);
  PrintLine(QueryClient(load).Run());
  return 0;
}

}  // namespace
}  // namespace mqgnn

int main(int argc, char** argv) { return mqgnn::RunProgram(argc, argv, mqgnn::AskService); }
