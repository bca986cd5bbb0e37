#pragma once

#include <future>
#include <memory>
#include <string>
#include <vector>

#include "graph_server/connections.h"
#include "graph_server/request_handler.h"

namespace mqgnn {

// The versions of its dataset that a server holds. For the socket's thread only.
//
// Servers switch one by one, and do not know of each other. So an old version stays not only for
// its jobs, but until some job has found a newer one on all of its servers.
class Versions {
 public:
  explicit Versions(std::shared_ptr<RequestHandler> first);

  // Makes it the newest, also if it is held already.
  void Add(std::shared_ptr<RequestHandler> handler);

  // The one with that fingerprint, or else the newest.
  const std::shared_ptr<RequestHandler>& For(const std::string& fingerprint) const;

  // A job has found that version on all of its servers.
  void NoteCommon(const std::string& fingerprint);

  // Lets go of those that are needed no more, and lists the others.
  std::vector<HeldDataset> Review(const Connections& connections);

 private:
  struct Version {
    const std::string& fingerprint() const { return handler->fingerprint(); }

    std::shared_ptr<RequestHandler> handler;
    bool common = false;
    Stopwatch unused;
  };

  std::vector<Version> held_;    // Oldest first.
  std::future<void> releasing_;  // Freeing the space of removed files can take seconds.
};

}  // namespace mqgnn
