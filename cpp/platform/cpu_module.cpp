// The module `bmakit._cpu`. It is compiled for the baseline instruction set, so that it is safe to
// import before a build of the core is selected. It avoids pybind11 to compile in about a second.
#include <Python.h>

#include <string>

#include "platform/supported_builds.hpp"

PyMODINIT_FUNC PyInit__cpu() {
  static PyModuleDef definition{
      PyModuleDef_HEAD_INIT, "_cpu", nullptr, 0, nullptr, nullptr, nullptr, nullptr, nullptr};
  std::string names;
  for (const char* build : bmakit::get_supported_builds()) names.append(build).push_back(' ');
  PyObject* module = PyModule_Create(&definition);
  if (module && PyModule_AddStringConstant(module, "SUPPORTED_BUILDS", names.c_str()) < 0)
    Py_CLEAR(module);
  return module;
}
