#include "partition/partition_job.h"

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/graph/edge_data.h"
#include "common/store/layout.h"
#include "common/tables/input_files.h"
#include "partition/layouts/layouts.h"
#include "partition/layouts/spec_fields.h"
#include "partition/readers/edge_columns.h"

namespace mqgnn {
namespace {

constexpr std::string_view kFollowsRun = "cannot go with --like, which takes that from the run";

void RefuseGiven(const Options& options, std::initializer_list<std::string_view> keys,
                 std::string_view reason) {
  for (const std::string_view key : keys) {
    if (options.Given(std::string(key)) && !options.Inherited(std::string(key)))
      throw InputError("--{} {}", key, reason);
  }
}

void RefuseFields(const Options& options, std::string_view reason) {
  for (const auto& field : kNodeFields) RefuseGiven(options, {field.option}, reason);
  for (const auto& field : kEdgeFields) RefuseGiven(options, {field.option}, reason);
  RefuseGiven(options, {"label-kind", "header"}, reason);
}

// Those that say what the data means, and so hold for a newer graph in any form of file.
std::vector<std::string> LastingOptions() {
  std::vector<std::string> keys = {
      "label-kind",  "unknown-nodes", "damaged-ids", "float-ids", "negative-edges",
      "split-index", "split",         "link-split",  "link-type", "seed",
      "directed",    "merge-weights", "split-at"};
  const auto add = [&](const auto& field) {
    if (!field.is_file()) keys.emplace_back(field.option);
  };
  std::ranges::for_each(kNodeFields, add);
  std::ranges::for_each(kEdgeFields, add);
  return keys;
}

bool HasRelations(const EdgeSpec& edges) {
  return !(edges.relation_column + edges.relations).empty() && edges.relation_column != "none";
}

// Tells each type's readers what the model took from its files.
void FollowModel(const Fitted& model, GraphSpec& spec) {
  for (NodeSpec& nodes : spec.nodes) {
    const std::string column = spec.nodes.size() > 1 ? Format("{}.{}", nodes.name, kFeatureColumn)
                                                     : std::string(kFeatureColumn);
    if (const auto known = model.features.find(column); known != model.features.end())
      nodes.model_features = known->second.names;
    nodes.model_hashed = HashedColumnsOf(model.transforms, column);
    const Transform* categories = model.Find(kCategoricalColumns, column);
    if (categories == nullptr) nodes.coded_features.clear();
    if (nodes.coded_features.empty())
      nodes.categorical_columns = categories != nullptr ? Join(categories->names, ",") : "";
    if (model.Find(kTimes) == nullptr) nodes.DropTimes();
    nodes.features_from_edges &=
        model.features.contains(column) && model.features.at(column).count > 0;
  }
  for (EdgeSpec& edges : spec.edges) {
    const auto names = [&](std::string_view kind) {
      const Transform* fields =
          HasRelations(edges) ? FirstOfKind(model.transforms, kind) : model.Find(kind, edges.name);
      return fields != nullptr ? fields->names : std::vector<std::string>();
    };
    edges.model = {names(kEdgeFeatures), names(kEdgeOutcomes),
                   model.Find(kEdgeSplit, edges.name) != nullptr};
    if (model.Find(kTimes) == nullptr) edges.time_column = "none";
    if (edges.model->features.empty()) edges.feature_columns = "none";
  }
}

// --link-split takes the place of a split that the input brings along.
void DrawLinksAnew(const Options& options, const Recipe& recipe, bool by_layout, GraphSpec& spec) {
  RefuseGiven(options, {"valid-edges", "test-edges"}, "cannot go with --link-split; give either");
  if (!std::exchange(spec.link_split, "").empty()) spec.metric.clear();
  for (EdgeSpec& edges : spec.edges) {
    edges.split_column = "none";
    edges.links_drawn = recipe.link_split.value()[0] < 1 &&
                        (recipe.link_type.empty() || recipe.link_type == edges.name);
    if (by_layout) edges.valid = edges.test = "";
  }
}

}  // namespace

void PartitionJob::CheckMethod(const Options& options) const {
  if (!keep_parts.empty())
    RefuseGiven(options, {"method", "assignment", "presample"}, "cannot go with --keep-parts");
  if (!assignment.empty() && options.Given("method"))
    throw InputError("give either --assignment or --method");
  if (!presample)
    return RefuseGiven(options, {"fanout", "batch-size", "presample-epochs"},
                       "goes with --presample");
  if (!assignment.empty() || method == "hash" || method == "range")
    throw InputError("--presample weighs edges, and only --method metis and stream look at those");
}

bool PartitionJob::Repartitions(const Options& options) const {
  if (input.empty() || !std::filesystem::exists(Path(input) / kManifestFile) ||
      !std::filesystem::exists(PartFolder(input, 0)))
    return false;
  const std::string reason = Format(
      "goes with a graph's own files, and {} is a dataset, which is cut again as it is", input);
  RefuseFields(options, reason);
  RefuseGiven(options, {"schema",         "unknown-nodes", "decimal",        "split-index",
                        "split",          "directed",      "self-loops",     "merge-weights",
                        "fill-missing",   "standardize",   "normalize-rows", "float16",
                        "binary",         "link-split",    "link-type",      "like",
                        "no-standardize", "damaged-ids",   "float-ids",      "negative-edges",
                        "split-at",       "label-delay"},
              reason);
  return true;
}

void PartitionJob::FollowRun(Options& options, const Workspace& workspace) {
  RefuseGiven(options,
              {"self-loops", "standardize", "no-standardize", "normalize-rows", "float16", "binary",
               "categorical-columns", "edge-feature-columns", "outcome-columns", "label-delay"},
              kFollowsRun);
  Fitted model = Fitted::Read(like, workspace);
  if (model.Find(kTimes) == nullptr && edges.time_column != "none")
    RefuseGiven(options, {"time-column", "edge-times"}, "cannot go with a run that had no times");
  const bool lists_links = options.Given("valid-edges") || options.Given("test-edges");
  const bool lists_nodes = !(nodes.train + nodes.valid + nodes.test).empty();
  const bool gives_shares = options.Given("split") || options.Given("link-split");
  const bool gives_starts = options.Given("split-at");
  const Transform* given = model.Find(kGivenOptions);
  for (const std::string& option : given != nullptr ? given->names : std::vector<std::string>()) {
    const std::string key = option.substr(0, option.find('='));
    const bool replaced = (key == "link-split" && lists_links) || (key == "split" && lists_nodes) ||
                          (key == "split-at" && (lists_links || gives_shares)) ||
                          ((key == "split" || key == "link-split") && gives_starts);
    if (!replaced && (key == "self-loops" || std::ranges::count(LastingOptions(), key) > 0))
      options.Inherit(key, option.substr(std::min(key.size() + 1, option.size())), like);
  }
  recipe.Follow(std::move(model));
}

void PartitionJob::CompleteRecipe(const Options& options) {
  if (recipe.binary)
    RefuseGiven(options, {"float16"}, "cannot go with --binary, which stores bits");
  if (standardize || recipe.binary)
    RefuseGiven(options, {"no-standardize"}, "cannot go with --standardize or --binary");
  if (!recipe.like && (no_standardize || recipe.normalize_rows)) recipe.scaling = Scaling::kNone;
  if (!recipe.like && (standardize || recipe.binary)) recipe.scaling = Scaling::kAll;
  recipe.edge_scaling = no_standardize ? Scaling::kNone
                        : standardize  ? Scaling::kAll
                                       : Scaling::kAuto;
  recipe.drops_all_loops = options.Given("self-loops") && recipe.self_loops == "drop";
  if (!recipe.split_at.empty())
    RefuseGiven(options, {"split", "link-split", "valid-edges", "test-edges"},
                "cannot go with --split-at; give either");
  if (recipe.split)
    RefuseGiven(options, {"train-nodes", "valid-nodes", "test-nodes"},
                "cannot go with --split; give either");
  if (!edges.repeats.empty()) RequireRepeats(edges.repeats, "--repeats");
  reading.gaps_allowed = recipe.fill_missing != "none";
  for (const std::string& key : LastingOptions()) {
    if (options.Given(key)) recipe.options.push_back(Format("{}={}", key, options.TextOf(key)));
  }
}

void PartitionJob::Override(const Options& options, GraphSpec& spec,
                            const Workspace& workspace) const {
  const auto copy = [&](const auto& fields, const auto& given, auto& found) {
    for (const auto& field : fields) {
      if (!(given.*field.member).empty()) found.*field.member = given.*field.member;
      if (options.Inherited(std::string(field.option))) found.inherited.emplace(field.option);
    }
    if (header != "auto") found.format.header = header == "yes";
  };
  copy(kNodeFields, nodes, spec.nodes[0]);
  copy(kEdgeFields, edges, spec.edges[0]);
  NodeSpec& own = spec.nodes[0];
  own.label_kind = spec.edges[0].label_kind = nodes.label_kind;
  spec.edges[0].no_label = nodes.no_label;
  if (!edges.label_column.empty() && (own.table + own.labels).empty()) own.no_label.clear();
  // Either table may have a column of that name. A place is one among the edges, if they have any.
  const bool of_edges = !edges.time_column.empty() && edges.time_column != "none" &&
                        IsTable(KindOfSource(spec.edges[0].file, workspace));
  if (of_edges && ParseInteger(edges.time_column)) return;
  own.time_column = edges.time_column;
  if (of_edges || options.Inherited("time-column")) own.inherited.emplace("time-column");
  if (!of_edges && edges.time_column != "none") spec.edges[0].time_column.clear();
  spec.shares_time_column = of_edges;
}

// With types, only what holds for all of them, and what a layout's only type of edge carries.
void PartitionJob::OverrideTypes(const Options& options, GraphSpec& spec) const {
  const std::string_view reason = "is for a graph without types; set it for one type in a --schema";
  const bool one = schema.empty() && spec.edges.size() == 1;
  for (const auto& field : kEdgeFields) {
    const std::string& value = edges.*field.member;
    const bool for_all = field.option == "repeats" ||
                         ((field.on_values || field.option == "weight-column") && value == "none");
    if (spec.edges.empty() && field.option != "time-column")
      RefuseGiven(options, {field.option}, "is for files of edges, and the schema has none");
    if (value.empty() || !(for_all || (one && field.on_values))) {
      RefuseGiven(options, {field.option}, reason);
      continue;
    }
    for (EdgeSpec& type : spec.edges) type.*field.member = value;
  }
  for (NodeSpec& type : spec.nodes) {
    if (edges.time_column == "none") type.DropTimes();
  }
  const bool labels = one && !edges.label_column.empty();
  for (const auto& field : kNodeFields) {
    if (!labels || field.option != "no-label") RefuseGiven(options, {field.option}, reason);
  }
  RefuseGiven(options, {"header"}, reason);
  if (!labels) return RefuseGiven(options, {"label-kind"}, reason);
  spec.edges[0].label_kind = nodes.label_kind;
  spec.edges[0].no_label = nodes.no_label;
}

GraphSpec PartitionJob::Resolve(Options& options, const Workspace& workspace) {
  if (!like.empty()) FollowRun(options, workspace);
  CompleteRecipe(options);
  if (schema.empty() && input.empty() == edges.file.empty()) {
    throw InputError("give either an INPUT folder or --edges; see `mqgnn partition --help`");
  }
  if (schema.empty() && !input.empty() && std::filesystem::exists(Path(input) / "schema.toml"))
    schema = Path(input) / "schema.toml";
  GraphSpec spec = !schema.empty() ? ReadSchema(schema, input)
                   : input.empty() ? GraphSpec{.nodes = {{}}, .edges = {{}}}
                                   : Recognize(input, workspace);
  if (spec.nodes[0].name.empty()) {
    if (recipe.like) {  // With types, each type of edge may have a direction of its own.
      RefuseGiven(options, {"directed"}, kFollowsRun);
      recipe.directed = recipe.like->directed;
    }
    Override(options, spec, workspace);
    EdgeSpec& own = spec.edges[0];
    const bool holds_out = recipe.link_split || !(own.valid + own.test).empty();
    if (holds_out && !recipe.like && own.relation_column.empty() && own.graph_sizes.empty() &&
        IsTable(KindOfSource(own.file, workspace))) {
      own.relation_column = UsualRelationColumn(own, workspace);
      if (!own.relation_column.empty())
        recipe.options.push_back("relation-column=" + own.relation_column);
    }
    InferTypes(spec, workspace);
    if (spec.nodes[0].name.empty() && HasRelations(own))
      spec.nodes[0].name = own.source_type = own.target_type = "node";
  } else {
    OverrideTypes(options, spec);
  }
  if (spec.nodes[0].related) {
    RefuseGiven(options, {"directed"}, "cannot go with references, which are followed both ways");
    if (recipe.fill_missing == "none" && !options.Given("fill-missing"))
      recipe.fill_missing = "mean";
    reading.gaps_allowed = recipe.fill_missing != "none";
    recipe.options.push_back(Format("{}=related", kTablesOption));
  }
  if (recipe.like) FollowModel(*recipe.like, spec);
  if (recipe.link_split) DrawLinksAnew(options, recipe, schema.empty(), spec);
  return spec;
}

}  // namespace mqgnn
