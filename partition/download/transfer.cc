#include "partition/download/transfer.h"

#include <curl/curl.h>

#include <array>
#include <optional>
#include <thread>

#include "common/base/error.h"
#include "common/base/host.h"
#include "common/base/log.h"
#include "common/base/progress.h"
#include "common/tables/workspace.h"

namespace mqgnn {
namespace {

constexpr int kMostIdleTries = 3;

int64_t SizeOf(const Path& file) {
  return std::filesystem::exists(file) ? static_cast<int64_t>(std::filesystem::file_size(file)) : 0;
}

class Attempt {
 public:
  Attempt(const std::string& url, const Path& file, int64_t timeout)
      : file_(file), start_(SizeOf(file)), writer_(file, start_) {
    if (!curl_) throw Error("cannot set up libcurl");
    const auto set = [this](CURLoption option, auto value) {
      curl_easy_setopt(curl_.get(), option, value);
    };
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_REDIR_PROTOCOLS_STR, url.starts_with("https:") ? "https" : "http,https");
    if (const auto trusted = GetEnvironment("SSL_CERT_FILE")) set(CURLOPT_CAINFO, trusted->c_str());
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_FAILONERROR, 1L);
    set(CURLOPT_CONNECTTIMEOUT, timeout);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, timeout);
    set(CURLOPT_RESUME_FROM_LARGE, curl_off_t{start_});
    set(CURLOPT_ERRORBUFFER, message_.data());
    set(CURLOPT_WRITEFUNCTION, &Attempt::Receive);
    set(CURLOPT_WRITEDATA, this);
  }

  CURLcode Run() {
    const CURLcode code = curl_easy_perform(curl_.get());
    if (failure_) std::rethrow_exception(failure_);
    writer_.Sync();
    return code;
  }

  int64_t status() const {
    int64_t status = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &status);
    return status;
  }

  std::string message() const { return message_.data(); }

 private:
  static size_t Receive(char* bytes, size_t /*one*/, size_t count, void* attempt) {
    Attempt& self = *static_cast<Attempt*>(attempt);
    try {
      self.Take({bytes, count});
      return count;
    } catch (const std::exception&) {
      self.failure_ = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }

  void Take(std::string_view bytes) {
    if (!activity_) {
      curl_off_t left = -1;
      curl_easy_getinfo(curl_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &left);
      RequireDiskSpace(file_.parent_path(), left, "free some, and run the command again");
      activity_.emplace("downloading", left < 0 ? 0 : start_ + left).Advance(start_);
    }
    writer_.Write(bytes);
    activity_->Advance(std::ssize(bytes));
  }

  Path file_;
  int64_t start_;
  FileWriter writer_;
  std::array<char, CURL_ERROR_SIZE> message_{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{curl_easy_init(), curl_easy_cleanup};
  std::optional<Progress> activity_;
  std::exception_ptr failure_;
};

}  // namespace

void Transfer(const std::string& url, const Path& file, int64_t timeout) {
  int64_t furthest = SizeOf(file);
  if (furthest > 0) LogInfo("going on after the {} in {}", FormatBytes(furthest), file.string());
  for (int idle = 0;;) {
    Attempt attempt(url, file, timeout);
    const CURLcode code = attempt.Run();
    if (code == CURLE_OK || attempt.status() == 416) return;  // 416: nothing is left.
    if (code == CURLE_RANGE_ERROR && SizeOf(file) > 0) {
      LogInfo("the server cannot resume, so the download starts again");
      std::filesystem::remove(file);
      continue;
    }
    idle = SizeOf(file) > furthest ? 0 : idle + 1;
    furthest = std::max(furthest, SizeOf(file));
    const bool refused =
        attempt.status() >= 400 && attempt.status() < 500 && attempt.status() != 429;
    if (refused || idle == kMostIdleTries) {
      if (SizeOf(file) == 0) std::filesystem::remove(file);
      throw Error("cannot download {}: {}; run the command again to go on, or pass --mirror", url,
                  attempt.message());
    }
    LogWarning("{}; trying again", attempt.message());
    std::this_thread::sleep_for(std::chrono::seconds(idle));
  }
}

}  // namespace mqgnn
