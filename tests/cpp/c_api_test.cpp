#include <gmock/gmock.h>
#include <kernlaunch.h>

#include <array>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

extern "C" unsigned long long kernlaunchDryRunLaunches();
extern "C" void kernlaunchDryRunFail(const char* function, int code, int skip);

namespace {

using testing::HasSubstr;

constexpr std::string_view kPtx =
    ".version 8.0 .target sm_80 .entry _Z5scalePff(.param .u64 x, .param .f32 a) .maxntid 64 "
    "{ret;}";

struct CApi : testing::Test {
  void SetUp() override {
    ASSERT_EQ(kernlaunch_load(kPtx.data(), kPtx.size(), &module), KERNLAUNCH_OK);
    ASSERT_EQ(kernlaunch_plan_create(module, "scale", &options, &plan), KERNLAUNCH_OK);
  }

  void TearDown() override {
    kernlaunch_plan_free(plan);
    kernlaunch_module_free(module);
  }

  kernlaunch_status launch() { return kernlaunch_launch(plan, {1, 1, 1}, nullptr, args.data(), 2); }

  kernlaunch_module* module = nullptr;
  kernlaunch_plan* plan = nullptr;
  kernlaunch_options options{{64, 1, 1}, {}, 0, 0, 0};
  std::uint64_t x = 0;
  float a = 2;
  std::array<kernlaunch_arg, 2> args{{KERNLAUNCH_ARG(x), KERNLAUNCH_ARG(a)}};
};

TEST(CInspect, GivesKindsAndBounds) {
  const kernlaunch_signatures* found = nullptr;
  ASSERT_EQ(kernlaunch_inspect(kPtx.data(), kPtx.size(), &found), KERNLAUNCH_OK);
  ASSERT_EQ(found->count, 1U);
  EXPECT_EQ(found->kernels[0].max_threads, 64U);
  EXPECT_STREQ(found->kernels[0].params[0].kind, "pointer");
  EXPECT_EQ(found->kernels[0].params[1].offset, -1);
  kernlaunch_signatures_free(found);

  EXPECT_EQ(kernlaunch_inspect(kPtx.data(), kPtx.size() - 1, &found), KERNLAUNCH_INVALID_IMAGE);
  EXPECT_EQ(found, nullptr);
  EXPECT_THAT(kernlaunch_last_error(), HasSubstr("PTX line 1"));
}

TEST_F(CApi, PlanOutlivesItsModuleAndLaunchesFromANewThread) {
  kernlaunch_module_free(std::exchange(module, nullptr));
  const auto before = kernlaunchDryRunLaunches();
  std::thread([&] { EXPECT_EQ(launch(), KERNLAUNCH_OK); }).join();
  EXPECT_EQ(kernlaunchDryRunLaunches(), before + 1);
}

TEST_F(CApi, WrongArgumentsLaunchNothing) {
  const auto before = kernlaunchDryRunLaunches();
  EXPECT_EQ(kernlaunch_launch(plan, {1, 1, 1}, nullptr, args.data(), 1),
            KERNLAUNCH_INVALID_ARGUMENT);
  EXPECT_THAT(kernlaunch_last_error(), HasSubstr("takes 2 arguments, and was given 1"));
  const double wide = 2;
  args[1] = KERNLAUNCH_ARG(wide);
  EXPECT_EQ(launch(), KERNLAUNCH_INVALID_ARGUMENT);
  EXPECT_THAT(kernlaunch_last_error(), HasSubstr("argument 1 has 4 bytes, and was given 8"));
  args[0].value = nullptr;
  EXPECT_EQ(launch(), KERNLAUNCH_INVALID_ARGUMENT);
  EXPECT_EQ(kernlaunch_launch(nullptr, {}, nullptr, nullptr, 0), KERNLAUNCH_INVALID_ARGUMENT);
  EXPECT_EQ(kernlaunchDryRunLaunches(), before);
}

TEST_F(CApi, EachFailureHasItsStatus) {
  kernlaunch_plan* other = plan;
  EXPECT_EQ(kernlaunch_plan_create(module, "nope", &options, &other), KERNLAUNCH_NOT_FOUND);
  EXPECT_EQ(other, nullptr);
  options.block.x = 128;
  EXPECT_EQ(kernlaunch_plan_create(module, "scale", &options, &other), KERNLAUNCH_INVALID_ARGUMENT);
  kernlaunchDryRunFail("cuLaunchKernelEx", 701, 0);
  EXPECT_EQ(launch(), KERNLAUNCH_DRIVER_ERROR);
  EXPECT_EQ(launch(), KERNLAUNCH_OK);
}

TEST_F(CApi, OptionsOfAnEarlierOrLaterHeaderAreTaken) {
  struct Later {
    kernlaunch_options options;
    int added;
  } later{options, 0};
  const auto create = [&](std::size_t size) {
    kernlaunch_plan_free(plan);
    return kernlaunch_plan_create_sized(module, "scale", &later.options, size, &plan);
  };
  EXPECT_EQ(create(sizeof later), KERNLAUNCH_OK);
  later.added = 1;
  EXPECT_EQ(create(sizeof later), KERNLAUNCH_INVALID_ARGUMENT);
  EXPECT_THAT(kernlaunch_last_error(), HasSubstr("this version of the library lacks"));

  later.options.cluster = {99, 1, 1};  // It lies past the end of the earlier struct.
  EXPECT_EQ(create(sizeof later.options), KERNLAUNCH_INVALID_ARGUMENT);
  EXPECT_EQ(create(offsetof(kernlaunch_options, cluster)), KERNLAUNCH_OK);
  EXPECT_EQ(launch(), KERNLAUNCH_OK);
}

TEST_F(CApi, SignaturesAreReachedWithoutKnowingTheirSize) {
  EXPECT_EQ(kernlaunch_abi_version(), KERNLAUNCH_ABI_VERSION);
  const kernlaunch_signatures* all = nullptr;
  ASSERT_EQ(kernlaunch_inspect(kPtx.data(), kPtx.size(), &all), KERNLAUNCH_OK);
  const kernlaunch_signature* scale = kernlaunch_signature_at(all, 0);
  EXPECT_STREQ(kernlaunch_param_at(scale, 1)->kind, "float32");
  EXPECT_EQ(kernlaunch_param_at(scale, 2), nullptr);
  EXPECT_EQ(kernlaunch_signature_at(all, 1), nullptr);
  kernlaunch_signatures_free(all);
}

}  // namespace
