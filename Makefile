# Every target does its own set-up. Environments are large, so they live outside the checkout.
PYTHON ?= python3
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/kernlaunch

TOOLS := $(CACHE)/tools
UV := $(TOOLS)/bin/uv --quiet
export PATH := $(PATH):$(TOOLS)/bin
# The tests start hundreds of interpreters, and each would otherwise compile torch afresh.
unexport PYTHONDONTWRITEBYTECODE
export PYTHONPYCACHEPREFIX := $(CACHE)/bytecode

PYTHONS := 3.11 3.12 3.13 3.14 3.14t

# An environment is named PYTHON-TORCH, or PYTHON-TORCH-PURPOSE, and torch brings the Triton that it
# pins. `default` is this machine's Python and compiler. Any other gets the wheel that is released.
MAIN := default-2.11.0
NEWEST := 3.14-2.16.0
FREE_THREADED := 3.14t-2.16.0
#         CUDA 12     Triton 3.7  Triton 3.8  Triton 3.9
OTHERS := 3.11-2.10.0 3.12-2.13.0 3.13-2.14.1 $(NEWEST) $(FREE_THREADED)
LIBRARIES := 3.13-2.11.0-libraries $(FREE_THREADED)-libraries
BENCH_OLDEST := 3.13-2.11.0-libraries
BENCH_MODEL := 3.13-2.11.0-model
KIT_HOST := 3.12-2.11.0-kit
PEERS := $(NEWEST)-peers
FBTRITON := 3.14-2.13.0-fbtriton

python_of = $(word 1,$(subst -, ,$1))
torch_of = $(word 2,$(subst -, ,$1))
purpose_of = $(word 3,$(subst -, ,$1))
# Triton's own extension turns the GIL back on unless it is told not to.
bin_of = $(if $(filter %t,$(call python_of,$1)),PYTHON_GIL=0 )$(CACHE)/$1/bin
new_environment = $(UV) venv --allow-existing \
  --python $(CACHE)/python-$(call python_of,$1)/bin/python $(CACHE)/$1

# The newest that the distribution has.
LLVM_VERSIONS := 22 21 20 19 18 17 16 15
newest = '$(subst $() ,|,$(LLVM_VERSIONS:%=$1))'
CLANG = $(firstword $(foreach v,$(LLVM_VERSIONS),$(shell command -v clang++-$v)))
export NVCC = $(wildcard $(TOOLS)/lib/python*/site-packages/nvidia/cu13/bin/nvcc)

PRODUCT := pyproject.toml CMakeLists.txt \
  $(shell find bindings cmake dryrun launcher signature -not -path '*__pycache__*')
CPP = $(shell git ls-files -co --exclude-standard '*.cpp' '*.c' '*.h')

.PHONY: demo test test-newest test-all test-cpp test-stub test-slow test-asan test-tsan fuzz lint \
  format bench instructions gpu-kit rehearse-gpu-kit wheel wheels configure system-packages test-packages
.SECONDARY:
.DELETE_ON_ERROR:

demo: build/installed-default-demo
	$(CACHE)/default-demo/bin/python examples/demo.py

test: test-cpp fuzz test-stub test-in-$(MAIN)

test-stub: build/installed-$(MAIN)
	$(CACHE)/$(MAIN)/bin/python scripts/check-stub

# What `make test` cannot reach: the dict watcher, free threading and the later releases' flags.
test-newest: test-differential-in-$(NEWEST) test-in-process-in-$(NEWEST) \
  test-in-process-in-$(FREE_THREADED)

test-all: test $(addprefix test-in-,$(OTHERS)) test-slow test-asan test-tsan rehearse-gpu-kit

IN_PARALLEL := -n auto --maxprocesses 4 --dist worksteal
export TEST_CMAKE_PREFIX = $(CURDIR)/build/prefix
test-in-%: build/installed-% test-cpp
	$(call bin_of,$*)/python -m pytest -q $(IN_PARALLEL) -m 'not slow'

test-in-process-in-%: build/installed-%
	$(call bin_of,$*)/python -m pytest -q -m 'in_process and not slow'

test-differential-in-%: build/installed-%
	$(call bin_of,$*)/python -m pytest -q -m 'not slow' tests/triton/test_differential.py

