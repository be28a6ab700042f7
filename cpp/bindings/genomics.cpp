#include "bindings/bindings.hpp"
#include "genotypes/linkage.hpp"
#include "genotypes/packing.hpp"
#include "genotypes/quality.hpp"
#include "scan/linear_scan.hpp"
#include "scan/mixed_scan.hpp"

namespace lsq {
namespace {

// `files` hold one variant per row, and `columns` count through all of them.
std::unique_ptr<PackedMatrix> packed(const py::tuple& files, Index file_rows, const Subset& samples,
                                     const Contiguous<Index>& columns,
                                     const Contiguous<double>& fill,
                                     const Contiguous<bool>& flipped,
                                     const Contiguous<bool>& incomplete) {
  const Index stride = ceil_div(file_rows, 4);
  Indices ends{0};
  std::vector<const std::uint8_t*> starts;
  for (const py::handle file : files) {
    const auto bytes = py::reinterpret_borrow<Contiguous<std::uint8_t>>(file);
    if (!Contiguous<std::uint8_t>::check_(file) || bytes.ndim() != 2 || bytes.shape(1) != stride) {
      throw py::type_error("packed calls must be a contiguous uint8 array with a row per variant");
    }
    starts.push_back(bytes.data());
    ends.push_back(ends.back() + bytes.shape(0));
  }
  std::vector<PackedMatrix::Variant> variants;
  for (Index c = 0; c < columns.size(); ++c) {
    const Index j = columns.at(c);
    const Index file = std::upper_bound(ends.begin(), ends.end(), j) - ends.begin() - 1;
    if (j < 0 || j >= ends.back()) throw py::index_error("a variant lies outside the files");
    variants.push_back(
        {starts[file] + (j - ends[file]) * stride, fill.at(c), flipped.at(c), incomplete.at(c)});
  }
  std::optional<Indices> rows;
  if (samples) rows.emplace(samples->data(), samples->data() + samples->size());
  return std::make_unique<PackedMatrix>(std::move(variants), file_rows, std::move(rows));
}

Counts pruned_columns(const PackedMatrix& g, const Counts& chromosomes, const Vector& maf,
                      Index window, double r2) {
  const Indices kept = prune(g, chromosomes, maf, window, r2);
  return Eigen::Map<const Counts>(kept.data(), std::ssize(kept));
}

}  // namespace

void bind_genomics(py::module_& module) {
  py::class_<PackedMatrix, Matrix>(module, "Packed", py::module_local())
      .def(py::init(&packed), py::keep_alive<1, 2>())
      .def("repack", &repack, Unlocked())
      .def("count_calls", &count_calls, Unlocked())
      .def("count_missing_by_sample", &count_missing_by_sample, Unlocked())
      .def("prune", &pruned_columns, Unlocked())
      .def("clump", &clump, Unlocked());
  py::class_<ScanResults>(module, "ScanResults", py::module_local())
      .def_readonly("mean", &ScanResults::mean)
      .def_readonly("n", &ScanResults::rows)
      .def_readonly("df", &ScanResults::df)
      .def_readonly("beta", &ScanResults::beta)
      .def_readonly("se", &ScanResults::se)
      .def_readonly("status", &ScanResults::status);
  module.def("pack_calls", &pack_calls, Unlocked());
  module.def("hardy_weinberg", &hardy_weinberg, Unlocked());
  module.def("linear_scan", &linear_scan, Unlocked());
  module.def("mixed_model_scan", &mixed_model_scan, Unlocked());
}

}  // namespace lsq
