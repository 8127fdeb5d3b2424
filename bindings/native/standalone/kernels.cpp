// Libraries, kernels, and the callable that launches one.
#include "bindings/native/standalone/kernels.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "bindings/native/cpython/errors.h"
#include "bindings/native/cpython/host_buffer.h"
#include "bindings/native/cpython/types.h"
#include "bindings/native/standalone/arguments.h"
#include "bindings/native/standalone/bindings.h"
#include "bindings/native/standalone/scratch.h"
#include "bindings/native/telemetry/counted_submit.h"
#include "bindings/native/telemetry/counters.h"
#include "launcher/kernel.h"
#include "signature/triton_type.h"

namespace kernlaunch {
namespace {

constexpr std::size_t kMaxScratch = 2;

struct LibraryHandle {
  ReleasesIdle releases;
  std::shared_ptr<const Library> library;
};

// A kernel, with the types that its caller has stated.
struct KernelHandle {
  KernelHandle(std::shared_ptr<const Kernel> loaded, Signature signature)
      : kernel(std::move(loaded)),
        layout(std::move(signature)),
        counters(counters_for(kernel->name())),
        assumes_multiples(std::ranges::any_of(
            layout.signature().params, [](const Param& param) { return param.multiple_of > 1; })) {}

  void check_multiples(const Word* frame) const {
    for (std::size_t i = 0; const Param& param : layout.signature().params) {
      if (param.multiple_of > 1 && frame[layout.word_of(i)] & (param.multiple_of - 1)) {
        refuse(PyExc_ValueError, "argument ", i,
               param.kind == Kind::Pointer ? " is not aligned to " : " is not a multiple of ",
               param.multiple_of, ", which the kernel was compiled to assume");
      }
      ++i;
    }
  }

  template <typename Body>
  auto naming_it(Body body) const {
    try {
      return body();
    } catch (const std::exception&) {
      rethrow_with_prefix(kernel->name() + ": ");
    }
  }

  ReleasesIdle releases;
  std::shared_ptr<const Kernel> kernel;
  FrameLayout layout;
  Counters& counters;
  bool assumes_multiples;
  mutable std::array<ScratchPool, kMaxScratch> scratch;
};

// Everything about a launch but its arguments. Immutable.
struct Launch {
  const KernelHandle& handle;
  nb::object handle_owner;
  LaunchPlan plan;
  Grid grid;
  std::optional<CUstream> stream{};
  StreamContext home{};
  nb::object stream_owner{};
  std::size_t hidden = 0;  // trailing parameters that are for scratch memory
  std::array<std::size_t, kMaxScratch> scratch_bytes{};

  void submit(CUstream on, const Capture& capture, Word* frame) const {
    std::array<std::shared_ptr<const DeviceMemory>, kMaxScratch> blocks;
    submit_counted(handle.counters, [&] {
      const std::size_t first = handle.layout.signature().params.size() - hidden;
      for (std::size_t i = 0; i < hidden; ++i) {
        if (scratch_bytes[i]) {
          blocks[i] =
              handle.scratch[i].take(scratch_bytes[i], on, capture, plan.options().programmatic);
        }
        frame[handle.layout.word_of(first + i)] = blocks[i] ? blocks[i]->address() : 0;
      }
      return handle.kernel->request(plan, handle.layout, frame, grid, on, capture);
    });
  }

