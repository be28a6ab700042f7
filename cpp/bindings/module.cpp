#include "bindings/bindings.hpp"

// A second macro expands LSQ_MODULE before pybind11 pastes it into names.
#define LSQ_DEFINE_MODULE(name) PYBIND11_MODULE(name, module)

LSQ_DEFINE_MODULE(LSQ_MODULE) {
  lsq::bind_runtime(module);
  lsq::bind_matrix(module);
  lsq::bind_ols(module);
  lsq::bind_dense(module);
  lsq::bind_lasso(module);
  lsq::bind_genomics(module);
  lsq::bind_mixed(module);
  lsq::bind_absorb(module);
  lsq::bind_scan(module);
  lsq::bind_polygenic(module);
}
