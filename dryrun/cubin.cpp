#include <elf.h>

#include <algorithm>
#include <cstring>

#include "dryrun/call.h"
#include "dryrun/image.h"

namespace dryrun {
namespace {

enum Attribute : std::uint8_t {
  kMaxThreads = 0x05,
  kRequiredBlock = 0x10,
  kFrameSize = 0x11,
  kParam = 0x17,
  kRegisters = 0x2f,
  kRequiredCluster = 0x3d,
  kLargeParam = 0x45,
  kBlocksAreClusters = 0x5b,
};

template <typename T>
T load(std::string_view bytes, std::size_t offset) {
  require(offset <= bytes.size() && sizeof(T) <= bytes.size() - offset, CUDA_ERROR_INVALID_IMAGE);
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

// A record is a format, an attribute and 16 bits, which in format 4 count the bytes that follow.
template <typename Visit>
void for_each_record(std::string_view section, Visit visit) {
  for (std::size_t at = 0; at < section.size();) {
    const auto value = load<std::uint16_t>(section, at + 2);
    const std::size_t size = section[at] == 4 ? value : 0;
    visit(static_cast<std::uint8_t>(section[at + 1]), section.substr(at + 4, size));
    at += 4 + size;
  }
}

void read_kernel_record(KernelInfo& kernel, std::uint8_t attribute, std::string_view payload) {
  if (attribute == kParam || attribute == kLargeParam) {
    const std::size_t ordinal = load<std::uint16_t>(payload, 4);
    const auto word = load<std::uint32_t>(payload, 8);
    kernel.param_sizes.resize(std::max(kernel.param_sizes.size(), ordinal + 1));
    kernel.param_sizes[ordinal] = attribute == kParam ? word >> 18 : word & 0xffff;
    kernel.param_offsets.resize(kernel.param_sizes.size());
    kernel.param_offsets[ordinal] = load<std::uint16_t>(payload, 6);
  } else if (attribute == kBlocksAreClusters) {
    kernel.grid_counts_clusters = true;
  } else if (attribute == kRequiredBlock) {
    kernel.required_block = load<Dim3>(payload, 0);
  } else if (attribute == kRequiredCluster) {
    kernel.required_cluster = load<Dim3>(payload, 0);
  } else if (attribute == kMaxThreads) {
    const auto dims = load<Dim3>(payload, 0);
    kernel.max_threads = dims[0] * dims[1] * dims[2];
  }
}

}  // namespace

Image read_cubin(const char* data, int architecture) {
  // The driver is given no length, so the headers have to supply it.
  const auto header = load<Elf64_Ehdr>({data, sizeof(Elf64_Ehdr)}, 0);
  require(header.e_machine == EM_CUDA && header.e_shstrndx < header.e_shnum,
          CUDA_ERROR_INVALID_IMAGE);
  const int target = static_cast<int>(
      (header.e_ident[EI_ABIVERSION] >= 8 ? header.e_flags >> 8 : header.e_flags) & 0xff);
  require(target / 10 == architecture / 10 && target <= architecture, CUDA_ERROR_NO_BINARY_FOR_GPU);

  std::vector<Elf64_Shdr> sections(header.e_shnum);
  std::memcpy(sections.data(), data + header.e_shoff, sections.size() * sizeof(Elf64_Shdr));
  const auto contents = [&](const Elf64_Shdr& s) {
    return std::string_view(data + s.sh_offset, s.sh_size);
  };
  std::map<std::string, Elf64_Shdr> named;
  for (const Elf64_Shdr& section : sections) {
    named[data + sections[header.e_shstrndx].sh_offset + section.sh_name] = section;
  }

  Image image({data, header.e_shoff + sections.size() * sizeof(Elf64_Shdr)});
  const Elf64_Shdr symbols = named[".symtab"];
  std::map<std::uint32_t, KernelInfo*> by_symbol;
  for (std::uint32_t index = 0; index < symbols.sh_size / sizeof(Elf64_Sym); ++index) {
    constexpr unsigned kEntryFlag = 0x10;
    const auto symbol = load<Elf64_Sym>(contents(symbols), index * sizeof(Elf64_Sym));
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || !(symbol.st_other & kEntryFlag)) continue;
    const std::string name = data + sections.at(symbols.sh_link).sh_offset + symbol.st_name;
    KernelInfo& kernel = *(by_symbol[index] = &image.kernels[name]);
    for_each_record(contents(named[".nv.info." + name]), [&](auto attribute, auto payload) {
      read_kernel_record(kernel, attribute, payload);
    });
    // From sm_90 the section starts with the kilobyte that the system reserves.
    const auto shared = static_cast<int>(named[".nv.shared." + name].sh_size);
    kernel.static_shared = std::max(0, shared - (target >= 90 ? 1024 : 0));
  }

  for_each_record(contents(named[".nv.info"]), [&](auto attribute, auto payload) {
    if (attribute != kRegisters && attribute != kFrameSize) return;
    if (KernelInfo* kernel = by_symbol[load<std::uint32_t>(payload, 0)]) {
      (attribute == kRegisters ? kernel->registers : kernel->local_bytes) = load<int>(payload, 4);
    }
  });
  return image;
}

}  // namespace dryrun
