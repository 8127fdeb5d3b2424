#include "signature/image.h"

#include <algorithm>
#include <functional>

#include "signature/mangled.h"
#include "signature/readers.h"

namespace kernlaunch {
namespace {

using namespace std::string_view_literals;

bool is_printable(char c) { return c >= ' ' && c <= '~'; }

Format text_format(std::string_view text) {
  const std::size_t start = text.find_first_not_of(" \t\r\n");
  if (start == std::string_view::npos) reject("the image is empty");
  text.remove_prefix(start);
  if (text.starts_with('.') || text.starts_with('/')) return Format::Ptx;
  for (const auto opening : {";"sv, "source_filename"sv, "target "sv, "define "sv, "declare "sv,
                             "%"sv, "@"sv, "$"sv, "!"sv, "attributes "sv}) {
    if (text.starts_with(opening)) return Format::LlvmIr;
  }
  reject("the image is not PTX, a cubin, a fatbin or LLVM IR: it starts with '", excerpt(text),
         "'");
}

std::string without_spaces(std::string text) {
  std::erase(text, ' ');
  return text;
}

}  // namespace

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 60;
  std::string shown(text.substr(0, std::min(kLongest, text.find_first_of("\r\n"))));
  std::ranges::replace_if(shown, std::not_fn(is_printable), '?');
  return shown;
}

std::string fault_in(std::string_view name, const Signature& signature) {
  if (name.empty() || !std::ranges::all_of(name, is_printable)) {
    return concat("a kernel's name, '", excerpt(name), "', is not printable ASCII");
  }
  std::uint64_t bytes = 0;
  for (const Param& param : signature.params) {
    if (param.size == 0) return concat("a parameter of '", excerpt(name), "' has no size");
    bytes += param.size;
  }
  if (bytes > kMaxParamBytes) {
    return concat("the parameters of '", excerpt(name), "' take ", bytes,
                  " bytes, and the driver allows ", kMaxParamBytes);
  }
  for (const auto& dims : {signature.bounds.required_block, signature.bounds.required_cluster}) {
    if (dims && std::ranges::any_of(*dims, [](auto size) { return size < 1 || size > 65535; })) {
      return concat("'", excerpt(name), "' requires a block or cluster that no device has");
    }
  }
  return {};
}

Image identify(std::string_view bytes) {
  if (bytes.size() > kMaxImageBytes) {
    reject("the image has ", bytes.size(), " bytes, and the limit is ", kMaxImageBytes);
  }
  if (bytes.starts_with("\177ELF")) return {Format::Cubin, bytes};
  if (bytes.starts_with("\x50\xed\x55\xba")) return {Format::Fatbin, bytes};
  if (bytes.starts_with("!<arch>\n") || bytes.starts_with("!<thin>\n")) {
    reject(
        "the image is a static library (an ar archive): take its cubins out with "
        "`cuobjdump -xelf all`");
  }
  if (bytes.starts_with("\xed\x43\x4e\x7f")) reject(kOnlyLtoIr);
  if (bytes.starts_with("BC\xc0\xde") || bytes.starts_with("\xde\xc0\x17\x0b")) {
    reject("the image is LLVM bitcode, which is not read: turn it into text with llvm-dis");
  }
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    reject("the image is UTF-16 text: save it as UTF-8");
  }
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  bytes = bytes.substr(0, bytes.find_last_not_of('\0') + 1);
  const Format format = text_format(bytes);
  // The driver would stop reading there.
  if (const std::size_t at = bytes.find('\0'); at != std::string_view::npos) {
    reject("line ", std::ranges::count(bytes.substr(0, at), '\n') + 1,
           ": a NUL byte inside the text");
  }
  return {format, bytes};
}

Kernels read_kernels(const Image& image, std::optional<unsigned> architecture) {
  Kernels kernels = image.format == Format::Ptx      ? read_ptx(image.bytes)
                    : image.format == Format::Cubin  ? read_cubin(image.bytes)
                    : image.format == Format::Fatbin ? read_fatbin(image.bytes, architecture)
                                                     : read_llvm_ir(image.bytes);
  for (auto& [name, signature] : kernels) recover_kinds(name, signature);
  return kernels;
}

Kernels::const_iterator find_kernel(const Kernels& kernels, std::string_view name) {
  if (const auto exact = kernels.find(name); exact != kernels.end()) return exact;
  const std::string wanted = without_spaces(std::string(name));
  std::vector<Kernels::const_iterator> found;
  for (auto kernel = kernels.begin(); kernel != kernels.end(); ++kernel) {
    const auto cpp = demangle(kernel->first);
    if (!cpp) continue;
    const std::string spelt = without_spaces(cpp->name);
    if (wanted == spelt || wanted == spelt.substr(0, spelt.find('<')) ||
        wanted == spelt + without_spaces(cpp->parameters)) {
      found.push_back(kernel);
    }
  }
  if (found.size() == 1) return found[0];

  constexpr std::size_t kListed = 8;
  std::string message =
      found.empty() ? concat("no kernel is named '", name, "'. The image has ", kernels.size())
                    : concat("'", name, "' could be any of ", found.size(), " kernels");
  if (found.empty()) {
    for (auto kernel = kernels.begin(); kernel != kernels.end(); ++kernel) found.push_back(kernel);
  }
  for (std::size_t i = 0; i < std::min(found.size(), kListed); ++i) {
    const auto cpp = demangle(found[i]->first);
    message += (i ? "; " : ": ") + (cpp ? cpp->name + cpp->parameters : found[i]->first);
  }
  throw std::out_of_range(message + (found.size() > kListed ? "; ..." : ""));
}

}  // namespace kernlaunch
