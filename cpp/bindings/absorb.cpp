#include "absorb/factors.hpp"
#include "absorb/levels.hpp"
#include "bindings/bindings.hpp"

namespace lsq {
namespace {

// The level of each row, and the number of levels.
using GivenCodes = std::pair<Contiguous<std::int32_t>, Index>;
using Weights = std::optional<Contiguous<double>>;

Codes view(const GivenCodes& given) {
  return {std::span(given.first.data(), static_cast<std::size_t>(given.first.size())),
          given.second};
}

CrossTable table_of(const GivenCodes& rows, const GivenCodes& columns, const Weights& weights) {
  const Released released;
  return cross_table(view(rows), view(columns), span_of(weights));
}

Eigen::VectorXi connected(const GivenCodes& own, const GivenCodes& other) {
  const Released released;
  return connected_levels(view(own), view(other));
}

auto levels_of(const Subset& numbers, Index least, Index count) {
  const Released released;
  Levels levels = number_levels(span_of(numbers), least, count);
  return std::pair(std::move(levels.codes), std::move(levels.occurring));
}

Sweep sweep_columns(Eigen::Ref<Array2d> values, const std::vector<GivenCodes>& given,
                    const Weights& weights, const Vector& totals, const ArrayView& effects,
                    const Vector& sizes) {
  const Released released;
  std::vector<Codes> factors;
  for (const GivenCodes& codes : given) factors.push_back(view(codes));
  return sweep(values, factors, span_of(weights), totals, effects, sizes);
}

}  // namespace

void bind_absorb(py::module_& module) {
  py::class_<CrossTable>(module, "CrossTable", py::module_local())
      .def_readonly("starts", &CrossTable::starts)
      .def_readonly("columns", &CrossTable::columns)
      .def_readonly("values", &CrossTable::values);
  py::class_<Sweep>(module, "Sweep", py::module_local())
      .def_readonly("means", &Sweep::means)
      .def_readonly("sums", &Sweep::sums)
      .def_readonly("norms", &Sweep::norms);
  module.def("number_levels", &levels_of);
  module.def("cross_table", &table_of);
  module.def("connected_levels", &connected);
  module.def("sweep", &sweep_columns);
}

}  // namespace lsq
