#include <algorithm>
#include <cstring>
#include <deque>
#include <stdexcept>

#include "launcher/device.h"
#include "launcher/error.h"
#include "launcher/include/kernlaunch.h"
#include "launcher/kernel.h"
#include "launcher/thread_instance.h"
#include "signature/text.h"

namespace kernlaunch {
namespace {

struct LastError {
  std::string text;
};

std::string& last_error() { return thread_instance<LastError>().text; }

// In a catch block.
[[gnu::cold]] kernlaunch_status report(const std::string& subject) {
  const auto keep = [&](const std::exception& error, kernlaunch_status status) {
    last_error() = subject + error.what();
    return status;
  };
  try {
    throw;
  } catch (const ImageError& error) {
    return keep(error, KERNLAUNCH_INVALID_IMAGE);
  } catch (const DriverNotFound& error) {
    return keep(error, KERNLAUNCH_NO_DRIVER);
  } catch (const DriverError& error) {
    return keep(error, error.ruins_context() ? KERNLAUNCH_DEVICE_LOST : KERNLAUNCH_DRIVER_ERROR);
  } catch (const std::out_of_range& error) {
    return keep(error, KERNLAUNCH_NOT_FOUND);
  } catch (const std::bad_alloc&) {
    last_error() = "out of memory";  // Short enough to need none.
    return KERNLAUNCH_OUT_OF_MEMORY;
  } catch (const std::exception& error) {
    return keep(error, KERNLAUNCH_INVALID_ARGUMENT);
  }
}

void require(const void* pointer, const char* name) {
  if (!pointer) throw std::invalid_argument(concat(name, " is NULL"));
}

template <typename T, typename Make>
kernlaunch_status create(T** result, Make make) {
  try {
    require(static_cast<const void*>(result), "result");
    *result = nullptr;
    *result = make();
    return KERNLAUNCH_OK;
  } catch (const std::exception&) {
    return report({});
  }
}

// A signature in C's form, with the storage that it points into.
class Exported {
 public:
  Exported(std::string name, const Signature& signature) : name_(std::move(name)) {
    const auto or_minus_one = [](auto value) {
      return value ? static_cast<std::int32_t>(*value) : -1;
    };
    for (const Param& param : signature.params) {
      const std::string_view kind = label_of(param.kind);
      params_.push_back({param.size, or_minus_one(param.align), or_minus_one(param.offset),
                         kind.empty() ? nullptr : kind.data()});  // NOLINT: labels are literals.
    }
    const Bounds& bounds = signature.bounds;
    view_ = {name_.c_str(),
             params_.data(),
             params_.size(),
             bounds.max_threads.value_or(0),
             {},
             {},
             bounds.max_cluster_blocks.value_or(0),
             bounds.needs_cluster,
             bounds.grid_counts_clusters};
    std::ranges::copy(bounds.required_block.value_or(Dim3{}), view_.required_block);
    std::ranges::copy(bounds.required_cluster.value_or(Dim3{}), view_.required_cluster);
  }
  Exported(const Exported&) = delete;
  Exported& operator=(const Exported&) = delete;

  const kernlaunch_signature& view() const { return view_; }

 private:
  std::string name_;
  std::vector<kernlaunch_param> params_;
  kernlaunch_signature view_{};
};

struct ExportedKernels : kernlaunch_signatures {
  explicit ExportedKernels(const Kernels& all) : kernlaunch_signatures{} {
    for (const auto& [name, signature] : all)
      views.push_back(storage.emplace_back(name, signature).view());
    kernels = views.data();
    count = views.size();
  }

  std::deque<Exported> storage;
  std::vector<kernlaunch_signature> views;
};

// `size` is that of the caller's struct. Fields that it lacks are zero, and so must any that we
// lack.
LaunchOptions to_options(const kernlaunch_options* options, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(options), size);
  kernlaunch_options given{};
  if (bytes.find_first_not_of('\0', sizeof given) != std::string_view::npos) {
    throw std::invalid_argument("the options set a field that this version of the library lacks");
  }
  bytes.copy(reinterpret_cast<char*>(&given), sizeof given);
  return {.block = {given.block.x, given.block.y, given.block.z},
          .shared_bytes = given.shared_bytes,
          .cluster = {given.cluster.x, given.cluster.y, given.cluster.z},
          .cooperative = given.cooperative != 0,
          .programmatic = given.pdl != 0};
}

// C fills the sizes that an initialiser leaves out with zeros, and the last is always among them.
[[noreturn, gnu::cold]] void refuse_grid(kernlaunch_dim3 grid) {
  throw std::invalid_argument(concat("the grid is ", to_string({grid.x, grid.y, grid.z}),
                                     ": give all three sizes, with 1 for those that are not used"));
}

[[noreturn, gnu::cold]] void refuse_arguments(const kernlaunch_signature& signature,
                                              const kernlaunch_arg* args, std::size_t count) {
  if (count != signature.param_count) {
    throw std::invalid_argument(
        concat("takes ", signature.param_count, " arguments, and was given ", count));
  }
  require(args, "args");
  std::size_t i = 0;
  while (i + 1 < count && args[i].value && args[i].size == signature.params[i].size) ++i;
  require(args[i].value, concat("the value of argument ", i).c_str());
  throw std::invalid_argument(concat("argument ", i, " has ", signature.params[i].size,
                                     " bytes, and was given ", args[i].size));
}

// A copy of a constant size is one instruction, and any other a call.
void copy_value(const kernlaunch_arg& arg, Word* out) {
  if (arg.size == 8) {
    std::memcpy(out, arg.value, 8);
  } else if (arg.size == 4) {
    std::memcpy(out, arg.value, 4);
  } else {
    std::memcpy(out, arg.value, arg.size);
  }
}

// Asking for the context first would cost every launch a call, for the sake of each thread's first.
void submit_with_context(const LaunchRequest& request, int device) {
  try {
    submit(request);
  } catch (const DriverError& error) {
    if (error.code() != CUDA_ERROR_INVALID_CONTEXT || context_device() != kNoDevice) throw;
    ensure_context(device);
    submit(request);
  }
}

}  // namespace
}  // namespace kernlaunch

