#include "partition/content_digest.h"

#include "common/store/manifest.h"

namespace mqgnn {
namespace {

template <class Values>
void AddTo(Checksum& checksum, const Values& values) {
  checksum.Add(std::as_bytes(std::span(values)));
}

}  // namespace

ContentDigest::ContentDigest(const InputGraph& input, const Adjacency& edges) {
  AddTo(nodes_, edges.offsets);
  AddTo(nodes_, input.splits);
  AddTo(nodes_, input.type_starts);
}

void ContentDigest::Add(const ListBlock& block) {
  AddTo(sources_, block.neighbors);
  AddTo(types_, block.types);
  AddTo(weights_, block.weights);
}

void ContentDigest::Add(const Column& column, const RowBlock& block) {
  if (!column.ragged) {
    rows_.Add(block.data.first(block.rows.size() * column.row_bytes()));
    return;
  }
  for (int64_t row = block.rows.begin; row < block.rows.end; ++row) {
    AddTo(rows_, block.text(row));
    AddTo(lengths_, std::array{block.text(row).size()});
  }
}

std::string ContentDigest::Finish(GraphInfo info) const {
  info.method.clear();
  info.parts.clear();
  std::erase_if(info.transforms, [](const Transform& each) { return !each.changes_inputs(); });
  info.content.clear();
  for (const Checksum& each : {nodes_, sources_, types_, weights_, rows_, lengths_})
    info.content += each.hex();
  return Fingerprint(info);
}

}  // namespace mqgnn
