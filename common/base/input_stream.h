#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "common/base/files.h"

namespace mqgnn {

// Bounds what a small compressed file may cost. Any may unpack to kAlwaysUnpacked.
inline constexpr int64_t kAlwaysUnpacked = int64_t{256} << 20;
inline constexpr int64_t kDefaultExpansion = 250;

// Throws if `packed` bytes of `name` have unpacked to more than `most` times as many.
void CheckExpansion(const std::string& name, int64_t packed, int64_t unpacked, int64_t most);

struct StreamOptions {
  bool text = true;      // Whether to convert to UTF-8, and drop a byte-order mark.
  std::string encoding;  // Of text without such a mark, as IANA names it. Empty for UTF-8.
  int64_t most_expansion = kDefaultExpansion;
};

// A user's file from start to end, unpacked if it is gzip. Failures are InputErrors that name it.
class InputStream {
 public:
  explicit InputStream(const Path& path, const StreamOptions& options = {});
  ~InputStream();

  // Appends about `bytes` more to `out`. False at the end.
  bool Read(int64_t bytes, std::string& out);

  const std::string& name() const { return name_; }
  bool compressed() const;
  int64_t position() const;  // In the file as it is stored.

 private:
  struct State;

  bool Unpack(int64_t bytes, std::string& out);

  std::string name_;
  std::unique_ptr<State> state_;
};

// A whole text file of at most `most` bytes, as UTF-8.
std::string ReadText(const Path& path, int64_t most);

struct ListLine {
  int64_t number = 0;
  std::string text;
};

// The trimmed lines of a small text file, without empty ones and comments, which start at a #.
std::vector<ListLine> ReadListFile(const Path& path);

inline constexpr int64_t kLongestLine = int64_t{16} << 20;

// The lines of a text, empty ones included, with any line ending.
class LineReader {
 public:
  LineReader(const Path& path, const StreamOptions& options) : stream_(path, options) {}

  bool Next();  // False at the end.

  std::string_view text() const { return text_; }  // Valid until the next call of Next.
  int64_t line() const { return line_; }
  std::string Where() const;  // file:line
  const InputStream& stream() const { return stream_; }

 private:
  InputStream stream_;
  std::string buffer_;
  size_t start_ = 0;
  std::string_view text_;
  int64_t line_ = 0;
};

}  // namespace mqgnn
