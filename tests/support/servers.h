#pragma once

#include "common/rpc/cluster.h"
#include "graph_server/request_handler.h"
#include "graph_server/server.h"

namespace mqgnn {

// A real server on a loopback port, whose workers first run `before`.
class RunningServer {
 public:
  RunningServer(
      const Dataset& dataset, const std::vector<int>& parts,
      const std::function<void(const RequestHeader&)>& before = [](auto&) {},
      const std::string& address = "tcp://127.0.0.1:0")
      : handler_(dataset, parts),
        server_(address, 4,
                [this, before](const RequestHeader& header, const Frames& arrays) {
                  before(header);
                  return handler_.Answer(header, arrays);
                }),
        thread_([this] { server_.Run(); }) {}
  ~RunningServer() { server_.Stop(); }

  const std::string& address() const { return server_.address(); }

 private:
  RequestHandler handler_;
  Server server_;
  std::jthread thread_;
};

}  // namespace mqgnn