using namespace kernlaunch;

struct kernlaunch_module {
  std::shared_ptr<const Library> library;
};

struct kernlaunch_plan {
  kernlaunch_plan(const kernlaunch_module& module, const char* name, const LaunchOptions& options)
      : kernel(module.library, name),
        plan(kernel.plan(options)),
        layout(kernel.signature()),
        exported(kernel.name(), kernel.signature()) {}

  Kernel kernel;
  LaunchPlan plan;
  FrameLayout layout;
  Exported exported;
};

uint32_t kernlaunch_abi_version() { return KERNLAUNCH_ABI_VERSION; }

const char* kernlaunch_last_error() { return last_error().c_str(); }

kernlaunch_status kernlaunch_inspect(const void* image, size_t size,
                                     const kernlaunch_signatures** result) {
  return create(result, [&] {
    require(image, "image");
    return new ExportedKernels(read_kernels(identify({static_cast<const char*>(image), size})));
  });
}

const kernlaunch_signature* kernlaunch_signature_at(const kernlaunch_signatures* signatures,
                                                    size_t index) {
  return signatures && index < signatures->count ? &signatures->kernels[index] : nullptr;
}

const kernlaunch_param* kernlaunch_param_at(const kernlaunch_signature* signature, size_t index) {
  return signature && index < signature->param_count ? &signature->params[index] : nullptr;
}

void kernlaunch_signatures_free(const kernlaunch_signatures* signatures) {
  delete static_cast<const ExportedKernels*>(signatures);
}

kernlaunch_status kernlaunch_load(const void* image, size_t size, kernlaunch_module** result) {
  return create(result, [&] {
    require(image, "image");
    ensure_context(0);
    // A C program's streams are its own, and one may be captured without our knowing. So nothing is
    // unloaded unasked until much is waiting.
    if (many_are_dropped()) release_if_due();
    return new kernlaunch_module{
        std::make_shared<Library>(std::string_view(static_cast<const char*>(image), size))};
  });
}

void kernlaunch_module_free(kernlaunch_module* module) { delete module; }

kernlaunch_status kernlaunch_plan_create_sized(const kernlaunch_module* module, const char* name,
                                               const kernlaunch_options* options,
                                               size_t options_size, kernlaunch_plan** result) {
  return create(result, [&] {
    require(module, "module");
    require(name, "name");
    require(options, "options");
    return new kernlaunch_plan(*module, name, to_options(options, options_size));
  });
}

void kernlaunch_plan_free(kernlaunch_plan* plan) { delete plan; }

const kernlaunch_signature* kernlaunch_plan_signature(const kernlaunch_plan* plan) {
  return plan ? &plan->exported.view() : nullptr;
}

kernlaunch_status kernlaunch_launch(const kernlaunch_plan* plan, kernlaunch_dim3 grid, void* stream,
                                    const kernlaunch_arg* args, size_t count) {
  try {
    require(plan, "plan");
    if (!grid.z && (grid.x || grid.y)) refuse_grid(grid);
    const kernlaunch_signature& signature = plan->exported.view();
    if (count != signature.param_count || (count && !args))
      refuse_arguments(signature, args, count);
    Frame frame(plan->layout.frame_words());
    for (std::size_t i = 0; i < count; ++i) {
      if (args[i].size != signature.params[i].size || !args[i].value)
        refuse_arguments(signature, args, count);
      copy_value(args[i], &frame[plan->layout.word_of(i)]);
    }
    const Grid blocks{grid.x, grid.y, grid.z};
    if (blocks.has_zero()) return KERNLAUNCH_OK;
    const auto on = static_cast<CUstream>(stream);
    submit_with_context(
        plan->kernel.request(plan->plan, plan->layout, frame.data(), blocks, on, Capture::of(on)),
        plan->kernel.home_device());
    return KERNLAUNCH_OK;
  } catch (const std::exception&) {
    return report(plan ? plan->kernel.name() + ": " : "");
  }
}

kernlaunch_status kernlaunch_synchronize() {
  try {
    ensure_context(0);
    synchronize();
    return KERNLAUNCH_OK;
  } catch (const std::exception&) {
    return report({});
  }
}
