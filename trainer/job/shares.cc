#include "trainer/job/shares.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace mqgnn {

std::vector<int> AssignHomes(std::span<const int64_t> loads,
                             const std::vector<std::vector<bool>>& nearby) {
  std::vector<int> heaviest_first(loads.size());
  std::iota(heaviest_first.begin(), heaviest_first.end(), 0);
  std::ranges::sort(heaviest_first, {}, [&](int part) { return std::pair(-loads[part], part); });
  std::vector<int> ranks(nearby.size());
  std::iota(ranks.begin(), ranks.end(), 0);

  std::vector<int> homes(loads.size());
  std::vector<int64_t> taken(nearby.size());
  for (const int part : heaviest_first) {
    homes[part] = std::ranges::min(
        ranks, {}, [&](int rank) { return std::tuple(!nearby[rank][part], taken[rank]); });
    taken[homes[part]] += loads[part] + 1;  // Parts without load are spread too.
  }
  return homes;
}

std::vector<std::vector<Slice>> DivideItems(std::span<const int64_t> counts,
                                            std::span<const int> homes, int ranks) {
  const int parts = static_cast<int>(counts.size());
  const int64_t total = std::reduce(counts.begin(), counts.end());
  std::vector<int64_t> wanted(ranks);
  for (int rank = 0; rank < ranks; ++rank) wanted[rank] = EvenShare(total, ranks, rank).size();

  std::vector<std::vector<Slice>> shares(ranks);
  std::vector<int64_t> given(parts);
  const auto take = [&](int rank, int part) {
    const int64_t count = std::min(wanted[rank], counts[part] - given[part]);
    if (count > 0) shares[rank].push_back({part, {given[part], given[part] + count}});
    wanted[rank] -= count;
    given[part] += count;
  };
  for (int part = 0; part < parts; ++part) take(homes[part], part);
  for (int rank = 0, part = 0; rank < ranks && part < parts;) {
    take(rank, part);
    ++(wanted[rank] == 0 ? rank : part);
  }
  return shares;
}

}  // namespace mqgnn