# The kit has the tests' own layout, so that they find the examples and pytest's settings.
gpu-kit: build/wheel-$(call python_of,$(KIT_HOST))
	rm -rf dist/gpu-kit && mkdir -p dist/gpu-kit
	git ls-files -coz --exclude-standard gpu_kit tests examples pyproject.toml | \
	  tar --null -cT - --transform 's,^gpu_kit/,,' | tar -xC dist/gpu-kit
	cp $</*.whl dist/gpu-kit
	git describe --always --dirty >dist/gpu-kit/COMMIT
	test "$$(du -s --apparent-size -BMB dist/gpu-kit | tee /dev/stderr | cut -dM -f1)" -lt 50

# As on a GPU host, kernlaunch is not installed in this environment.
rehearse-gpu-kit: gpu-kit | $(CACHE)/python-$(call python_of,$(KIT_HOST))/bin/python
	$(call new_environment,$(KIT_HOST))
	$(UV) pip install --python $(CACHE)/$(KIT_HOST) torch==$(call torch_of,$(KIT_HOST)) numpy pytest
	rm -f build/rehearsal.json
	$(CACHE)/$(KIT_HOST)/bin/python dist/gpu-kit build/rehearsal.json --rehearse $(REHEARSAL)

test-slow: $(addprefix test-slow-in-,$(LIBRARIES))
test-slow-in-%: build/installed-%
	TEST_TRITON_CACHE=$(CACHE)/triton $(call bin_of,$*)/python -m pytest -q -m slow

# Python is not built with a sanitizer, so the sanitizer is preloaded, and looks for no leaks. Its
# dlopen() forgets where NVRTC and cuDNN keep their other libraries.
preload = LD_PRELOAD="$$(c++ -print-file-name=lib$1.so) $$(c++ -print-file-name=libstdc++.so)"
ASAN = $(call preload,asan) PYTHONMALLOC=malloc \
  ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0:allocator_may_return_null=1:use_sigaltstack=0 \
  LD_LIBRARY_PATH=$$(printf %s: $(CACHE)/$(NEWEST)-asan/lib/*3.??/site-packages/nvidia/cu*/lib | sed 's/:$$//') \
  $(CACHE)/$(NEWEST)-asan/bin
test-asan: build/installed-$(NEWEST)-asan test-cpp
	$(TOOLS)/bin/cmake -S . -B build/asan -G Ninja -DKERNLAUNCH_TESTS=ON -DCMAKE_BUILD_TYPE=None \
	  -DKERNLAUNCH_SANITIZE=$(SANITIZE_asan) -DPython_EXECUTABLE=$(TOOLS)/bin/python --log-level=WARNING
	$(TOOLS)/bin/cmake --build build/asan --target core_tests
	ASAN_OPTIONS=verify_asan_link_order=0 $(TOOLS)/bin/ctest --test-dir build/asan --output-on-failure
	$(ASAN)/python -m pytest -q --capture=sys -m in_process
	$(ASAN)/python -m pytest -q $(IN_PARALLEL) \
	  -m 'not in_process and not slow and not measures_memory'

# Without a GIL, the calls that CPython makes into libc have no order that it can see either.
TSAN_$(NEWEST) := suppressions=$(CURDIR)/tests/tsan/gil.supp
TSAN_$(FREE_THREADED) := suppressions=$(CURDIR)/tests/tsan/free-threaded.supp:ignore_interceptors_accesses=1
test-tsan: test-tsan-in-$(NEWEST) test-tsan-in-$(FREE_THREADED)
test-tsan-in-%: build/installed-%-tsan
	TSAN_OPTIONS=halt_on_error=1:$(TSAN_$*) $(call preload,tsan) \
	  $(call bin_of,$*-tsan)/python -m pytest -q -m 'not slow' tests/triton/test_stress.py -k test_threads

test-cpp: configure
	$(TOOLS)/bin/cmake --build build/cpp --target core_tests core_bench
	$(TOOLS)/bin/cmake --install build/cpp --prefix build/prefix
	$(TOOLS)/bin/ctest --test-dir build/cpp --output-on-failure

# A short, repeatable pass. For a long one: make fuzz FUZZ=-max_total_time=600
FUZZ ?= -seed=1 -runs=30000
fuzz: $(TOOLS)/ready test-packages
	$(TOOLS)/bin/cmake -S . -B build/fuzz -G Ninja -DKERNLAUNCH_FUZZ=ON \
	  -DCMAKE_CXX_COMPILER=$(CLANG) -DCMAKE_BUILD_TYPE=None --log-level=WARNING
	$(TOOLS)/bin/cmake --build build/fuzz
	$(TOOLS)/bin/python tests/support/toolchain.py build/fuzz/corpus
	cd build/fuzz && for format in ptx cubin fatbin ll; do \
	  tests/fuzz/readers_fuzzer $(FUZZ) -timeout=10 -verbosity=0 -print_funcs=0 -print_final_stats=1 corpus/$$format || exit; done

