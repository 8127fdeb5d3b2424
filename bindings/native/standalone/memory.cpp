// What kernlaunch.Buffer, Stream and TensorMap are built on.
#include "launcher/memory.h"

#include <dlpack/dlpack.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/native/convert/tensor_maps.h"
#include "bindings/native/cpython/errors.h"
#include "bindings/native/cpython/host_buffer.h"
#include "bindings/native/standalone/arguments.h"
#include "bindings/native/standalone/buffer.h"

namespace kernlaunch {
namespace {

struct StreamHandle {
  ReleasesIdle releases;
  Stream stream;
};

void return_finished_outside_captures(int device) {
  if (has_borrowed && !is_being_captured(device)) return_finished();
}

// Runs what may wait for the device, and then lets go of what that has finished with.
template <typename Wait>
void waiting(nb::handle stream, Wait wait) {
  const std::optional<CUstream> chosen = read_stream(stream);
  const LaunchStream where = LaunchStream::current(chosen);
  watch_torch_captures();
  {
    const WithoutGil unlocked;
    wait(chosen);
  }
  return_finished_outside_captures(where.device);
}

void allocate(BufferMemory* self, std::size_t size, std::string_view dtype, nb::handle contents) {
  std::optional<HostBuffer> from;
  if (!contents.is_none()) from.emplace(contents);
  make_room();
  auto memory = [&] {
    const WithoutGil unlocked;
    auto made = std::make_unique<const DeviceMemory>(size);
    if (from) made->fill(from->bytes().data(), from->bytes().size());
    return made;
  }();
  any_buffer_was_made = true;
  new (self) BufferMemory{{}, std::move(memory), dtype.empty() ? Element() : Element::named(dtype)};
}

void write(const BufferMemory& self, nb::handle data, std::size_t offset, nb::handle stream) {
  const HostBuffer from(data);
  waiting(stream, [&](auto chosen) { self.memory->write(offset, from->buf, from->len, chosen); });
}

void read_into(const BufferMemory& self, nb::handle data, std::size_t offset, nb::handle stream) {
  const HostBuffer to(data, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE);
  waiting(stream, [&](auto chosen) { self.memory->read(offset, to->buf, to->len, chosen); });
}

// Whoever has the address may queue work on it, or capture that. `stream` is where, by default
// torch's current one. Launches may have come on any stream, so `wait` waits for whole devices.
std::uint64_t hand_over(const BufferMemory& self, bool wait, nb::handle stream) {
  const DeviceMemory& memory = *self.memory;
  const int current = context_device();
  const int device = current == kNoDevice ? memory.device() : current;
  const std::optional<CUstream> chosen = read_stream(stream);
  CUstream consumer = chosen ? *chosen : torch_stream(device).value_or(nullptr);
  if (const Capture capture = Capture::of(consumer); capture.graph) {
    watch_torch_captures();
    memory.use(capture, device);  // Earlier work is the caller's to order before a replay.
  } else if (wait && memory.was_used()) {
    waiting(nb::none(), [&](auto) { memory.wait(); });
  }
  memory.use({}, device);
  return memory.address();
}

void keep_buffers_in(nb::handle value, const Capture& capture, int depth) {
  constexpr int kDeepest = 16;  // A `base` may lead back to its owner.
  if (depth > kDeepest) return;
  if (nb::isinstance<BufferMemory>(value)) {
    nb::cast<const BufferMemory&>(value).memory->use(capture, required_device());
  } else if (PyTuple_Check(value.ptr()) || PyList_Check(value.ptr())) {
    for (const nb::handle item : own(PySequence_Tuple(value.ptr()))) {
      keep_buffers_in(item, capture, depth + 1);
    }
  } else if (nb::hasattr(value, names.base)) {
    keep_buffers_in(get_attr(value, names.base), capture, depth + 1);
  }
}

// One DLPack export, in either form of the protocol.
template <typename Managed>
struct Export {
  static constexpr bool kVersioned = std::is_same_v<Managed, DLManagedTensorVersioned>;
  static constexpr const char* kName = kVersioned ? "dltensor_versioned" : "dltensor";

  Managed managed{};
  std::shared_ptr<Resource> resource;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;

