#include "model_server/question.h"

#include <nlohmann/json.hpp>
#include <set>

#include "common/base/text.h"
#include "common/graph/hashed_columns.h"
#include "common/graph/node_types.h"
#include "model_server/given_edges.h"
#include "model_server/given_features.h"
#include "model_server/refusal.h"
#include "trainer/data/tasks/edges.h"
#include "trainer/data/tasks/link_types.h"
#include "trainer/explain/explanation.h"
#include "trainer/infer/layerwise.h"

namespace mqgnn {
namespace {

using nlohmann::json;

json ParseBody(std::string_view body) {
  if (Trim(body).empty()) throw InputError("the body is empty; send JSON, with a Content-Length");
  try {
    return json::parse(body);
  } catch (const json::exception& error) {
    const std::string_view what = error.what();
    throw InputError("the body is not JSON: {:.200}", what.substr(what.find("] ") + 2));
  }
}

void RequireKeys(const json& object, std::string_view name,
                 const std::vector<std::string_view>& known) {
  if (!object.is_object())
    throw InputError("{} must be an object with some of the keys {}", name, Join(known, ", "));
  for (const auto& item : object.items()) {
    if (std::ranges::count(known, item.key()) == 0)
      throw InputError("{} has the unknown key \"{:.80}\"; it may have {}", name, item.key(),
                       Join(known, ", "));
  }
}

const json& Member(const json& object, const char* key, std::string_view name) {
  if (!object.contains(key)) throw InputError("{} lacks \"{}\"", name, key);
  return object[key];
}

class QuestionReader {
 public:
  QuestionReader(Question& question, const json& body, int64_t most_ids)
      : question_(question),
        query_(question.query),
        deployment_(*query_.deployment),
        info_(deployment_.graph().info()),
        trained_(deployment_.trained()),
        body_(body),
        most_ids_(most_ids) {}

  void ReadPredictions() {
    const bool pairs = trained_ != nullptr && trained_->spec.labels_edges;
    Begin(pairs ? Keys{"pairs", "probabilities"} : Keys{"ids", "node", "probabilities"});
    if (trained_ == nullptr)
      throw InputError("this is a model of `embed`; ask /v1/embeddings or /v1/links");
    if (trained_->spec.scores_links()) throw InputError("this model scores links; ask /v1/links");
    ReadProbabilities();
    ReadExamples();
  }

  void ReadEmbeddings() {
    Begin({"ids", "node", "type"});
    if (deployment_.script() != nullptr && trained_->spec.hidden == 0)
      throw InputError(
          "a model in Python has embeddings only if it gives rows to a pair's decoder");
    if (trained_ != nullptr) query_.layers = LayersOfVectors(trained_->spec);
    ReadNodes(TypeIn("type", 0));
  }

  void ReadLinks() {
    const bool labels = trained_ != nullptr && trained_->spec.labels_edges;
    Begin(labels ? Keys{"pairs", "probabilities"} : Keys{"pairs", "source_type", "target_type"});
    if (trained_ != nullptr && !trained_->spec.takes_pairs())
      throw InputError("this model was not trained with --task link; ask /v1/predict");
    RequireRanking();
    if (labels) ReadProbabilities();
    ReadPairs();
  }

  void ReadRecommendations() {
    constexpr int64_t kMostTargets = 1000;
    Begin({"ids", "node", "k", "source_type", "target_type", "relation"});
    if (info_.timed() && time_ < AfterAllEvents(info_))
      throw InputError(
          "the targets' vectors are as of the dataset's last event, so \"time\" must be later");
    if (deployment_.script() != nullptr && trained_->spec.head != Head::kDot)
      throw InputError(
          "a model in Python recommends only if its links are scored without a decoder");
    const auto text = [&](const char* key) {
      return body_.contains(key) ? IdText(body_[key], key) : "";
    };
    NamedEnds ends{text("source_type"), text("target_type"), text("relation")};
    ends.FitTo(trained_);
    RequireRanking();
    const json k = body_.value("k", json(kUsualTargets));
    if (!k.is_number_integer() || k.get<double>() < 1 || k.get<double>() > kMostTargets)
      throw InputError("\"k\" must be a whole number from 1 to {}", kMostTargets);
    const auto asked = std::make_shared<Recommendations>(Ranker::Question::Of(info_, ends), k);
    question_.recommendations = query_.recommendations = asked;
    // Each target counts as an id, and the sources not again.
    if (body_.contains("ids")) ListIn(body_["ids"], "ids", k.get<int64_t>() - 1);
    const int type = asked->question.source_type;
    if (body_.contains("node") && !body_.contains("ids") &&
        FeaturesOfType(info_, type) == nullptr) {
      RequireKeys(body_["node"], "a new \"node\" without features", {"id"});
      if (body_["node"].contains("id")) IdText(body_["node"]["id"], "node");
      question_.ids.push_back(body_["node"].value("id", json()).dump());
      asked->sources = {kNoNode};
      return;
    }
    ReadNodes(type);
    asked->sources.assign(query_.seeds.nodes.begin(), query_.seeds.nodes.end());
    if (question_.extension) asked->edges = question_.extension->edges;
    if (info_.timed()) asked->time = time_;
  }

