#include "partition/readers/id_rules.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "common/base/error.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/base/text_decoder.h"
#include "common/tables/cells.h"

namespace mqgnn {
namespace {

constexpr std::string_view kFloatRemedy =
    "pass --float-ids join to read such ids as whole numbers, or --float-ids keep to take them as "
    "written";

}  // namespace

std::optional<std::string> IdRules::Clean(std::string_view id, const Where& where) {
  if (const std::string_view damage = DamageOf(id);
      !damage.empty() && (id.empty() || options_.damaged_ids != "keep")) {
    if (options_.damaged_ids == "drop") return std::nullopt;
    if (id.empty())
      throw InputError(
          "{}: an id is empty; give it, or pass --damaged-ids drop to leave such rows out",
          where());
    throw InputError(
        "{}: the id \"{:.60}\" {}; export the ids as text, or pass --damaged-ids drop to leave "
        "such rows out, or --damaged-ids keep to take them as written",
        where(), id.substr(0, id.find('\n')), damage);
  }
  std::optional<std::string> whole = WholeNumberIn(id);
  if (whole && options_.float_ids == "join") return whole;
  if (whole && options_.float_ids == "error" && id.find('+', 1) != std::string_view::npos)
    throw InputError("{}: the id \"{}\" is {} as floating point; {}", where(), id, *whole,
                     kFloatRemedy);
  return std::string(id);
}

void IdRules::RefuseTwin(const NodeSet& nodes, const std::string& id, const Where& where) const {
  const auto refuse = [&](const std::string& twin, std::string_view remedy) {
    if (twin.empty() || twin == id || nodes.Find(twin) == kNoVertex) return;
    throw InputError(R"({}: the id "{}" differs from the node "{}" only in its spelling; {})",
                     where(), id, twin, remedy);
  };
  if (options_.float_ids == "error")
    refuse(WholeNumberIn(id).value_or(ParseInteger(id) ? id + ".0" : ""), kFloatRemedy);
  if (options_.damaged_ids == "keep" || std::ranges::all_of(id, isascii)) return;
  for (const UnicodeForm form : {UnicodeForm::kComposed, UnicodeForm::kDecomposed}) {
    refuse(Normalized(id, form),
           "save all files in one form of Unicode, such as NFC, or pass --damaged-ids keep");
  }
}

Vertex IdRules::Find(NodeSet& nodes, std::string_view id, const Where& where) {
  if (const Vertex known = nodes.Find(id); known != kNoVertex) return known;
  const std::optional<std::string> clean = Clean(id, where);
  if (!clean) return kNoVertex;
  if (const Vertex known = *clean == id ? kNoVertex : nodes.Find(*clean); known != kNoVertex)
    return known;
  RefuseTwin(nodes, *clean, where);
  if (!nodes.fixed()) return nodes.Add(*clean);
  if (options_.unknown_nodes == "add") {
    const int64_t before = nodes.count();
    const Vertex node = nodes.Add(*clean);
    added_ += nodes.count() - before;
    return node;
  }
  row_is_unknown_ = true;
  if (first_unknown_.empty()) {
    first_unknown_ = Format("{}: node \"{:.100}\" is not in {}", where(), id, nodes.origin());
    if (!nodes.has_ids())
      first_unknown_ += Format(", whose nodes are numbered {} to {}", nodes.IdOf(0),
                               nodes.IdOf(nodes.count() - 1));
    if (!nodes.has_ids() && std::ranges::any_of(nodes.features, &FeatureBlock::from_table))
      first_unknown_ += " unless --id-column names a column of it";
  }
  return kNoVertex;
}

void IdRules::Skip() { ++(std::exchange(row_is_unknown_, false) ? unknown_ : damaged_); }

void IdRules::Finish(int64_t kept) const {
  if (unknown_ > 0 && options_.unknown_nodes == "error") {
    throw InputError("{} ({}); add the nodes, or pass --unknown-nodes drop or --unknown-nodes add",
                     first_unknown_, FormatCount(unknown_, "such " + noun_));
  }
  if (unknown_ > 0 && kept == 0)
    throw InputError("{}, and no {} has known nodes; check the columns of ids", first_unknown_,
                     noun_);
  if (unknown_ > 0) LogInfo("dropped {} of unknown nodes", FormatCount(unknown_, noun_));
  if (damaged_ > 0) LogInfo("dropped {} with damaged ids", FormatCount(damaged_, noun_));
  if (added_ > 0)
    LogInfo("added {} with zero features and no label", FormatCount(added_, "unknown node"));
}

}  // namespace mqgnn
