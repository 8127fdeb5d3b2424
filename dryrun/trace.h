// The trace: one JSON object a line, appended to the file that KERNLAUNCH_DRY_RUN_TRACE names.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dryrun {

using Dim3 = std::array<unsigned, 3>;

class Record {
 public:
  Record& text(std::string_view key, std::string_view value);
  Record& number(std::string_view key, std::int64_t value);
  Record& dims(std::string_view key, const Dim3& value);
  Record& texts(std::string_view key, const std::vector<std::string>& values);
  Record& object(std::string_view key, const Record& value);
  Record& objects(std::string_view key, const std::vector<Record>& values);
  void write() const;

 private:
  Record& field(std::string_view key, const std::string& json);

  std::string fields_;
};

std::string hex(const void* data, std::size_t size);

}  // namespace dryrun
