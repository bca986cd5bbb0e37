#include "trainer/job/memory_budget.h"

#include "common/base/error.h"

namespace mqgnn {

void MemoryBudget::Grant(const std::string& use, int64_t bytes, const std::string& remedy) {
  if (bytes <= 0) return;
  if (bytes >= left_) {
    throw InputError("{} needs {} bytes, and {} are available to this rank; {}raise {}", use,
                     FormatCount(bytes), FormatCount(left_),
                     remedy.empty() ? "" : Format("lower {}, or ", remedy), option_);
  }
  left_ -= bytes;
  granted_.emplace_back(use, bytes);
}

std::string MemoryBudget::Describe() const {
  std::string text;
  for (const auto& [use, bytes] : granted_) text += Format("{} for {}, ", FormatBytes(bytes), use);
  return Format("{}{}{} for steps and evaluation", text, text.empty() ? "" : "and ",
                FormatBytes(left_));
}

}  // namespace mqgnn
