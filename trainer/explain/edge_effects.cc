// The effects of edges, and of the values that they carry.

#include <numeric>

#include "common/graph/node_types.h"
#include "common/sampling/history_sampler.h"
#include "trainer/data/tasks/edges.h"
#include "trainer/explain/effects.h"

namespace mqgnn {
namespace {

std::string_view ColumnOfField(std::string_view name) {
  return ColumnOfFeature(name.substr(0, name.find('=')));
}

class EdgeEffects {
 public:
  EdgeEffects(const DistGraph& graph, const Model& model, const Surroundings& around,
              const Slopes& slopes)
      : info_(graph.info()),
        model_(model),
        around_(around),
        slopes_(slopes),
        types_(EventCode::TypesOf(info_)) {
    if (info_.timed()) code_.emplace(info_, model.calibration().history.ages, types_);
  }

  void AddTo(Effects& out) {
    for (int layer = static_cast<int>(slopes_.layers.size()) - 1; layer >= 0; --layer) {
      const Block& block = around_.batch.blocks[layer];
      const Array<int64_t> starts =
          model_.spec().timed ? around_.events[layer].Starts() : Array<int64_t>();
      for (int64_t d = 0; d < block.num_destinations(); ++d)
        model_.spec().timed ? AddEvents(layer, d, starts[d]) : AddNeighbors(layer, d);
    }
    AddPairs();
    out.features.of_edges = std::move(columns_);
    for (const auto& [key, edge] : edges_) {
      if (edge.effect != 0) out.edges.push_back(edge);
    }
    std::ranges::stable_sort(out.edges, std::greater(),
                             [](const EdgeEffect& edge) { return std::abs(edge.effect); });
  }

 private:
  // The column, if such edges stand for a reference or a date of a table's rows.
  std::optional<std::string> ColumnOf(int type) const {
    if (info_.edge_types.empty() || !GivenOption(info_, kTablesOption)) return std::nullopt;
    const EdgeType& edges = info_.edge_types[GivenTypeOf(info_, type)];
    const std::string table = info_.node_types[edges.source] + "_";
    return edges.name.starts_with(table) ? std::optional(edges.name.substr(table.size()))
                                         : std::nullopt;
  }
  std::optional<std::string> DateOf(int type) const {
    return ReverseOf(info_, type) ? std::nullopt : ColumnOf(type);
  }

  // By field, and then one for the rest.
  const std::vector<std::string>& NamesOf(int type) {
    std::vector<std::string>& names = names_[type];
    if (!names.empty()) return names;
    const std::string edges =
        info_.edge_types.empty() ? "" : info_.edge_types[GivenTypeOf(info_, type)].name;
    const std::string whose = edges.empty() ? "edges" : edges;
    for (const std::string_view kind : {kEdgeFeatures, kEdgeOutcomes}) {
      const Transform* fields = FindTransform(info_.transforms, kind, edges);
      for (const std::string& name : fields != nullptr ? fields->names : std::vector<std::string>())
        names.push_back(Format("{} of {}", ColumnOfField(name), whose));
    }
    names.push_back(Format("number {}of {}", info_.timed() ? "and ages " : "", whose));
    if (const std::optional<std::string> date = DateOf(type)) names.assign(names.size(), *date);
    return names;
  }

  void AddField(NodeId node, int type, int64_t field, double effect) {
    if (effect == 0) return;
    const std::vector<std::string>& names = NamesOf(type);
    columns_[{node, names[std::min<size_t>(field, names.size() - 1)]}] += effect;
  }

  void AddEdge(EdgeEffect edge) {
    if (edge.source == edge.target && DateOf(edge.type)) return;
    std::array ends = {edge.source, edge.target};
    if (ReverseOf(info_, edge.type)) std::ranges::sort(ends);
    // Each direction of a reference has the time of its source.
    const double time = ColumnOf(edge.type) ? kAlways : edge.time;
    const auto [known, added] =
        edges_.try_emplace({ends, GivenTypeOf(info_, edge.type), time}, edge);
    if (!added) known->second.effect += edge.effect;
  }

  // That of an edge's message: of its source's row, and of its own features beside that.
  double EffectOfMessage(int layer, int64_t d, int64_t e, int type) {
    const Block& block = around_.batch.blocks[layer];
    const Slopes::Layer& slopes = slopes_.layers[layer];
    const int64_t row = block.num_destinations() + e;
    const int64_t width = slopes.edge_rows.empty() ? 0 : model_.shapes()[layer].edge_width;
    const auto drawn = static_cast<float>(block.offsets[d + 1] - block.offsets[d]);
    // Even an average neighbour tells something, as far as it is unusual to have one.
    const std::vector<double>& usual = around_.usual_presence[layer];
    const double presence = usual.empty() ? 0 : (1 - usual[type]) * slopes.presence[row];
    AddField(block.nodes[d], type, INT64_MAX, presence);
    double sum = slopes.flows[row] + presence;
    for (int64_t at = 0; at < width; ++at) {  // The node's own loop has the mean.
      const float slope =
          slopes.edge_rows[row * width + at] + slopes.edge_rows[d * width + at] / drawn;
      const double effect = slope * block.edge_features[e * width + at];
      AddField(block.nodes[d], type, at, effect);
      sum += effect;
    }
    return sum;
  }

