#include "dryrun/limit.h"

#include <unistd.h>

#include <cstdio>
#include <string>

#include "dryrun/trace.h"

namespace dryrun {
namespace {

constexpr std::int64_t kOtherCallsPerLaunch = 4;
constexpr int kRefusalsBeforeExit = 1000;
constexpr int kExitStatus = 75;

// The model's mutex protects them.
std::int64_t launches = 0;
std::int64_t other_calls = 0;
int refusals = 0;

std::int64_t max_launches() {
  static const int limit = setting("KERNLAUNCH_DRY_RUN_MAX_LAUNCHES", 0);
  return limit;
}

// An error lets the program show where it was, and flush its files. One that tries on is ended.
[[noreturn]] void stop(std::int64_t count, const char* what) {
  if (refusals == 0) {
    const std::string reason =
        "stopped after " + std::to_string(count) + " " + what +
        ". No kernel runs in a dry run, so a loop that waits for a value from the device, as "
        "generate() does for its stop flag, never ends. If the program is only long, raise "
        "--max-launches from " +
        std::to_string(max_launches()) + ", or lift it with 0.";
    std::fprintf(stderr, "kernlaunch dry run: %s\n", reason.c_str());
    Record().text("event", "stopped").text("reason", reason).write();
  }
  if (++refusals > kRefusalsBeforeExit) _exit(kExitStatus);
  throw Failure{kStopped};
}

void spend(std::int64_t& spent, std::int64_t limit, const char* what) {
  if (limit == 0 || instant()) return;
  if (spent == limit) stop(limit, what);
  ++spent;
}

}  // namespace

void spend_launch() { spend(launches, max_launches(), "launches"); }

void spend_other_call() {
  spend(other_calls, max_launches() * kOtherCallsPerLaunch, "copies, waits, allocations and loads");
}

bool has_stopped() {
  const std::lock_guard lock(model_mutex());
  return refusals > 0;
}

}  // namespace dryrun
