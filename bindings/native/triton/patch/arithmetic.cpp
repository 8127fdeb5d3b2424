// triton.cdiv and triton.next_power_of_2, which grid functions call on every launch.
#include <bit>

#include "bindings/native/cpython/errors.h"
#include "bindings/native/cpython/functions.h"
#include "bindings/native/cpython/snapshot.h"
#include "bindings/native/triton/state.h"

namespace kernlaunch {
namespace {

// Set before the slot is, and never released.
struct Helper {
  nb::handle object;
  nb::handle function;  // its `fn` when we first saw it

  bool is(PyObject* callee, Snapshot& snapshot) const {
    return callee == object.ptr() && (snapshot.holds() || look_again(snapshot));
  }

  bool look_again(Snapshot& snapshot) const {
    snapshot = {};
    if (!snapshot.watch_object(object).get(names.fn).is(function)) return false;
    snapshot.seal();
    return true;
  }
};

struct HelperGuards {
  std::uintptr_t generation = 0;
  Snapshot cdiv;
  Snapshot power;

  static HelperGuards& current() {
    HelperGuards& guards = gil_or_thread_local<HelperGuards>();
    if (guards.generation != triton_state.generation) guards = {triton_state.generation, {}, {}};
    return guards;
  }
};

Helper cdiv_helper;
Helper power_helper;
ternaryfunc stock_call = nullptr;

// Sums of two such values cannot overflow.
bool read_size(PyObject* object, std::int64_t& value) {
  if (read_small_int(object, value)) return value >= 0;
  if (!PyLong_CheckExact(object)) return false;
  int overflow = 0;
  value = PyLong_AsLongLongAndOverflow(object, &overflow);
  return value >= 0 && value < std::int64_t{1} << 62;
}

PyObject* call(PyObject* self, PyObject* args, PyObject* keywords) {
  return translate_errors([&] {
    const Objects given = items_of(args);
    std::int64_t x = 0;
    std::int64_t y = 0;
    if (triton_state.dispatching && !keywords && !given.empty() && read_size(given[0], x)) {
      if (given.size() == 2 && read_size(given[1], y) && y > 0 &&
          cdiv_helper.is(self, HelperGuards::current().cdiv)) {
        return own(PyLong_FromLongLong((x + y - 1) / y));
      }
      if (given.size() == 1 && x > 0 && power_helper.is(self, HelperGuards::current().power)) {
        return own(PyLong_FromUnsignedLongLong(std::bit_ceil(static_cast<std::uint64_t>(x))));
      }
    }
    return own(stock_call(self, args, keywords));
  });
}

void speed_up_arithmetic(nb::handle cdiv, nb::handle next_power_of_2) {
  cdiv_helper = {cdiv.inc_ref(), get_attr(cdiv, names.fn).release()};
  power_helper = {next_power_of_2.inc_ref(), get_attr(next_power_of_2, names.fn).release()};
  const ternaryfunc previous = exchange_call_slot(Py_TYPE(cdiv.ptr()), call);
  if (previous != call) stock_call = previous;
}

}  // namespace

void bind_arithmetic(nb::module_& module) {
  module.def("speed_up_arithmetic", speed_up_arithmetic);
}

}  // namespace kernlaunch
