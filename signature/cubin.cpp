// Cubins: LLVM reads the ELF, and each kernel's .nv.info section describes it.
#include <llvm/Object/ELF.h>

#include <unordered_map>

#include "signature/bytes.h"

namespace kernlaunch {
namespace {

using Elf = llvm::object::ELFFile<llvm::object::ELF64LE>;

constexpr unsigned kInfoSection = 0x70000000;  // sm_100's second copy has another type
constexpr unsigned kEntrySymbol = 0x10;
constexpr std::uint8_t kSizedRecord = 4;

enum Attribute : std::uint8_t {
  kMaxThreads = 0x05,
  kRequiredBlock = 0x10,
  kParam = 0x17,
  kParamBytes = 0x19,
  kRequiredCluster = 0x3d,
  kExplicitCluster = 0x3e,
  kMaxClusterBlocks = 0x3f,
  kLargeParam = 0x45,
  kBlocksAreClusters = 0x5b,
};

struct RecordHeader {
  std::uint8_t format;
  std::uint8_t attribute;
  std::uint16_t value;  // in a sized record, the number of bytes that follow
};

struct ParamRecord {
  std::uint32_t symbol;
  std::uint16_t ordinal;
  std::uint16_t offset;
  std::uint32_t packed;
};

template <typename T>
T unwrap(llvm::Expected<T> result) {
  if (!result) reject("cubin: ", llvm::toString(result.takeError()), ". Is the file truncated?");
  return std::move(*result);
}

// Both forms hold a size, and for a pointer the address space that it points into.
Param decode(const ParamRecord& record, bool large) {
  const std::uint32_t size = large ? record.packed & 0xffff : record.packed >> 18;
  const std::uint32_t space = (record.packed >> (large ? 24 : 8)) & 0xf;
  return {space && size == 8 ? Kind::Pointer : Kind::Unknown, size, std::nullopt, record.offset};
}

Signature read_info(const Bytes& section) {
  Signature signature;
  Bounds& bounds = signature.bounds;
  std::map<std::size_t, Param> params;
  std::uint32_t total = 0;
  for (std::size_t at = 0; at < section.data.size();) {
    const auto header = section.read<RecordHeader>(at, "a record");
    if (header.format < 1 || header.format > kSizedRecord)
      section.fail(at, "a record of no known format");
    const Bytes body = section.slice(at + sizeof header,
                                     header.format == kSizedRecord ? header.value : 0, "a record");
    switch (header.attribute) {
      case kParam:
      case kLargeParam: {
        const auto record = body.read<ParamRecord>(0, "a parameter");
        if (!params.emplace(record.ordinal, decode(record, header.attribute == kLargeParam))
                 .second) {
          section.fail(at, concat("parameter ", record.ordinal, " is described twice"));
        }
        break;
      }
      case kParamBytes:
        total = header.value;
        break;
      case kMaxThreads:
        bounds.max_threads = volume(body.read<Dim3>(0, "a launch bound"));
        break;
      case kRequiredBlock:
        bounds.required_block = body.read<Dim3>(0, "a block shape");
        break;
      case kRequiredCluster:
        bounds.required_cluster = body.read<Dim3>(0, "a cluster shape");
        break;
      case kMaxClusterBlocks:
        bounds.max_cluster_blocks = body.read<std::uint32_t>(0, "a cluster bound");
        break;
      case kExplicitCluster:
        bounds.needs_cluster = true;
        break;
      case kBlocksAreClusters:
        bounds.grid_counts_clusters = true;
        break;
      default:
        break;
    }
    at += sizeof header + body.data.size();
  }

  // A record that we do not know could describe a parameter. Then these would not add up.
  std::uint32_t end = 0;
  for (const auto& [ordinal, param] : params) {
    const std::uint32_t offset = param.offset.value_or(0);
    if (ordinal != signature.params.size() || offset < end) {
      section.fail(
          0, concat("parameter ", signature.params.size(), " is missing or overlaps another"));
    }
    end = offset + param.size;
    signature.params.push_back(param);
  }
  if (end != total)
    section.fail(0, concat("the parameters end at ", end, ", and should at ", total));
  return signature;
}

// The driver would load only the first of several images in a row. The tables end a cubin.
void check_nothing_follows(const Bytes& file, const Elf& elf) {
  const auto& header = elf.getHeader();
  const std::uint64_t end =
      std::max<std::uint64_t>(header.e_shoff + header.e_shnum * sizeof(Elf::Elf_Shdr),
                              header.e_phoff + header.e_phnum * sizeof(Elf::Elf_Phdr));
  const std::size_t next = file.data.find_first_not_of('\0', end);
  if (next == std::string_view::npos) return;
  if (const auto rest = file.data.substr(next);
      rest.starts_with("\177ELF") || rest.starts_with("\x50\xed\x55\xba")) {
    file.fail(next, "another image follows this one. Give each a file of its own");
  }
}

Kernels read_aligned(std::string_view bytes) {
  const Bytes file{bytes, "cubin"};
  const auto header = file.read<llvm::ELF::Elf64_Ehdr>(0, "the ELF header");
  if (header.e_machine != llvm::ELF::EM_CUDA || header.getFileClass() != llvm::ELF::ELFCLASS64) {
    reject("this ELF file is not a 64-bit cubin. For a host library, extract its fatbin first");
  }
  // The driver is given no length, so nothing may point outside the image.
  file.slice(header.e_shoff, header.e_shnum * sizeof(Elf::Elf_Shdr), "the section table");
  const Elf elf = unwrap(Elf::create({bytes.data(), bytes.size()}));
  for (const auto& segment : unwrap(elf.program_headers())) {
    file.slice(segment.p_offset, segment.p_filesz, "a segment");
  }

  const auto sections = unwrap(elf.sections());
  const llvm::StringRef section_names = unwrap(elf.getSectionStringTable(sections));
  std::unordered_map<std::string_view, Bytes> infos;
  const Elf::Elf_Shdr* symbols = nullptr;
  std::uint64_t read =
      0;  // Sections and names that overlap could make this far more than the file.
  const auto charge = [&](std::uint64_t size) {
    read += size;
    if (read > 4 * bytes.size()) reject("cubin: its sections or names overlap");
  };
  for (const auto& section : sections) {
    if (section.sh_type == llvm::ELF::SHT_SYMTAB) symbols = &section;
    if (section.sh_type == llvm::ELF::SHT_PROGBITS)
      file.slice(section.sh_offset, section.sh_size, "a section");
    if (section.sh_type != kInfoSection) continue;
    const llvm::StringRef name = unwrap(elf.getSectionName(section, section_names));
    const Bytes contents = file.slice(section.sh_offset, section.sh_size, "a section");
    charge(name.size() + contents.data.size());
    infos.emplace(std::string_view(name.data(), name.size()), contents);
  }
  if (!symbols) reject("cubin: it has no symbol table");
  check_nothing_follows(file, elf);

  Kernels kernels;
  const llvm::StringRef symbol_names = unwrap(elf.getStringTableForSymtab(*symbols));
  for (const auto& symbol : unwrap(elf.symbols(symbols))) {
    if (symbol.getType() != llvm::ELF::STT_FUNC || !(symbol.st_other & kEntrySymbol) ||
        symbol.isUndefined()) {
      continue;
    }
    const std::string name = unwrap(symbol.getName(symbol_names)).str();
    const auto info = infos.extract(".nv.info." + name);
    if (!info) reject("cubin: '", excerpt(name), "' has no .nv.info section of its own");
    Signature signature = read_info(info.mapped());
    if (const std::string fault = fault_in(name, signature); !fault.empty())
      info.mapped().fail(0, fault);
    kernels.emplace(name, std::move(signature));
  }
  return kernels;
}

}  // namespace

Kernels read_cubin(std::string_view bytes) {
  // LLVM reads the headers in place.
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % 8 == 0) return read_aligned(bytes);
  return read_aligned(std::string(bytes));
}

}  // namespace kernlaunch