bench: test-cpp $(addprefix build/installed-,$(BENCH_OLDEST) $(BENCH_MODEL) $(FREE_THREADED) \
  $(PEERS) $(FBTRITON))
	build/cpp/bench/core_bench
	$(CACHE)/$(BENCH_OLDEST)/bin/kernlaunch bench --dry-run --json build/bench-oldest.json
	$(CACHE)/$(PEERS)/bin/kernlaunch bench --dry-run --json build/bench-newest.json
	$(call bin_of,$(FREE_THREADED))/kernlaunch bench --dry-run --json build/bench-free-threaded.json
	$(UV) pip uninstall --python $(CACHE)/$(FBTRITON) triton
	$(UV) pip install --python $(CACHE)/$(FBTRITON) --no-deps --reinstall fbtriton
	$(CACHE)/$(PEERS)/bin/python bench/peers.py --save build/peers \
	  --fbtriton $(CACHE)/$(FBTRITON)/bin/python
	$(CACHE)/$(PEERS)/bin/kernlaunch run --dry-run bench/argument_costs.py
	$(CACHE)/$(PEERS)/bin/python bench/worker_costs.py
	TRITON_CACHE_DIR=$(CACHE)/triton $(CACHE)/$(BENCH_OLDEST)/bin/kernlaunch run --dry-run bench/libraries.py
	$(CACHE)/$(BENCH_MODEL)/bin/kernlaunch run --dry-run bench/libraries.py Llama

# To accept today's counts: make instructions INSTRUCTIONS=--update
instructions: build/installed-$(MAIN) test-packages
	$(CACHE)/$(MAIN)/bin/python bench/instructions.py $(INSTRUCTIONS)

