#include "trainer/data/fetch_plan.h"

#include <algorithm>

#include "common/graph/node_index.h"

namespace mqgnn {
namespace {

// What a term adds to a request: a node and a weight.
constexpr int64_t kTermBytes = sizeof(NodeId) + sizeof(float);
// A longer row is summed in pieces, so that each fits a request.
constexpr int64_t kMostTerms = int64_t{1} << 16;

// Decides which of the missing rows travel as they are (*plain*), and which only inside sums.
class FetchPlan {
 public:
  FetchPlan(const DistGraph& graph, std::span<const NodeId> nodes, const FeatureRows& found)
      : graph_(graph), missing_(std::ssize(nodes)), tally_(graph.num_holders()) {
    NodeIndex index(std::min(found.remote_rows - found.cached_rows, graph.info().nodes()));
    for (int64_t i = 0; i < missing_.size(); ++i) {
      index.RequestAhead(nodes, i);
      missing_[i] = found.addresses[i] == nullptr ? Index(index.Insert(nodes[i])) : kHere;
    }
    nodes_ = index.TakeNodes();
    state_ = Array<State>(nodes_.size());
    for (int64_t i = 0; i < nodes_.size(); ++i) state_[i] = {graph.HolderOf(nodes_[i]), true};
  }

  // A row that some sum would have as its only term may as well come plain. It then serves every
  // other use too, which may leave further terms alone.
  void PreferSums(SparseMatrix& matrix, int64_t row_bytes) {
    matrix_ = &matrix;
    for (State& state : state_) state.plain = false;
    for (int pass = 0; pass < 2; ++pass) {
      ForEachPiece([&](Range entries) {
        for (const int holder : Count(entries)) {
          if (tally_[holder].terms == 1) state_[tally_[holder].last].plain = true;
        }
      });
    }
    int64_t bytes = 0;
    ForEachPiece([&](Range entries) {
      for (const int holder : Count(entries)) {
        bytes += row_bytes + tally_[holder].terms * kTermBytes;
        ++sums_;
      }
    });
    bytes += plain_rows() * (row_bytes + kTermBytes);
    if (bytes < nodes_.size() * (row_bytes + kTermBytes)) return;
    for (State& state : state_) state.plain = true;
    sums_ = 0;
  }

  int64_t rows_to_fetch() const { return plain_rows() + sums_; }

  // Fetches, fills in the addresses, and rewrites the matrix.
  void Run(Precision wire, FeatureRows& out) {
    std::vector<SumQuery> queries(graph_.num_holders());
    Array<int64_t> answer_of(nodes_.size());  // For plain rows: which of their holder's answers.
    for (int64_t i = 0; i < nodes_.size(); ++i) {
      if (!state_[i].plain) continue;
      queries[state_[i].holder].Add(nodes_[i], 1);
      answer_of[i] = queries[state_[i].holder].EndSum();
    }
    const std::vector<Answer> sums = sums_ > 0 ? MoveTermsInto(queries) : std::vector<Answer>();
    const std::vector<Array<const float*>> answers =
        graph_.FetchSums(queries, nodes_[0], wire, out);

    Array<const float*> addresses(missing_.size() + std::ssize(sums));
    for (int64_t i = 0; i < missing_.size(); ++i) {
      const int64_t at = missing_[i];
      const bool fetched = at != kHere && state_[at].plain;
      addresses[i] = fetched ? answers[state_[at].holder][answer_of[at]] : out.addresses[i];
    }
    for (int64_t i = missing_.size(); const auto [holder, answer] : sums) {
      addresses[i++] = answers[holder][answer];
    }
    out.addresses = std::move(addresses);
  }

 private:
  static constexpr int32_t kHere = -1;

  struct State {
    int holder;
    bool plain;
  };
  struct Tally {
    int64_t terms = 0;
    int64_t last = 0;  // Its node.
  };
  struct Answer {
    int holder;
    int64_t index;
  };

  int64_t plain_rows() const { return std::ranges::count(state_, true, &State::plain); }

