#pragma once

#include <functional>
#include <optional>
#include <string>

#include "partition/readers/node_set.h"

namespace mqgnn {

// Treats the ids of one file as --damaged-ids, --float-ids and --unknown-nodes say.
class IdRules {
 public:
  using Where = std::function<std::string()>;

  // The file holds `noun`s.
  IdRules(const ReadOptions& options, std::string noun)
      : options_(options), noun_(std::move(noun)) {}

  // The id as its node is to have it. Nothing if its row is to be left out; then call Skip.
  std::optional<std::string> Clean(std::string_view id, const Where& where);

  // Likewise its node, which is added where that may be, or kNoVertex.
  Vertex Find(NodeSet& nodes, std::string_view id, const Where& where);

  void Skip();

  // Reports what was dropped or added, or throws. Of the file's rows, `kept` are left.
  void Finish(int64_t kept) const;

 private:
  void RefuseTwin(const NodeSet& nodes, const std::string& id, const Where& where) const;

  const ReadOptions& options_;
  std::string noun_;
  std::string first_unknown_;
  bool row_is_unknown_ = false;
  int64_t unknown_ = 0;
  int64_t damaged_ = 0;
  int64_t added_ = 0;
};

}  // namespace mqgnn