  void ReadExplanation() {
    if (trained_ == nullptr) throw InputError("a model of `embed` has no prediction to explain");
    if (deployment_.script() != nullptr) throw InputError("a model in Python is not explained");
    RequireExplainable(trained_->spec);
    const bool pairs = trained_->spec.takes_pairs();
    Begin(pairs ? Keys{"pairs", "top"} : Keys{"id", "ids", "top"});
    if (body_.contains("fanout")) throw InputError("an explanation takes no \"fanout\"");
    ReadExamples();
    if (query_.seeds.count != 1)
      throw InputError("an explanation is of one {}", pairs ? "pair" : "id");
    const json top = body_.value("top", json(kUsualReasons));
    if (!top.is_number_integer() || top.get<double>() < 1 || top.get<double>() > kMostReasons)
      throw InputError("\"top\" must be a whole number from 1 to {}", kMostReasons);
    question_.reasons = query_.reasons = std::make_shared<Reasons>(top.get<int64_t>());
    if (!given_) return;
    for (const auto& [key, node] : given_->new_nodes()) query_.reasons->new_ids[node] = key.second;
  }

  void ReadFanouts() {
    if (!body_.contains("fanout")) return;
    const json& given = body_["fanout"];
    const auto fits = [](const json& count) {
      return count.is_number_integer() && count.get<double>() >= -1 &&
             count.get<double>() <= INT32_MAX;
    };
    if (!given.is_array() || !std::ranges::all_of(given, fits))
      throw InputError(
          "\"fanout\" must be an array of whole numbers, where -1 takes all neighbours");
    if (question_.extension && !info_.timed())
      throw InputError("a new node or edge is always scored exactly; leave out \"fanout\"");
    query_.fanouts = given.get<std::vector<int>>();
    InferenceOptions::RequireFanouts(query_.fanouts, deployment_.layers(), "\"fanout\"");
  }

 private:
  using Keys = std::vector<std::string_view>;

  // Reads what any query may have.
  void Begin(Keys keys) {
    keys.insert(keys.end(), {"fanout", "edges", "time"});
    RequireKeys(body_, "the body", keys);
    for (const char* key : {"fanout", "edges"}) {
      if (deployment_.script() != nullptr && body_.contains(key))
        throw InputError("a model in Python takes no \"{}\"", key);
    }
    if (info_.timed()) time_ = AfterAllEvents(info_);
    if (body_.contains("edges") && !ListIn(body_["edges"], "edges", 2).empty()) {
      if (trained_ == nullptr) throw InputError("a model of `embed` cannot take new edges");
      question_.extension = std::move(given_.emplace(deployment_, body_["edges"]).extension());
      for (const NewEdge& edge : question_.extension->edges)
        time_ = std::max(time_, std::nextafter(edge.time, INFINITY));
    }
    if (body_.contains("time")) time_ = mqgnn::TimeIn(body_["time"], info_);
  }

  // Of the kind that the model was trained on.
  void ReadExamples() {
    if (trained_->spec.takes_pairs()) return ReadPairs();
    if (trained_->spec.pools()) return ReadGraphs();
    ReadNodes(OwnType(0));
    if (trained_->takes_own_times() && !body_.contains("time")) question_.own_times = OwnType(0);
  }

  void RequireRanking() const {
    if (trained_ == nullptr && !deployment_.embedding()->ranks)
      throw InputError("a model of `embed --context own` cannot recommend, nor score links");
  }

  void ReadProbabilities() {
    if (!body_.contains("probabilities")) return;
    if (!body_["probabilities"].is_boolean())
      throw InputError("\"probabilities\" must be true or false");
    question_.probabilities = body_["probabilities"];
    if (question_.probabilities && trained_->label_names.empty())
      throw InputError("the model predicts a number, so it has no probabilities");
  }

