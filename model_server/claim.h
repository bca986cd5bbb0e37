#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "model_server/refusal.h"

namespace mqgnn {

// A share of a bounded count, which is given back with the object.
class Claim {
 public:
  Claim(std::atomic<int64_t>& used, int64_t limit, const char* what)
      : used_(used), limit_(limit), what_(what) {}
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() { used_ -= taken_; }

  // Throws a Refusal if there is no room. With nothing else open, there always is.
  void RaiseTo(int64_t count) {
    const int64_t more = std::max<int64_t>(0, std::min(count, limit_) - taken_);
    for (int64_t used = used_; more > 0;) {
      if (used + more > limit_)
        throw Refusal(HttpCode::kUnavailable, "overloaded: too many {}; try again later", what_);
      if (used_.compare_exchange_weak(used, used + more)) break;
    }
    taken_ += more;
  }

 private:
  std::atomic<int64_t>& used_;
  int64_t limit_;
  const char* what_;
  int64_t taken_ = 0;
};

}  // namespace mqgnn
