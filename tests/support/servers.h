#pragma once

#include "common/graph/dist_graph.h"
#include "common/rpc/cluster.h"
#include "graph_server/request_handler.h"
#include "graph_server/server.h"

namespace mqgnn {

using BeforeWork = std::function<void(const RequestHeader&)>;

// A real server, by default on a free loopback port, whose workers first run `before`.
class RunningServer {
 public:
  RunningServer(const Dataset& dataset, const std::vector<int>& parts, BeforeWork before = nullptr,
                ServerOptions options = {.workers = 4})
      : server_(WithAddress(std::move(options)),
                std::make_shared<Handler>(dataset, parts, std::move(before))),
        ended_(std::async(std::launch::async, [this] { server_.Run(); })) {}
  ~RunningServer() { server_.Stop(); }

  const std::string& address() const { return server_.address(); }
  Server* operator->() { return &server_; }
  bool EndsWithin(Seconds time) const { return ended_.wait_for(time) == std::future_status::ready; }

 private:
  class Handler : public RequestHandler {
   public:
    Handler(const Dataset& dataset, const std::vector<int>& parts, BeforeWork before)
        : RequestHandler(dataset, parts), before_(std::move(before)) {}

    Answer Handle(const RequestHeader& request, const Frames& arrays) override {
      if (before_) before_(request);
      return RequestHandler::Handle(request, arrays);
    }

   private:
    BeforeWork before_;
  };

  static ServerOptions WithAddress(ServerOptions options) {
    if (options.address.empty()) options.address = "tcp://127.0.0.1:0";
    return options;
  }

  Server server_;
  std::future<void> ended_;
};

inline DistGraph Connect(const std::string& addresses, double timeout = 20, ClientKeys keys = {}) {
  const Cluster cluster = ConnectCluster(addresses, {Seconds(timeout), std::move(keys)});
  return {cluster.info, cluster.Holders()};
}

// A client that follows none of Channel's rules.
class RawClient {
 public:
  explicit RawClient(const std::string& address)
      : socket_(Socket::Connect(address, {.max_frame_bytes = kMaxReplyBytes})) {}

  void Send(const Frames& frames) { socket_.Send(frames); }

  // Nothing if no reply comes in time.
  std::optional<ReplyHeader> Receive(Seconds patience = Seconds(30)) {
    for (const Stopwatch waited; waited.seconds() < patience.count();) {
      if (const auto reply = socket_.TryReceive()) return DecodeReply(reply->front().span());
      while (socket_.TryEvent()) continue;
      Socket::Wait(std::array{&socket_}, waker_, Seconds(0.05));
    }
    return std::nullopt;
  }

  Status Ask(const Frames& frames) {
    Send(frames);
    return Receive().value().status;
  }

 private:
  Waker waker_;
  Socket socket_;
};

}  // namespace mqgnn