lint: configure
	$(TOOLS)/bin/python scripts/check-layers
	$(TOOLS)/bin/clang-format --dry-run --Werror $(CPP)
	printf '%s\n' $(filter %.cpp,$(CPP)) | \
	  xargs -P "$$(nproc)" -n 4 $(TOOLS)/bin/clang-tidy -p build/cpp --quiet
	$(TOOLS)/bin/ruff check
	$(TOOLS)/bin/ruff format --check
	$(TOOLS)/bin/mypy
	$(TOOLS)/bin/mypy dryrun/site
	$(TOOLS)/bin/mypy gpu_kit/probes
	$(TOOLS)/bin/mypy --allow-untyped-decorators gpu_kit/*.py

format: $(TOOLS)/ready
	$(TOOLS)/bin/clang-format -i $(CPP)
	$(TOOLS)/bin/ruff check --fix-only --quiet
	$(TOOLS)/bin/ruff format

wheel: build/wheel-default
	mkdir -p dist && cp $</*.whl dist/

wheels: $(PYTHONS:%=build/wheel-%)
	mkdir -p dist && cp $(^:%=%/*.whl) dist/
	$(UV) build --sdist --out-dir dist

system-packages:
	@scripts/system-packages ccache g++ git python3-dev python3-venv $(call newest,llvm-%-dev) \
	  liblz4-dev libncurses-dev libzstd-dev zlib1g-dev

test-packages:
	@scripts/system-packages $(call newest,clang-%) $(call newest,libclang-rt-%-dev) \
	  libbenchmark-dev libgmock-dev libgtest-dev openssh-client openssh-server valgrind

# The linters and build tools, and the package's build requirements for the C++ tests.
BUILD_REQUIREMENTS = $$($(PYTHON) -c "import tomllib; \
  print(*tomllib.load(open('pyproject.toml', 'rb'))['build-system']['requires'])")
$(TOOLS)/ready: scripts/tools.txt pyproject.toml | system-packages
	$(PYTHON) -m venv $(TOOLS)
	$(TOOLS)/bin/pip install --quiet -r scripts/tools.txt $(BUILD_REQUIREMENTS)
	touch $@

configure: $(TOOLS)/ready test-packages
	$(TOOLS)/bin/cmake -S . -B build/cpp -G Ninja -DKERNLAUNCH_TESTS=ON -DKERNLAUNCH_PYTHON=ON \
	  -DPython_EXECUTABLE=$(TOOLS)/bin/python --log-level=WARNING

$(CACHE)/python-default/bin/python: | $(TOOLS)/ready
	$(UV) venv --python $(TOOLS)/bin/python $(CACHE)/python-default

conda = command -v micromamba >/dev/null || { echo 'This target needs micromamba.' >&2; exit 1; }; \
  flock $(CACHE)/micromamba.lock micromamba create --quiet --yes -p $1 -c conda-forge

$(CACHE)/python-%/bin/python: | $(TOOLS)/ready
	$(call conda,$(CACHE)/python-$*) $(if $(filter %t,$*),python-freethreading=$(*:t=),python=$*)

# A toolchain for glibc 2.28, less its habit of putting its own folder into what it links.
MANYLINUX := $(CACHE)/manylinux
$(MANYLINUX)/licences: scripts/collect-licences | $(TOOLS)/ready
	rm -rf $(MANYLINUX)
	$(call conda,$(MANYLINUX)) sysroot_linux-64=2.28 gxx_linux-64=14 llvmdev=22 \
	  lz4-c=1.9.4 lz4-c-static zlib zstd-static
	sed -i 's|-rpath $(MANYLINUX)/lib||' $(MANYLINUX)/lib/gcc/*/*/*specs
	$(TOOLS)/bin/python scripts/collect-licences $(MANYLINUX) $@

# The target is a folder, which gets its name only once its wheel is whole.
build_wheel = rm -rf $@ $@.part && $2 $(TOOLS)/bin/uv build --wheel \
  --python $| --out-dir $@.part $1

# Half of a wheel's objects are the same for every Python. ccache sees that only if their headers
# stay in one place, which those of an isolated build do not. Of these packages, a build runs only
# pure Python, so one copy serves all.
$(CACHE)/build-requirements/ready: pyproject.toml | $(TOOLS)/ready
	rm -rf $(@D)
	$(UV) pip install --python $(TOOLS) --target $(@D) $(BUILD_REQUIREMENTS)
	touch $@

build_wheel_with_ccache = rm -rf $@.objects && $(call build_wheel,--no-build-isolation \
  -Cbuild-dir=$@.objects -Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache $1, \
  PYTHONPATH=$(CACHE)/build-requirements CCACHE_DIR=$(CACHE)/ccache CCACHE_BASEDIR=$(CURDIR) \
  CCACHE_NOHASHDIR=1 $2) && rm -r $@.objects

# This one is built in isolation, as `pip install .` builds it.
build/wheel-default: $(PRODUCT) | $(CACHE)/python-default/bin/python
	$(call build_wheel)
	mv $@.part $@

SANITIZE_asan := address,undefined
SANITIZE_tsan := thread
.SECONDEXPANSION:
build/sanitized-%: $(PRODUCT) $(CACHE)/build-requirements/ready \
  | $(CACHE)/python-$$(call python_of,$$*)/bin/python
	$(call build_wheel_with_ccache,-Ccmake.build-type=None -Cinstall.strip=false \
	  -Ccmake.define.KERNLAUNCH_SANITIZE=$(SANITIZE_$(lastword $(subst -, ,$*))))
	mv $@.part $@

build/wheel-%: $(PRODUCT) $(MANYLINUX)/licences $(CACHE)/build-requirements/ready \
  | $(CACHE)/python-%/bin/python
	$(call build_wheel_with_ccache,-Ccmake.define.LLVM_CONFIG=$(MANYLINUX)/bin/llvm-config \
	  -Ccmake.define.KERNLAUNCH_LICENCES=$(MANYLINUX)/licences, \
	  CXX=$(MANYLINUX)/bin/x86_64-conda-linux-gnu-g++ CMAKE_PREFIX_PATH=$(MANYLINUX))
	$(TOOLS)/bin/auditwheel repair --plat manylinux_2_28_x86_64 --only-plat -w $@.part $@.part/*.whl
	rm $@.part/*-linux_x86_64.whl
	$(TOOLS)/bin/python scripts/check-wheels $@.part/*.whl
	mv $@.part $@

wheel_of = build/$(if $(SANITIZE_$(call purpose_of,$1)),sanitized-$(call python_of,$1)-$(call purpose_of,$1),wheel-$(call python_of,$1))
extra_of = $(if $(filter %-demo,$1),,[compile$(if $(filter %-2.10.0,$1),-cu12)])
packages_of = $(if $(filter %-demo,$1),'triton==3.9.*',torch==$(call torch_of,$1) $(TEST_PACKAGES)) \
  $(PACKAGES_$(call purpose_of,$1)) $(PACKAGES_$1)
TEST_PACKAGES := ml_dtypes numpy pytest-xdist
PACKAGES_$(MAIN) := mypy
PACKAGES_model := liger-kernel==0.8.7 transformers==5.27.1
PACKAGES_peers := apache-tvm-ffi cuda-core cupy-cuda13x
PACKAGES_libraries := fla-core==0.6.2 flag-gems==5.0.2 greenlet liger-kernel==0.8.7 \
  --overrides scripts/overrides.txt
# Helion 1.5 does not import on torch 2.11.
PACKAGES_3.13-2.11.0-libraries := helion==1.4.0
PACKAGES_$(FREE_THREADED)-libraries := helion==1.6.1

# Phony in effect: another checkout may have put its own wheel into the shared environment.
build/installed-%: $$(call wheel_of,$$*)
	$(call new_environment,$*)
	$(UV) pip install --python $(CACHE)/$* --reinstall-package kernlaunch \
	  $(call packages_of,$*) "$$(echo $</*.whl)$(call extra_of,$*)"
