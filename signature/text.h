#pragma once

#include <sstream>
#include <string>

namespace kernlaunch {

// Joins the parts of a message. Out of line and by value, so that hot callers stay short.
template <typename... Parts>
// NOLINTNEXTLINE(performance-unnecessary-value-param)
[[gnu::cold, gnu::noinline]] std::string concat(Parts... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

}  // namespace kernlaunch
