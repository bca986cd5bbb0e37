#include "common/store/description.h"

#include <nlohmann/json.hpp>
#include <span>

#include "common/base/format.h"

namespace mqgnn {
namespace {

// "3 (a, b, c)", shortened if there are many names.
std::string CountAndNames(const Column* column, int64_t count,
                          std::vector<std::string> Column::* field) {
  if (column == nullptr) return "none";
  const std::span names = column->*field;
  if (names.empty()) return FormatCount(count);
  constexpr size_t kShown = 8;
  return Format("{} ({}{})", FormatCount(count),
                Join(names.first(std::min(kShown, names.size())), ", "),
                names.size() > kShown ? ", ..." : "");
}

}  // namespace

std::string DescribeAsText(const GraphInfo& info) {
  std::string text;
  const auto line = [&](std::string_view name, const std::string& value) {
    text += Format("{:<13}{}\n", name, value);
  };
  line("nodes", FormatCount(info.nodes()));
  line("edges", Format("{} ({})", FormatCount(info.edges()),
                       info.directed ? "directed" : "counting both directions"));
  line("features",
       CountAndNames(info.FindColumn(kFeatureColumn), info.feature_width(), &Column::field_names));
  line("classes",
       CountAndNames(info.FindColumn(kLabelColumn), info.classes(), &Column::categories));
  line("split",
       Format("{} train, {} valid, {} test", FormatCount(info.items(Split::kTrain)),
              FormatCount(info.items(Split::kValid)), FormatCount(info.items(Split::kTest))));
  line("parts",
       Format("{} by {}; {:.1f}% of edges cut; training imbalance {:.2f}", info.num_parts(),
              info.method, 100 * info.edge_cut(), info.train_imbalance()));
  line("fingerprint", info.fingerprint);
  text.pop_back();
  return text;
}

nlohmann::ordered_json DescribeAsJson(const GraphInfo& info) {
  nlohmann::ordered_json sizes = nlohmann::ordered_json::array();
  for (const PartInfo& part : info.parts) {
    sizes.push_back({{"nodes", part.nodes},
                     {"edges", part.edges},
                     {"train", part.items[Index(Split::kTrain)]}});
  }
  return {{"nodes", info.nodes()},
          {"edges", info.edges()},
          {"parts", info.num_parts()},
          {"edge_cut", info.edge_cut()},
          {"train_imbalance", info.train_imbalance()},
          {"directed", info.directed},
          {"method", info.method},
          {"features", info.feature_width()},
          {"classes", info.classes()},
          {"train_nodes", info.items(Split::kTrain)},
          {"valid_nodes", info.items(Split::kValid)},
          {"test_nodes", info.items(Split::kTest)},
          {"part_sizes", sizes},
          {"fingerprint", info.fingerprint}};
}

}  // namespace mqgnn
