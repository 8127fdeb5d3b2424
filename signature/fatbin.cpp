// Fatbins: containers of cubins and PTX, each plain or compressed.
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <memory>

#include "signature/bytes.h"

namespace kernlaunch {
namespace {

struct ContainerHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_size;
  std::uint64_t size;
};

struct EntryHeader {
  std::uint16_t kind;
  std::uint16_t version;
  std::uint32_t header_size;
  std::uint64_t padded_size;
  std::uint32_t compressed_size;
  std::array<std::uint32_t, 2> unused;
  std::uint32_t architecture;
  std::uint64_t name;
  std::uint64_t flags;
  std::uint64_t reserved;
  std::uint64_t expanded_size;
};

constexpr std::uint32_t kMagic = 0xba55ed50;
constexpr std::uint16_t kPtx = 1;
constexpr std::uint16_t kCubin = 2;
constexpr std::uint16_t kLtoIr = 8;
constexpr std::uint64_t kOldCompression = 0x1000;
constexpr std::uint64_t kLz4 = 0x2000;
constexpr std::uint64_t kZstd = 0x8000;
constexpr std::uint64_t kOneArchitecture = 0x100000;  // sm_90a
constexpr std::uint64_t kOneFamily = 0x200000;        // sm_100f

struct Entry {
  EntryHeader header;
  Bytes payload;

  bool is_compressed() const { return header.flags & (kLz4 | kZstd); }

  bool runs_on(unsigned device) const {
    const unsigned own = header.architecture;
    if (header.flags & kOneArchitecture) return own == device;
    const bool any_later = header.kind == kPtx && !(header.flags & kOneFamily);
    return own <= device && (any_later || own / 10 == device / 10);
  }

  std::string describe() const {
    return concat("the sm_", header.architecture, header.kind == kPtx ? " PTX" : " cubin");
  }
};

struct Container {
  std::string_view bytes;  // with its header
  std::vector<Entry> entries{};
  bool has_lto_ir = false;
};

void list_entries(const Bytes& body, Container& container) {
  for (std::uint64_t at = 0; at < body.data.size();) {
    const auto header = body.read<EntryHeader>(at, "an entry's header");
    if (header.header_size < sizeof header) body.fail(at, "an entry's header is too short");
    const Bytes payload = body.slice(at + header.header_size, header.padded_size, "an entry");
    // The other kinds cannot be launched as they are.
    if (header.kind == kPtx || header.kind == kCubin)
      container.entries.push_back({header, payload});
    if (header.kind == kLtoIr) container.has_lto_ir = true;
    at += header.header_size + header.padded_size;
  }
}

// A library's .nv_fatbin section is several containers, with zeros between them.
std::vector<Container> list_containers(const Bytes& file) {
  std::vector<Container> containers;
  for (std::size_t at = 0; at != std::string_view::npos;
       at = file.data.find_first_not_of('\0', at)) {
    const auto header = file.read<ContainerHeader>(at, "the header");
    if (header.magic != kMagic || header.header_size < sizeof header)
      file.fail(at, "not a fatbin header");
    const Bytes body = file.slice(at + header.header_size, header.size, "the container");
    containers.push_back({file.data.substr(at, header.header_size + header.size)});
    list_entries(body, containers.back());
    at += header.header_size + header.size;
  }
  return containers;
}

void check_expanded_sizes(const std::vector<Entry>& entries) {
  std::uint64_t expanded = 0;
  for (const Entry& entry : entries) {
    const std::uint64_t size = entry.is_compressed() ? entry.header.expanded_size : 0;
    if (size > kMaxEntryBytes) {
      entry.payload.fail(0, concat(entry.describe(), " expands to ", size,
                                   " bytes, and the limit is ", kMaxEntryBytes));
    }
    expanded += size;
    if (expanded > kMaxExpandedBytes) {
      entry.payload.fail(
          0, concat("the entries expand to more than the limit of ", kMaxExpandedBytes, " bytes"));
    }
  }
}

Kernels read_plain(const Entry& entry, std::string_view bytes) {
  try {
    // PTX is padded after its terminator.
    return entry.header.kind == kCubin ? read_cubin(bytes)
                                       : read_ptx(bytes.substr(0, bytes.find('\0')));
  } catch (const ImageError& error) {
    entry.payload.fail(0, concat("in ", entry.describe(), ", ", error.what()));
  }
}

Kernels read_entry(const Entry& entry) {
  if (entry.header.flags & kOldCompression) entry.payload.fail(0, "an unknown kind of compression");
  if (!entry.is_compressed()) return read_plain(entry, entry.payload.data);

  const std::string_view packed =
      entry.payload.slice(0, entry.header.compressed_size, "compressed data").data;
  const std::size_t size = entry.header.expanded_size;
  // Not zeroed, so that a false size costs nothing.
  const auto plain = std::make_unique_for_overwrite<char[]>(size);
  const bool whole =
      entry.header.flags & kZstd
          ? ZSTD_decompress(plain.get(), size, packed.data(), packed.size()) == size
          : LZ4_decompress_safe(packed.data(), plain.get(), static_cast<int>(packed.size()),
                                static_cast<int>(size)) == static_cast<int>(size);
  if (!whole) {
    entry.payload.fail(
        0, concat(entry.describe(), " does not decompress to its stated ", size, " bytes"));
  }
  return read_plain(entry, {plain.get(), size});
}

template <typename T>
void keep_if_agreed(T& kept, const T& other) {
  if (kept != other) kept = {};
}

// One kernel as several entries describe it.
class Merged {
 public:
  void add(const Entry& entry, Signature signature) {
    std::optional<Signature>& kept = entry.header.kind == kCubin ? cubins_ : ptx_;
    if (!kept) {
      kept = std::move(signature);
      return;
    }
    conflict_ = conflict_ || !same_sizes(*kept, signature);
    for (std::size_t i = 0; i < kept->params.size() && !conflict_; ++i) {
      Param& param = kept->params[i];
      const Param& other = signature.params[i];
      param.kind = narrow(param.kind, other.kind).value_or(Kind::Unknown);
      keep_if_agreed(param.align, other.align);
      keep_if_agreed(param.offset, other.offset);
    }
    keep_if_agreed(kept->bounds.max_threads, signature.bounds.max_threads);
    keep_if_agreed(kept->bounds.required_block, signature.bounds.required_block);
    keep_if_agreed(kept->bounds.required_cluster, signature.bounds.required_cluster);
    keep_if_agreed(kept->bounds.max_cluster_blocks, signature.bounds.max_cluster_blocks);
    keep_if_agreed(kept->bounds.needs_cluster, signature.bounds.needs_cluster);
    keep_if_agreed(kept->bounds.grid_counts_clusters, signature.bounds.grid_counts_clusters);
  }

