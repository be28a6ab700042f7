#include "ols/ols.hpp"
#include "bindings/bindings.hpp"
#include "ols/leverage.hpp"
#include "ols/lstsq.hpp"
#include "ols/many.hpp"

namespace lsq {
namespace {

// Small results are copied, which costs less than the capsule that lets NumPy own a large one.
template <typename Dense>
py::object give(Dense& values) {
  return values.size() < 1024 ? py::cast(values, py::return_value_policy::copy)
                              : py::cast(std::move(values));
}

py::tuple solve_lstsq(const py::array& a, const py::array& b, double rcond) {
  const auto a_view = dense_view(a), b_view = dense_view(b);
  Lstsq result = [&] {
    const Released released;
    return lstsq(*a_view, *b_view, rcond);
  }();
  py::object x = py::none();
  if (result.solved) {
    const std::vector<Index> shape =
        b.ndim() == 1 ? Indices{result.x.rows()} : Indices{result.x.rows(), result.x.cols()};
    Contiguous<double> array(shape);
    RowMajor::Map(array.mutable_data(), result.x.rows(), result.x.cols()) = result.x;
    x = std::move(array);
  }
  return py::make_tuple(x, give(result.rss), give(result.triangle));
}

py::tuple solve_ols(const Design& design, const Vector& precision, bool with_leverage) {
  Ols fit = [&] {
    const Released released;
    return ols(design, precision, with_leverage);
  }();
  return py::make_tuple(to_numpy(fit.kept), give(fit.shift), give(fit.scale), give(fit.noise),
                        give(fit.triangle), give(fit.inverse), give(fit.aliases), give(fit.params),
                        give(fit.unit_se), fit.level, fit.residual_norm, fit.perfect,
                        give(fit.residuals), give(fit.leverage));
}

auto solve_many(const Design& design, const Vector& precision, const Array2d& q,
                const Array2d& to_params, const Matrix& responses, double response_precision) {
  ManyFits fits = ols_many({design, precision, q, to_params}, responses, response_precision);
  const auto sizes = fits.extreme_sizes();
  return std::tuple(std::move(fits.params), std::move(fits.unit_se), std::move(fits.sigma2),
                    std::move(fits.rows), std::move(fits.df), sizes);
}

Vector leverage_given(const Design& design, const Array2d& r, const Indices& kept) {
  return leverage(design, Triangle(PanelMatrix::from(r), Vector()), kept);
}

}  // namespace

void bind_ols(py::module_& module) {
  module.def("lstsq", &solve_lstsq);
  module.def("ols", &solve_ols);
  module.def("ols_many", &solve_many, Unlocked());
  module.def("leverage", py::overload_cast<Design, const Vector&>(&leverage), Unlocked());
  module.def("leverage_given", &leverage_given, Unlocked());
}

}  // namespace lsq
