#pragma once

#include <initializer_list>
#include <string_view>
#include <utility>

#include "common/base/files.h"

namespace mqgnn {

// Curves for TensorBoard, in a new file of `folder`.
class EventFile {
 public:
  // Readers keep `kept_steps` of the earlier jobs' files. With none to keep, those are deleted.
  EventFile(const Path& folder, int64_t kept_steps);

  void Add(int64_t step, std::initializer_list<std::pair<std::string_view, double>> scalars);
  void Flush() { file_.Flush(); }

 private:
  void WriteRecord(std::string_view content);

  FileWriter file_;
};

}  // namespace mqgnn
