// One reader for each format. Each throws ImageError, and takes time in proportion to its input.
#pragma once

#include "signature/image.h"
#include "signature/text.h"

namespace kernlaunch {

Kernels read_ptx(std::string_view text);
Kernels read_cubin(std::string_view bytes);
Kernels read_fatbin(std::string_view bytes, std::optional<unsigned> architecture);
Kernels read_llvm_ir(std::string_view text);

inline constexpr const char* kOnlyLtoIr =
    "the image holds only LTO IR, as -dlto makes, which cannot run until it is linked. Compile "
    "without -dlto, or link it to a cubin with nvJitLink or nvcc -dlink";

template <typename... Parts>
[[noreturn]] void reject(Parts... parts) {
  throw ImageError(concat(std::move(parts)...));
}

// Text from an image, made fit for a message.
std::string excerpt(std::string_view text);

// What is wrong with a kernel that a reader has found, or nothing.
std::string fault_in(std::string_view name, const Signature& signature);

}  // namespace kernlaunch
