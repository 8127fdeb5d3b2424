#include "dryrun/stream.h"

#include <algorithm>
#include <map>
#include <optional>
#include <thread>

#include "dryrun/device.h"
#include "dryrun/limit.h"
#include "dryrun/trace.h"

namespace dryrun {
namespace {

// For each stream of a capture, how many of its pieces of work something comes after.
using Progress = std::map<CUstream, int>;

struct Capture {
  CUstream origin;
  CUgraph graph;
  CUstreamCaptureMode mode;
  std::thread::id thread;
  std::vector<CUstream> streams;
  bool invalidated = false;
};

struct Stream {
  Context* context;
  bool blocking;
  int priority;
  bool made_by_green_api = false;
  std::shared_ptr<Capture> capture{};
  Progress progress{};
};

struct Event {
  int device;
  bool timed;
  std::optional<double> time{};
  CUstream stream = nullptr;
  std::weak_ptr<Capture> capture{};
  Progress progress{};
};

struct Timeline {
  double clock = 0;
  std::vector<std::shared_ptr<Capture>> captures;
};

using Streams = Handles<CUstream, Stream>;
using Events = Handles<CUevent, Event>;

thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

std::atomic<bool> any_capture{false};  // so that instant mode need not take the lock

Timeline& timeline() { return immortal<Timeline>(); }

bool is_default(CUstream stream) {
  return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

// A stream outlives its green context, but can then only be destroyed.
Stream& attached(CUstream handle) {
  Stream& stream = Streams::get(handle);
  require(!stream.context->destroyed, CUDA_ERROR_STREAM_DETACHED);
  return stream;
}

std::shared_ptr<Capture> capture_of(CUstream stream) {
  current_context();
  return is_default(stream) ? nullptr : attached(stream).capture;
}

[[noreturn]] void invalidate(Capture& capture, CUresult code) {
  capture.invalidated = true;
  throw Failure{code};
}

// The legacy stream waits for every blocking stream, and so cannot be used while one is captured.
Capture* capture_blocking_legacy(CUstream stream) {
  if (stream && stream != CU_STREAM_LEGACY) return nullptr;
  for (const auto& capture : timeline().captures) {
    const Stream& origin = Streams::get(capture->origin);
    if (origin.blocking && origin.context->device == current_device()) return capture.get();
  }
  return nullptr;
}

CUgraph end(const std::shared_ptr<Capture>& capture) {
  for (CUstream member : capture->streams) {
    Streams::get(member).capture.reset();
    Streams::get(member).progress.clear();
  }
  std::erase(timeline().captures, capture);
  any_capture = !timeline().captures.empty();
  return capture->graph;
}

bool is_joined(const Capture& capture) {
  Progress& awaited = Streams::get(capture.origin).progress;
  return std::ranges::all_of(capture.streams, [&](CUstream member) {
    return awaited[member] == Streams::get(member).progress[member];
  });
}

std::shared_ptr<Capture> capture_on(int device) {
  for (const auto& capture : timeline().captures) {
    if (Streams::get(capture->origin).context->device == device) return capture;
  }
  return nullptr;
}

void wait_on_host(const std::shared_ptr<Capture>& capture, CUresult if_captured) {
  current_context();
  if (capture) invalidate(*capture, if_captured);
  forbid_during_capture();
  spend_other_call();
}

}  // namespace

Graph* enqueue(CUstream stream, double milliseconds) {
  const auto capture = capture_of(stream);
  if (!capture) {
    if (Capture* other = capture_blocking_legacy(stream)) {
      invalidate(*other, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    }
    timeline().clock += milliseconds;
    return nullptr;
  }
  require(!capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  Graph& graph = Graphs::get(capture->graph);
  graph.milliseconds += milliseconds;
  if (milliseconds > 0) ++Streams::get(stream).progress[stream];
  return &graph;
}

Context& stream_context(CUstream stream) {
  return is_default(stream) ? current_context() : *attached(stream).context;
}

CUstream create_green_stream(Context& context, int priority) {
  return Streams::add({&context, false, priority, true});
}

void invalidate_captures_in(const Context& context) {
  for (const auto& capture : timeline().captures) {
    for (CUstream member : capture->streams) {
      if (Streams::get(member).context == &context) capture->invalidated = true;
    }
  }
}

void forbid_during_capture() {
  if (thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  for (const auto& capture : timeline().captures) {
    const bool own = capture->thread == std::this_thread::get_id();
    if (own ? capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED
            : capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                  thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL) {
      invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
  }
}

void forbid_unloading_during_capture() {
  for (const auto& capture : timeline().captures) {
    if (capture->thread == std::this_thread::get_id()) {
      invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
  }
  forbid_during_capture();
}

DRYRUN_API CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  return call([&] {
    require(flags <= CU_STREAM_NON_BLOCKING);
    out(stream) = Streams::add({&current_context(), flags == CU_STREAM_DEFAULT, priority});
  });
}

DRYRUN_API CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return call([&] { must(cuStreamCreateWithPriority(stream, flags, 0)); });
}

DRYRUN_API CUresult cuStreamDestroy(CUstream stream) {
  return call([&] {
    current_context();
    if (const auto capture = Streams::get(stream).capture) {
      if (!Streams::get(stream).context->destroyed) {
        must(refuse("destroying a stream during its capture"));
      }
      destroy_graph(end(capture));  // Nothing else can end it now.
    }
    Streams::remove(stream);
  });
}

DRYRUN_API CUresult cuStreamGetPriority(CUstream stream, int* priority) {
  return call([&] { out(priority) = is_default(stream) ? 0 : attached(stream).priority; });
}

DRYRUN_API CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return call([&] {
    const bool refused =
        driver_version() < 13000 && !is_default(stream) && attached(stream).made_by_green_api;
    require(!refused, CUDA_ERROR_NOT_SUPPORTED);
    out(context) = stream_context(stream).handle();
  });
}

DRYRUN_API CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext* context, CUgreenCtx* green) {
  return call([&] {
    const Context& own = stream_context(stream);
    require(!own.green || stream != CU_STREAM_PER_THREAD, CUDA_ERROR_INVALID_HANDLE);
    out(context) = primary(own.device).handle();
    out(green) = own.green;
  });
}

DRYRUN_API CUresult cuStreamGetDevice(CUstream stream, CUdevice* device) {
  return call([&] { out(device) = stream_device(stream); });
}

DRYRUN_API CUresult cuStreamSynchronize(CUstream stream) {
  return call([&] { wait_on_host(capture_of(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED); });
}

DRYRUN_API CUresult cuStreamQuery(CUstream stream) {
  return call([&] { must(cuStreamSynchronize(stream)); });
}

DRYRUN_API CUresult cuCtxSynchronize() {
  return call([&] {
    wait_on_host(capture_on(current_device()), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    Record record;
    record.text("event", "synchronize").number("device", current_device());
    // A green context waits for its own streams only.
    if (current_context().green) record.number("green", 1);
    record.write();
  });
}

DRYRUN_API CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return call([&] {
    out(event) = Events::add({current_context().device, !(flags & CU_EVENT_DISABLE_TIMING)});
  });
}

DRYRUN_API CUresult cuEventDestroy(CUevent event) {
  return call([&] { Events::remove(event); });
}

DRYRUN_API CUresult cuEventRecord(CUevent handle, CUstream stream) {
  return call([&] {
    Event& event = Events::get(handle);
    require(stream_device(stream) == event.device, CUDA_ERROR_INVALID_HANDLE);
    enqueue(stream, 0);
    event.time = timeline().clock;
    event.stream = stream;
    event.capture = capture_of(stream);
    if (capture_of(stream)) event.progress = Streams::get(stream).progress;
  });
}

DRYRUN_API CUresult cuEventSynchronize(CUevent event) {
  return call([&] { wait_on_host(Events::get(event).capture.lock(), CUDA_ERROR_CAPTURED_EVENT); });
}

DRYRUN_API CUresult cuEventQuery(CUevent event) {
  return call([&] { must(cuEventSynchronize(event)); });
}

DRYRUN_API CUresult cuEventElapsedTime(float* milliseconds, CUevent from, CUevent to) {
  return call([&] {
    const Event& start = Events::get(from);
    const Event& end = Events::get(to);
    require(start.timed && end.timed && start.time && end.time, CUDA_ERROR_INVALID_HANDLE);
    out(milliseconds) = static_cast<float>(end.time.value_or(0) - start.time.value_or(0));
  });
}

DRYRUN_API CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return call([&] {
    spend_other_call();
    enqueue(stream, 0);
    Record()
        .text("event", "wait")
        .number("stream", reinterpret_cast<std::int64_t>(stream))
        .number("for_stream", reinterpret_cast<std::int64_t>(Events::get(event).stream))
        .write();
    const auto theirs = Events::get(event).capture.lock();
    const auto ours = capture_of(stream);
    const bool external = flags & CU_EVENT_WAIT_EXTERNAL;
    require(ours || !external, CUDA_ERROR_ILLEGAL_STATE);
    if (ours && !theirs && !external && Events::get(event).time) {
      invalidate(*ours, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    }
    if (!theirs) return;
    if (ours && ours != theirs) invalidate(*ours, CUDA_ERROR_STREAM_CAPTURE_MERGE);
    if (is_default(stream)) invalidate(*theirs, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    Stream& waiting = Streams::get(stream);
    waiting.capture = theirs;
    if (!ours) theirs->streams.push_back(stream);
    for (const auto& [member, count] : Events::get(event).progress) {
      waiting.progress[member] = std::max(waiting.progress[member], count);
    }
  });
}

DRYRUN_API CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  if (stream == CU_STREAM_PER_THREAD) return refuse("capturing the per-thread stream");
  return call([&] {
    require(!is_default(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    require(!capture_of(stream), CUDA_ERROR_ILLEGAL_STATE);
    timeline().captures.push_back(std::make_shared<Capture>(
        Capture{stream, create_graph(), mode, std::this_thread::get_id(), {stream}}));
    Streams::get(stream).capture = timeline().captures.back();
    any_capture = true;
  });
}

DRYRUN_API CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return call([&] {
    const auto capture = capture_of(stream);
    require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    require(capture->origin == stream, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
        capture->thread != std::this_thread::get_id()) {
      invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    }
    require(graph != nullptr);
    const bool joined = is_joined(*capture);
    *graph = end(capture);
    if (capture->invalidated || !joined) destroy_graph(std::exchange(*graph, nullptr));
    require(!capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    require(joined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  });
}

DRYRUN_API CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status,
                                              cuuint64_t* id, CUgraph* graph,
                                              const CUgraphNode** dependencies,
                                              std::size_t* count) {
  if (instant() && !any_capture) return *status = CU_STREAM_CAPTURE_STATUS_NONE, CUDA_SUCCESS;
  return call([&] {
    const auto capture = is_default(stream) ? capture_of(stream) : attached(stream).capture;
    require(!capture_blocking_legacy(stream), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    out(status) = CU_STREAM_CAPTURE_STATUS_NONE;
    if (!capture) return;
    *status = capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                   : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (id) *id = reinterpret_cast<cuuint64_t>(capture->graph);
    if (graph) *graph = capture->graph;
    if (dependencies) *dependencies = nullptr;
    if (count) *count = 0;
  });
}

DRYRUN_API CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  if (instant() && !any_capture) {
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
  }
  return call(
      [&] { must(cuStreamGetCaptureInfo_v2(stream, status, nullptr, nullptr, nullptr, nullptr)); });
}

DRYRUN_API CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call([&] { std::swap(out(mode), thread_mode); });
}

}  // namespace dryrun
