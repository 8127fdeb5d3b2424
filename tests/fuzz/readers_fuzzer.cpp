// Any bytes give signatures or an ImageError. The corpus decides which reader gets the most work.
#include <cstdlib>
#include <stdexcept>

#include "signature/image.h"
#include "signature/triton_type.h"

using namespace kernlaunch;

namespace {

void check(const Kernels& kernels) {
  for (const auto& [name, signature] : kernels) {
    std::size_t bytes = 0;
    for (const Param& param : signature.params) {
      bytes += param.size;
      if (param.size == 0 || bytes > kMaxParamBytes) std::abort();
      const std::uint32_t fixed = Param::of(param.kind).size;
      if (fixed && fixed != param.size) std::abort();  // The packers would write the wrong width.
    }
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  try {
    if (bytes.starts_with("types:")) {
      const Signature image{{{Kind::Unknown, 8}, {Kind::Unknown, 4}, {Kind::Unknown, 128}}};
      check({{"k", with_stated_types(image, bytes.substr(6))}});
    } else {
      const Image image = identify(bytes);
      if (image.format == Format::Fatbin) check(read_kernels(image, 90));
      const Kernels kernels = read_kernels(image);
      check(kernels);
      find_kernel(kernels, "k1");
    }
  } catch (const ImageError&) {        // NOLINT(bugprone-empty-catch)
  } catch (const std::logic_error&) {  // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
