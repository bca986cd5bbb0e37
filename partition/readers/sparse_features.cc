#include "partition/readers/sparse_features.h"

#include <algorithm>
#include <istream>
#include <nlohmann/json.hpp>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/progress.h"
#include "common/tables/input_files.h"
#include "partition/edge_sorter.h"
#include "partition/readers/edge_list.h"
#include "partition/readers/id_rules.h"

namespace mqgnn {
namespace {

// Each "edge" goes from a node to one of its features.
FeatureBlock GroupByNode(const EdgeList& entries, FeatureBlock block, bool sum,
                         const Reading& reading) {
  constexpr double kMostValues = 1e12;
  if (static_cast<double>(block.rows) * static_cast<double>(block.width) > kMostValues) {
    throw InputError("{} has {} of {}; the most is 10^12 values, zeros included", block.origin,
                     FormatCount(block.rows, "row"), FormatCount(block.width, "feature"));
  }
  block.sparse = true;
  EdgeSet set = entries.AsSet({0, 0});
  set.weighted |= sum;
  set.scan = [scan = set.scan](const EdgeVisitor& visit) {
    scan([&](std::span<const Edge> edges, std::span<const float> values) {
      std::vector<Edge> turned;
      for (const auto [node, feature] : edges) turned.push_back({feature, node});
      visit(turned, values);
    });
  };
  const SortOptions options{.nodes = block.rows,
                            .nodes_held = reading.nodes,
                            .loops = Loops::kKeep,
                            .repeats = sum ? Repeats::kSum : Repeats::kMax,
                            .activity = "sorting features"};
  const auto lists =
      std::make_shared<Adjacency>(SortEdges({&set, 1}, options, reading.workspace).adjacency);
  block.read = [lists, width = block.width](Range rows, float* out) {
    ListBlock list;
    lists->Read(rows, list);
    std::fill_n(out, rows.size() * width, 0.0F);
    for (int64_t row = rows.begin; row < rows.end; ++row, out += width) {
      for (auto [at, end] = list.span(row); at < end; ++at)
        out[list.neighbors[at]] = list.weight(at);
    }
  };
  return block;
}

// The parser keeps each token whole, so their length is limited here.
class LimitedText final : public std::streambuf {
 public:
  LimitedText(const Path& file, const Workspace& workspace)
      : stream_(file, workspace.stream),
        activity_("reading " + file.filename().string(), FileReader(file).size()) {}

  void EndToken() { pending_ = 0; }

 private:
  int_type underflow() override {
    pending_ += std::ssize(text_);
    if (pending_ > kLongestLine) {
      throw InputError("{} has a value over the limit of {}", stream_.name(),
                       FormatBytes(kLongestLine));
    }
    text_.clear();
    while (text_.empty()) {
      if (!stream_.Read(1 << 16, text_)) return traits_type::eof();
    }
    activity_.Reach(stream_.position());
    setg(text_.data(), text_.data(), text_.data() + text_.size());
    return traits_type::to_int_type(text_[0]);
  }

  InputStream stream_;
  Progress activity_;
  std::string text_;
  int64_t pending_ = 0;
};

class IndexLists final : public nlohmann::json::json_sax_t {
 public:
  IndexLists(Reading& reading, NodeSet& nodes)
      : reading_(reading),
        nodes_(nodes),
        unknown_(reading.options, "list"),
        entries_(reading.workspace.folder) {}

  void Read(const Path& file) {
    file_ = file;
    text_.emplace(file, reading_.workspace);
    std::istream stream(&*text_);
    nlohmann::json::sax_parse(stream, this);
  }

  FeatureBlock Finish(const std::string& source) {
    unknown_.Finish(std::ranges::count(listed_, true));
    if (width_ <= 2 && longest_ > 2) {
      throw InputError(
          "{} has lists of 0 and 1, where the indices of the features that are 1 are "
          "expected; save values as a table or an array",
          source);
    }
    LogInfo("{} (JSON): {}, as the indices of those that are 1; {} no list", source,
            FormatCount(width_, "feature"),
            FormatCount(nodes_.count() - std::ranges::count(listed_, true), "node") + " with");
    return GroupByNode(
        entries_, {.origin = source, .rows = nodes_.count(), .width = width_, .open_ended = true},
        false, reading_);
  }

  bool start_object(size_t /*size*/) override { return depth_++ == 0 || Refuse(); }
  bool start_array(size_t /*size*/) override { return depth_++ == 1 || Refuse(); }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return --depth_ >= 0; }

  bool key(std::string& id) override {
    text_->EndToken();
    length_ = 0;
    node_ = unknown_.Find(nodes_, id_ = id, [this] { return file_; });
    if (node_ == kNoVertex) {
      unknown_.Skip();
      return true;
    }
    listed_.resize(nodes_.count());
    if (listed_[node_]) throw InputError("{}: node \"{:.100}\" is listed twice", file_, id);
    return listed_[node_] = true;
  }

  bool number_unsigned(uint64_t index) override {
    text_->EndToken();
    if (depth_ != 2 || index >= kMostFeatures) return Refuse();
    if (node_ == kNoVertex) return true;
    width_ = std::max(width_, static_cast<int64_t>(index) + 1);
    longest_ = std::max(longest_, ++length_);
    entries_.Append(std::array{Edge{node_, static_cast<Vertex>(index)}}, {});
    return true;
  }

  bool null() override { return Refuse(); }
  bool boolean(bool /*value*/) override { return Refuse(); }
  bool number_integer(int64_t /*value*/) override { return Refuse(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return Refuse(); }
  bool string(std::string& /*value*/) override { return Refuse(); }
  bool binary(binary_t& /*value*/) override { return Refuse(); }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    const std::string_view message = error.what();
    throw InputError("{} is not valid JSON: {:.200}", file_, message.substr(message.find(' ') + 1));
  }

 private:
  bool Refuse() const {
    throw InputError(
        R"({}{}: expected a list of feature indices from 0 to {} for each id, nested no deeper, as in {{"7": [0, 12]}})",
        file_, id_.empty() ? "" : Format(", at node \"{:.100}\"", id_), kMostFeatures - 1);
  }

  Reading& reading_;
  NodeSet& nodes_;
  IdRules unknown_;
  EdgeList entries_;
  std::vector<bool> listed_;
  int64_t width_ = 0;
  int64_t length_ = 0;  // Of the current list.
  int64_t longest_ = 0;
  std::string file_;
  std::optional<LimitedText> text_;
  int depth_ = 0;
  std::string id_;
  Vertex node_ = kNoVertex;
};

}  // namespace

FeatureBlock ReadSparseFeatures(const SparseInput& matrix, Reading& reading, NodeSet& nodes) {
  nodes.RequireCount(matrix.rows, matrix.name, "row");
  RequireWidth(matrix.columns, matrix.name);
  LogInfo("{} ({}): {}", matrix.name, matrix.form, FormatCount(matrix.columns, "feature"));
  EdgeList entries(reading.workspace.folder);
  matrix.scan([&](std::span<const SparseEntry> piece) { entries.Append(piece); });
  return GroupByNode(entries, {.origin = matrix.name, .rows = matrix.rows, .width = matrix.columns},
                     true, reading);
}

FeatureBlock ReadJsonFeatures(const std::string& source, Reading& reading, NodeSet& nodes) {
  IndexLists lists(reading, nodes);
  for (const Path& file : FilesOf(source)) lists.Read(file);
  return lists.Finish(source);
}

}  // namespace mqgnn
