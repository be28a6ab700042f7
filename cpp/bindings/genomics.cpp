#include "bindings/bindings.hpp"
#include "formats/bgen.hpp"
#include "genotypes/linkage.hpp"
#include "genotypes/packing.hpp"
#include "genotypes/quality.hpp"
#include "genotypes/sample_qc.hpp"

namespace lsq {
namespace {

// The rows of several arrays with one row per variant, numbered through.
class Files {
 public:
  struct Row {
    Index file;
    const void* data;
  };

  Files(const py::tuple& files, Index width) {
    for (const py::handle file : files) {
      const py::array& array = arrays_.emplace_back(py::reinterpret_borrow<py::array>(file));
      if (!py::array::check_(file) || !(array.flags() & py::array::c_style) || array.ndim() != 2 ||
          array.shape(1) != width) {
        throw py::type_error("genotypes must be contiguous arrays with a row per variant");
      }
      starts_.push_back(starts_.back() + array.shape(0));
    }
  }

  Row row(Index j) const {
    if (j < 0 || j >= starts_.back()) throw py::index_error("a variant lies outside the files");
    const Index file = std::ranges::upper_bound(starts_, j) - starts_.begin() - 1;
    const py::array& array = arrays_[file];
    const Index offset = (j - starts_[file]) * array.shape(1) * array.itemsize();
    return {file, static_cast<const char*>(array.data()) + offset};
  }

 private:
  std::vector<py::array> arrays_;
  Indices starts_{0};
};

std::optional<Indices> copy_of(const Subset& samples) {
  if (!samples) return std::nullopt;
  return Indices(samples->data(), samples->data() + samples->size());
}

std::unique_ptr<PackedMatrix> packed(const py::tuple& arrays, Index file_rows,
                                     const Subset& samples, const Contiguous<Index>& columns,
                                     const Contiguous<double>& fill,
                                     const Contiguous<bool>& flipped,
                                     const Contiguous<bool>& incomplete) {
  const Files files(arrays, ceil_div(file_rows, 4));
  std::vector<PackedMatrix::Variant> variants;
  for (Index c = 0; c < columns.size(); ++c) {
    const auto* bytes = static_cast<const std::uint8_t*>(files.row(columns.at(c)).data);
    variants.push_back({bytes, fill.at(c), flipped.at(c), incomplete.at(c)});
  }
  return std::make_unique<PackedMatrix>(std::move(variants), file_rows, copy_of(samples));
}

// Calls use(pointer) with the array's first number, in its own type.
template <typename Use>
auto with_numbers(py::handle array, const Use& use) {
  void* data = const_cast<void*>(py::reinterpret_borrow<py::array>(array).data());
  if (Contiguous<std::uint16_t>::check_(array)) return use(static_cast<std::uint16_t*>(data));
  if (Contiguous<float>::check_(array)) return use(static_cast<float*>(data));
  if (Contiguous<double>::check_(array)) return use(static_cast<double*>(data));
  throw py::type_error("dosages must be contiguous uint16, float32 or float64");
}

// `divisors` belong to the rows of the arrays, and `fill` and `flipped` to the columns.
std::unique_ptr<DosageMatrix> dosages(const py::tuple& arrays, Index file_rows,
                                      const Subset& samples, const Contiguous<Index>& columns,
                                      const Contiguous<double>& fill,
                                      const Contiguous<bool>& flipped,
                                      const Contiguous<double>& divisors) {
  using Variant = DosageMatrix::Variant;
  const Files files(arrays, file_rows);
  std::vector<decltype(Variant::numbers)> types;
  for (const py::handle array : arrays)
    with_numbers(array, [&](const auto* first) { types.emplace_back(first); });
  std::vector<Variant> variants;
  for (Index c = 0; c < columns.size(); ++c) {
    const Files::Row row = files.row(columns.at(c));
    Variant variant{types[row.file], divisors.at(columns.at(c)), fill.at(c), flipped.at(c)};
    std::visit([&]<typename T>(const T*& numbers) { numbers = static_cast<const T*>(row.data); },
               variant.numbers);
    variants.push_back(variant);
  }
  return std::make_unique<DosageMatrix>(std::move(variants), file_rows, copy_of(samples));
}

BgenVariant bgen_variant(const py::buffer& data, int layout, Index samples, int alleles) {
  const py::buffer_info view = data.request();
  if (view.ndim != 1 || view.strides[0] != 1) throw py::type_error("expected contiguous bytes");
  const std::span bytes(static_cast<const std::uint8_t*>(view.ptr), view.size);
  return BgenVariant(bytes, layout, samples, alleles);
}

void unpack_variant(const BgenVariant& variant, int allele, const py::array& out) {
  if (out.size() != variant.samples() || !out.writeable())
    throw py::type_error("expected a writable array with a number for each sample");
  with_numbers(out, [&](auto* numbers) {
    const py::gil_scoped_release release;
    variant.unpack(allele, numbers);
  });
}

}  // namespace

void bind_genomics(py::module_& module) {
  py::class_<PackedMatrix, Matrix>(module, "Packed", py::module_local())
      .def(py::init(&packed), py::keep_alive<1, 2>())
      .def("repack", &repack, Unlocked())
      .def("count_calls", &count_calls, Unlocked())
      .def("count_missing_by_sample", &count_missing_by_sample, Unlocked())
      .def("prune", &prune<PackedMatrix>, Unlocked())
      .def("clump", &clump<PackedMatrix>, Unlocked());
  py::class_<DosageTally>(module, "DosageTally", py::module_local())
      .def_readonly("counts", &DosageTally::counts)
      .def_readonly("sums", &DosageTally::sums)
      .def_readonly("squares", &DosageTally::squares);
  py::class_<DosageMatrix, Matrix>(module, "Dosages", py::module_local())
      .def(py::init(&dosages), py::keep_alive<1, 2>())
      .def("tally", &DosageMatrix::tally, Unlocked())
      .def("hard_calls", &DosageMatrix::hard_calls, Unlocked())
      .def("count_missing_by_sample", &DosageMatrix::count_missing_by_sample, Unlocked())
      .def("prune", &prune<DosageMatrix>, Unlocked())
      .def("clump", &clump<DosageMatrix>, Unlocked());
  py::class_<BgenVariant>(module, "BgenVariant", py::module_local())
      .def(py::init(&bgen_variant), py::keep_alive<1, 2>())
      .def_property_readonly("divisor", &BgenVariant::divisor)
      .def_property_readonly("value_bytes", &BgenVariant::value_bytes)
      .def("unpack", &unpack_variant);
  py::class_<RelatedPairs>(module, "RelatedPairs", py::module_local())
      .def_readonly("first", &RelatedPairs::first)
      .def_readonly("second", &RelatedPairs::second)
      .def_readonly("shared", &RelatedPairs::shared)
      .def_readonly("opposite", &RelatedPairs::opposite)
      .def_readonly("kinship", &RelatedPairs::kinship);
  module.def("related_pairs", &related_pairs, Unlocked());
  module.def("tally_samples", &tally_samples, Unlocked());
  module.def("pack_calls", &pack_calls, Unlocked());
  module.def("hardy_weinberg", &hardy_weinberg, Unlocked());
}

}  // namespace lsq
