#include "bindings/native/triton/launcher.h"

#include <nanobind/stl/string.h>

#include <utility>

#include "bindings/native/errors.h"
#include "bindings/native/standalone/buffer.h"
#include "bindings/native/triton/hooks.h"
#include "bindings/native/triton/host.h"
#include "bindings/native/values.h"
#include "launcher/module.h"

namespace kernlaunch {
namespace {

constexpr std::size_t kLeadingArguments = 9;
constexpr unsigned kWarp = 32;
constexpr unsigned kOversizedAbove = 228 * 1024;

struct IdleHooks {
  IdleHook enter;
  IdleHook exit;
};

std::int64_t integer(nb::handle spec, const char* name) {
  return nb::cast<std::int64_t>(spec.attr(name));
}

void set_shape(LaunchOptions& options, Word warps, Word ctas, Word shared) {
  options.block[0] = static_cast<unsigned>(std::min<Word>(warps, ~0U / kWarp)) * kWarp;
  options.spread_clusters = ctas != 1;
  options.cluster = ctas == 1 ? Dim3{} : Dim3{static_cast<unsigned>(ctas), 1, 1};
  options.shared_bytes = static_cast<unsigned>(shared);
  options.oversized_shared = host.oversized_shared && options.shared_bytes > kOversizedAbove;
}

LaunchOptions options_of(nb::handle spec) {
  LaunchOptions options;
  set_shape(options, integer(spec, "num_warps"), integer(spec, "num_ctas"),
            integer(spec, "shared"));
  options.cooperative = is_true(spec.attr("launch_cooperative_grid"));
  options.programmatic = is_true(spec.attr("launch_pdl"));
  return options;
}

Signature with_scratch(Signature signature) {
  signature.append(Kind::Pointer, 2);
  return signature;
}

}  // namespace

std::int64_t read_axis(int axis, PyObject* size) {
  std::int64_t value = 0;
  if (read_small_int(size, value)) [[likely]] {
    return value;
  }
  return about(std::array{"grid x", "grid y", "grid z"}.at(axis),
               [&] { return convert_integer(Kind::Int32, size); });
}

TritonLauncher::TritonLauncher(nb::handle spec) try : TritonLauncher(spec, {}) {
} catch (const std::exception&) {
  rethrow_about(nb::cast<std::string>(spec.attr("name")) + ": ");
}

TritonLauncher::TritonLauncher(nb::handle spec, Signature signature)
    : spec_(nb::borrow(spec)),
      prefix_(nb::cast<std::string>(spec.attr("name")) + ": "),
      packer_(spec.attr("labels"), spec.attr("types"), spec.attr("tensordesc_meta"),
              is_true(spec.attr("exact_count")), signature),
      is_given_scratch_(is_true(spec.attr("is_given_scratch"))),
      layout_(with_scratch(std::move(signature))),
      plan_(options_of(spec)),
      num_ctas_(integer(spec, "num_ctas")),
      global_scratch_{integer(spec, "global_scratch_size"), integer(spec, "global_scratch_align")},
      profile_scratch_{integer(spec, "profile_scratch_size"),
                       integer(spec, "profile_scratch_align")},
      counters_(counters_for(nb::cast<std::string>(spec.attr("name")))) {
  packer_.place(layout_);
  Span::mark_cold(&counters_);  // A launcher is built when its kernel is loaded.
}

void TritonLauncher::call(Objects args) const {
  Destination to;
  LaunchOptions options;
  try {
    if (args.size() < kLeadingArguments) {
      refuse(PyExc_TypeError, "a launcher takes ", kLeadingArguments,
             " arguments before the kernel's, and was given ", args.size());
    }
    to = {{read_axis(0, args[0]), read_axis(1, args[1]), read_axis(2, args[2])},
          about("the stream", [&] { return read_handle<CUstream>(args[3]); }),
          about("the function", [&] { return read_handle<CUfunction>(args[4]); })};
    options = options_for(args[5]);
  } catch (const std::exception&) {
    rethrow_about(prefix_);
  }
  const Hooks hooks{args[6], args[7], args[8]};
  if (options == plan_.options()) [[likely]] {
    launch(to, plan_, hooks, args.subspan(kLeadingArguments));
  } else {
    launch(to, LaunchPlan(options), hooks, args.subspan(kLeadingArguments));
  }
}

bool TritonLauncher::takes_words(nb::handle types, std::size_t count) const {
  return !is_given_scratch_ && global_scratch_.size <= 0 && profile_scratch_.size <= 0 &&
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
  LaunchOptions options = plan_.options();
  const auto item = [&](int i) { return read_int32(PyTuple_GET_ITEM(packed_metadata, i)); };
  about("a packed metadata item", [&] { set_shape(options, item(0), item(1), item(2)); });
  return options;
}

nb::object TritonLauncher::allocate(nb::handle allocator, const Scratch& scratch,
                                    const Destination& to) const {
  // In Python's ints, as the product can pass 64 bits.
  const nb::object size = nb::int_(to.programs.x * to.programs.y) *
                          nb::int_(to.programs.z * num_ctas_) * nb::int_(scratch.size);
  const Span::Callback timer;
  return allocator(size, scratch.align, reinterpret_cast<std::uintptr_t>(to.stream));
}

void TritonLauncher::launch(const Destination& to, const LaunchPlan& plan, const Hooks& hooks,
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
    rethrow_about(prefix_);
  }

