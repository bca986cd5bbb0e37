#include "trainer/run/scripted_model.h"

#include "trainer/run/spec_json.h"

namespace mqgnn {

TrainedModel DescribedModel(std::string_view json) {
  const nlohmann::json described = nlohmann::json::parse(json);
  return {.spec = described.at("spec"),
          .label_names = described.at("label_names"),
          .target_types = described.at("target_types")};
}

}  // namespace mqgnn
