#pragma once

#include <cuda.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace kernlaunch {

class DriverNotFound : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A call that the driver refused. The message is the driver's own wording, then `detail`.
class DriverError : public std::runtime_error {
 public:
  DriverError(CUresult code, std::string_view detail);

  CUresult code() const { return code_; }
  bool ruins_context() const;  // only a new process can use CUDA again
  const std::string& detail() const { return detail_; }

 private:
  CUresult code_;
  std::string detail_;
};

[[noreturn, gnu::cold]] void throw_driver_error(CUresult code, std::string_view detail);

inline void check(CUresult code, std::string_view detail) {
  if (code != CUDA_SUCCESS) throw_driver_error(code, detail);
}

}  // namespace kernlaunch
