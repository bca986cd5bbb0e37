#include "graph_server/versions.h"

#include <algorithm>

#include "common/base/log.h"

namespace mqgnn {
namespace {

constexpr double kSecondsToReconnect = 3;

}  // namespace

Versions::Versions(std::shared_ptr<RequestHandler> first) {
  held_.push_back({std::move(first), true});
}

void Versions::Add(std::shared_ptr<RequestHandler> handler) {
  std::erase_if(held_,
                [&](const Version& each) { return each.fingerprint() == handler->fingerprint(); });
  held_.push_back({std::move(handler)});
}

const std::shared_ptr<RequestHandler>& Versions::For(const std::string& fingerprint) const {
  const auto found = std::ranges::find(held_, fingerprint, &Version::fingerprint);
  return (found == held_.end() ? held_.back() : *found).handler;
}

void Versions::NoteCommon(const std::string& fingerprint) {
  const auto found = std::ranges::find(held_, fingerprint, &Version::fingerprint);
  if (found != held_.end()) found->common = true;
}

std::vector<HeldDataset> Versions::Review(const Connections& connections) {
  std::vector<HeldDataset> kept;
  std::vector<std::shared_ptr<RequestHandler>> spare;
  bool newer_is_common = false;
  for (int64_t at = std::ssize(held_) - 1; at >= 0; --at) {
    Version& version = held_[at];
    const int64_t jobs = connections.CountJobsOn(version.fingerprint());
    // Of those that no job has found everywhere, the last two will do.
    const bool awaited = !newer_is_common && (version.common || kept.size() < 2);
    newer_is_common |= version.common;
    if (jobs > 0 || awaited) version.unused.Restart();
    if (version.unused.seconds() < kSecondsToReconnect || connections.AnyIsChoosing()) {
      kept.insert(kept.begin(), {version.fingerprint(), jobs});
      continue;
    }
    LogInfo("let go of dataset {}", version.fingerprint());
    spare.push_back(std::move(version.handler));
    held_.erase(held_.begin() + at);
  }
  if (!spare.empty())
    releasing_ =
        std::async(std::launch::async, [spare = std::move(spare)]() mutable { spare.clear(); });
  return kept;
}

}  // namespace mqgnn
