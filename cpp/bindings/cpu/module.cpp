// The processor probe, in a module of its own so that it runs before any wider code is loaded.
#include <Python.h>

#include "runtime/cpu.hpp"

PyMODINIT_FUNC PyInit__cpu() {
  static PyModuleDef definition{
      PyModuleDef_HEAD_INIT, "_cpu", nullptr, 0, nullptr, nullptr, nullptr, nullptr, nullptr};
  PyObject* module = PyModule_Create(&definition);
  if (module != nullptr && PyModule_AddIntConstant(module, "best_level", lsq::best_level()) < 0) {
    Py_CLEAR(module);
  }
  return module;
}
