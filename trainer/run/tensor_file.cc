#include "trainer/run/tensor_file.h"

#include <cstring>
#include <nlohmann/json.hpp>

#include "common/base/checksum.h"

namespace mqgnn {
namespace {

using nlohmann::json;

std::string ChecksumOf(const std::string& description, std::span<const float> values,
                       std::string_view ids) {
  Checksum sum;
  sum.Add(std::as_bytes(std::span(description))).Add(std::as_bytes(values));
  if (!ids.empty()) sum.Add(std::as_bytes(std::span(ids)));
  return sum.hex();
}

std::string_view ReadIds(const json& header, std::string_view data) {
  if (!header.contains("ids")) return {};
  const size_t begin = header["ids"].at("data_offsets").at(0);
  return data.substr(begin, header["ids"].at("shape").at(0).get<size_t>());
}

std::vector<float> ReadValues(const json& header, std::span<const Parameter> layout,
                              std::string_view data) {
  std::vector<float> values;
  for (const Parameter& tensor : layout) {
    const json& entry = header.at(tensor.name);
    const size_t begin = entry.at("data_offsets").at(0);
    const size_t bytes = tensor.values.size() * sizeof(float);
    if (entry.at("dtype") != "F32" || entry.at("shape") != json(tensor.shape) ||
        std::cmp_greater(tensor.values.end, data.size() / sizeof(float)) || begin > data.size() ||
        bytes > data.size() - begin) {
      throw Error("{} is cut short or has the wrong shape", tensor.name);
    }
    values.resize(tensor.values.end);
    if (bytes > 0) std::memcpy(values.data() + tensor.values.begin, data.data() + begin, bytes);
  }
  return values;
}

}  // namespace

std::string FramedHeader(std::string header) {
  header.append(-header.size() % 8, ' ');
  const uint64_t length = header.size();
  return header.insert(0, reinterpret_cast<const char*>(&length), sizeof(length));
}

std::string EncodeTensors(const TensorFormat& format, const std::string& description,
                          std::span<const Parameter> layout, std::span<const float> values,
                          std::string_view ids) {
  json header;
  header["__metadata__"] = {{"format_version", std::to_string(format.version)},
                            {format.kind, description},
                            {"xxh3", ChecksumOf(description, values, ids)}};
  for (const Parameter& tensor : layout) {
    header[tensor.name] = {{"dtype", "F32"},
                           {"shape", tensor.shape},
                           {"data_offsets", {4 * tensor.values.begin, 4 * tensor.values.end}}};
  }
  if (!ids.empty()) {
    header["ids"] = {{"dtype", "U8"},
                     {"shape", json::array({ids.size()})},
                     {"data_offsets", {values.size_bytes(), values.size_bytes() + ids.size()}}};
  }
  std::string text = FramedHeader(header.dump());
  text.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  text.append(ids);
  return text;
}

std::vector<float> DecodeTensors(const TensorFormat& format, std::string_view content,
                                 const std::string& file, const LayoutReader& read_layout,
                                 std::string* ids) {
  int64_t version = 0;
  bool of_embed = false;
  bool of_python = false;
  try {
    uint64_t length = 0;
    content.copy(reinterpret_cast<char*>(&length), sizeof(length));
    if (content.size() < 8 || length > content.size() - 8) throw Error("it is cut short");
    const json header = json::parse(content.substr(8, length));
    const json& metadata = header.at("__metadata__");
    version = std::stoll(metadata.at("format_version").get<std::string>());
    of_embed = metadata.contains("embedding");
    of_python = metadata.contains("python");
    if (version >= format.oldest && version <= format.version && !of_embed && !of_python) {
      const std::string description = metadata.at(format.kind);
      std::vector<float> values = ReadValues(header, read_layout(description, std::ssize(header)),
                                             content.substr(8 + length));
      const std::string_view bytes = ReadIds(header, content.substr(8 + length));
      if (ids != nullptr) *ids = bytes;
      if (!ChecksumsMatch(ChecksumOf(description, values, bytes),
                          metadata.at("xxh3").get<std::string>())) {
        throw Error("its content does not match its checksum");
      }
      return values;
    }
  } catch (const std::exception& error) {
    throw InputError("{} is damaged, or is not a {} of mqgnn: {}", file, format.kind, error.what());
  }
  if (of_python) {
    throw LaterFormatError("{} is from a model in Python, so use mqgnn.Trainer with it", file);
  }
  if (of_embed) throw LaterFormatError("{} is from `mqgnn embed`, and not from `train`", file);
  if (version < format.oldest)
    throw LaterFormatError("{} has format version {}, which no release wrote", file, version);
  throw LaterFormatError("{} has format version {}, and this mqgnn reads up to {}; upgrade mqgnn",
                         file, version, format.version);
}

}  // namespace mqgnn
