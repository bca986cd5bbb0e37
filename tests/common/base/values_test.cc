#include <set>

#include "common/base/array.h"
#include "common/base/error.h"
#include "common/base/parallel.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "common/base/text_decoder.h"
#include "tests/support/test_graph.h"

namespace mqgnn {
namespace {

TEST(RandomKey, IsSplitMix64) {
  // The reference implementation's first outputs for the seed 1234567.
  EXPECT_EQ(RandomKey{1234567}.Bits(0), 6457827717110365317U);
  EXPECT_EQ(RandomKey{1234567}.Bits(1), 3203168211198807973U);
}

TEST(Permutation, IsABijectionForAnySize) {
  for (const int64_t size : {1, 2, 3, 16, 17, 1000, 4097}) {
    const Permutation shuffle(size, RandomKey{5});
    std::set<int64_t> images;
    for (int64_t i = 0; i < size; ++i) images.insert(shuffle(i));
    EXPECT_EQ(std::ssize(images), size);
    EXPECT_EQ(*images.rbegin(), size - 1);
  }
}

TEST(Permutation, SendsAnIndexEverywhereEquallyOften) {
  std::array<int, 9> counts{};
  for (int key = 0; key < 18'000; ++key) ++counts[Permutation(9, RandomKey{3}.With(key))(4)];
  for (const int count : counts) EXPECT_NEAR(count, 2000, 170);  // Four standard deviations.
}

TEST(Narrow, AcceptsTheLargestValueAndNamesTheNext) {
  EXPECT_EQ(Narrow<int32_t>(int64_t{2147483647}, "count"), INT32_MAX);
  EXPECT_THAT([] { Narrow<int32_t>(int64_t{2147483648}, "the count"); },
              FailsWith<InputError>("the count is 2147483648"));
}

TEST(Text, SizesHaveBinaryUnits) {
  EXPECT_EQ(ParseSize("512M"), 536870912);
  EXPECT_EQ(ParseSize("1.5 GiB"), 1610612736);
  EXPECT_EQ(ParseSize("100"), 100);
  for (const char* bad : {"", "G", "-1M", "nan", "1X", "1e30"}) EXPECT_FALSE(ParseSize(bad)) << bad;
}

TEST(Text, OnlyWellFormedUtf8Passes) {
  const std::string_view text = "Zoë 中 😀";
  for (size_t cut = 0; cut <= text.size(); ++cut) {
    std::string out;
    TextDecoder decoder("file", "");
    decoder.Decode(text.substr(0, cut), false, out);
    decoder.Decode(text.substr(cut), true, out);
    EXPECT_EQ(out, text);
  }
  for (const char* bad :
       {"Zo\xEB", "\xC0\x80", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
    std::string out;
    EXPECT_THROW(TextDecoder("file", "").Decode(bad, true, out), InputError) << bad;
  }
}

TEST(MemoryPool, HandsOutAReleasedBlockAgain) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "the pool is off under the address sanitizer";
#endif
  constexpr int64_t kCount = 7'000'000;
  Array<int>(kCount, 42).Truncate(0);
  EXPECT_EQ(Array<int>(kCount + 1000)[kCount - 1], 42);  // A fresh mapping would hold zeros.
}

TEST(ParallelFor, PassesOnAnException) {
  const auto body = [](Range piece) {
    if (piece.begin == 70) throw Error("piece seven");
  };
  EXPECT_THAT([&] { ParallelFor(100, 10, body); }, FailsWith("piece seven"));
}

}  // namespace
}  // namespace mqgnn
