#include "common/base/input_stream.h"

#include <iconv.h>
#include <zlib.h>

#include <algorithm>

#include "common/base/error.h"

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
  std::unique_ptr<void, decltype(&iconv_close)> converter{nullptr, iconv_close};
  std::string encoding;
  std::string pending;  // Unpacked, and not yet passed on.
  int64_t most_expansion = 0;
  int64_t unpacked = 0;
};

InputStream::InputStream(const Path& path, const StreamOptions& options)
    : name_(path.string()), state_(std::make_unique<State>()) {
  const FileReader file(path);
  state_->most_expansion = options.most_expansion;
  state_->file.reset(gzdopen(dup(file.descriptor()), "rbe"));
  if (!state_->file) throw Error("cannot open {}: {}", name_, LastSystemError());
  gzbuffer(state_->file.get(), 1U << 16);
  if (options.text) ChooseEncoding(options.encoding);
}

InputStream::~InputStream() = default;

bool InputStream::compressed() const { return gzdirect(state_->file.get()) == 0; }

int64_t InputStream::position() const { return gzoffset(state_->file.get()); }

void InputStream::ChooseEncoding(const std::string& given) {
  std::string& start = state_->pending;
  Unpack(4096, start);
  std::string& encoding = state_->encoding = given;
  if (start.starts_with("\xEF\xBB\xBF")) {
    start.erase(0, 3);
    encoding.clear();
  } else if (start.starts_with(std::string_view("\xFF\xFE\0\0", 4))) {
    encoding = "UTF-32";
  } else if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) {
    encoding = "UTF-16";
  }
  if (encoding.empty()) {
    if (start.find('\0') == std::string::npos) return;
    throw InputError("{} is not text, or is UTF-16 without a byte-order mark; save it as UTF-8",
                     name_);
  }
  const iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    throw InputError("the encoding \"{}\" is unknown; `iconv -l` lists the names", encoding);
  }
  state_->converter.reset(converter);
}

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

void InputStream::Convert(bool at_end, std::string& out) {
  std::string& pending = state_->pending;
  char* from = pending.data();
  size_t left = pending.size();
  size_t room = 4 * left;
  out.resize(out.size() + room);
  char* to = out.data() + out.size() - room;
  const bool stopped = iconv(state_->converter.get(), &from, &left, &to, &room) == SIZE_MAX;
  if (stopped && (errno != EINVAL || at_end)) {  // EINVAL: a character goes on in the next piece.
    throw InputError("{} is not valid {} at byte {}", name_, state_->encoding,
                     state_->unpacked - static_cast<int64_t>(left));
  }
  out.resize(out.size() - room);
  pending.erase(0, pending.size() - left);
}

bool InputStream::Read(int64_t bytes, std::string& out) {
  std::string& pending = state_->pending;
  const size_t before = out.size();
  if (state_->converter) {
    const bool more = Unpack(bytes, pending);
    Convert(!more, out);
    return more || out.size() > before;
  }
  out += std::exchange(pending, {});
  Unpack(bytes, out);
  return out.size() > before;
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
