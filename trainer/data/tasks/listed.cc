#include "trainer/data/tasks/listed.h"

#include <set>
#include <unordered_map>

#include "common/base/checksum.h"
#include "common/base/log.h"
#include "common/tables/cells.h"
#include "common/tables/labels.h"
#include "trainer/data/tasks/node_list.h"

namespace mqgnn {
namespace {

using Splits = std::vector<std::optional<Split>>;

EncodedLabels LabelsIn(const ListedRows& rows, const ExampleFile& table,
                       const Workspace& workspace) {
  const std::vector<std::string>* cells = rows.Find(kLabelColumn);
  if (cells == nullptr) throw InputError("{} has no column called label", table.file);
  const LabelTexts texts{table.file, std::make_shared<TextSpool>(workspace.folder),
                         table.label_kind, false, table.no_label};
  for (const std::string& cell : *cells) texts.texts->Append(cell);
  std::optional<EncodedLabels> labels = EncodeLabels(
      texts, {rows.size(), "example", [&](int64_t row) { return "at " + rows.Where(row); }},
      table.known, workspace);
  if (!labels) throw InputError("no row of {} has a label", table.file);
  return std::move(*labels);
}

Splits GivenSplits(const ListedRows& rows, const std::vector<std::string>& words) {
  Splits splits;
  for (const std::string& word : words) {
    if (splits.emplace_back(SplitNamed(word)) || IsMissing(word)) continue;
    throw InputError("{}: the split is \"{:.60}\"; expected train, valid, test or nothing",
                     rows.Where(std::ssize(splits) - 1), word);
  }
  return splits;
}

// 70, 15 and 15 in a hundred, as far as examples of one time can stay together. They have several.
Splits SplitsByTime(const std::vector<double>& times, const std::vector<bool>& labelled) {
  std::vector<double> sorted;
  for (size_t row = 0; row < times.size(); ++row) {
    if (labelled[row]) sorted.push_back(times[row]);
  }
  std::ranges::sort(sorted);
  // That time, or the one before `end` if it would leave nothing for the later splits.
  const auto before = [&](double end, size_t percent) {
    const auto next = std::ranges::lower_bound(sorted, end);
    return std::min(sorted[(sorted.size() - 1) * percent / 100],
                    next == sorted.begin() ? end : next[-1]);
  };
  double last_validated = before(sorted.back(), 85);
  const double last_trained = before(last_validated, 70);
  const auto later = std::ranges::upper_bound(sorted, last_trained);
  if (last_validated == last_trained && later != sorted.end()) last_validated = *later;
  Splits splits;
  for (const double time : times) {
    splits.emplace_back(time <= last_trained     ? Split::kTrain
                        : time <= last_validated ? Split::kValid
                                                 : Split::kTest);
  }
  return splits;
}

Splits SplitsById(const std::vector<std::string>& ids, int64_t seed) {
  Splits splits;
  for (const std::string& id : ids) {
    RandomKey key = RandomKey::For(Purpose::kSplit, seed);
    for (const char letter : id) key = key.With(letter);
    const int64_t tenth = key.Below(10, 0);
    splits.emplace_back(tenth < 8 ? Split::kTrain : tenth < 9 ? Split::kValid : Split::kTest);
  }
  return splits;
}

std::vector<uint64_t> HashesOf(const std::vector<std::string>& ids,
                               const std::vector<double>& times) {
  std::vector<uint64_t> hashes;
  for (const std::string& id : ids) {
    const double time = times.empty() ? 0 : times[hashes.size()];
    hashes.push_back(RandomKey{WideHash(id)[0]}.Bits(std::bit_cast<int64_t>(time)) >> 12);
  }
  return hashes;
}

// Without times, two rows of one node would ask the same question.
void RequireEachOnce(const ListedRows& rows, const std::vector<bool>& labelled) {
  std::unordered_map<NodeId, int64_t> first;
  for (int64_t row = 0; row < rows.size(); ++row) {
    if (!labelled[row] || first.try_emplace(rows.nodes[row], row).second) continue;
    throw InputError(
        "{}: this node is already on line {}; a node can have several labels only at "
        "different times, in a dataset with times",
        rows.Where(row), rows.lines[first[rows.nodes[row]]]);
  }
}

}  // namespace

ListedExamples::ListedExamples(const Job& job, const ExampleFile& table, int node_type,
                               int64_t seed)
    : job_(job) {
  const GraphInfo& info = job.graph.info();
  const NodeListFile list{.file = table.file, .scratch = std::filesystem::temp_directory_path()};
  const ListedRows rows(job, list, std::array{node_type}, {std::string(kLabelColumn), "split"});
  const bool has_times = rows.Find(kTimeColumn) != nullptr;
  if (has_times && !info.timed()) {
    throw InputError(
        "{} has times, and the dataset has none, so each example would see its future; partition "
        "the edges with their times",
        table.file);
  }
  if (!has_times && info.timed()) {
    throw InputError(
        "the dataset has times, and {} has none, so each example would see what happened after its "
        "label; add a column called time, which may have one moment for all",
        table.file);
  }
  const Workspace workspace{.folder = list.scratch};
  const EncodedLabels labels = LabelsIn(rows, table, workspace);
  column_ = labels.column;
  labels.scan(
      [&](const RowBlock& block) { std::ranges::copy(block.data, std::back_inserter(labels_)); });
  if (!has_times) RequireEachOnce(rows, labels.labelled);
  nodes_ = rows.nodes;
  times_ = rows.Times(info);
  const std::vector<std::string>* words = rows.Find("split");
  const bool spread = has_times && std::ranges::min(times_) < std::ranges::max(times_);
  const std::vector<std::string> ids = job.graph.UserIds(nodes_);
  hashes_ = HashesOf(ids, times_);
  const bool seen = std::ranges::find_first_of(hashes_, table.learned) != hashes_.end();
  const bool whole = table.known && table.whole.value_or(words == nullptr && !seen);
  if (table.known && seen && (whole || words == nullptr)) {
    LogInfo("the model has learned from rows of {}; {}", table.file,
            whole ? "they are scored too" : "it is split as for training");
  }
  splits_ = whole              ? Splits(rows.size(), Split::kTest)
            : words != nullptr ? GivenSplits(rows, *words)
            : spread           ? SplitsByTime(times_, labels.labelled)
                               : SplitsById(ids, seed);
  std::set<uint64_t> least;
  for (int64_t row = 0; row < rows.size(); ++row) {
    if (!labels.labelled[row]) splits_[row].reset();
    if (splits_[row] && splits_[row] != Split::kTest) least.insert(hashes_[row]);
    if (least.size() > kSample) least.erase(std::prev(least.end()));
  }
  learned_.assign(least.begin(), least.end());
}

bool ListedExamples::Tests(std::span<const uint64_t> learned) const {
  for (size_t row = 0; row < hashes_.size(); ++row) {
    if (splits_[row] == Split::kTest && std::ranges::binary_search(learned, hashes_[row]))
      return true;
  }
  return false;
}

std::string ListedExamples::digest() const {
  std::string text = Join(column_.categories, "\n");
  for (const std::optional<Split> split : splits_) text += split ? "012"[Index(*split)] : '-';
  return Checksum()
      .Add(std::as_bytes(std::span(hashes_)))
      .Add(labels_)
      .Add(std::as_bytes(std::span(text)))
      .hex();
}

Labelled ListedExamples::Own(Split split) const {
  Labelled own{};
  std::vector<std::byte> labels;
  for (int64_t row = 0; row < std::ssize(nodes_); ++row) {
    if (splits_[row] != split || own.total++ % job_.comm.size() != job_.comm.rank()) continue;
    own.indices.push_back(own.total - 1);
    own.nodes.push_back(nodes_[row]);
    if (!times_.empty()) own.times.push_back(times_[row]);
    std::copy_n(labels_.begin() + row * column_.row_bytes(), column_.row_bytes(),
                std::back_inserter(labels));
  }
  own.TakeLabels(column_, labels);
  return own;
}

}  // namespace mqgnn
