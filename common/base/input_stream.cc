#include "common/base/input_stream.h"

#include <zlib.h>

#include <algorithm>
#include <optional>

#include "common/base/error.h"
#include "common/base/text.h"
#include "common/base/text_decoder.h"

namespace mqgnn {
namespace {

constexpr int64_t kStep = int64_t{1} << 18;

}  // namespace

void CheckExpansion(const std::string& name, int64_t packed, int64_t unpacked, int64_t most) {
  if (unpacked <= kAlwaysUnpacked || unpacked / most <= packed) return;
  throw InputError(
      "{} unpacks to over {} times its size; if that is right, raise --max-expansion or unpack it "
      "first",
      name, most);
}

struct InputStream::State {
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file{nullptr, gzclose};
  std::optional<TextDecoder> decoder;
  int64_t most_expansion = 0;
  int64_t unpacked = 0;
};

InputStream::InputStream(const Path& path, const StreamOptions& options)
    : name_(path.string()), state_(std::make_unique<State>()) {
  const FileReader file(path);
  state_->most_expansion = options.most_expansion;
  state_->file.reset(gzdopen(dup(file.descriptor().get()), "rbe"));
  if (!state_->file) throw Error("cannot open {}: {}", name_, LastSystemError());
  gzbuffer(state_->file.get(), 1U << 16);
  if (options.text) state_->decoder.emplace(name_, options.encoding);
}

InputStream::~InputStream() = default;

bool InputStream::compressed() const { return gzdirect(state_->file.get()) == 0; }

int64_t InputStream::position() const { return gzoffset(state_->file.get()); }

bool InputStream::Unpack(int64_t bytes, std::string& out) {
  const size_t before = out.size();
  out.resize(before + bytes);
  const int count = gzread(state_->file.get(), &out[before], static_cast<unsigned>(bytes));
  out.resize(before + std::max(count, 0));
  int status = Z_OK;
  gzerror(state_->file.get(), &status);
  if (status == Z_ERRNO) throw InputError("cannot read {}: {}", name_, LastSystemError());
  if (status != Z_OK) {
    throw InputError("{} is a gzip file that is {}; copy it again", name_,
                     status == Z_BUF_ERROR ? "cut short" : "damaged");
  }
  CheckExpansion(name_, position(), state_->unpacked += count, state_->most_expansion);
  return count > 0;
}

bool InputStream::Read(int64_t bytes, std::string& out) {
  std::optional<TextDecoder>& decoder = state_->decoder;
  if (!decoder) return Unpack(bytes, out);
  std::string raw;
  const size_t before = out.size();
  const bool more = Unpack(bytes, raw);
  decoder->Decode(raw, !more, out);
  return more || out.size() > before;
}

std::string ReadText(const Path& path, int64_t most) {
  InputStream stream(path);
  std::string text;
  while (stream.Read(kStep, text)) {
    if (std::ssize(text) > most) {
      throw InputError("{} is over the limit of {}", stream.name(), FormatBytes(most));
    }
  }
  return text;
}

std::vector<ListLine> ReadListFile(const Path& path) {
  std::vector<ListLine> list;
  for (LineReader lines(path, {}); lines.Next();) {
    const std::string_view line = Trim(lines.text().substr(0, lines.text().find('#')));
    if (!line.empty()) list.push_back({lines.line(), std::string(line)});
  }
  return list;
}

bool LineReader::Next() {
  ++line_;
  size_t end = start_;
  for (bool more = true;; more = stream_.Read(kStep, buffer_)) {
    while (end < buffer_.size() && buffer_[end] != '\n' && buffer_[end] != '\r') ++end;
    if (end - start_ > kLongestLine) {
      throw InputError("{}: the line is over the limit of {}", Where(), FormatBytes(kLongestLine));
    }
    if (end + 1 < buffer_.size() || !more) break;  // A \n may follow a \r.
    buffer_.erase(0, start_);
    end -= std::exchange(start_, 0);
  }
  if (start_ == buffer_.size()) return false;
  const std::string_view all = buffer_;
  text_ = all.substr(start_, end - start_);
  start_ = std::min(all.size(), end + (all.substr(end).starts_with("\r\n") ? 2 : 1));
  return true;
}

std::string LineReader::Where() const { return Format("{}:{}", stream_.name(), line_); }

}  // namespace mqgnn
