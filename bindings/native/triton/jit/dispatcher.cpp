#include "bindings/native/triton/jit/dispatcher.h"

#include <utility>

#include "bindings/native/cpython/errors.h"
#include "bindings/native/cpython/types.h"

namespace kernlaunch {
namespace {

PyTypeObject* holder_type = nullptr;

PyObject* reduce_holder(PyObject*, PyObject*) { return Py_BuildValue("O()", &PyTuple_Type); }

}  // namespace

// An object's dispatchers: one for each thread and each layer, as a subclass of both
// Autotuner and Heuristics is two layers at once. A chain only grows while the holder is in use.
struct Dispatcher::Holder {
  PyObject_HEAD PyObject* weak_owner;
  std::array<std::atomic<Dispatcher*>, kFreeThreaded ? 32 : 1> chains;

  static Holder& of(nb::handle self) { return *reinterpret_cast<Holder*>(self.ptr()); }

  bool belongs_to(PyObject* owner) const { return weak_owner && refers_to(weak_owner, owner); }

  static int traverse(PyObject* self, visitproc visit, void* argument) {
    int result = 0;
    const Visitor visitor = [&](nb::handle object) {
      if (object && !result) result = visit(object.ptr(), argument);
    };
    visitor(nb::handle(self).type());
    visitor(of(self).weak_owner);
    for (const auto& chain : of(self).chains) {
      for (const Dispatcher* item = chain; item; item = item->next_) item->traverse(visitor);
    }
    return result;
  }

  static int clear(PyObject* self) {
    for (auto& chain : of(self).chains) {
      while (const Dispatcher* first = chain) {
        chain = first->next_;
        if (Dispatcher*& slot = entry_for(recent_, first->owner()); slot == first) slot = nullptr;
        delete first;
      }
    }
    Py_CLEAR(of(self).weak_owner);
    return 0;
  }

  static void destroy(PyObject* self) {
    PyTypeObject* type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    clear(self);
    type->tp_free(self);
    Py_DECREF(type);
  }
};

Dispatcher* Dispatcher::attach(PyObject* owner, Layer layer, Dispatcher* (*create)()) {
  const nb::object dict = own(PyObject_GenericGetDict(owner, nullptr));
  nb::object holder = lookup(dict, names._kernlaunch);
  // A shallow copy of a kernel arrives with the original's holder.
  if (!holder || !Py_IS_TYPE(holder.ptr(), holder_type) || !Holder::of(holder).belongs_to(owner)) {
    holder = own(PyType_GenericAlloc(holder_type, 0));
    Holder::of(holder).weak_owner = own(PyWeakref_NewRef(owner, nullptr)).release().ptr();
    checked(PyDict_SetItem(dict.ptr(), names._kernlaunch, holder.ptr()));
  }
  const std::size_t thread = thread_index();
  auto& chains = Holder::of(holder).chains;
  std::atomic<Dispatcher*>& chain = chains[thread % chains.size()];
  Dispatcher* found = chain;
  while (found && (found->thread_index_ != thread || found->layer_ != layer)) found = found->next_;
  if (!found) {
    found = create();
    found->owner_ = owner;
    found->weak_owner_ = Holder::of(holder).weak_owner;
    found->holder_ = holder;
    found->thread_index_ = thread;
    found->layer_ = layer;
    while (!chain.compare_exchange_weak(found->next_, found)) {
    }
  }
  if constexpr (!kFreeThreaded) entry_for(recent_, owner) = found;
  holder.release();
  return found;
}

void KernelSettings::read(nb::handle kernel) {
  const std::uintptr_t now = triton_state.generation;
  const nb::object name = triton_state.kernel_name(kernel);
  *this = {now, &counters_for(text_of(name)), is_true(triton_state.is_skipped(name))};
}

void KernelSettings::note_fallback(Fallback reason) const {
  increment(counters->fallbacks.at(static_cast<std::size_t>(reason)));
  profile_fallback(*counters, reason);
  if (triton_state.strict && reason >= Fallback::Argument) {
    refuse(triton_state.fallback_error.ptr(), counters->name,
           ": this call cannot take the native path (", name_of(reason),
           "), and strict mode is on. To allow it, skip the kernel by name");
  }
}

void Dispatcher::bind(nb::module_& module) {
  static PyMethodDef methods[] = {{"__reduce__", reduce_holder, METH_NOARGS, nullptr}, {}};
  const nb::handle type = make_type("kernlaunch._native.Dispatcher", sizeof(Holder),
                                    Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                                    {{Py_tp_traverse, Holder::traverse},
                                     {Py_tp_clear, Holder::clear},
                                     {Py_tp_dealloc, Holder::destroy},
                                     {Py_tp_methods, methods}});
  module.attr("Dispatcher") = type;
  holder_type = as_type(type);
}

}  // namespace kernlaunch
