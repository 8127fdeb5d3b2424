#include "bindings/native/telemetry/profile_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <map>
#include <sstream>
#include <vector>

#include "signature/text.h"

namespace kernlaunch {
namespace {

constexpr std::size_t kMostEvents = 1 << 17;
constexpr std::size_t kFirstEvents = 64;
constexpr unsigned kStepBits = 4;  // 16 buckets for each doubling
constexpr std::size_t kBuckets = 40 << kStepBits;
constexpr std::string_view kKernelsSuffix = ".kernels";
constexpr std::string_view kEventsSuffix = ".events";

std::uint64_t files_made = 0;

std::size_t bucket_of(std::uint64_t ticks) {
  const unsigned shift = std::bit_width(ticks >> (kStepBits + 1));
  return std::min<std::size_t>((shift << kStepBits) + (ticks >> shift), kBuckets - 1);
}

// The fewest ticks that fall in the bucket.
std::uint64_t floor_of(std::size_t bucket) {
  const unsigned shift = std::max<std::size_t>(bucket >> kStepBits, 1) - 1;
  return std::uint64_t{bucket - (shift << kStepBits)} << shift;
}

std::string contents_of(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(contents).str();
}

// False where the file ends too soon, as it may while its process is still writing.
template <typename T>
bool read_at(std::string_view contents, std::size_t offset, T& value) {
  if (offset + sizeof value > contents.size()) return false;
  std::memcpy(&value, &contents[offset], sizeof value);
  return true;
}

}  // namespace

MappedFile::~MappedFile() {
  if (memory_) munmap(memory_, size_);
}

bool MappedFile::grow(std::size_t size) {
  const int descriptor = open(path_.c_str(), O_RDWR | O_CLOEXEC | (memory_ ? 0 : O_CREAT), 0600);
  if (descriptor < 0) return false;
  // Reserved now, as a full disk would otherwise be a signal in the middle of a launch.
  int error = posix_fallocate(descriptor, 0, static_cast<off_t>(size));
  if (!error) {
    void* memory = memory_ ? mremap(memory_, size_, size, MREMAP_MAYMOVE)
                           : mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (memory == MAP_FAILED) {
      error = errno;
    } else {
      memory_ = memory;
      size_ = size;
    }
  }
  close(descriptor);
  errno = error;
  return !error;
}

struct ProfileFile::Header {
  std::uint64_t end;  // of the last kernel's name
  std::uint64_t event_count;
  std::uint64_t ring_size;  // in events
};

struct ProfileFile::Kernel {
  struct Warm {
    std::uint64_t launches, ticks;
  };
  std::array<Warm, kEntryPointNames.size()> warm;
  std::uint64_t callbacks, driver, stand_in;  // of warm calls, in ticks
  std::uint64_t cold_calls, cold_total;
  FallbackCounts fallbacks;
  std::array<std::uint64_t, kBuckets> histogram;
  std::uint64_t name_size;

  static std::size_t size_with(std::size_t name_size) {
    return sizeof(Kernel) + (name_size + alignof(Kernel) - 1) / alignof(Kernel) * alignof(Kernel);
  }

  nb::dict describe(std::string_view name) const {
    nb::list buckets;
    for (std::size_t i = 0; i < histogram.size(); ++i) {
      if (histogram[i]) buckets.append(nb::make_tuple(floor_of(i), floor_of(i + 1), histogram[i]));
    }
    nb::dict entry_points;
    for (std::size_t i = 0; i < warm.size(); ++i) {
      if (warm[i].ticks)
        entry_points[kEntryPointNames[i]] = nb::make_tuple(warm[i].launches, warm[i].ticks);
    }
    nb::dict row;
    row["name"] = nb::bytes(name.data(), name.size());
    row["entry_points"] = entry_points;
    row["callbacks"] = callbacks;
    row["driver"] = driver;
    row["stand_in"] = stand_in;
    row["cold_calls"] = cold_calls;
    row["cold_total"] = cold_total;
    row["fallbacks"] = by_reason(fallbacks);
    row["buckets"] = buckets;
    return row;
  }
};

// _profile/report.py unpacks these.
struct ProfileFile::Event {
  std::uint64_t start, total, callbacks, driver;
  std::uint64_t kernel;  // its offset in the file, and its index once it has been read
  std::uint32_t thread, cold;
};

// The time tells this process from an earlier one that had its id.
ProfileFile::ProfileFile(const std::string& folder)
    : folder_(folder),
      stem_(concat(folder, '/', getpid(), '-',
                   std::chrono::steady_clock::now().time_since_epoch().count())),
      number_(++files_made),
      kernels_(concat(stem_, kKernelsSuffix)),
      events_(concat(stem_, kEventsSuffix)) {
  if (kernels_.grow(sizeof(Header))) {
    kernels_.at<Header>(0) = {.end = sizeof(Header), .event_count = 0, .ring_size = kMostEvents};
  } else {
    mark_incomplete(errno);
  }
}

void ProfileFile::mark_incomplete(int error) {
  full_ = true;
  if (error == ENOENT) return;  // The profile has ended, and this child has outlived it.
  // The name holds the cause, since an empty file may fit where nothing else does.
  const std::string path = concat(folder_, '/', error, ".incomplete");
  if (const int marker = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600); marker >= 0) {
    close(marker);
  } else {
    std::perror("kernlaunch cannot record a whole profile");
  }
}

