#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "partition/readers/input_array.h"

namespace mqgnn {

// Named arrays in one file: .npz or safetensors.
class Archive {
 public:
  virtual ~Archive() = default;

  const std::string& name() const { return name_; }
  const std::vector<std::string>& members() const { return members_; }
  bool Has(std::string_view member) const;

  // `given` if it is not empty, or else the only member, or the first of `usual` that is there.
  std::string Choose(const std::string& given, std::span<const std::string_view> usual) const;

  virtual StoredArray Open(const std::string& member) const = 0;

  // A short text that comes with the arrays: a member of strings, or a key of the metadata.
  virtual std::string Text(const std::string& key) const = 0;

 protected:
  std::string name_;
  std::vector<std::string> members_;
};

std::unique_ptr<Archive> OpenArchive(const Path& file, const Workspace& workspace);

}  // namespace mqgnn
