#include "ols/ols.hpp"
#include "bindings/bindings.hpp"
#include "glm/newton_pass.hpp"
#include "nnls/nnls.hpp"
#include "ols/exact_product.hpp"
#include "ols/leverage.hpp"
#include "ols/lstsq.hpp"
#include "ols/many.hpp"
#include "ols/precision.hpp"
#include "ols/stack.hpp"
#include "ols/t_distribution.hpp"

namespace lsq {
namespace {

// Small results are copied, which costs less than the capsule that lets NumPy own a large one.
template <typename Dense>
py::object give(Dense& values) {
  return values.size() < 1024 ? py::cast(values, py::return_value_policy::copy)
                              : py::cast(std::move(values));
}

// Runs a call into the core, for a binding that makes its own Python objects from the result.
template <typename Function>
auto released(const Function& call) {
  const Released scope;
  return call();
}

py::tuple solve_lstsq(const py::array& a, const py::array& b, double rcond) {
  const auto a_view = dense_view(a), b_view = dense_view(b);
  Lstsq result = released([&] { return lstsq(*a_view, *b_view, rcond); });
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

Stack stack_view(const py::array& array) {
  const bool is_float32 = array.dtype().equal(py::dtype::of<float>());
  if (array.ndim() != 3 || !(is_float32 || array.dtype().equal(py::dtype::of<double>())))
    throw py::type_error("expected a 3-D array of float32 or float64");
  const auto stride = [&](int axis) { return array.strides(axis) / array.itemsize(); };
  return {array.data(),   is_float32, array.shape(0), array.shape(1),
          array.shape(2), stride(0),  stride(1),      stride(2)};
}

struct SolvedStack {
  Contiguous<double> x, rss;
  Contiguous<std::int32_t> rank;
  Contiguous<double> triangles;
  Index order;

  Contiguous<double> singular_values() const {
    Contiguous<double> s({rank.size(), order});
    double* target = s.mutable_data();
    released([&] { stack_singular_values(triangles.data(), rank.size(), order, target); });
    return s;
  }
};

SolvedStack solve_stack(const py::array& a_array, const py::array& b_array, double rcond) {
  const Stack a = stack_view(a_array), b = stack_view(b_array);
  if (a.count != b.count || a.rows != b.rows)
    throw std::invalid_argument("the shapes of two stacks do not match");
  const Index order = std::min(a.rows, a.cols);
  require_memory(8.0 * a.count * (a.cols + 1) * b.cols + 8.0 * saved_size(a.count, order));
  SolvedStack solved{Contiguous<double>({a.count, a.cols, b.cols}),
                     Contiguous<double>({a.count, b.cols}), Contiguous<std::int32_t>(a.count),
                     Contiguous<double>(saved_size(a.count, order)), order};
  const StackSolutions out{solved.x.mutable_data(), solved.rss.mutable_data(),
                           solved.rank.mutable_data(), solved.triangles.mutable_data()};
  released([&] { lstsq_stack(a, b, rcond, out); });
  return solved;
}

// Python matches an interned name to a parameter by its address, and any other by its text.
py::str interned(const char* name) {
  return py::reinterpret_steal<py::str>(PyUnicode_InternFromString(name));
}

py::dict fields_of(Factorization& found) {
  py::dict fields;
  fields[interned("kept")] = to_numpy(found.kept);
  fields[interned("shift")] = give(found.shift);
  fields[interned("scale")] = give(found.scale);
  fields[interned("noise")] = give(found.noise);
  fields[interned("triangle")] = give(found.triangle);
  fields[interned("inverse")] = give(found.inverse);
  fields[interned("aliases")] = give(found.aliases);
  fields[interned("by_cholesky")] = found.by_cholesky;
  return fields;
}

py::dict factorize_design(const Design& design, const Vector& precision) {
  Factorization found = released([&] { return factorize(design, precision); });
  return fields_of(found);
}

py::dict solve_ols(const Design& design, const Vector& precision, bool with_leverage,
                   const std::optional<Vector>& shift_norms) {
  Ols fit = released([&] { return ols(design, precision, with_leverage, shift_norms); });
  py::dict fields = fields_of(fit);
  fields[interned("params")] = give(fit.params);
  fields[interned("unit_se")] = give(fit.unit_se);
  fields[interned("level")] = fit.level;
  fields[interned("residual_norm")] = fit.residual_norm;
  fields[interned("residual_noise")] = fit.residual_noise;
  fields[interned("perfect")] = fit.perfect;
  fields[interned("residuals")] = give(fit.residuals);
  fields[interned("leverage")] = give(fit.leverage);
  return fields;
}

ManyFits solve_many(const Design& design, const Vector& precision, const ArrayView& q,
                    const Array2d& to_params, const Matrix& responses) {
  return ols_many({design, precision, q, to_params}, responses);
}

Vector leverage_given(const Design& design, const ArrayView& r, const Indices& kept) {
  return leverage(design, Triangle(PanelMatrix::from(r), Vector()), kept, kInfinity);
}

using OptionalRows = std::optional<Contiguous<double>>;

NewtonPass glm_pass(const Design& x, bool intercept, const Vector& coefs, const std::string& family,
                    const OptionalRows& y, const OptionalRows& weights, const OptionalRows& offset,
                    Eigen::Ref<Vector> eta, Information information, double condition_limit,
                    const std::optional<Vector>& ridges) {
  const auto fits = [&](const OptionalRows& values) {
    return !values || values->size() == x.rows();
  };
  if (!(y && fits(y) && fits(weights) && fits(offset) && eta.size() == x.rows() &&
        coefs.size() == x.cols() + intercept && (!ridges || ridges->size() == coefs.size()))) {
    throw std::invalid_argument("the shapes of a Newton pass do not match");
  }
  const Response response{family_named(family), span_of(y), span_of(weights), span_of(offset)};
  const Curvature curvature{information, condition_limit, ridges.value_or(Vector())};
  return newton_pass(x, intercept, coefs, response, curvature, eta.data());
}

}  // namespace

void bind_ols(py::module_& module) {
  module.def("lstsq", &solve_lstsq);
  py::class_<SolvedStack>(module, "SolvedStack", py::module_local())
      .def_readonly("x", &SolvedStack::x)
      .def_readonly("rss", &SolvedStack::rss)
      .def_readonly("rank", &SolvedStack::rank)
      .def("singular_values", &SolvedStack::singular_values);
  module.def("lstsq_stack", &solve_stack);
  py::class_<Nnls>(module, "Nnls", py::module_local())
      .def_readonly("x", &Nnls::x)
      .def_readonly("residual_norms", &Nnls::residual_norms);
  module.def("nnls", &nnls, Unlocked());
  module.def("factorize", &factorize_design);
  module.def("ols", &solve_ols);
  py::class_<ManyFits>(module, "ManyFits", py::module_local())
      .def_readonly("params", &ManyFits::params)
      .def_readonly("unit_se", &ManyFits::unit_se)
      .def_readonly("sigma2", &ManyFits::sigma2)
      .def_readonly("rows", &ManyFits::rows)
      .def_readonly("df", &ManyFits::df)
      .def_readonly("alone", &ManyFits::alone)
      .def("extreme_sizes", &ManyFits::extreme_sizes, Unlocked());
  module.def("ols_many", &solve_many, Unlocked());
  module.def("leverage", py::overload_cast<Design, const Vector&>(&leverage), Unlocked());
  module.def("leverage_given", &leverage_given, Unlocked());
  module.def("observed_precision", &observed_precision, Unlocked());
  module.def("exact_product", &exact_product, Unlocked());
  module.def("log_t_tails", &log_t_tails, Unlocked());
  py::enum_<Information>(module, "Information", py::module_local())
      .value("none", Information::none)
      .value("rounded", Information::rounded)
      .value("exact", Information::exact);
  py::class_<NewtonPass>(module, "NewtonPass", py::module_local())
      .def_readonly("gradient", &NewtonPass::gradient)
      .def_readonly("triangle", &NewtonPass::triangle);
  module.def("newton_pass", &glm_pass, "x"_a, "intercept"_a, "coefs"_a, "family"_a, "y"_a,
             "weights"_a, "offset"_a, "eta"_a, "information"_a, "condition_limit"_a,
             "ridges"_a = py::none(), Unlocked());
}

}  // namespace lsq