  static nb::object capsule(const DeviceMemory& memory, DLDataType type,
                            std::vector<std::int64_t> shape) {
    auto self = std::make_unique<Export>(Export{{}, memory.resource(), std::move(shape), {}});
    self->strides.resize(self->shape.size(), 1);
    for (std::size_t i = self->shape.size(); i > 1; --i)
      self->strides[i - 2] = self->strides[i - 1] * self->shape[i - 1];
    if constexpr (kVersioned) self->managed.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
    self->managed.dl_tensor = {reinterpret_cast<void*>(memory.address()),
                               {kDLCUDA, memory.device()},
                               static_cast<std::int32_t>(self->shape.size()),
                               type,
                               self->shape.data(),
                               self->strides.data(),
                               0};
    self->managed.manager_ctx = self.get();
    self->managed.deleter = [](Managed* managed) {
      delete static_cast<Export*>(managed->manager_ctx);
    };
    // A consumer renames the capsule, and from then on calls the deleter itself.
    nb::object result = own(PyCapsule_New(&self->managed, kName, [](PyObject* capsule) {
      if (!PyCapsule_IsValid(capsule, kName)) return;
      auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kName));
      managed->deleter(managed);
    }));
    std::ignore = self.release();
    return result;
  }
};

nb::object export_dlpack(const BufferMemory& self, std::uint8_t code, std::uint8_t bits,
                         std::vector<std::int64_t> shape, bool versioned) {
  const DeviceMemory& memory = *self.memory;
  const DLDataType type{code, bits, 1};
  return versioned ? Export<DLManagedTensorVersioned>::capsule(memory, type, std::move(shape))
                   : Export<DLManagedTensor>::capsule(memory, type, std::move(shape));
}

nb::bytes encode_tensor_map(nb::handle base, int type, int element_bytes, int swizzle,
                            nb::handle shape, nb::handle strides, nb::handle box, bool nan_fill) {
  const LaunchStream where = LaunchStream::current();
  const Capture capture = Capture::of(where.stream);
  return with_error_prefix("the array", [&] {
    Word address = 0;
    ArgumentReader(where, capture).read(Param::of(Kind::Pointer), base.ptr(), &address);
    TensorMapFormat format{static_cast<CUtensorMapDataType>(type),
                           static_cast<CUtensorMapSwizzle>(swizzle), element_bytes};
    const GlobalTensor tensor = read_global_tensor(address, shape, strides, nan_fill);
    read_extents(box, tensor.rank, format.box, "box");
    CUtensorMap map;
    encode_tiled(map, format, tensor);
    avoid_small_tensor_fault(map, format, tensor);
    return nb::bytes(static_cast<const void*>(&map), sizeof map);
  });
}

}  // namespace

ReleasesIdle::~ReleasesIdle() {
  if (!has_idle()) return;
  watch_torch_captures();
  const WithoutGil unlocked;
  release_idle();
}

void make_room() {
  waiting(nb::none(), [](auto) { release_if_due(); });
}

void keep_buffers_if_captured(Objects args, CUstream stream) {
  const Capture capture = Capture::of(stream);
  if (!capture.graph) return;
  watch_torch_captures();
  for (PyObject* value : args) keep_buffers_in(value, capture, 0);
}

void bind_memory(nb::module_& module) {
  const auto any = [] { return nb::arg().none(); };
  nb::class_<BufferMemory>(module, "DeviceMemory")
      .def("__init__", allocate, nb::arg(), nb::arg(), any())
      .def_prop_ro("nbytes", [](const BufferMemory& self) { return self.memory->size(); })
      .def_prop_ro("device", [](const BufferMemory& self) { return self.memory->device(); })
      .def("data_ptr", [](const BufferMemory& self) { return hand_over(self, false, nb::none()); })
      .def("_hand_over", hand_over, nb::arg(), any())
      .def("_write", write, nb::arg(), nb::arg(), any())
      .def("_read_into", read_into, nb::arg(), nb::arg(), any())
      .def("_export", export_dlpack);

  nb::class_<StreamHandle>(module, "Stream")
      .def("__init__",
           [](StreamHandle* self) {
             LaunchStream::current();
             new (self) StreamHandle;
           })
      .def_prop_ro("handle", [](const StreamHandle& self) {
        return reinterpret_cast<std::uintptr_t>(self.stream.handle());
      });

  module.def(
      "synchronize",
      [](nb::handle stream) {
        waiting(stream, [](auto chosen) { chosen ? synchronize(*chosen) : synchronize(); });
      },
      any());
  module.def("current_architecture",
             [] { return architecture_of(LaunchStream::current().device); });
  module.def("encode_tensor_map", encode_tensor_map);
  module.def("set_tensor_map_class", [](nb::handle type) { tensor_map_class = type.inc_ref(); });
}

}  // namespace kernlaunch
