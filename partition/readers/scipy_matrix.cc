#include <cmath>

#include "common/base/error.h"
#include "partition/input_graph.h"
#include "partition/readers/sparse_input.h"

namespace mqgnn {
namespace {

constexpr int64_t kEntriesAtOnce = 1 << 15;

std::optional<std::string> PrefixOf(const Archive& archive, const std::string& name) {
  for (const std::string& prefix : {name, name + "_", name + "."}) {
    if (archive.Has(prefix + "shape") && archive.Has(prefix + "data")) return prefix;
  }
  return std::nullopt;
}

int64_t RequireIndex(double value, int64_t limit, const InputArray& array) {
  if (value >= 0 && value < static_cast<double>(limit) && value == std::floor(value))
    return static_cast<int64_t>(value);
  throw InputError("{} holds {}; expected whole numbers from 0 to {}", array.name(), value,
                   limit - 1);
}

// `major` holds each entry's row, or with `compressed` where each row starts.
struct Arrays {
  InputArray major;
  InputArray minor;
  InputArray values;
  bool compressed = false;
  bool transposed = false;
  int64_t majors = 0;
  int64_t minors = 0;
};

class Scanner {
 public:
  Scanner(const Arrays& arrays, const EntryVisitor& visit) : arrays_(arrays), visit_(visit) {}

  void Run() {
    const int64_t total = arrays_.values.rows();
    arrays_.major.ForEachRow([&](int64_t at, std::span<const double> value) {
      if (!arrays_.compressed) return Add(RequireIndex(value[0], arrays_.majors, arrays_.major));
      const int64_t end = RequireIndex(value[0], total + 1, arrays_.major);
      if (end < done_ || (at == 0 && end != 0) || (at == arrays_.majors && end != total)) {
        throw InputError("{} does not rise from 0 to {}, the number of entries",
                         arrays_.major.name(), total);
      }
      while (done_ < end) Add(at - 1);
    });
    visit_(entries_);
  }

 private:
  void Add(int64_t major) {
    const int64_t at = done_++ % kEntriesAtOnce;
    if (at == 0) {
      visit_(entries_);
      entries_.clear();
      const Range piece{done_ - 1, std::min(done_ - 1 + kEntriesAtOnce, arrays_.values.rows())};
      arrays_.minor.Read(piece, minor_.data());
      arrays_.values.Read(piece, values_.data());
    }
    if (!std::isfinite(values_[at])) {
      throw InputError("{}: entry {} is {}; expected a finite number", arrays_.values.name(),
                       done_ - 1, values_[at]);
    }
    const int64_t minor = RequireIndex(minor_[at], arrays_.minors, arrays_.minor);
    entries_.push_back(arrays_.transposed ? SparseEntry{minor, major, values_[at]}
                                          : SparseEntry{major, minor, values_[at]});
  }

  const Arrays& arrays_;
  const EntryVisitor& visit_;
  std::vector<double> minor_ = std::vector<double>(kEntriesAtOnce);
  std::vector<float> values_ = std::vector<float>(kEntriesAtOnce);
  std::vector<SparseEntry> entries_;
  int64_t done_ = 0;
};

}  // namespace

bool HasSparse(const Archive& archive, const std::string& name) {
  return PrefixOf(archive, name).has_value();
}

SparseInput OpenScipy(const Archive& archive, const std::string& name) {
  const std::string prefix = PrefixOf(archive, name).value_or(name);
  const auto open = [&](const char* part) {
    InputArray array({archive.Open(prefix + part)});
    array.RequireVector();
    return array;
  };
  std::string format = archive.Text(prefix + "format");
  if (format.empty()) format = archive.Has(prefix + "row") ? "coo" : "csr";
  SparseInput matrix{.name = archive.name() + (name.empty() ? "" : ":" + name),
                     .form = "SciPy " + format};
  if (format != "csr" && format != "csc" && format != "coo") {
    throw InputError("{} has the sparse format \"{:.20}\"; save matrix.tocsr() instead",
                     matrix.name, format);
  }
  const InputArray shape = open("shape");
  if (shape.rows() != 2) throw InputError("{} does not have two axes", matrix.name);
  std::array<double, 2> extents{};
  shape.Read({0, 2}, extents.data());
  matrix.rows = RequireIndex(extents[0], kMaxVertices, shape);
  matrix.columns = RequireIndex(extents[1], kMaxVertices, shape);
  const bool compressed = format != "coo";
  const bool transposed = format == "csc";
  const Arrays arrays{open(compressed ? "indptr" : "row"),
                      open(compressed ? "indices" : "col"),
                      open("data"),
                      compressed,
                      transposed,
                      transposed ? matrix.columns : matrix.rows,
                      transposed ? matrix.rows : matrix.columns};
  if (arrays.minor.rows() != arrays.values.rows() ||
      arrays.major.rows() != (compressed ? arrays.majors + 1 : arrays.values.rows())) {
    throw InputError("{} is damaged: the lengths of its arrays do not fit together", matrix.name);
  }
  matrix.scan = [arrays](const EntryVisitor& visit) { Scanner(arrays, visit).Run(); };
  return matrix;
}

}  // namespace mqgnn
