#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/tables/labels.h"
#include "common/tables/workspace.h"
#include "partition/readers/id_index.h"
#include "partition/readers/time_list.h"

namespace mqgnn {

struct ReadOptions {
  std::string unknown_nodes = "error";   // Or "drop" their edges, or "add" them.
  std::string damaged_ids = "error";     // Or "drop" their rows, or "keep" them.
  std::string float_ids = "error";       // Or "join" 2.0 with 2, or "keep" them apart.
  std::string negative_edges = "error";  // Or "drop" them, or "keep" them as edges.
  std::string decimal = "auto";          // Or "point", or "comma".
  bool gaps_allowed = false;             // Among features.
  int64_t split_index = 0;               // Where masks hold several splits.
};

// What all readers of one graph share.
struct Reading {
  const Workspace& workspace;
  ReadOptions options;
  int64_t nodes = 0;  // Of all types, so far.
  bool has_masks = false;
};

inline constexpr int64_t kMostFeatures = int64_t{1} << 20;

void RequireWidth(int64_t columns, const std::string& origin);  // Throws past that limit.

// Features that come from one place.
struct FeatureBlock {
  std::string origin;
  int64_t rows = 0;  // Nodes past them get zeros.
  int64_t width = 0;
  std::vector<std::string> names;           // May be empty.
  std::function<void(Range, float*)> read;  // With NaN for a gap.
  std::string category_of;                  // The column, if the block is the one-hot code of one.
  bool gaps_expected = false;
  bool from_table = false;     // Whether its columns may each have a unit of their own.
  std::vector<bool> constant;  // By column, if known from before they were rounded to 32 bits.
  bool open_ended = false;     // Whether the width is merely that of the largest index seen.
  bool sparse = false;         // Whether the input leaves out its zeros.
};

// A column of hashed_columns.h.
struct HashedValues {
  std::string column;
  std::shared_ptr<Spool> hashes;  // By node, with 0 for no value. It may be shorter than the nodes.
  int64_t width = 0;
};

struct DateColumn {
  std::string name;
  std::shared_ptr<Spool> seconds;  // Since 1970, by node, with NaN for a gap.
};

// The nodes of one type, as read so far. Either they have ids, or their ids are their positions.
class NodeSet {
 public:
  NodeSet(std::string name, Reading& reading) : name_(std::move(name)), reading_(&reading) {}

  const std::string& name() const { return name_; }
  const std::string& origin() const {
    return origin_;
  }  // The file that says which nodes there are.
  int64_t count() const { return count_; }
  bool fixed() const { return !origin_.empty(); }  // If not, each new id is a new node.
  bool has_ids() const { return ids_ != nullptr; }

  void StartList(const std::string& origin);  // Add then gives the nodes.

  // Numbers the nodes if there are none yet; or else throws unless there are that many.
  void RequireCount(int64_t count, const std::string& origin, std::string_view noun);

  // For numbered nodes: the id of the first, and how many there are.
  void set_first_id(int64_t id) { first_id_ = id; }
  void Grow(int64_t count);

  // kNoVertex for an unknown id. Many threads may look while none adds.
  Vertex Find(std::string_view id) const;
  const IdIndex& index() const { return index_; }

  Vertex Add(std::string_view id);  // For an unknown id only.
  void DropIndex() { index_ = {}; }

  std::string IdOf(int64_t node) const;
  void ForEachId(const std::function<void(std::string_view)>& visit) const;

  void SetSplit(int64_t node, Split split);  // Throws if it is in another.

  std::vector<FeatureBlock> features;
  std::vector<HashedValues> hashed;
  std::vector<DateColumn> dates;
  std::vector<std::shared_ptr<TextSpool>> keys;  // Of each of the spec's references.
  std::function<std::string(int64_t)> where;     // The file and line of a node of the table.
  std::string time_name;                         // Of the table's column of times.
  LabelTexts labels;
  std::optional<TimeList> times;                                 // May be shorter than the nodes.
  std::map<std::string_view, std::shared_ptr<TextSpool>> texts;  // By column name.
  std::vector<int8_t> splits;                                    // May be shorter than the nodes.
  bool has_split = false;
  std::string doubt;  // Says which of the files that count the nodes may start with a heading.

 private:
  std::string name_;
  Reading* reading_;
  std::string origin_;
  int64_t count_ = 0;
  int64_t first_id_ = 0;
  std::shared_ptr<TextSpool> ids_;
  IdIndex index_;
};

}  // namespace mqgnn
