// Times are made up here, so no tuning result may be saved. The Python in site/ sees to that. It
// is started from here, and not by whoever starts the dry run, so that it also reaches a child
// that is given a PYTHONPATH of its own.
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <string>

namespace dryrun {
namespace {

[[gnu::constructor]] void prepare_environment() {
  Dl_info self{};
  if (!dladdr(reinterpret_cast<void*>(prepare_environment), &self)) return;
  const std::string site =
      std::filesystem::absolute(self.dli_fname).parent_path().string() + "_site";
  const char* others = std::getenv("PYTHONPATH");
  const std::string path = others && *others ? site + ':' + others : site;
  if (!(std::string(others ? others : "") + ':').starts_with(site + ':')) {
    setenv("PYTHONPATH", path.c_str(), 1);
  }
  // For kernlaunch.pth, since `python -I` ignores PYTHONPATH.
  setenv("KERNLAUNCH_DRY_RUN_SITE", site.c_str(), 1);
  // torch's TunableOp saves its results from C++. This outranks torch.cuda.tunable.
  setenv("PYTORCH_TUNABLEOP_TUNING", "0", 1);
  // To share expandable segments, torch would call NVML, without checking that there is one.
  setenv("TORCH_CUDA_EXPANDABLE_SEGMENTS_IPC", "0", 0);
}

}  // namespace
}  // namespace dryrun
