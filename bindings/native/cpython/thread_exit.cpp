// Before 3.14, CPython ends a daemon thread at exit by unwinding it from wherever it next asks for
// the GIL. Our frames would then release references without the GIL. So the first of them that the
// unwinder reaches makes the thread wait for the process to end, as CPython does from 3.14.
#include <unistd.h>
#include <unwind.h>

// The linker's --wrap puts this in front of C++'s handler, for the frames of this module alone.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

_Unwind_Reason_Code __real___gxx_personality_v0(int, _Unwind_Action, _Unwind_Exception_Class,
                                                _Unwind_Exception*, _Unwind_Context*);

[[gnu::used]] _Unwind_Reason_Code __wrap___gxx_personality_v0(int version, _Unwind_Action action,
                                                              _Unwind_Exception_Class kind,
                                                              _Unwind_Exception* exception,
                                                              _Unwind_Context* context) {
  if (action & _UA_FORCE_UNWIND) {
    for (;;) pause();
  }
  return __real___gxx_personality_v0(version, action, kind, exception, context);
}
}
// NOLINTEND(bugprone-reserved-identifier)
