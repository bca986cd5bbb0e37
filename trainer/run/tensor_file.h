#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/error.h"
#include "trainer/models/model_spec.h"

namespace mqgnn {

// A kind of safetensors file of ours: named pieces of one flat buffer, with a description, a format
// version and a checksum in the metadata.
struct TensorFormat {
  const char* kind;  // Also the description's key.
  int version;
  int oldest;  // That a release wrote.
};

// A whole file that only another version of mqgnn, or another command, can read.
class LaterFormatError : public InputError {
 public:
  using InputError::InputError;
};

// What a safetensors file has before its data, from the header's JSON.
std::string FramedHeader(std::string header);

// Any `ids` are stored as one more tensor, of bytes.
std::string EncodeTensors(const TensorFormat& format, const std::string& description,
                          std::span<const Parameter> layout, std::span<const float> values,
                          std::string_view ids = {});

// Reads the description, and says which tensors follow from it. The file names `most_tensors`, so a
// description that asks for more is damaged.
using LayoutReader =
    std::function<std::vector<Parameter>(const std::string& description, int64_t most_tensors)>;

// Throws InputError, naming `file`, for any damage, also whatever `read_layout` throws.
std::vector<float> DecodeTensors(const TensorFormat& format, std::string_view content,
                                 const std::string& file, const LayoutReader& read_layout,
                                 std::string* ids = nullptr);

}  // namespace mqgnn
