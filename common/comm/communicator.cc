#include "common/comm/communicator.h"

#include <algorithm>

#include "common/base/error.h"

namespace mqgnn {

void Exchange::Validate(int ranks) const {
  const auto covers = [ranks](const std::vector<int64_t>& starts, int64_t bytes) {
    return std::ssize(starts) == ranks + 1 && starts.front() == 0 && starts.back() == bytes &&
           std::ranges::is_sorted(starts);
  };
  if (!covers(sent_starts, std::ssize(sent)) || !covers(received_starts, std::ssize(received))) {
    throw Error("an all-to-all among {} ranks cuts {} bytes at {}, and {} bytes at {}", ranks,
                sent.size(), Join(sent_starts, ","), received.size(), Join(received_starts, ","));
  }
}

std::unique_ptr<Communicator> Communicator::NewLane() {
  throw Error("only a communicator of the host has lanes");
}

std::vector<std::string> GatherStrings(Communicator& comm, const std::string& mine) {
  const std::vector<size_t> sizes = GatherValues(comm, mine.size());
  const size_t longest = std::ranges::max(sizes);
  std::string padded = mine;
  padded.resize(longest);
  std::string all(longest * sizes.size(), '\0');
  comm.AllGather(std::as_bytes(std::span(padded)), std::as_writable_bytes(std::span(all))).get();
  std::vector<std::string> strings(sizes.size());
  for (size_t rank = 0; rank < sizes.size(); ++rank) {
    strings[rank] = all.substr(rank * longest, sizes[rank]);
  }
  return strings;
}

std::string BroadcastString(Communicator& comm, std::string text) {
  text.resize(GatherValues(comm, text.size())[0]);
  comm.Broadcast(std::as_writable_bytes(std::span(text)), 0).get();
  return text;
}

void Barrier(Communicator& comm) { GatherValues(comm, '\0'); }

}  // namespace mqgnn
