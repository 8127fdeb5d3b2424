#include "dryrun/trace.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace dryrun {
namespace {

std::string quoted(std::string_view value) {
  std::string json = "\"";
  for (const char c : value) {
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    json += plain ? std::string(1, c) : "\\u00" + hex(&c, 1);
  }
  return json + '"';
}

// A trace with holes would pass for a whole one.
[[noreturn]] void lose_trace() {
  std::perror("kernlaunch dry run: cannot write the trace");
  _exit(74);
}

int open_trace() {
  const char* path = std::getenv("KERNLAUNCH_DRY_RUN_TRACE");
  if (!path || !*path) return -1;
  const int file = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0) lose_trace();
  return file;
}

}  // namespace

std::string hex(const void* data, std::size_t size) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (std::size_t i = 0; i < size; ++i) {
    const unsigned byte = static_cast<const unsigned char*>(data)[i];
    text += {kDigits[byte >> 4], kDigits[byte & 15]};
  }
  return text;
}

Record& Record::field(std::string_view key, const std::string& json) {
  fields_ += (fields_.empty() ? "" : ",") + quoted(key) + ':' + json;
  return *this;
}

Record& Record::text(std::string_view key, std::string_view value) {
  return field(key, quoted(value));
}

Record& Record::number(std::string_view key, std::int64_t value) {
  return field(key, std::to_string(value));
}

Record& Record::dims(std::string_view key, const Dim3& value) {
  return field(key, '[' + std::to_string(value[0]) + ',' + std::to_string(value[1]) + ',' +
                        std::to_string(value[2]) + ']');
}

Record& Record::texts(std::string_view key, const std::vector<std::string>& values) {
  std::string json;
  for (const std::string& value : values) json += (json.empty() ? "" : ",") + quoted(value);
  return field(key, '[' + json + ']');
}

Record& Record::object(std::string_view key, const Record& value) {
  return field(key, '{' + value.fields_ + '}');
}

Record& Record::objects(std::string_view key, const std::vector<Record>& values) {
  std::string json;
  for (const Record& value : values) json += (json.empty() ? "{" : ",{") + value.fields_ + '}';
  return field(key, '[' + json + ']');
}

void Record::write() const {
  static const int file = open_trace();
  if (file < 0) return;
  // One write, so that lines from several processes do not interleave.
  const std::string line = '{' + fields_ + "}\n";
  if (::write(file, line.data(), line.size()) != static_cast<ssize_t>(line.size())) lose_trace();
}

}  // namespace dryrun
