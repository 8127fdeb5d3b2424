/* A tiny JIT compiler. It turns a formula in postfix, such as "x x * a +", into PTX, and launches
 * it with x = 0, 1, 2, ... and a = 0.5. The kernel prints its results, so no memory is needed. */
#include <kernlaunch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char kPrologue[] =
    ".version 8.0\n.target sm_70\n.address_size 64\n"
    ".extern .func (.param .b32 status) vprintf(.param .b64 format, .param .b64 values);\n"
    ".global .b8 format[4] = {37, 103, 10, 0}; // %g\n"
    ".visible .entry formula(.param .u32 n, .param .f32 a) .reqntid 32 {\n"
    ".local .align 8 .b8 result[8];\n"
    ".reg .f32 %x, %a, %s<64>; .reg .u32 %i, %n; .reg .pred %done;\n"
    ".reg .f64 %wide; .reg .b64 %format, %values;\n"
    "mov.u32 %i, %tid.x; ld.param.u32 %n, [n]; setp.ge.u32 %done, %i, %n; @%done ret;\n"
    "cvt.rn.f32.u32 %x, %i; ld.param.f32 %a, [a];\n";

static const char kEpilogue[] =
    "cvt.f64.f32 %wide, %s0; st.local.f64 [result], %wide;\n"
    "cvta.global.u64 %format, format; cvta.local.u64 %values, result;\n"
    "{ .param .b64 p0; .param .b64 p1; .param .b32 status;\n"
    "st.param.b64 [p0], %format; st.param.b64 [p1], %values; call (status), vprintf, (p0, p1); }\n"
    "ret;\n}\n";

/* The formula's stack becomes registers. Returns 0 for a formula that is not well formed. */
static int emit(FILE* ptx, const char* formula) {
  int depth = 0;
  fputs(kPrologue, ptx);
  for (; *formula; ++formula) {
    const char* operation = *formula == '+' ? "add" : *formula == '-' ? "sub" : "mul";
    if (strchr("xa", *formula) && depth < 64) {
      fprintf(ptx, "mov.f32 %%s%d, %%%c;\n", depth++, *formula);
    } else if (strchr("+-*", *formula) && depth >= 2) {
      --depth;
      fprintf(ptx, "%s.f32 %%s%d, %%s%d, %%s%d;\n", operation, depth - 1, depth - 1, depth);
    } else if (*formula != ' ') {
      return 0;
    }
  }
  fputs(kEpilogue, ptx);
  return depth == 1;
}

static void check(kernlaunch_status status) {
  if (status == KERNLAUNCH_OK) return;
  fprintf(stderr, "tiny_jit: %s\n", kernlaunch_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  char* ptx = NULL;
  size_t size = 0;
  FILE* text = open_memstream(&ptx, &size);
  if (!text || argc != 2 || !emit(text, argv[1])) {
    fputs("usage: tiny_jit 'x x * a +'\n", stderr);
    return 2;
  }
  fclose(text);

  kernlaunch_module* module;
  kernlaunch_plan* plan;
  const kernlaunch_options options = {0}; /* The block is the one that the kernel requires. */
  check(kernlaunch_load(ptx, size, &module));
  check(kernlaunch_plan_create(module, "formula", &options, &plan));

  const unsigned n = 4;
  const float a = 0.5F;
  const kernlaunch_arg args[] = {KERNLAUNCH_ARG(n), KERNLAUNCH_ARG(a)};
  check(kernlaunch_launch(plan, (kernlaunch_dim3){1, 1, 1}, NULL, args, 2));

  kernlaunch_plan_free(plan);
  kernlaunch_module_free(module);
  check(kernlaunch_synchronize());
  free(ptx);
  return 0;
}