  void AddNeighbors(int layer, int64_t d) {
    const Block& block = around_.batch.blocks[layer];
    const LayerShape& shape = model_.shapes()[layer];
    const int64_t width = shape.summarized_features();
    const auto type_of = [&](int64_t e) { return block.types.empty() ? 0 : block.types[e]; };
    const auto weight_of = [&](int64_t e) { return block.weights.empty() ? 1 : block.weights[e]; };
    std::map<int, double> totals;
    for (int64_t e = block.offsets[d]; e < block.offsets[d + 1]; ++e)
      totals[type_of(e)] += weight_of(e);
    for (int64_t e = block.offsets[d]; e < block.offsets[d + 1]; ++e) {
      const int type = type_of(e);
      double sum = EffectOfMessage(layer, d, e, type);
      for (int64_t at = 0; at < width && weight_of(e) > 0; ++at) {
        const float slope =
            slopes_.layers[layer].summaries[d * shape.summary_width + type * width + at];
        const double effect =
            slope * block.edge_features[e * width + at] * weight_of(e) / totals[type];
        AddField(block.nodes[d], type, at, effect);
        sum += effect;
      }
      AddEdge({block.nodes[Index(block.sources[e])], block.nodes[d], type, kAlways, sum});
    }
  }

  // A summary is no sum over its events. So each gets what the summary would lose without it.
  double EffectOnSummary(const EventList& run, int64_t event, const float* summary,
                         const float* slopes) const {
    const EventRun all = run.runs[0];
    const int64_t width = info_.edge_feature_width();
    std::vector<double> times(run.times, run.times + all.drawn);
    std::vector<float> features(run.features, run.features + all.drawn * width);
    times.erase(times.begin() + event);
    features.erase(features.begin() + event * width, features.begin() + (event + 1) * width);
    const EventRun fewer{all.type, all.reversed, all.visible - 1, all.drawn - 1};
    std::vector<float> without(code_->summary_width());
    code_->Summarize({{&fewer, 1}, times.data(), features.data(), run.now}, without.data());
    const Range place = types_[all.type].places[all.reversed];
    double sum = 0;
    for (int64_t at = place.begin; at < place.end; ++at)
      sum += slopes[at] * (summary[at] - without[at]);
    return sum;
  }

  // Of every type and direction, since to have no event may be unusual too.
  void AddSummary(NodeId node, const float* summary, const float* usual, const float* slopes) {
    for (int type = 0; type < std::ssize(types_); ++type) {
      for (const Range place : types_[type].places) {
        for (int64_t at = place.begin; at < place.end; ++at)
          AddField(node, type, EventCode::FieldAt(at - place.begin),
                   slopes[at] * (summary[at] - usual[at]));
      }
    }
  }

  void AddEvents(int layer, int64_t d, int64_t event) {
    const Block& block = around_.batch.blocks[layer];
    const Events& events = around_.events[layer];
    const float* summary = &block.summaries[d * code_->summary_width()];
    const float* slopes = &slopes_.layers[layer].summaries[d * code_->summary_width()];
    AddSummary(block.nodes[d], summary, &around_.usual_summaries[layer][d * code_->summary_width()],
               slopes);
    int64_t e = block.offsets[d];
    for (const EventRun& run : Within(events.runs, {events.offsets[d], events.offsets[d + 1]})) {
      const EventList list{{&run, 1},
                           events.times.data() + event,
                           events.features.data() + event * info_.edge_feature_width(),
                           around_.times[layer][d]};
      // A block leaves out the types of edge that bring nothing but their summary.
      const bool listed =
          e < block.offsets[d + 1] && (block.types.empty() || block.types[e] == run.type);
      for (int64_t at = 0; at < run.drawn; ++at, ++event) {
        AddEdge({events.sources[event], block.nodes[d], run.type, events.times[event],
                 EffectOnSummary(list, at, summary, slopes) +
                     (listed ? EffectOfMessage(layer, d, e++, run.type) : 0)});
      }
    }
  }

  // They count as features of the pair's source.
  void AddPairs() {
    const Targets& pairs = around_.batch.targets;
    const int64_t width = std::ssize(slopes_.pairs) / pairs.count;
    const int64_t own = model_.spec().own_features;
    const Transform* fields = nullptr;
    if (own > 0) {
      const int type = EdgeTarget(info_).type;
      fields = FindTransform(info_.transforms, kEdgeFeatures,
                             info_.edge_types.empty() ? "" : info_.edge_types[type].name);
    }
    for (int64_t at = 0; at < std::ssize(slopes_.pairs); ++at) {
      const Row source = pairs.readout.forward.entries[2 * (at / width)].column;
      const int64_t field = at % width;
      const std::string name =
          field < own ? Format("{} of the pair", ColumnOfField(fields->names[field]))
          : field < width - HistorySampler::kSharedValues ? "earlier edges of the pair"
                                                          : "shared neighbours of the pair";
      columns_[{around_.batch.blocks.back().nodes[Index(source)], name}] +=
          slopes_.pairs[at] * pairs.readout.summaries[at];
    }
  }

  const GraphInfo& info_;
  const Model& model_;
  const Surroundings& around_;
  const Slopes& slopes_;
  std::vector<EventCode::Type> types_;
  std::optional<EventCode> code_;
  std::map<int, std::vector<std::string>> names_;
  std::map<std::tuple<std::array<NodeId, 2>, int, double>, EdgeEffect> edges_;
  std::map<std::pair<NodeId, std::string>, double> columns_;
};

}  // namespace

void AddEdgeEffects(const DistGraph& graph, const Model& model, const Surroundings& around,
                    const Slopes& slopes, Effects& out) {
  EdgeEffects(graph, model, around, slopes).AddTo(out);
}

}  // namespace mqgnn
