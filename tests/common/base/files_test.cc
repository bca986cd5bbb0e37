#include <fstream>

#include "common/base/csv.h"
#include "common/base/input_stream.h"
#include "common/base/npy.h"
#include "common/base/staged_output.h"
#include "tests/support/test_graph.h"

namespace mqgnn {
namespace {

using testing::ElementsAre;

class Files : public testing::Test {
 protected:
  Path Write(std::string_view content) const {
    WriteFileAtomically(file_, content);
    return file_;
  }

  std::vector<std::string> Records(std::string_view content) const {
    const std::string text = ReadText(Write(content), 1000);
    CsvReader reader(text, file_, {});
    std::vector<std::string> records;
    while (reader.Next())
      records.push_back(Format("{}:{}", reader.line(), Join(reader.fields(), "|")));
    return records;
  }

  TemporaryFolder folder_;
  Path file_ = folder_.path() / "file";
};

TEST_F(Files, CsvHandlesQuotesLineEndingsAndEmptyRows) {
  EXPECT_THAT(Records("\xEF\xBB\xBFx, y \r\n\r\n,\n\"a,\"\"b\"\"\",\" two\nlines\"\rlast,"),
              ElementsAre("1:x|y", "4:a,\"b\"| two\nlines", "6:last|"));
}

TEST_F(Files, CsvNamesTheLineOfABrokenQuote) {
  EXPECT_THAT([&] { Records("a\n\"open\nb\n"); },
              FailsWith<InputError>("file:2: a quote is never"));
  EXPECT_THAT([&] { Records("a\n\"x\"y\n"); }, FailsWith<InputError>("file:2: text follows"));
}

TEST_F(Files, CsvFieldsReadBackAsWritten) {
  for (const char* text : {"plain", "a,b", "say \"hi\"", " padded ", "two\nlines"}) {
    EXPECT_THAT(Records(CsvField(text)), ElementsAre(Format("1:{}", text)));
  }
}

TEST_F(Files, CsvIsCutOnlyBetweenRecords) {
  const std::string text = "a,\"b\nc\"\n5\" disk,\"\"\"\n\"\nlast";
  for (size_t size = 0; size <= text.size(); ++size) {
    const size_t whole = WholeRecords(text.substr(0, size), {});
    EXPECT_THAT(whole, testing::AnyOf(0, 8, 22)) << size;
  }
  EXPECT_EQ(WholeRecords(text, {}), 22);
}

TEST_F(Files, EveryTruncationOfAnArrayIsRefused) {
  NpyWriter writer(file_, DType::Of<int32_t>(), {2, 2});
  writer.Append(std::array{1, 2, 3, 4});
  writer.Finish();
  EXPECT_THAT(NpyFile(file_).layout().shape, ElementsAre(2, 2));
  const std::string whole(MappedFile(file_).text());
  for (size_t size = 0; size < whole.size(); ++size) {
    std::ofstream(file_, std::ios::binary) << whole.substr(0, size);
    EXPECT_THROW(NpyFile{file_}, InputError) << size;
  }
}

TEST_F(Files, AnUncommittedOutputLeavesTheEarlierOneAndNoDraft) {
  Write("earlier");
  {
    const StagedOutput output(file_);
    std::ofstream(output.path()) << "half";
    EXPECT_THAT([&] { StagedOutput{file_}; }, FailsWith<InputError>("another process is writing"));
  }
  EXPECT_EQ(MappedFile(file_).text(), "earlier");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_.path()), {}), 1);
}

TEST_F(Files, AFullDiskIsReportedWithTheFilesName) {
  FileWriter writer("/dev/full");
  writer.Write("data");
  EXPECT_THAT([&] { writer.Sync(); }, FailsWith("cannot write /dev/full: No space left"));
}

}  // namespace
}  // namespace mqgnn
