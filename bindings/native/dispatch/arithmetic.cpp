#include "bindings/native/dispatch/arithmetic.h"

#include <bit>
#include <utility>

#include "bindings/native/dispatch/world.h"
#include "bindings/native/errors.h"
#include "bindings/native/snapshot.h"

namespace kernlaunch {
namespace {

struct Helper {
  nb::object object;
  nb::object function;  // its `fn` when we first saw it
  Snapshot snapshot;

  bool is(PyObject* callee) { return callee == object.ptr() && (snapshot.holds() || look_again()); }

  bool look_again() {
    snapshot = {};
    if (snapshot.watch_object(object).get(names.fn) != function.ptr()) return false;
    snapshot.seal();
    return true;
  }
};

Helper& cdiv_helper = *new Helper;
Helper& power_helper = *new Helper;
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
  return guarded([&] {
    const Objects given = items_of(args);
    std::int64_t x = 0;
    std::int64_t y = 0;
    if (world.enabled && !keywords && !given.empty() && read_size(given[0], x)) {
      if (given.size() == 2 && read_size(given[1], y) && y > 0 && cdiv_helper.is(self)) {
        return own(PyLong_FromLongLong((x + y - 1) / y));
      }
      if (given.size() == 1 && x > 0 && power_helper.is(self)) {
        return own(PyLong_FromUnsignedLongLong(std::bit_ceil(static_cast<std::uint64_t>(x))));
      }
    }
    return own(stock_call(self, args, keywords));
  });
}

}  // namespace

void speed_up_arithmetic(nb::handle cdiv, nb::handle next_power_of_2) {
  cdiv_helper = {nb::borrow(cdiv), get_attr(cdiv, names.fn), {}};
  power_helper = {nb::borrow(next_power_of_2), get_attr(next_power_of_2, names.fn), {}};
  // Assigning to __call__ resets the slot, so a later patch wins.
  ternaryfunc& slot = Py_TYPE(cdiv.ptr())->tp_call;
  if (slot != call) stock_call = std::exchange(slot, call);
}

}  // namespace kernlaunch
