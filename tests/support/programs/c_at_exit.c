/* Uses the C API in main, and again when its thread's own objects have been destroyed. */
#include <kernlaunch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kCount = 300 }; /* More parameters than fit on the stack. */

static kernlaunch_plan* plan;

static void use(void) {
  static const int value = 7;
  kernlaunch_arg args[kCount];
  for (int i = 0; i < kCount; ++i) args[i] = (kernlaunch_arg)KERNLAUNCH_ARG(value);
  const kernlaunch_dim3 grids[] = {{.x = 8}, {.x = 8, .y = 4}, {0}, {8, 0, 1}, {8, 1, 1}};
  for (int i = 0; i < 5; ++i) printf("%d ", kernlaunch_launch(plan, grids[i], NULL, args, kCount));
  puts(kernlaunch_last_error());
}

int main(void) {
  static char ptx[16384] = ".version 8.0 .target sm_80 .entry k(";
  for (int i = 0; i < kCount; ++i) {
    sprintf(ptx + strlen(ptx), ".param .u32 a%d%s", i, i + 1 < kCount ? "," : ") { ret; }");
  }
  kernlaunch_module* module = NULL;
  const kernlaunch_options options = {.block = {1, 1, 1}};
  if (kernlaunch_load(ptx, strlen(ptx), &module) ||
      kernlaunch_plan_create(module, "k", &options, &plan)) {
    return 1;
  }
  kernlaunch_module_free(module);
  use();
  return atexit(use);
}
