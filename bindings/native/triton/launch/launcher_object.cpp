#include "bindings/native/triton/launch/launcher_object.h"

#include <forward_list>

#include "bindings/native/cpython/errors.h"
#include "bindings/native/cpython/functions.h"

namespace kernlaunch {
namespace {

struct LauncherObject {
  PyObject_HEAD vectorcallfunc vectorcall;
  std::atomic<const TritonLauncher*> current;
  // Setting an attribute builds a new launcher. Another thread may still be inside an older one.
  std::forward_list<TritonLauncher>* versions;
};

LauncherObject* as_launcher(PyObject* self) { return reinterpret_cast<LauncherObject*>(self); }

const TritonLauncher& launcher_of(PyObject* self) {
  const TritonLauncher* launcher = as_launcher(self)->current;
  if (!launcher) refuse(PyExc_RuntimeError, "this launcher's __init__ has not run");
  return *launcher;
}

[[gnu::always_inline]] inline PyObject* run(PyObject* self, Objects args, bool has_keywords) {
  return translate_errors([&] {
    const Span span(EntryPoint::Launcher);
    if (has_keywords) refuse(PyExc_TypeError, "a launcher takes no keyword arguments");
    launcher_of(self).call(args);
    return nb::none();
  });
}

PyObject* call(PyObject* self, PyObject* args, PyObject* keywords) {
  return run(self, items_of(args), keywords && PyDict_GET_SIZE(keywords));
}

PyObject* vectorcall(PyObject* self, PyObject* const* args, std::size_t count, PyObject* keywords) {
  const Objects positional(args, PyVectorcall_NARGS(count));
  if (Py_TYPE(self)->tp_call != call) [[unlikely]] {
    keep_vectorcall_if(Py_TYPE(self), call);
    return PyObject_Vectorcall(self, args, count, keywords);
  }
  return run(self, positional, keywords && PyTuple_GET_SIZE(keywords));
}

PyObject* create(PyTypeObject* type, PyObject*, PyObject*) {
  keep_vectorcall_if(type, call);
  PyObject* self = type->tp_alloc(type, 0);
  if (self) as_launcher(self)->vectorcall = vectorcall;
  return self;
}

PyObject* build(PyObject* self, PyObject* spec) {
  return translate_errors([&] {
    LauncherObject& object = *as_launcher(self);
    std::forward_list<TritonLauncher> built;
    const TritonLauncher& launcher = built.emplace_front(spec);
    const nb::ft_object_guard guard(self);
    if (!object.versions) object.versions = new std::forward_list<TritonLauncher>;
    object.versions->splice_after(object.versions->before_begin(), built);
    object.current = &launcher;
    return nb::none();
  });
}

PyObject* parameter_sizes(PyObject* self, PyObject*) {
  return translate_errors([&] {
    nb::list sizes;
    for (const Param& param : launcher_of(self).signature().params) sizes.append(param.size);
    return sizes;
  });
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  delete as_launcher(self)->versions;
  type->tp_free(self);
  Py_DECREF(type);
}

}  // namespace

const TritonLauncher* watch_launcher(Snapshot& snapshot, nb::handle object) {
  if (as_type(snapshot.watch_class(object))->tp_call != call) return nullptr;
  return reinterpret_cast<const TritonLauncher*>(
      snapshot.watch_word(&as_launcher(object.ptr())->current));
}

void bind_launcher(nb::module_& module) {
  static PyMethodDef methods[] = {{"_build", build, METH_O, nullptr},
                                  {"_parameter_sizes", parameter_sizes, METH_NOARGS, nullptr},
                                  {}};
  static PyMemberDef members[] = {kVectorcallMember, {}};
  module.attr("Launcher") = make_type("kernlaunch._native.Launcher", sizeof(LauncherObject),
                                      Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL,
                                      {{Py_tp_new, create},
                                       {Py_tp_dealloc, destroy},
                                       {Py_tp_call, call},
                                       {Py_tp_methods, methods},
                                       {Py_tp_members, members}});
}

}  // namespace kernlaunch
