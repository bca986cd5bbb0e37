#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "common/base/error.h"

// Declares `function`, which another file defines, and adds what it returns to `kinds`. So a
// factory needs one line for each kind, and a kind needs no header.
#define MQGNN_ADD_KIND(kinds, function)            \
  {                                                \
    extern decltype(kinds)::value_type function(); \
    (kinds).push_back(function());                 \
  }

namespace mqgnn {

template <class Kind>
std::vector<std::string> NamesOf(const std::vector<Kind>& kinds) {
  std::vector<std::string> names(kinds.size());
  std::ranges::transform(kinds, names.begin(), &Kind::name);
  return names;
}

template <class Kind>
const Kind& KindNamed(const std::vector<Kind>& kinds, const std::string& name, const char* what) {
  const auto found = std::ranges::find(kinds, name, &Kind::name);
  if (found != kinds.end()) return *found;
  throw InputError("there is no {} \"{}\"; this version has {}", what, name,
                   Join(NamesOf(kinds), ", "));
}

}  // namespace mqgnn
