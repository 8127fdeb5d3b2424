#include "bindings/native/dispatch/dispatcher.h"

#include <nanobind/stl/string.h>

#include <utility>

#include "bindings/native/errors.h"
#include "bindings/native/snapshot.h"

namespace kernlaunch {
namespace {

// One class can be two layers at once, such as a subclass of both Autotuner and Heuristics.
struct Holder {
  PyObject_HEAD std::array<Dispatcher*, 3> layers;
};

PyTypeObject* holder_type = nullptr;

auto& layers_of(PyObject* holder) { return reinterpret_cast<Holder*>(holder)->layers; }

int traverse_holder(PyObject* self, visitproc visit, void* argument) {
  int result = visit(reinterpret_cast<PyObject*>(Py_TYPE(self)), argument);
  for (const Dispatcher* dispatcher : layers_of(self)) {
    if (!dispatcher) continue;
    dispatcher->traverse([&](nb::handle object) {
      if (object && !result) result = visit(object.ptr(), argument);
    });
  }
  return result;
}

int clear_holder(PyObject* self) {
  for (Dispatcher*& dispatcher : layers_of(self)) delete std::exchange(dispatcher, nullptr);
  return 0;
}

void destroy_holder(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  clear_holder(self);
  type->tp_free(self);
  Py_DECREF(type);
}

PyObject* reduce_holder(PyObject*, PyObject*) { return Py_BuildValue("O()", &PyTuple_Type); }

}  // namespace

Dispatcher::~Dispatcher() {
  Dispatcher*& slot = recent_[slot_of(owner_.ptr())];
  if (slot == this) slot = nullptr;
}

Dispatcher* Dispatcher::attach(PyObject* owner, Layer layer, Dispatcher* (*create)()) {
  const nb::object dict = own(PyObject_GenericGetDict(owner, nullptr));
  nb::object holder = nb::borrow(lookup(dict, names._kernlaunch));
  // A shallow copy of a kernel arrives with the original's holder.
  const auto is_foreign = [&](Dispatcher* other) { return other && other->owner() != owner; };
  if (!holder || !Py_IS_TYPE(holder.ptr(), holder_type) ||
      std::ranges::any_of(layers_of(holder.ptr()), is_foreign)) {
    holder = own(PyType_GenericAlloc(holder_type, 0));
    checked(PyDict_SetItem(dict.ptr(), names._kernlaunch, holder.ptr()));
  }
  Dispatcher*& dispatcher = layers_of(holder.ptr()).at(static_cast<std::size_t>(layer));
  if (!dispatcher) {
    dispatcher = create();
    dispatcher->owner_ = nb::borrow(owner);
    dispatcher->holder_ = holder;
    dispatcher->layer_ = layer;
  }
  return recent_[slot_of(owner)] = dispatcher;
}

void Dispatcher::read_settings() {
  const nb::object description = world.describe_kernel(owner_);
  name_ = nb::cast<std::string>(description[0]);
  skipped_ = is_true(description[1]);
  counters_ = &counters_for(name_);
  generation_ = world.generation;
}

void Dispatcher::note_fallback(Fallback reason) const {
  ++counters_->fallbacks.at(static_cast<std::size_t>(reason));
  profile_fallback(*counters_, reason);
  if (world.strict && reason >= Fallback::Argument) {
    refuse(world.fallback_error.ptr(), name_, ": this call cannot take the native path (",
           name_of(reason), "), and strict mode is on. To allow it, skip the kernel by name");
  }
}

void Dispatcher::bind(nb::module_& module) {
  static PyMethodDef methods[] = {{"__reduce__", reduce_holder, METH_NOARGS, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(traverse_holder)},
                         {Py_tp_clear, reinterpret_cast<void*>(clear_holder)},
                         {Py_tp_dealloc, reinterpret_cast<void*>(destroy_holder)},
                         {Py_tp_methods, methods},
                         {}};
  PyType_Spec spec{"kernlaunch._native.Dispatcher", sizeof(Holder), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots};
  const nb::handle type = own(PyType_FromSpec(&spec)).release();
  module.attr("Dispatcher") = type;
  holder_type = as_type(type);
}

}  // namespace kernlaunch
