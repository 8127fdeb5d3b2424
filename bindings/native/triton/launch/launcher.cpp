#include "bindings/native/triton/launch/launcher.h"

#include <nanobind/stl/string.h>

#include <utility>

#include "bindings/native/convert/values.h"
#include "bindings/native/cpython/errors.h"
#include "bindings/native/standalone/buffer.h"
#include "bindings/native/telemetry/counted_submit.h"
#include "bindings/native/triton/launch/hooks.h"
#include "bindings/native/triton/state.h"
#include "launcher/module.h"

namespace kernlaunch {
namespace {

constexpr std::size_t kLeadingArguments = 9;
constexpr std::size_t kGlobalScratch = 0;
constexpr std::size_t kProfileScratch = 1;

struct IdleHooks {
  IdleHook enter;
  IdleHook exit;
};

Signature with_scratch(Signature signature) {
  signature.append(Kind::Pointer, kScratchParams);
  return signature;
}

}  // namespace

std::int64_t read_axis(int axis, PyObject* size) {
  std::int64_t value = 0;
  if (read_small_int(size, value)) [[likely]] {
    return value;
  }
  return with_error_prefix(std::array{"grid x", "grid y", "grid z"}.at(axis),
                           [&] { return convert_integer(Kind::Int32, size); });
}

TritonLauncher::TritonLauncher(nb::handle spec) try : TritonLauncher(spec, {}) {
} catch (const std::exception&) {
  rethrow_with_prefix(nb::cast<std::string>(spec.attr("name")) + ": ");
}

TritonLauncher::TritonLauncher(nb::handle spec, Signature signature)
    : spec_(nb::borrow(spec)),
      prefix_(nb::cast<std::string>(spec.attr("name")) + ": "),
      packer_(spec.attr("labels"), spec.attr("types"), spec.attr("tensordesc_meta"),
              is_true(spec.attr("exact_count")), signature),
      is_given_scratch_(is_true(spec.attr("is_given_scratch"))),
      layout_(with_scratch(std::move(signature))),
      abi_(spec),
      plan_(abi_.options()),
      counters_(counters_for(nb::cast<std::string>(spec.attr("name")))) {
  packer_.place(layout_);
  Span::mark_cold(&counters_);  // A launcher is built when its kernel is loaded.
}

void TritonLauncher::call(Objects args) const {
  LeadingArgs to;
  LaunchOptions options;
  try {
    if (args.size() < kLeadingArguments) {
      refuse(PyExc_TypeError, "a launcher takes ", kLeadingArguments,
             " arguments before the kernel's, and was given ", args.size());
    }
    to = {{read_axis(0, args[0]), read_axis(1, args[1]), read_axis(2, args[2])},
          with_error_prefix("the stream", [&] { return read_handle<CUstream>(args[3]); }),
          with_error_prefix("the function", [&] { return read_handle<CUfunction>(args[4]); })};
    options = options_for(args[5]);
  } catch (const std::exception&) {
    rethrow_with_prefix(prefix_);
  }
  const Hooks hooks{args[6], args[7], args[8]};
  if (options == plan_.options()) [[likely]] {
    launch(to, plan_, hooks, args.subspan(kLeadingArguments));
  } else {
    launch(to, LaunchPlan(options), hooks, args.subspan(kLeadingArguments));
  }
}

bool TritonLauncher::takes_key_frame(nb::handle types, std::size_t count) const {
  return !is_given_scratch_ && abi_.scratch(kGlobalScratch).size <= 0 &&
         abi_.scratch(kProfileScratch).size <= 0 &&
         layout_.signature().params.size() == count + 2 && layout_.frame_words() == count + 2 &&
         types.equal(spec_.attr("types"));
}

LaunchOptions TritonLauncher::options_for(PyObject* packed_metadata) const {
  if (!PyTuple_Check(packed_metadata) || PyTuple_GET_SIZE(packed_metadata) != 3) [[unlikely]] {
    if (!PyList_Check(packed_metadata) || PyList_GET_SIZE(packed_metadata) != 3) {
      refuse(PyExc_TypeError, "the packed metadata must be (warps, ctas, shared), not ",
             describe(packed_metadata));
    }
    return options_for(own(PyList_AsTuple(packed_metadata)).ptr());
  }
  const auto item = [&](int i) { return read_int32(PyTuple_GET_ITEM(packed_metadata, i)); };
  return with_error_prefix("a packed metadata item",
                           [&] { return abi_.options_for(item(0), item(1), item(2)); });
}

nb::object TritonLauncher::allocate(nb::handle allocator, std::size_t scratch,
                                    const LeadingArgs& to) const {
  const nb::object size = abi_.scratch_bytes(scratch, to.programs);
  const Span::Callback timer;
  return allocator(size, abi_.scratch(scratch).align, reinterpret_cast<std::uintptr_t>(to.stream));
}

void TritonLauncher::launch(const LeadingArgs& to, const LaunchPlan& plan, const Hooks& hooks,
                            Objects args) const {
  // Both live until the launch has been queued.
  nb::object global_scratch;
  nb::object profile_scratch;
  if (is_given_scratch_ && args.size() >= 2) [[unlikely]] {
    global_scratch = nb::borrow(args[args.size() - 2]);
    profile_scratch = nb::borrow(args.back());
    args = args.first(args.size() - 2);
  }
  try {
    packer_.check_count(args);
  } catch (const std::exception&) {
    rethrow_with_prefix(prefix_);
  }

  if (abi_.scratch(kGlobalScratch).size > 0) {
    const nb::object variable = get_attr(triton_state.allocation_module, names._allocator);
    global_scratch =
        allocate(own(PyObject_CallMethodNoArgs(variable.ptr(), names.get)), kGlobalScratch, to);
  }
  if (abi_.scratch(kProfileScratch).size > 0) {
    profile_scratch = allocate(triton_state.allocate_profile_scratch, kProfileScratch, to);
  }
  IdleHooks& idle = gil_or_thread_local<IdleHooks>();
  if (!idle.enter.is_idle(hooks.enter)) {
    attach_context();
    call_hook(hooks.enter, hooks.metadata);
  }

  Frame frame(layout_.frame_words());
  try {
    const int device = attach_context();
    packer_.pack(args, frame.data(), device);
    const auto address = [&](const char* subject, const nb::object& buffer) {
      return buffer ? with_error_prefix(subject, [&] { return read_pointer(buffer.ptr(), device); })
                    : 0;
    };
    frame[layout_.frame_words() - 2] = address("the allocator's buffer", global_scratch);
    frame[layout_.frame_words() - 1] = address("the profile allocator's buffer", profile_scratch);
  } catch (const std::exception&) {
    rethrow_with_prefix(prefix_);
  }
  submit(to, plan, frame.data(), args);
  if (!idle.exit.is_idle(hooks.exit)) call_hook(hooks.exit, hooks.metadata);
}

void TritonLauncher::verify(const Word* frame, Objects args) const {
  nb::list packed;
  for (std::size_t i = 0; const Param& param : layout_.signature().params) {
    packed.append(nb::bytes(static_cast<const void*>(frame + layout_.word_of(i++)), param.size));
  }
  triton_state.verifier.attr("check_bytes")(spec_, tuple_of(args), packed);
}

void TritonLauncher::submit(const LeadingArgs& to, const LaunchPlan& plan, Word* frame,
                            Objects args) const {
  if (triton_state.verifying) [[unlikely]] {
    verify(frame, args);
  }
  if (to.is_empty()) return;
  try {
    keep_buffers(args, to.stream);
    std::shared_ptr<Resource> module;
    submit_counted(counters_, [&] {
      if (plan.options().cluster[0] > kMaxPortableCluster) allow_large_clusters(to.function);
      // Only a release that unloads its modules needs a graph to keep one.
      const Capture capture = Capture::of(triton_state.unloads_modules ? to.stream : nullptr);
      if (capture.graph) module = module_of(to.function);
      return LaunchRequest{
          to.function, plan,    layout_,     frame, KernelAbi::blocks(to.programs, plan.options()),
          to.stream,   capture, module.get()};
    });
  } catch (const std::exception&) {
    rethrow_with_prefix(prefix_);
  }
}

}  // namespace kernlaunch
