#include "partition/readers/archive.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "common/base/error.h"
#include "common/base/text_decoder.h"
#include "common/tables/input_files.h"
#include "common/tables/spool.h"
#include "partition/readers/zip_file.h"

namespace mqgnn {
namespace {

using nlohmann::json;

constexpr int64_t kLongestHeader = int64_t{4} << 20;
constexpr int kDeepestHeader = 4;

class NpzArchive final : public Archive {
 public:
  NpzArchive(const Path& file, const Workspace& workspace)
      : workspace_(workspace),
        zip_(*OpenUnpacked(file, workspace), file, workspace.stream.most_expansion) {
    name_ = file;
    for (const ZipFile::Entry& entry : zip_.entries()) {
      if (entry.name.ends_with(".pkl")) {
        throw InputError(
            "{} holds a pickle, which is never loaded; save its tensors with safetensors, or "
            "numpy.savez",
            name_);
      }
      if (entry.name.starts_with("xl/"))
        throw InputError("{} is an Excel workbook; save the sheet as CSV", name_);
      if (!entry.name.ends_with(".npy")) continue;
      members_.push_back(entry.name.substr(0, entry.name.size() - 4));
      entries_[members_.back()] = &entry;
    }
    if (members_.empty())
      throw InputError("{} is a zip file without .npy arrays; unpack it first", name_);
  }

  StoredArray Open(const std::string& member) const override {
    Spool spool(workspace_.folder);
    zip_.Unpack(*entries_.at(Choose(member, {})),
                [&](std::string_view bytes) { spool.Append(bytes); });
    return OpenNpy(spool.Reopen(), Format("{}:{}", name_, member));
  }

  std::string Text(const std::string& key) const override {
    if (!Has(key) || entries_.at(key)->size > kLongestNpyHeader) return "";
    std::string text;
    zip_.Unpack(*entries_.at(key), [&](std::string_view bytes) { text += bytes; });
    const size_t start = text.find('\n', 10) + 1;  // Past the header.
    std::string decoded;
    TextDecoder(name_, text.find("'<U") < start ? "UTF-32LE" : "")
        .Decode(std::string_view(text).substr(start), true, decoded);
    return decoded;
  }

 private:
  const Workspace& workspace_;
  ZipFile zip_;
  std::map<std::string, const ZipFile::Entry*> entries_;
};

class SafetensorsArchive final : public Archive {
 public:
  SafetensorsArchive(const Path& file, const Workspace& workspace)
      : file_(OpenUnpacked(file, workspace)) {
    name_ = file;
    std::array<int64_t, 1> length{};
    file_->Read(0, std::as_writable_bytes(std::span(length)));
    if (length[0] > kLongestHeader) {
      throw InputError("{} has a header over the limit of {}", name_, FormatBytes(kLongestHeader));
    }
    start_ = 8 + length[0];
    if (length[0] < 0 || start_ > file_->size())
      throw InputError("{} is cut short inside its header", name_);
    std::string text(length[0], '\0');
    file_->Read(8, std::as_writable_bytes(std::span(text)));
    const auto limit_depth = [this](int depth, json::parse_event_t, const json&) {
      if (depth <= kDeepestHeader) return true;
      throw InputError("{} has a header nested over the limit of {}", name_, kDeepestHeader);
    };
    header_ = json::parse(text, limit_depth, false);
    if (!header_.is_object()) throw InputError("{} has a damaged safetensors header", name_);
    for (const auto& [key, value] : header_.items()) {
      if (key != "__metadata__") members_.push_back(key);
    }
  }

  StoredArray Open(const std::string& member) const override {
    const std::string name = Format("{}:{}", name_, Choose(member, {}));
    try {
      const json& entry = header_.at(member);
      const std::string type = entry.at("dtype");
      const auto whole = [&](const json& number) {
        if (!number.is_number_unsigned() || number.get<uint64_t>() > INT64_MAX / 2) {
          throw InputError("{} has a damaged safetensors header", name);
        }
        return number.get<int64_t>();
      };
      ArrayLayout layout{.dtype = TypeOf(type, name),
                         .start = start_ + whole(entry.at("data_offsets").at(0))};
      for (const json& extent : entry.at("shape")) layout.shape.push_back(whole(extent));
      layout.RequireWithin(std::min(file_->size(), start_ + whole(entry.at("data_offsets").at(1))),
                           name);
      return {name, file_, layout, type == "BF16"};
    } catch (const json::exception&) {
      throw InputError("{} has a damaged safetensors header", name);
    }
  }

  std::string Text(const std::string& key) const override {
    const json::json_pointer place = json::json_pointer("/__metadata__") / key;
    return header_.contains(place) && header_.at(place).is_string() ? header_.at(place) : json("");
  }

 private:
  static DType TypeOf(const std::string& type, const std::string& name) {
    static const std::map<std::string, std::string_view> codes = {
        {"BOOL", "b1"}, {"I8", "i1"},  {"I16", "i2"}, {"I32", "i4"}, {"I64", "i8"},
        {"U8", "u1"},   {"U16", "u2"}, {"U32", "u4"}, {"U64", "u8"}, {"BF16", "f2"},
        {"F16", "f2"},  {"F32", "f4"}, {"F64", "f8"}};
    if (!codes.contains(type))
      throw InputError("{} has the type {:.20}; convert it to F32", name, type);
    return DType::FromCode(codes.at(type)).value();
  }

  std::shared_ptr<const FileReader> file_;
  json header_;
  int64_t start_ = 0;
};

}  // namespace

bool Archive::Has(std::string_view member) const {
  return std::ranges::count(members_, member) > 0;
}

std::string Archive::Choose(const std::string& given,
                            std::span<const std::string_view> usual) const {
  if (Has(given)) return given;
  if (!given.empty()) {
    throw InputError("{} has no array \"{}\"; it has {:.400}", name_, given, Join(members_, ", "));
  }
  if (members_.size() == 1) return members_[0];
  for (const std::string_view member : usual) {
    if (Has(member)) return std::string(member);
  }
  throw InputError("{0} holds the arrays {1:.400}; name one, as in {0}:NAME", name_,
                   Join(members_, ", "));
}

std::unique_ptr<Archive> OpenArchive(const Path& file, const Workspace& workspace) {
  const FileKind kind = KindOfFile(file, workspace);
  if (kind == FileKind::kZip) return std::make_unique<NpzArchive>(file, workspace);
  if (kind == FileKind::kSafetensors) return std::make_unique<SafetensorsArchive>(file, workspace);
  throw InputError("{} is neither .npz nor safetensors", file.string());
}

}  // namespace mqgnn