  void ReadPairs() {
    const std::array usual = {TypeIn("source_type", 0), TypeIn("target_type", 1)};
    if (trained_ != nullptr && usual != std::array{OwnType(0), OwnType(1)})
      throw InputError("the model scores links from {}", Join(trained_->target_types, " to "));
    const auto names = trained_ != nullptr ? std::span(trained_->spec.link_relations)
                                           : std::span<const std::string>();
    std::vector<Row> relations;
    std::optional<EdgeEncoder> encoder;
    if (trained_ != nullptr && trained_->spec.labels_edges)
      encoder.emplace(info_, EdgeTarget(info_).type);
    std::vector<NodeId> ends;
    std::vector<double> times;
    std::vector<float> features;
    for (const json& pair : ListIn(Member(body_, "pairs", "the body"), "pairs", 2)) {
      if (!pair.is_object() && (!pair.is_array() || pair.size() != 2)) {
        throw InputError(
            R"(each of "pairs" must be an array of two ids, or an object with a "source" and a "target")");
      }
      json columns = pair.is_array() ? json::object() : pair;
      const std::array types = names.empty() ? usual : TakeRelation(columns, relations);
      for (const int end : {0, 1}) {
        const json& id =
            pair.is_array() ? pair[end] : Member(pair, end == 0 ? "source" : "target", "a pair");
        ends.push_back(Find(id, types[end], "pairs"));
        question_.ids.push_back(id.dump());
      }
      RequireEdgeKeys(columns, info_, encoder ? &*encoder : nullptr);
      if (info_.timed()) times.push_back(OwnTimeOf(columns, info_).value_or(time_));
      if (encoder) encoder->AppendFeatures(CellsOf(columns), features);
    }
    question_.pairs = true;
    query_.seeds = SeedsOfPairs(ends, times);
    query_.seeds.features = Array<float>::CopyOf(features);
    if (!names.empty()) query_.seeds.relations = Picking(relations, std::ssize(names));
  }

  // Moves a pair's to the list, and returns the types of its ends.
  std::array<int, 2> TakeRelation(json& pair, std::vector<Row>& relations) const {
    const std::string name = IdText(Member(pair, "relation", "a pair"), "relation");
    question_.relations.push_back(pair["relation"].dump());
    pair.erase("relation");
    relations.push_back(RelationNamed(trained_->spec.link_relations, name));
    const LinkType links(info_, name);
    return {links.source_type, links.target_type};
  }

  // The type that the model labels, or that one end of its links has.
  int OwnType(size_t end) const {
    const std::string& name = trained_->target_types.at(end);
    return name.empty() ? 0 : NodeTypeNamed(info_, name);
  }

  int TypeIn(const char* key, size_t end) const {
    if (body_.contains(key)) {
      if (!body_[key].is_string()) throw InputError("\"{}\" must be the name of a node type", key);
      return NodeTypeNamed(info_, body_[key].get<std::string>().substr(0, 256));
    }
    if (trained_ != nullptr) return OwnType(end);
    if (info_.node_types.size() < 2) return 0;
    throw InputError("the body lacks \"{}\"; the dataset has {}", key,
                     Join(info_.node_types, ", "));
  }

  const json::array_t& ListIn(const json& list, std::string_view name, int64_t ids_each = 1) {
    if (!list.is_array()) throw InputError("\"{}\" must be an array", name);
    ids_ += std::ssize(list) * ids_each;
    if (ids_ > most_ids_) {
      throw Refusal(HttpCode::kTooLarge, "the request has {}, and the limit is {} (--max-ids)",
                    FormatCount(ids_, "id"), FormatCount(most_ids_));
    }
    return list.get_ref<const json::array_t&>();
  }

  NodeId Find(const json& id, int type, std::string_view list) const {
    const std::string text = IdText(id, list);
    if (const std::optional<NodeId> node = deployment_.directory().Find(type, text)) return *node;
    if (const auto node = given_ ? given_->FindNew(type, text) : std::nullopt) return *node;
    throw Refusal(HttpCode::kNotFound, "{} \"{:.200}\" of \"{}\" is not in the graph",
                  info_.node_types.size() > 1 ? info_.node_types[type] : "node", text, list);
  }

  void ReadNodes(int type) {
    if (body_.contains("ids") == body_.contains("node"))
      throw InputError(R"(the body must have either "ids", or a new "node")");
    std::vector<NodeId> nodes;
    if (body_.contains("node")) {
      ReadNewNode(body_["node"], type);
      nodes.push_back(NodeId{info_.nodes()});
    } else {
      for (const json& id : ListIn(body_["ids"], "ids")) {
        nodes.push_back(Find(id, type, "ids"));
        question_.ids.push_back(id.dump());
      }
    }
    query_.seeds = SeedsOfNodes(nodes, std::vector(info_.timed() ? nodes.size() : 0, time_));
  }

  void ReadGraphs() {
    if (body_.contains("node"))
      throw InputError("this model labels whole graphs, so it takes only \"ids\"");
    BatchPlan::Step chosen;
    for (const json& id : ListIn(Member(body_, "ids", "the body"), "ids")) {
      const std::optional<int64_t> number = deployment_.FindGraph(IdText(id, "ids"));
      if (!number)
        throw Refusal(HttpCode::kNotFound, "graph \"{:.200}\" is not in the dataset",
                      IdText(id, "ids"));
      chosen.items.push_back(*number);
      question_.ids.push_back(id.dump());
    }
    const std::vector<int64_t>& offsets = deployment_.graphs().offsets;
    int64_t nodes = 0;
    for (const int64_t graph : chosen.items) nodes += offsets[graph + 1] - offsets[graph];
    if (chosen.items.size() > 1 && nodes > kNodesPerGraphId * most_ids_) {
      throw Refusal(HttpCode::kTooLarge,
                    "those graphs have {}, and the limit is {} times --max-ids",
                    FormatCount(nodes, "node"), kNodesPerGraphId);
    }
    query_.seeds = deployment_.graphs().Take(chosen);
  }

