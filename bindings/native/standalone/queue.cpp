#include "bindings/native/standalone/queue.h"

#include "bindings/native/errors.h"
#include "bindings/native/values.h"
#include "launcher/error.h"

namespace kernlaunch {
namespace {

nb::object module_attr(nb::handle module, PyObject* name) {
  return module && PyModule_Check(module.ptr()) ? lookup(PyModule_GetDict(module.ptr()), name)
                                                : nb::object();
}

// Looks, and never imports. Once true it stays true.
bool torch_uses_cuda(TorchPlace& torch_place) {
  if (torch_place.get_stream) return true;
  const nb::object torch = lookup(PyImport_GetModuleDict(), names.torch);
  if (!module_attr(module_attr(torch, names.cuda), names._initialized).is(Py_True)) return false;
  if (!torch_place.find_functions()) {
    refuse(PyExc_RuntimeError,
           "cannot read this torch's current stream, to keep its work in order");
  }
  return true;
}

}  // namespace

Queue Queue::current(std::optional<CUstream> chosen) {
  int device = context_device();
  signed char wanted = 0;
  CUstream stream = nullptr;
  TorchPlace& torch_place = per_thread<TorchPlace>();
  const bool with_torch = torch_uses_cuda(torch_place);
  if (with_torch)
    check(static_cast<CUresult>(torch_place.get_device(&wanted)), "reading torch's device");
  if (device == kNoDevice || (with_torch && device != wanted)) [[unlikely]] {
    const WithoutGil unlocked;
    if (device != kNoDevice) use_device(wanted);  // torch switches contexts only when it must.
    device = ensure_context(wanted);
  }
  if (with_torch && !chosen && torch_place.get_stream(device, &stream)) {
    refuse(PyExc_RuntimeError, "torch could not give its current stream");
  }
  return {device, chosen.value_or(stream)};
}

std::optional<CUstream> read_stream(nb::handle stream) {
  if (stream.is_none()) return std::nullopt;
  nb::object handle = nb::borrow(stream);
  if (nb::object protocol = find_attr(stream, names.__cuda_stream__)) {
    if (PyCallable_Check(protocol.ptr())) protocol = protocol();
    if (!nb::object(protocol[0]).equal(nb::int_(0))) {
      refuse(PyExc_TypeError, "the stream has a version of __cuda_stream__ other than 0");
    }
    handle = protocol[1];
  } else if (!PyLong_Check(stream.ptr())) {
    handle = find_attr(stream, names.cuda_stream);
    // Memory objects have a `ptr` too.
    if (!handle && nb::hasattr(stream, "synchronize")) handle = find_attr(stream, names.ptr);
  }
  if (!handle || !PyLong_Check(handle.ptr()) || PyBool_Check(handle.ptr())) {
    refuse(PyExc_TypeError,
           "a stream is a handle, a torch or CuPy stream, or has __cuda_stream__, not ",
           describe(stream.ptr()));
  }
  return reinterpret_cast<CUstream>(
      about("the stream", [&] { return convert_pointer(handle.ptr(), kNoDevice); }));
}

}  // namespace kernlaunch
