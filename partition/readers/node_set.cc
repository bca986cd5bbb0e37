#include "partition/readers/node_set.h"

#include "common/base/error.h"
#include "common/base/text.h"

namespace mqgnn {

void RequireWidth(int64_t columns, const std::string& origin) {
  if (columns <= kMostFeatures) return;
  throw InputError("{} is over the limit of {}", origin, FormatCount(kMostFeatures, "feature"));
}

void NodeSet::Grow(int64_t count) {
  Narrow<Vertex>(count, "the node count");
  reading_->nodes += count - std::exchange(count_, count);
  reading_->workspace.Spare(Narrow<Vertex>(reading_->nodes, "the node count"));
}

void NodeSet::StartList(const std::string& origin) {
  origin_ = origin;
  ids_ = std::make_shared<TextSpool>(reading_->workspace.folder);
}

void NodeSet::RequireCount(int64_t count, const std::string& origin, std::string_view noun) {
  if (!fixed() && count_ == 0) {
    origin_ = origin;
    Grow(count);
  }
  if (count == count_) return;
  throw InputError("{} has {}, but there are {}{}{}", origin, FormatCount(count, noun),
                   FormatCount(count_, "node"), fixed() ? " in " + origin_ : "",
                   std::abs(count - count_) == 1 && !doubt.empty() ? "; " + doubt : "");
}

Vertex NodeSet::Find(std::string_view id) const {
  if (has_ids()) return index_.Find(IdIndex::KeyOf(id));
  const int64_t number = ParseInteger(id).value_or(-1);
  return number >= first_id_ && number - first_id_ < count_
             ? static_cast<Vertex>(number - first_id_)
             : kNoVertex;
}

Vertex NodeSet::Add(std::string_view id) {
  if (!fixed() && !has_ids() && count_ == 0) StartList("");
  if (has_ids()) {
    index_.Add(IdIndex::KeyOf(id), static_cast<Vertex>(count_));
    ids_->Append(id);
    Grow(count_ + 1);
  } else if (const int64_t number = ParseInteger(id).value_or(-1); number >= first_id_) {
    Grow(std::min(number - first_id_, kMaxVertices) + 1);
  } else {
    throw InputError("cannot add the node \"{:.60}\", as those of {} are numbered from {}", id,
                     origin_, first_id_);
  }
  return static_cast<Vertex>(count_ - 1);
}

std::string NodeSet::IdOf(int64_t node) const {
  return has_ids() ? ids_->At(node) : std::to_string(first_id_ + node);
}

void NodeSet::ForEachId(const std::function<void(std::string_view)>& visit) const {
  if (has_ids()) return ids_->ForEach([&](int64_t, std::string_view id) { visit(id); });
  for (int64_t node = 0; node < count_; ++node) visit(std::to_string(first_id_ + node));
}

void NodeSet::SetSplit(int64_t node, Split split) {
  if (node >= std::ssize(splits)) splits.resize(node + 1, kNoSplit);
  if (splits[node] != kNoSplit && splits[node] != Index(split)) {
    throw InputError("node \"{}\" is in both the {} and the {} split; keep it in one", IdOf(node),
                     kSplitNames[splits[node]], kSplitNames[Index(split)]);
  }
  splits[node] = static_cast<int8_t>(split);
}

}  // namespace mqgnn