  bool has_conflict() const { return conflict_; }
  bool formats_disagree() const { return cubins_ && ptx_ && !same_sizes(*cubins_, *ptx_); }

  // Cubins are what runs. PTX adds the kinds and alignments that they lack.
  Signature take() {
    if (!cubins_) return std::move(ptx_).value_or(Signature{});
    if (ptx_) add_kinds(*cubins_, *ptx_);
    return std::move(*cubins_);
  }

 private:
  std::optional<Signature> cubins_;
  std::optional<Signature> ptx_;
  bool conflict_ = false;
};

// The newest cubin that the device runs, and the newest PTX.
std::vector<Entry> choose(const std::vector<Entry>& entries, unsigned device) {
  std::vector<Entry> chosen;
  for (const std::uint16_t kind : {kCubin, kPtx}) {
    const auto fits = [&](const Entry& e) { return e.header.kind == kind && e.runs_on(device); };
    unsigned newest = 0;
    for (const Entry& entry : entries) {
      if (fits(entry)) newest = std::max(newest, entry.header.architecture);
    }
    std::ranges::copy_if(entries, std::back_inserter(chosen), [&](const Entry& e) {
      return fits(e) && e.header.architecture == newest;
    });
  }
  return chosen;
}

}  // namespace

std::vector<std::string_view> containers_of(const Image& image) {
  if (image.format != Format::Fatbin) return {image.bytes};
  std::vector<std::string_view> all;
  for (const Container& container : list_containers({image.bytes, "fatbin"})) {
    all.push_back(container.bytes);
  }
  return all;
}

Kernels read_fatbin(std::string_view bytes, std::optional<unsigned> architecture) {
  const std::vector<Container> containers = list_containers({bytes, "fatbin"});
  std::vector<Entry> entries;
  for (const Container& container : containers) {
    std::ranges::copy(container.entries, std::back_inserter(entries));
  }
  if (entries.empty()) {
    if (std::ranges::any_of(containers, &Container::has_lto_ir)) reject(kOnlyLtoIr);
    reject("the fatbin holds no cubin and no PTX");
  }
  check_expanded_sizes(entries);
  if (architecture) {
    const std::string example = entries.back().describe();
    entries.clear();
    for (const Container& container : containers) {
      std::ranges::copy(choose(container.entries, *architecture), std::back_inserter(entries));
    }
    if (entries.empty())
      reject("the fatbin holds nothing that runs on sm_", *architecture, ", only such as ",
             example);
  }

  std::map<std::string, Merged> merged;
  for (const Entry& entry : entries) {
    for (auto& [name, signature] : read_entry(entry)) merged[name].add(entry, std::move(signature));
  }
  Kernels kernels;
  for (auto& [name, kernel] : merged) {
    if (kernel.has_conflict() || (!architecture && kernel.formats_disagree())) {
      reject("the fatbin's entries give '", excerpt(name), "' different parameters",
             architecture ? "" : ". Choose an architecture");
    }
    kernels.emplace(name, kernel.take());
  }
  return kernels;
}

}  // namespace kernlaunch