  void run(Objects args) const {
    const Span span(EntryPoint::Standalone);
    const std::vector<Param>& params = handle.layout.signature().params;
    if (args.size() + hidden != params.size()) {
      refuse(PyExc_TypeError, "takes ", params.size() - hidden, " arguments, and was given ",
             args.size());
    }
    LaunchStream where = LaunchStream::current(stream);
    // The kernel runs on its stream's device, so that is where its arguments must be reachable.
    const bool elsewhere = home.context && home.device != where.device;
    const ContextScope scope(elsewhere ? home.context : nullptr);
    if (elsewhere) where = {{home.device, where.stream}, torch_stream(home.device) == where.stream};
    const Capture capture = Capture::of(where.stream);
    if (capture.graph) [[unlikely]] {
      watch_torch_captures();
    } else if (has_borrowed.load(std::memory_order_relaxed)) {
      return_finished();
    }
    ArgumentReader reader(where, capture);
    Frame frame(handle.layout.frame_words());
    std::size_t i = 0;
    try {
      for (; i < args.size(); ++i)
        reader.read(params[i], args[i], &frame[handle.layout.word_of(i)]);
    } catch (const std::exception&) {
      rethrow_with_prefix(concat("argument ", i, ' '));
    }
    if (handle.assumes_multiples) handle.check_multiples(frame.data());
    if (grid.has_zero()) return;
    submit(where.stream, capture, frame.data());
    reader.keep_arrays();
  }
};

struct LaunchObject {
  PyObject_HEAD vectorcallfunc vectorcall;
  Launch launch;
};

PyTypeObject* launch_type = nullptr;

PyObject* call_launch(PyObject* self, PyObject* const* args, std::size_t count,
                      PyObject* keywords) {
  const Launch& launch = reinterpret_cast<LaunchObject*>(self)->launch;
  const auto run = [&] {
    if (keywords && PyTuple_GET_SIZE(keywords))
      refuse(PyExc_TypeError, "takes no keyword arguments");
    launch.run({args, static_cast<std::size_t>(PyVectorcall_NARGS(count))});
    return nb::none();
  };
  return translate_errors([&] { return launch.handle.naming_it(run); }, "");
}

int traverse_launch(PyObject* self, visitproc visit, void* arg) {
  const Launch& launch = reinterpret_cast<LaunchObject*>(self)->launch;
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(launch.handle_owner.ptr());
  Py_VISIT(launch.stream_owner.ptr());
  return 0;
}

void destroy_launch(PyObject* self) {
  PyObject_GC_UnTrack(self);
  reinterpret_cast<LaunchObject*>(self)->launch.~Launch();
  PyObject_GC_Del(self);
  Py_DECREF(launch_type);
}

nb::object to_object(Launch&& launch) {
  auto* object = PyObject_GC_New(LaunchObject, launch_type);
  if (!object) nb::raise_python_error();
  object->vectorcall = call_launch;
  new (&object->launch) Launch(std::move(launch));
  PyObject_GC_Track(object);
  return nb::steal(reinterpret_cast<PyObject*>(object));
}

// An int, or one to three of them.
std::array<std::int64_t, 3> read_dims(const char* what, nb::handle given, std::int64_t least) {
  std::array<std::int64_t, 3> dims{1, 1, 1};
  if (read_small_int(given.ptr(), dims[0]) && dims[0] >= least) return dims;
  const bool is_sequence = PyTuple_Check(given.ptr()) || PyList_Check(given.ptr());
  const nb::object sizes = is_sequence ? own(PySequence_Tuple(given.ptr())) : nb::make_tuple(given);
  const Objects items = items_of(sizes.ptr());
  if (items.empty() || items.size() > dims.size()) {
    refuse(PyExc_ValueError, what, " has ", items.size(), " dimensions, and needs one to three");
  }
  for (std::size_t axis = 0; axis < items.size(); ++axis) {
    dims[axis] =
        static_cast<std::int32_t>(with_error_prefix(what, [&] { return read_int32(items[axis]); }));
    if (dims[axis] < least) {
      refuse(PyExc_ValueError, what, ' ', "xyz"[axis], " is ", dims[axis],
             ", and must be at least ", least);
    }
  }
  return dims;
}

Dim3 read_shape(const char* what, nb::handle given) {
  if (given.is_none()) return {};
  const auto [x, y, z] = read_dims(what, given, 1);
  return {static_cast<unsigned>(x), static_cast<unsigned>(y), static_cast<unsigned>(z)};
}

nb::object bind(nb::handle self, nb::handle grid, nb::handle block, nb::handle shared,
                nb::handle stream, nb::handle cluster, bool cooperative, bool pdl) {
  return nb::cast<const KernelHandle&>(self).naming_it([&] {
    const auto bytes = static_cast<std::int32_t>(
        with_error_prefix("shared", [&] { return read_int32(shared.ptr()); }));
    if (bytes < 0) refuse(PyExc_ValueError, "shared is ", bytes, ", and cannot be negative");
    const LaunchOptions options{.block = read_shape("block", block),
                                .shared_bytes = static_cast<unsigned>(bytes),
                                .cluster = read_shape("cluster", cluster),
                                .cooperative = cooperative,
                                .programmatic = pdl};
    return bind_launch(self, read_grid(grid), options, stream);
  });
}

// kernel[grid, block], or kernel[grid] where the image fixes the block.
PyObject* subscript(PyObject* self, PyObject* key) {
  const auto make = [&] {
    const Objects parts = PyTuple_Check(key) ? items_of(key) : Objects(&key, 1);
    if (parts.empty() || parts.size() > 2) {
      refuse(PyExc_TypeError, "write kernel[grid, block], or use bind() for anything more");
    }
    const LaunchOptions options{.block =
                                    read_shape("block", parts.size() == 2 ? parts[1] : Py_None)};
    return bind_launch(self, read_grid(parts[0]), options, Py_None);
  };
  return translate_errors(
      [&] { return nb::cast<const KernelHandle&>(nb::handle(self)).naming_it(make); }, "");
}

// A signature has no label for PTX's .u64, though that takes other values than an unknown kind
// does.
std::optional<std::string_view> exact_label(Kind kind) {
  if (kind == Kind::Unknown) return std::nullopt;
  return kind == Kind::IntegerOrPointer ? "integer_or_pointer" : label_of(kind);
}

// What a launch would send, for a caller that has no driver.
nb::bytes pack_argument(std::optional<std::string_view> label, std::uint32_t size,
                        nb::handle value) {
  Param param{Kind::Pointer, size};
  while (param.kind != Kind::Unknown && exact_label(param.kind) != label) {
    param.kind = static_cast<Kind>(static_cast<int>(param.kind) + 1);
  }
  if (size > kMaxParamBytes) refuse(PyExc_ValueError, "has more bytes than a kernel can take");
  // A NumPy array of the right size is a value for a struct.
  const bool is_struct = !may_point(param) && PyObject_CheckBuffer(value.ptr()) &&
                         !(tensor_map_class && nb::isinstance(value, tensor_map_class));
  if (!is_struct && !is_integer(param.kind) && !is_float(param.kind) && is_array(value.ptr())) {
    refuse(PyExc_TypeError, "is an array of this process: copy it to one of the worker's buffers");
  }
  std::vector<Word> words(size / sizeof(Word) + 1);
  pack_value(param, value.ptr(), words.data());
  return nb::bytes(static_cast<const void*>(words.data()), size);
}

void bind_launch_type(nb::module_& module) {
  static PyMemberDef members[] = {kVectorcallMember, {}};
  const nb::handle type =
      make_type("kernlaunch._native.Launch", sizeof(LaunchObject),
                Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE |
                    Py_TPFLAGS_DISALLOW_INSTANTIATION,
                {{Py_tp_call, PyVectorcall_Call},
                 {Py_tp_traverse, traverse_launch},
                 {Py_tp_dealloc, destroy_launch},
                 {Py_tp_members, members}});
  launch_type = as_type(type);
  module.attr("Launch") = type;
}

}  // namespace

Grid read_grid(nb::handle given) {
  const auto [x, y, z] = read_dims("grid", given, 0);
  return {x, y, z};
}

nb::object bind_launch(nb::handle kernel, const Grid& grid, const LaunchOptions& options,
                       nb::handle stream, const std::vector<std::size_t>& scratch_bytes) {
  const auto& handle = nb::cast<const KernelHandle&>(kernel);
  Launch launch{handle, nb::borrow(kernel), handle.kernel->plan(options), grid,
                read_stream(stream)};
  launch.home = StreamContext::of(launch.stream.value_or(nullptr));
  launch.stream_owner = nb::borrow(stream);
  launch.hidden =
      std::min({scratch_bytes.size(), kMaxScratch, handle.layout.signature().params.size()});
  std::copy_n(scratch_bytes.begin(), launch.hidden, launch.scratch_bytes.begin());
  return to_object(std::move(launch));
}

void bind_kernels(nb::module_& module) {
  bind_launch_type(module);
  module.def("pack_argument", pack_argument, nb::arg().none(), nb::arg(), nb::arg().none());

  nb::class_<LibraryHandle>(module, "Library")
      .def("__init__",
           [](LibraryHandle* self, nb::handle image, std::string_view source) {
             const HostBuffer buffer(image);
             make_room();
             auto library = [&] {
               const WithoutGil unlocked;
               return std::make_shared<Library>(buffer.bytes(), source);
             }();
             new (self) LibraryHandle{{}, std::move(library)};
           })
      .def("signatures",
           [](const LibraryHandle& self) { return to_python(self.library->kernels()); });

  static PyType_Slot slots[] = {{Py_mp_subscript, reinterpret_cast<void*>(subscript)}, {}};
  nb::class_<KernelHandle>(module, "Kernel", nb::type_slots(slots))
      .def("__init__",
           [](KernelHandle* self, const LibraryHandle& owner, std::string_view name) {
             LaunchStream::current();
             const auto kernel = [&] {
               const WithoutGil unlocked;
               return std::make_shared<const Kernel>(owner.library, name);
             }();
             new (self) KernelHandle(kernel, kernel->signature());
           })
      .def("__init__",
           [](KernelHandle* self, const KernelHandle& other, std::string_view types) {
             other.naming_it([&] {
               new (self) KernelHandle(
                   other.kernel,
                   with_stated_types(other.kernel->signature(), types, other.layout.signature()));
             });
           })
      .def("_signature",
           [](const KernelHandle& self) {
             return to_python(self.kernel->name(), self.layout.signature());
           })
      .def("_kinds",
           [](const KernelHandle& self) {
             nb::list kinds;
             for (const Param& param : self.layout.signature().params) {
               kinds.append(exact_label(param.kind));
             }
             return kinds;
           })
      .def("_bind", bind, nb::arg("grid").none(), nb::arg("block").none(), nb::kw_only(),
           nb::arg("shared").none(), nb::arg("stream").none(), nb::arg("cluster").none(),
           nb::arg("cooperative"), nb::arg("pdl"));
}

}  // namespace kernlaunch
