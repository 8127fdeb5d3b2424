// The dict of arguments that a grid function, a heuristic or a config's hook is given.
#pragma once

#include <utility>
#include <vector>

#include "bindings/native/dispatch/call.h"

namespace kernlaunch {

class NamedArguments {
 public:
  struct Named {
    PyObject* name;
    std::size_t index;  // into the values
  };

  // For values that are named by `leading` as far as it and the positional ones go, and then by the
  // call's keywords.
  NamedArguments(const Call& call, Objects leading) {
    for (std::size_t i = 0; i < std::min(call.positional, leading.size()); ++i) add(leading[i], i);
    for (std::size_t i = call.positional; PyObject* name : call.names()) add(name, i++);
  }

  // False if a name was there twice, which makes the call an error.
  bool is_valid() const { return valid_; }

  const std::vector<Named>& items() const { return items_; }

  // A new dict. Copying one that has the keys already is cheaper than growing one.
  nb::object fill(PyObject* const* values) const {
    nb::object dict = own(PyDict_Copy(blank_.ptr()));
    for (const auto [name, index] : items_) {
      if (values[index] != Py_None) checked(PyDict_SetItem(dict.ptr(), name, values[index]));
    }
    return dict;
  }

 private:
  void add(PyObject* name, std::size_t index) {
    if (checked(PyDict_Contains(blank_.ptr(), name))) {
      valid_ = false;
      return;
    }
    blank_[nb::handle(name)] = nb::none();
    items_.push_back({name, index});
  }

  nb::dict blank_;  // owns the names
  std::vector<Named> items_;
  bool valid_ = true;
};

}  // namespace kernlaunch
