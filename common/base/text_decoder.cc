#include "common/base/text_decoder.h"

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>
#include <unicode/ucnv.h>
#include <unicode/ustring.h>

#include <algorithm>
#include <array>

#include "common/base/error.h"

namespace mqgnn {

struct TextDecoder::State {
  explicit State(const std::string& encoding) {
    UErrorCode status = U_ZERO_ERROR;
    from.reset(ucnv_open(encoding.c_str(), &status));
    to.reset(ucnv_open("UTF-8", &status));
    ucnv_setToUCallBack(from.get(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
    if (U_FAILURE(status) != 0)
      throw InputError("the encoding \"{}\" is unknown; give a name such as windows-1252",
                       encoding);
  }

  using Converter = std::unique_ptr<UConverter, decltype(&ucnv_close)>;
  Converter from{nullptr, ucnv_close};
  Converter to{nullptr, ucnv_close};
  std::array<UChar, 1024> pivot{};
  UChar* pivot_read = pivot.data();
  UChar* pivot_written = pivot.data();
};

TextDecoder::TextDecoder(std::string file, std::string encoding)
    : file_(std::move(file)), encoding_(encoding.empty() ? "UTF-8" : std::move(encoding)) {}

TextDecoder::~TextDecoder() = default;

void TextDecoder::Decode(std::string_view bytes, bool last, std::string& out) {
  UErrorCode status = U_ZERO_ERROR;
  const char* next = std::to_address(bytes.begin());
  const char* const end = next + bytes.size();
  if (!state_) {
    int32_t mark = 0;
    if (const char* marked =
            ucnv_detectUnicodeSignature(next, static_cast<int32_t>(bytes.size()), &mark, &status))
      encoding_ = marked;
    next += mark;
    state_ = std::make_unique<State>(encoding_);
  }
  const size_t before = out.size();
  do {
    status = U_ZERO_ERROR;
    const size_t room = end - next + 64;
    out.resize(out.size() + room);
    char* written = &out[out.size() - room];
    ucnv_convertEx(state_->to.get(), state_->from.get(), &written, written + room, &next, end,
                   state_->pivot.data(), &state_->pivot_read, &state_->pivot_written,
                   state_->pivot.data() + state_->pivot.size(), 0, last ? 1 : 0, &status);
    out.resize(written - out.data());
  } while (status == U_BUFFER_OVERFLOW_ERROR);
  const std::string_view text = std::string_view(out).substr(before);
  const size_t nul = text.find('\0');
  line_ += std::ranges::count(text.substr(0, nul), '\n');
  if (U_SUCCESS(status) != 0 && nul == std::string_view::npos) return;
  throw InputError(
      "{}:{}: the line is not valid {} text; save the file as UTF-8, or name its encoding, as in "
      "--encoding {}",
      file_, line_, encoding_, nul == std::string_view::npos ? "windows-1252" : "utf-16le");
}

bool IsUtf8(std::string_view bytes) {
  UErrorCode status = U_ZERO_ERROR;
  u_strFromUTF8(nullptr, 0, nullptr, bytes.data(), static_cast<int32_t>(bytes.size()), &status);
  return status != U_INVALID_CHAR_FOUND;
}

std::string Normalized(std::string_view text, UnicodeForm form) {
  using icu::Normalizer2;
  const std::array getters = {Normalizer2::getNFCInstance, Normalizer2::getNFDInstance,
                              Normalizer2::getNFKCCasefoldInstance};
  UErrorCode status = U_ZERO_ERROR;
  std::string result;
  icu::StringByteSink<std::string> sink(&result);
  if (const Normalizer2* normalizer = getters[static_cast<size_t>(form)](status))
    normalizer->normalizeUTF8(0, text, sink, nullptr, status);
  if (U_FAILURE(status) != 0) throw Error("cannot normalise text: {}", u_errorName(status));
  return result;
}

}  // namespace mqgnn
