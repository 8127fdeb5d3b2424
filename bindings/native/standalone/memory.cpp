// What kernlaunch.Buffer, Stream and TensorMap are built on.
#include "launcher/memory.h"

#include <dlpack/dlpack.h>
#include <nanobind/stl/vector.h>

#include "bindings/native/errors.h"
#include "bindings/native/standalone/arguments.h"
#include "bindings/native/standalone/bindings.h"
#include "bindings/native/standalone/host_buffer.h"
#include "bindings/native/triton/descriptor.h"

namespace kernlaunch {
namespace {

// With no stream given, a copy follows all of the device's work, whichever stream that is on.
template <typename Copy>
void copy_in_order(nb::handle stream, Copy copy) {
  const std::optional<CUstream> chosen = read_stream(stream);
  const Queue queue = Queue::current(chosen);
  const WithoutGil unlocked;
  if (!chosen && !Capture::of(queue.stream).graph) synchronize();
  copy(queue.stream);
}

void write(const BufferMemory& memory, nb::handle data, std::size_t offset, nb::handle stream) {
  const HostBuffer from(data);
  copy_in_order(stream, [&](CUstream s) { memory.write(offset, from->buf, from->len, s); });
}

void read_into(const BufferMemory& memory, nb::handle data, std::size_t offset, nb::handle stream) {
  const HostBuffer to(data, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE);
  copy_in_order(stream, [&](CUstream s) { memory.read(offset, to->buf, to->len, s); });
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

  static nb::object capsule(const BufferMemory& memory, DLDataType type,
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

nb::object export_dlpack(const BufferMemory& memory, std::uint8_t code, std::uint8_t bits,
                         std::vector<std::int64_t> shape, bool versioned) {
  const DLDataType type{code, bits, 1};
  return versioned ? Export<DLManagedTensorVersioned>::capsule(memory, type, std::move(shape))
                   : Export<DLManagedTensor>::capsule(memory, type, std::move(shape));
}

nb::bytes encode_tensor_map(nb::handle base, int type, int element_bytes, int swizzle,
                            nb::handle shape, nb::handle strides, nb::handle box, bool nan_fill) {
  return about("the array", [&] {
    const Queue queue = Queue::current();
    const Capture capture = Capture::of(queue.stream);
    Word address = 0;
    ArgumentReader(queue, capture, 1).read(Param::of(Kind::Pointer), base.ptr(), &address);
    TensorMapFormat format{static_cast<CUtensorMapDataType>(type),
                           static_cast<CUtensorMapSwizzle>(swizzle), element_bytes};
    const GlobalTensor tensor = read_global_tensor(address, shape, strides, nan_fill);
    read_extents(box, tensor.rank, format.box, "box");
    CUtensorMap map;
    encode_tiled(map, format, tensor);
    work_around_small_tensor_fault(map, format, tensor);
    return nb::bytes(static_cast<const void*>(&map), sizeof map);
  });
}

}  // namespace

void bind_memory(nb::module_& module) {
  const auto any = [] { return nb::arg().none(); };
  nb::class_<BufferMemory>(module, "DeviceMemory")
      .def("__init__",
           [](BufferMemory* self, std::size_t size) {
             const Queue queue = Queue::current();
             const WithoutGil unlocked;
             release_if_due(queue.stream);
             new (self) BufferMemory(size);
           })
      .def_prop_ro("nbytes", &BufferMemory::size)
      .def_prop_ro("device", &BufferMemory::device)
      // Whoever has the address may queue work on it.
      .def("data_ptr",
           [](const BufferMemory& self) { return self.resource()->use({}), self.address(); })
      .def("_write", write, nb::arg(), nb::arg(), any())
      .def("_read_into", read_into, nb::arg(), nb::arg(), any())
      .def("_was_queued", [](const BufferMemory& self) { return self.resource()->was_queued(); })
      .def("_export", export_dlpack);

  nb::class_<Stream>(module, "Stream")
      .def("__init__", [](Stream* self) { Queue::current(), new (self) Stream; })
      .def_prop_ro("handle", [](const Stream& self) {
        return reinterpret_cast<std::uintptr_t>(self.handle());
      });

  module.def(
      "synchronize",
      [](nb::handle stream) {
        const std::optional<CUstream> chosen = read_stream(stream);
        Queue::current(chosen);
        const WithoutGil unlocked;
        chosen ? synchronize(*chosen) : synchronize();
      },
      any());
  module.def("current_architecture", [] { return architecture_of(Queue::current().device); });
  module.def("encode_tensor_map", encode_tensor_map);
  module.def("set_tensor_map_class", [](nb::handle type) { tensor_map_class = type.inc_ref(); });
}

}  // namespace kernlaunch