  if (global_scratch_.size > 0) {
    const nb::object variable = get_attr(host.allocation_module, names._allocator);
    global_scratch =
        allocate(own(PyObject_CallMethodNoArgs(variable.ptr(), names.get)), global_scratch_, to);
  }
  if (profile_scratch_.size > 0) {
    profile_scratch = allocate(host.allocate_profile, profile_scratch_, to);
  }
  IdleHooks& idle = per_thread<IdleHooks>();
  if (!idle.enter.is_idle(hooks.enter)) {
    attach_context();
    call_hook(hooks.enter, hooks.metadata);
  }

  Frame frame(layout_.frame_words());
  try {
    const int device = attach_context();
    packer_.pack(args, frame.data(), device);
    const auto address = [&](const char* subject, const nb::object& buffer) {
      return buffer ? about(subject, [&] { return read_pointer(buffer.ptr(), device); }) : 0;
    };
    frame[layout_.frame_words() - 2] = address("the allocator's buffer", global_scratch);
    frame[layout_.frame_words() - 1] = address("the profile allocator's buffer", profile_scratch);
  } catch (const std::exception&) {
    rethrow_about(prefix_);
  }
  submit(to, plan, frame.data(), args);
  if (!idle.exit.is_idle(hooks.exit)) call_hook(hooks.exit, hooks.metadata);
}

void TritonLauncher::verify(const Word* frame, Objects args) const {
  nb::list packed;
  for (std::size_t i = 0; const Param& param : layout_.signature().params) {
    packed.append(nb::bytes(static_cast<const void*>(frame + layout_.word_of(i++)), param.size));
  }
  host.verifier.attr("check_bytes")(spec_, tuple_of(args), packed);
}

void TritonLauncher::submit(const Destination& to, const LaunchPlan& plan, Word* frame,
                            Objects args) const {
  if (host.verifying) [[unlikely]] {
    verify(frame, args);
  }
  if (to.is_empty()) return;
  try {
    keep_buffers(args, to.stream);
    const WithoutGil unlocked;
    const unsigned ctas = plan.options().spread_clusters ? plan.options().cluster[0] : 1;
    if (ctas > kMaxPortableCluster) allow_large_clusters(to.function);
    if (const Capture capture = Capture::of(host.unloads_modules ? to.stream : nullptr);
        capture.graph) {
      keep_for_capture(to.function, capture);
    }
    ParamPointers params;
    const Span::Driver timer(counters_);
    plan.launch(to.function, {to.programs.x * ctas, to.programs.y, to.programs.z}, to.stream,
                layout_.point_into(frame, params));
  } catch (const std::exception&) {
    rethrow_about(prefix_);
  }
  add(counters_.launches);
}

}  // namespace kernlaunch
