#include "common/store/manifest.h"

#include <google/protobuf/util/json_util.h>

#include "common/base/checksum.h"
#include "common/base/error.h"
#include "common/store/layout.h"
#include "proto/manifest.pb.h"

namespace mqgnn {
namespace {

void Encode(const Column& column, proto::ColumnEntry& entry) {
  entry.set_name(column.name);
  entry.set_dtype(column.dtype.code());
  entry.set_width(column.width);
  entry.set_ragged(column.ragged);
  for (const std::string& name : column.field_names) entry.add_field_names(name);
  for (const std::string& name : column.categories) entry.add_categories(name);
}

void Encode(const PartInfo& part, proto::PartEntry& entry) {
  proto::PartEntry::Nodes& nodes = *entry.add_nodes();
  nodes.set_count(part.nodes);
  nodes.set_train(part.items[Index(Split::kTrain)]);
  nodes.set_valid(part.items[Index(Split::kValid)]);
  nodes.set_test(part.items[Index(Split::kTest)]);
  proto::PartEntry::Edges& edges = *entry.add_edges();
  edges.set_count(part.edges);
  edges.set_cut(part.cut_edges);
  for (const auto& [name, checksum] : part.checksums) {
    proto::PartEntry::File& file = *entry.add_files();
    file.set_name(name);
    file.set_xxh3(checksum);
  }
}

// Names become paths, and a manifest may come over the network.
void RequirePlainName(const std::string& name) {
  if (name.empty() || name[0] == '.' ||
      name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) {
    throw InputError("\"{}\" is not a plain name", name);
  }
}

// So that no sum or size in bytes overflows.
void RequirePlausibleCounts(const GraphInfo& info) {
  constexpr int64_t kMost = int64_t{1} << 56;
  int64_t total = 0;
  for (const PartInfo& part : info.parts) {
    for (const int64_t count :
         {part.nodes, part.edges, part.cut_edges, part.items[0], part.items[1], part.items[2]}) {
      if (count < 0 || count > kMost - total) throw InputError("a part has a count of {}", count);
      total += count;
    }
  }
  for (const Column& column : info.columns) {
    if (info.nodes() > kMost / column.row_bytes()) throw InputError("its columns are too large");
  }
}

Column Decode(const proto::ColumnEntry& entry) {
  RequirePlainName(entry.name());
  const std::optional<DType> dtype = DType::FromCode(entry.dtype());
  if (!dtype || entry.width() < 1 || entry.width() > INT32_MAX) {
    throw InputError("column \"{}\" has no valid type and width", entry.name());
  }
  return {.name = entry.name(),
          .dtype = *dtype,
          .width = entry.width(),
          .ragged = entry.ragged(),
          .field_names = {entry.field_names().begin(), entry.field_names().end()},
          .categories = {entry.categories().begin(), entry.categories().end()}};
}

PartInfo Decode(const proto::PartEntry& entry) {
  if (entry.nodes_size() != 1 || entry.edges_size() != 1) {
    throw InputError("a part lacks its counts");
  }
  const proto::PartEntry::Nodes& nodes = entry.nodes(0);
  PartInfo part{.nodes = nodes.count(),
                .edges = entry.edges(0).count(),
                .cut_edges = entry.edges(0).cut(),
                .items = {nodes.train(), nodes.valid(), nodes.test()}};
  for (const auto& file : entry.files()) {
    RequirePlainName(file.name());
    part.checksums[file.name()] = file.xxh3();
  }
  return part;
}

GraphInfo Decode(const proto::Manifest& manifest) {
  if (manifest.node_types_size() != 1 || manifest.edge_types_size() != 1) {
    throw InputError("it does not have one node type and one edge type");
  }
  GraphInfo info{.fingerprint = manifest.fingerprint(),
                 .directed = manifest.edge_types(0).directed(),
                 .method = manifest.method()};
  for (const auto& column : manifest.node_types(0).columns()) {
    info.columns.push_back(Decode(column));
  }
  for (const auto& part : manifest.parts()) info.parts.push_back(Decode(part));
  if (info.parts.empty() || !ChecksumsMatch(Fingerprint(info), info.fingerprint)) {
    throw InputError("its content does not match its fingerprint");
  }
  RequirePlausibleCounts(info);
  return info;
}

}  // namespace

// Field by field, because serialised protocol buffers are not canonical. Stored datasets depend on
// this exact order.
std::string Fingerprint(const GraphInfo& info) {
  Checksum checksum;
  const auto add = [&](const auto&... fields) {
    for (const std::string& text : {Format("{}", fields)...}) {
      const std::string framed = Format("{}:{}", text.size(), text);
      checksum.Add(std::as_bytes(std::span(framed)));
    }
  };
  add(info.directed, info.method, info.columns.size(), info.parts.size());
  for (const Column& column : info.columns) {
    add(column.name, column.dtype.code(), column.width, column.ragged, column.field_names.size(),
        column.categories.size());
    for (const std::string& name : column.field_names) add(name);
    for (const std::string& name : column.categories) add(name);
  }
  for (const PartInfo& part : info.parts) {
    add(part.nodes, part.edges, part.cut_edges, part.items[0], part.items[1], part.items[2]);
    for (const auto& [name, sum] : part.checksums) add(name, sum);
  }
  return checksum.hex();
}

std::string EncodeManifest(const GraphInfo& info) {
  proto::Manifest manifest;
  manifest.set_format_version(kDatasetFormatVersion);
  manifest.set_fingerprint(info.fingerprint);
  manifest.set_method(info.method);
  proto::NodeType& nodes = *manifest.add_node_types();
  nodes.set_name(kNodeType);
  for (const Column& column : info.columns) Encode(column, *nodes.add_columns());
  proto::EdgeType& edges = *manifest.add_edge_types();
  edges.set_name(kEdgeType);
  edges.set_source(kNodeType);
  edges.set_target(kNodeType);
  edges.set_directed(info.directed);
  for (const PartInfo& part : info.parts) Encode(part, *manifest.add_parts());

  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.preserve_proto_field_names = true;
  options.always_print_fields_with_no_presence = true;
  options.unquote_int64_if_possible = true;
  std::string text;
  const auto status = google::protobuf::util::MessageToJsonString(manifest, &text, options);
  if (!status.ok()) throw Error("cannot encode the manifest: {}", status.ToString());
  return text;
}

GraphInfo DecodeManifest(std::string_view text, const std::string& origin) {
  proto::Manifest manifest;
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;  // So that a later format still shows its version.
  if (!google::protobuf::util::JsonStringToMessage(text, &manifest, options).ok() ||
      manifest.format_version() == 0) {
    throw InputError("{} is damaged, or is not the manifest of a dataset", origin);
  }
  if (manifest.format_version() > kDatasetFormatVersion) {
    throw InputError("{} has format version {}, and this mqgnn reads up to {}; upgrade mqgnn",
                     origin, manifest.format_version(), kDatasetFormatVersion);
  }
  try {
    return Decode(manifest);
  } catch (const InputError& error) {
    throw InputError("{} is damaged: {}", origin, error.what());
  }
}

}  // namespace mqgnn
