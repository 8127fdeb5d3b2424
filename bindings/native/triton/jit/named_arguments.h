// The dict of arguments that a grid function, a heuristic or a config's hook is given.
#pragma once

#include <utility>
#include <vector>

#include "bindings/native/cpython/call.h"

namespace kernlaunch {

class NamedArguments {
 public:
  struct Named {
    PyObject* name;
    std::size_t index;  // into the values
    PyObject* preset;   // what each new dict starts with
  };

  // For values that are named by `leading` as far as it and the positional ones go, and then by the
  // call's keywords.
  NamedArguments(const Call& call, Objects leading) {
    for (std::size_t i = 0; i < std::min(call.positional, leading.size()); ++i) {
      add(leading[i], i, call.args[i]);
    }
    for (std::size_t i = call.positional; PyObject* name : call.names()) {
      add(name, i, call.args[i]);
      ++i;
    }
  }

  // False if a name was there twice, which makes the call an error.
  bool is_valid() const { return valid_; }

  const std::vector<Named>& items() const { return items_; }

  // A new dict. Copying one that has the keys already is cheaper than growing one.
  nb::object fill(PyObject* const* values) const {
    nb::object dict = own(PyDict_Copy(blank_.ptr()));
    for (const auto [name, index, preset] : items_) {
      if (values[index] != preset) checked(PyDict_SetItem(dict.ptr(), name, values[index]));
    }
    return dict;
  }

 private:
  void add(PyObject* name, std::size_t index, PyObject* value) {
    if (checked(PyDict_Contains(blank_.ptr(), name))) {
      valid_ = false;
      return;
    }
    // Sizes and flags tend to come again, and holding one keeps nothing else alive.
    PyObject* preset = PyLong_CheckExact(value) || PyBool_Check(value) ? value : Py_None;
    blank_[nb::handle(name)] = nb::handle(preset);
    items_.push_back({name, index, preset});
  }

  nb::dict blank_;  // owns the names and the presets
  std::vector<Named> items_;
  bool valid_ = true;
};

}  // namespace kernlaunch