  // The missing node of an entry, if it is to be summed by its server.
  int64_t TermOf(int64_t entry) const {
    const int64_t at = missing_[Index(matrix_->entries[entry].column)];
    return at == kHere || state_[at].plain ? kHere : at;
  }

  template <class Body>
  void ForEachPiece(Range row, Body body) {
    for (int64_t begin = row.begin; begin < row.end; begin += kMostTerms) {
      body(Range{begin, std::min(row.end, begin + kMostTerms)});
    }
  }
  template <class Body>
  void ForEachPiece(Body body) {
    for (int64_t row = 0; row < matrix_->rows(); ++row) {
      ForEachPiece({matrix_->offsets[row], matrix_->offsets[row + 1]}, body);
    }
  }

  // Tallies the terms by holder, and returns the holders that have any.
  const std::vector<int>& Count(Range entries) {
    for (const int holder : holders_) tally_[holder].terms = 0;
    holders_.clear();
    for (int64_t e = entries.begin; e < entries.end; ++e) {
      const int64_t at = TermOf(e);
      if (at == kHere) continue;
      const int holder = state_[at].holder;
      if (tally_[holder].terms++ == 0) holders_.push_back(holder);
      tally_[holder].last = at;
    }
    return holders_;
  }

  // Returns the answer that each new column stands for.
  std::vector<Answer> MoveTermsInto(std::vector<SumQuery>& queries) {
    std::vector<Answer> sums;
    sums.reserve(sums_);
    int64_t kept = 0;
    const auto rewrite = [&](Range entries) {
      Count(entries);
      for (int64_t e = entries.begin; e < entries.end; ++e) {
        if (const int64_t at = TermOf(e); at != kHere) {
          queries[state_[at].holder].Add(nodes_[at], matrix_->entries[e].weight);
        } else {
          matrix_->entries[kept++] = matrix_->entries[e];
        }
      }
      for (const int holder : holders_) {
        matrix_->entries[kept++] = {Row{Narrow<int32_t>(matrix_->columns++, "a batch's size")}, 1};
        sums.push_back({holder, queries[holder].EndSum()});
      }
    };
    for (int64_t row = 0, begin = 0; row < matrix_->rows(); ++row) {
      ForEachPiece({begin, matrix_->offsets[row + 1]}, rewrite);
      begin = std::exchange(matrix_->offsets[row + 1], kept);
    }
    matrix_->entries.Truncate(kept);
    return sums;
  }

  const DistGraph& graph_;
  SparseMatrix* matrix_ = nullptr;
  Array<int32_t> missing_;  // By column: a position in the next two, or kHere.
  Array<NodeId> nodes_;     // The distinct missing nodes.
  Array<State> state_;
  int64_t sums_ = 0;
  std::vector<Tally> tally_;  // By holder.
  std::vector<int> holders_;
};

}  // namespace

void FetchRemoteRows(const DistGraph& graph, std::span<const NodeId> nodes,
                     const FetchOptions& options, FeatureRows& rows) {
  const int64_t missing = rows.remote_rows - rows.cached_rows;
  if (missing == 0) return;
  const Column& column = graph.FeaturesOf(nodes[0]);
  const int64_t width = column.width;
  const bool exact =
      column.sparse() || (options.sums == nullptr && options.wire == Precision::kFloat32);
  if (exact && missing * width * 4 <= options.max_bytes) return graph.FetchMissing(nodes, rows);
  FetchPlan plan(graph, nodes, rows);
  if (options.sums != nullptr && !exact)
    plan.PreferSums(*options.sums, width * (options.wire == Precision::kFloat32 ? 4 : 2));
  if (const int64_t needed = plan.rows_to_fetch() * width * 4; needed > options.max_bytes) {
    throw InputError(
        "the remote features of one batch need {} bytes, and {} are available for them; lower "
        "--batch-size, --fanout, --queue-depth or --cache, or raise --memory",
        FormatCount(needed), FormatCount(options.max_bytes));
  }
  if (exact) return graph.FetchMissing(nodes, rows);  // Even a sum of one term may change bits.
  rows.fetched_rows = plan.rows_to_fetch();
  plan.Run(options.wire, rows);
}

}  // namespace mqgnn
