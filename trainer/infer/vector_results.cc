#include "trainer/infer/vector_results.h"

#include <cmath>

#include "common/base/log.h"
#include "common/comm/lists.h"
#include "common/graph/node_types.h"

namespace mqgnn {
namespace {

// An index takes about as long to build as so many sources for each of its lists take to rank.
constexpr int64_t kSourcesPerList = 4;
// One product for many sources is so much faster than an index that reads for each alone.
constexpr double kMostScanned = 1.0 / 32;

int TypeOfList(const GraphInfo& graph, const VectorRequest& request) {
  if (request.top_k > 0) return Ranker::Question::Of(graph, request.ends).source_type;
  const bool all_types = request.ends.target_type.empty() && graph.node_types.size() > 1;
  return all_types ? kAllTypes : NodeTypeNamed(graph, request.ends.target_type);
}

class VectorWriter {
 public:
  VectorWriter(const Job& job, std::span<const NodeId> by_ordinal, const NodeVectors& vectors,
               const VectorRequest& request, const Path* file)
      : job_(job),
        info_(job.graph.info()),
        by_ordinal_(by_ordinal),
        vectors_(vectors),
        request_(request),
        path_(file) {}

  VectorResults WriteVectors() {
    const bool all_types = TypeOfList(info_, request_) == kAllTypes;
    const NodeList nodes = Select();
    ResultShape shape{{IdLabel("id")}, {}, nodes.size(), request_.exact_text};
    if (all_types) shape.labels.push_back({"type"});
    for (int64_t i = 0; i < vectors_.dim; ++i) shape.numbers.push_back(Format("d{}", i));
    Open(shape);
    const int64_t memory = job_.LeastMemory(kResultShare);
    const int64_t at_once =
        CeilDiv(std::min<int64_t>(memory / 4, 16 << 20), 4 * vectors_.dim + 128);
    for (const Range some : Chunks(nodes.size(), at_once)) {
      const Array<float> share = vectors_.of(nodes.At(ShareOf(some, job_.comm)));
      const std::vector<float> all =
          ToFirstRank(job_.comm, std::vector(share.begin(), share.end())).values;
      if (file_)
        file_->Append(Labels(nodes.At(some), all_types), {all.data(), some.size(), vectors_.dim});
    }
    if (file_) file_->Finish();
    return {nodes.size()};
  }

  VectorResults Recommend() {
    struct Line {
      Ordinal source;
      Ordinal target;
      float score;
      int32_t place;
    };
    Ranker::Question question = Ranker::Question::Of(info_, request_.ends);
    question.time = request_.time;
    const int source_type = question.source_type;
    const int target_type = question.target_type;
    const NodeList sources = Select();
    if (info_.node_types.size() > 1)
      LogInfo("recommending nodes of type {} to those of type {}", info_.node_types[target_type],
              info_.node_types[source_type]);
    Open({{IdLabel("source"), IdLabel("target"), {"rank", true}},
          {"score"},
          0,
          request_.exact_text});
    const auto write = [&](std::span<const Ordinal> some,
                           std::span<const std::vector<Match>> best) {
      std::vector<Line> own;
      for (size_t i = 0; i < some.size(); ++i) {
        for (int32_t place = 0; const auto [score, target] : best[i])
          own.push_back({some[i], target, score, ++place});
      }
      const std::vector<Line> lines = ToFirstRank(job_.comm, std::move(own)).values;
      std::vector<Ordinal> ends;
      std::vector<float> scores;
      for (const Line& line : lines) {
        ends.insert(ends.end(), {line.source, line.target});
        scores.push_back(line.score);
      }
      std::vector<std::string> labels;
      for (size_t i = 0; std::string& id : Labels(ends, false)) {
        labels.push_back(std::move(id));
        if (i++ % 2 == 1) labels.push_back(std::to_string(lines[i / 2 - 1].place));
      }
      if (file_) file_->Append(labels, {scores.data(), std::ssize(scores), 1});
    };
    const Ranker ranker(job_, by_ordinal_, vectors_, question);
    const Range targets = OrdinalsOfType(info_, target_type);
    std::optional<TargetIndex> index;
    Ranker::Search search{request_.top_k};
    if (!request_.exact && !OnAnyRank(job_.comm, job_.resources.gpu != nullptr) &&
        sources.size() >= kSourcesPerList * TargetIndex::ListsFor(targets) &&
        TargetIndex::Suits(targets, vectors_.dim, job_.LeastMemory(kListShare)))
      search = ranker.Tune(index.emplace(job_, vectors_, targets), search.k, kMostScanned);
    const RankScores scores = ranker.Rank(sources, search, write);
    if (file_) file_->Finish();
    return {sources.size(), scores, search.recall};
  }

