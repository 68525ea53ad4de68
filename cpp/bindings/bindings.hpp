// Shared helpers of the extension module, and its binding functions.
#pragma once

#include <pybind11/eigen.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "core/archive.hpp"

namespace bmakit {

namespace py = pybind11;
using namespace pybind11::literals;
using WithoutGil = py::call_guard<py::gil_scoped_release>;

template <class Values>
auto to_array(const Values& values) {
  return py::array_t<typename Values::value_type>(values.size(), values.data());
}

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

template <class T>
std::vector<T> to_vector(const Array<T>& array) {
  return {array.data(), array.data() + array.size()};
}

// A read-only property that copies a container to an array.
template <class Class, class Values>
auto make_array_getter(Values Class::* member) {
  return [member](const Class& object) { return to_array(object.*member); };
}

// Adds `save` and `restore`. `restore` requires an object with the settings of the saved one.
template <class Binding>
Binding bind_serialization(Binding binding) {
  using Class = typename Binding::type;
  binding.def("save", [](Class& self) {
    Archive archive;
    archive(self);
    return py::bytes(archive.get_bytes());
  });
  binding.def(
      "restore", [](Class& self, const py::bytes& state) { Archive{std::string(state)}(self); },
      "state"_a);
  return binding;
}

void bind_linalg(py::module_& module);
void bind_priors(py::module_& module);
void bind_families(py::module_& module);
void bind_problem(py::module_& module);
void bind_sampling(py::module_& module);
void bind_mode_search(py::module_& module);
void bind_enumeration(py::module_& module);
void bind_prediction(py::module_& module);

}  // namespace bmakit
