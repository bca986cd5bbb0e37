#pragma once

#include <map>
#include <memory>
#include <string>

#include "partition/readers/node_set.h"

namespace mqgnn {

inline constexpr int64_t kMostCategories = 10'000;

// Collects a column's values, one for each node or edge in order, and codes them one-hot.
class Categories {
 public:
  // `remedy` says how to leave the column out, unless it is there only on request.
  Categories(std::string origin, std::string column, const Path& folder,
             std::string_view remedy = "")
      : origin_(std::move(origin)),
        column_(std::move(column)),
        remedy_(remedy),
        codes_(std::make_shared<Spool>(folder)) {}

  void Add(std::string_view value);  // An empty one is no category, and 2.0 is 2.

  // The features are called COLUMN=VALUE, and sorted by value.
  FeatureBlock Block() const;

 private:
  std::string origin_;
  std::string column_;
  std::string_view remedy_;
  std::map<std::string, int32_t, std::less<>> seen_;
  std::shared_ptr<Spool> codes_;
};

// The same of each column of a block of numbers that are codes.
std::vector<FeatureBlock> AsCategories(const FeatureBlock& codes,
                                       std::span<const std::string> columns, const Path& folder);

}  // namespace mqgnn