  // To the new node.
  NewEdge EdgeFrom(const json& neighbor, int node_type, int edge_type) const {
    const Calibration& model = trained_->calibration;
    NewEdge edge{.target = NodeId{info_.nodes()}, .type = edge_type};
    const bool weighed = info_.weighted && neighbor.is_object();
    if (weighed) {
      RequireKeys(neighbor, "a neighbour", {"id", "weight"});
      edge.weight = WeightOf(neighbor);
    } else if (model.weighted || (model.reach.by_weight && info_.weighted)) {
      throw InputError(
          R"(the model weighs edges, so each of "neighbors" must be like {{"id": 7, "weight": 2}})");
    }
    edge.source =
        Find(weighed ? Member(neighbor, "id", "a neighbour") : neighbor, node_type, "neighbors");
    return edge;
  }

  void ReadNewNode(const json& given, int type) {
    RequireKeys(given, "\"node\"", {"id", "features", "neighbors"});
    if (trained_ == nullptr) throw InputError("a model of `embed` has no vector for a new node");
    if (deployment_.script() != nullptr) throw InputError("a model in Python takes no new node");
    if (GivenOption(info_, kTablesOption) ||
        std::ranges::count(info_.transforms, kHashedColumns, &Transform::kind) > 0) {
      throw InputError(
          "a new \"node\" cannot go with related tables or hashed categories; partition a graph "
          "that has it");
    }
    if (info_.timed() || info_.edge_feature_width() > 0 || question_.extension) {
      throw InputError(
          R"(a new "node" cannot go with "edges", nor with edges that have times or features)");
    }
    if (given.contains("id")) IdText(given["id"], "node");
    question_.ids.push_back(given.value("id", json()).dump());
    Extension& extension = question_.extension.emplace();
    extension.nodes = {{type, FeaturesIn(Member(given, "features", "\"node\""), info_, type)}};
    std::set<std::pair<NodeId, int>> seen;
    const auto add = [&](const json& ids, int edge_type) {
      const int source = info_.edge_types.empty() ? 0 : info_.edge_types[edge_type].source;
      for (const json& neighbor : ListIn(ids, "neighbors")) {
        const NewEdge edge = EdgeFrom(neighbor, source, edge_type);
        if (seen.emplace(edge.source, edge_type).second || neighbor.is_object())
          extension.edges.push_back(edge);
      }
    };
    std::vector<std::string_view> incoming;
    for (const EdgeType& edges : info_.edge_types) {
      if (edges.target == type) incoming.emplace_back(edges.name);
    }
    const json& neighbors = Member(given, "neighbors", "\"node\"");
    if (info_.edge_types.empty() || (neighbors.is_array() && incoming.size() == 1)) {
      add(neighbors, incoming.empty() ? 0 : EdgeTypeNamed(info_, std::string(incoming[0])));
    } else {
      RequireKeys(neighbors, "\"neighbors\"", incoming);
      for (const auto& item : neighbors.items())
        add(item.value(), EdgeTypeNamed(info_, item.key()));
    }
  }

  static constexpr int64_t kNodesPerGraphId = 16;

  Question& question_;
  Query& query_;
  const Deployment& deployment_;
  const GraphInfo& info_;
  const TrainedModel* trained_;
  const json& body_;
  int64_t most_ids_;
  int64_t ids_ = 0;
  std::optional<GivenEdges> given_;
  double time_ = kAlways;  // As of when the query asks.
};

}  // namespace

Question::Question(Asked asked, std::string_view body, std::shared_ptr<const Deployment> deployment,
                   int64_t most_ids)
    : asked(asked), query{std::move(deployment)} {
  json parsed = ParseBody(body);
  if (asked == Asked::kExplanation && parsed.contains("id") && !parsed.contains("ids"))
    parsed["ids"] = json::array({parsed["id"]});
  QuestionReader reader(*this, parsed, most_ids);
  asked == Asked::kPredictions   ? reader.ReadPredictions()
  : asked == Asked::kEmbeddings  ? reader.ReadEmbeddings()
  : asked == Asked::kLinks       ? reader.ReadLinks()
  : asked == Asked::kExplanation ? reader.ReadExplanation()
                                 : reader.ReadRecommendations();
  reader.ReadFanouts();
}

}  // namespace mqgnn
