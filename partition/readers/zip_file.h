#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "common/base/files.h"

struct zip;

namespace mqgnn {

// Damage is an InputError that names the file.
class ZipFile {
 public:
  struct Entry {
    std::string name;
    int64_t size = 0;  // Unpacked.
    uint64_t index = 0;
    bool link = false;
  };

  // Refuses a file whose entries together unpack to more than CheckExpansion allows.
  ZipFile(const FileReader& file, std::string name, int64_t most_expansion);

  const std::vector<Entry>& entries() const { return entries_; }

  // Passes an entry's bytes in pieces, and checks their size and CRC.
  void Unpack(const Entry& entry, const std::function<void(std::string_view)>& take) const;

 private:
  std::string name_;
  std::shared_ptr<zip> zip_;
  std::vector<Entry> entries_;
};

}  // namespace mqgnn