ProfileFile::Kernel* ProfileFile::record_of(Counters& kernel) {
  if (kernel.profile_file == number_) return &kernels_.at<Kernel>(kernel.profile_slot);
  if (full_) return nullptr;
  const std::string_view name = kernel.name;
  const std::size_t offset = kernels_.at<Header>(0).end;
  const std::size_t end = offset + Kernel::size_with(name.size());
  if (!kernels_.grow(end)) {
    mark_incomplete(errno);
    return nullptr;
  }
  auto& record = kernels_.at<Kernel>(offset);
  record.name_size = name.size();
  std::ranges::copy(name, &kernels_.at<char>(offset + sizeof record));
  kernels_.at<Header>(0).end = end;
  kernel.profile_file = number_;
  kernel.profile_slot = offset;
  return &record;
}

void ProfileFile::add_event(const Event& event) {
  auto& header = kernels_.at<Header>(0);
  const std::size_t room = events_.size() / sizeof event;
  // With no space to grow into, the ring stays as it is: the timeline is shorter, and totals whole.
  if (header.event_count == room && room < header.ring_size &&
      !events_.grow(std::max(2 * room, kFirstEvents) * sizeof event)) {
    header.ring_size = room;
  }
  if (header.ring_size)
    events_.at<Event>(header.event_count % header.ring_size * sizeof event) = event;
  ++header.event_count;
}

void ProfileFile::add_call(const CallTimes& call, std::uint64_t ticks, std::uint32_t thread) {
  Kernel* record = record_of(*call.kernel);
  if (!record) return;
  if (call.cold) {
    ++record->cold_calls;
    record->cold_total += ticks;
  } else {
    Kernel::Warm& warm = record->warm[static_cast<std::size_t>(call.entry_point)];
    warm.launches += call.launches;
    warm.ticks += ticks;
    record->callbacks += call.callback_ticks;
    record->driver += call.driver_ticks;
    record->stand_in += call.stand_in_ticks;
    ++record->histogram[bucket_of(ticks)];
  }
  add_event({call.start, ticks, call.callback_ticks, call.driver_ticks, call.kernel->profile_slot,
             thread, call.cold});
}

void ProfileFile::add_fallback(Counters& kernel, Fallback reason) {
  if (Kernel* record = record_of(kernel)) ++record->fallbacks.at(static_cast<std::size_t>(reason));
}

nb::tuple ProfileFile::read(const std::string& path) {
  const std::string records = contents_of(path);
  Header header{};
  read_at(records, 0, header);
  nb::list kernels;
  std::map<std::uint64_t, std::size_t> indexes;  // by offset
  Kernel kernel{};
  for (std::size_t offset = sizeof header; offset < header.end && read_at(records, offset, kernel);
       offset += Kernel::size_with(kernel.name_size)) {
    indexes[offset] = kernels.size();
    kernels.append(kernel.describe(
        std::string_view(records).substr(offset + sizeof kernel, kernel.name_size)));
  }

  const std::string ring =
      contents_of(concat(path.substr(0, path.size() - kKernelsSuffix.size()), kEventsSuffix));
  std::vector<Event> events;
  const std::uint64_t count = header.event_count;
  for (std::uint64_t i = count - std::min(count, header.ring_size); i < count; ++i) {
    Event event{};
    if (!read_at(ring, i % header.ring_size * sizeof event, event)) continue;
    if (const auto found = indexes.find(event.kernel); found != indexes.end()) {
      event.kernel = found->second;
      events.push_back(event);
    }
  }
  return nb::make_tuple(
      kernels, nb::bytes(static_cast<const void*>(events.data()), events.size() * sizeof(Event)),
      count);
}

}  // namespace kernlaunch