 private:
  NodeList Select() const {
    const int type = TypeOfList(info_, request_);
    const Range all = type == kAllTypes ? Range{0, info_.nodes()} : OrdinalsOfType(info_, type);
    if (request_.nodes.file.empty()) return Ranker::SampleOf(all, request_.sample);
    const Rows listed =
        job_.graph.Read(ListedRows(job_, request_.nodes, std::array{type}).nodes, kOrdinalColumn);
    return {all, std::vector(listed.As<Ordinal>().begin(), listed.As<Ordinal>().end())};
  }

  ResultShape::Label IdLabel(std::string name) const {
    return {std::move(name), !info_.GetColumn(kIdColumn).ragged};
  }

  void Open(const ResultShape& shape) {
    if (path_ != nullptr) file_ = CreateResultFile(request_.format, *path_, shape);
  }

  std::vector<std::string> Labels(std::span<const Ordinal> ordinals, bool with_types) const {
    const std::vector<NodeId> nodes = NodesOf(by_ordinal_, ordinals);
    std::vector<std::string> labels;
    for (size_t i = 0; std::string& id : job_.graph.UserIds(nodes)) {
      labels.push_back(std::move(id));
      if (with_types) labels.push_back(info_.node_types[job_.graph.TypeOf(nodes[i++])]);
    }
    return labels;
  }

  const Job& job_;
  const GraphInfo& info_;
  std::span<const NodeId> by_ordinal_;
  const NodeVectors& vectors_;
  const VectorRequest& request_;
  const Path* path_;
  std::unique_ptr<ResultFile> file_;
};

}  // namespace

void VectorResults::DropTest() {
  if (std::exchange(test, {}).sources > 0)
    LogInfo("the model has learned links that this dataset holds out, so they are not scored");
}

double MomentOf(const Job& job, const VectorRequest& request) {
  const GraphInfo& info = job.graph.info();
  if (request.nodes.file.empty()) return AfterAllEvents(info);
  const ListedRows rows(job, request.nodes, std::array{TypeOfList(info, request)});
  const std::vector<double> times = rows.Times(info);
  if (const auto other = std::ranges::adjacent_find(times, std::not_equal_to());
      other != times.end()) {
    throw InputError(
        "{}: --top-k and --embeddings are as of one moment, and this row has another time",
        rows.Where(other - times.begin() + 1));
  }
  return times.at(0);
}

VectorResults WriteVectorResults(const Job& job, std::span<const NodeId> by_ordinal,
                                 const NodeVectors& vectors, const VectorRequest& request,
                                 const Path* file) {
  const NodeVectors finite{
      vectors.dim,
      [&](std::span<const Ordinal> nodes) {
        Array<float> values = vectors.OfAny(nodes);
        const float* wrong =
            std::ranges::find_if_not(values, [](float value) { return std::isfinite(value); });
        if (wrong == values.end()) return values;
        const NodeId node = by_ordinal[Index(nodes[(wrong - values.data()) / vectors.dim])];
        throw Error("the vector of node \"{}\" is not finite", job.graph.UserIds({&node, 1})[0]);
      },
      vectors.ask};
  VectorWriter writer(job, by_ordinal, finite, request, file);
  return request.top_k > 0 ? writer.Recommend() : writer.WriteVectors();
}

}  // namespace mqgnn
