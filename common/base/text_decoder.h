#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace mqgnn {

// The one place where users' bytes become text. Failures are InputErrors that name the file.
class TextDecoder {
 public:
  // `encoding` is that of bytes without a byte-order mark, or empty for UTF-8.
  TextDecoder(std::string file, std::string encoding);
  ~TextDecoder();

  // Appends the next bytes to `out` as UTF-8. A character may go on in the next call, unless these
  // are the `last`.
  void Decode(std::string_view bytes, bool last, std::string& out);

 private:
  struct State;

  std::string file_;
  std::string encoding_;
  std::unique_ptr<State> state_;
  int64_t line_ = 1;
};

// A path may be any bytes, and TOML and JSON hold only these.
bool IsUtf8(std::string_view bytes);

enum class UnicodeForm : uint8_t { kComposed, kDecomposed, kFolded };

// NFC, NFD, or the form that is the same for any letter case and width.
std::string Normalized(std::string_view text, UnicodeForm form);

}  // namespace mqgnn
