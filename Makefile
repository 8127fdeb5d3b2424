# Every target does its own set-up. Environments are large, so they live outside the checkout.
PYTHON ?= python3
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/kernlaunch

TOOLS := $(CACHE)/tools
UV := $(TOOLS)/bin/uv --quiet
export PATH := $(PATH):$(TOOLS)/bin

# An environment is named PYTHON-TORCH, and torch brings the Triton that it pins.
MAIN := default-2.11.0
NEWEST := 3.14-2.16.0
#         CUDA 12      Triton 3.7  Triton 3.8  Triton 3.9
OTHERS := 3.12-2.10.0 3.12-2.13.0 3.13-2.14.1 $(NEWEST)
BENCH_OLDEST := 3.13-2.11.0
PEERS := $(NEWEST)-peers
FBTRITON := 3.14-2.13.0-fbtriton

# The newest that the distribution has.
LLVM_VERSIONS := 22 21 20 19 18 17 16 15
newest = '$(subst $() ,|,$(LLVM_VERSIONS:%=$1))'
CLANG = $(firstword $(foreach v,$(LLVM_VERSIONS),$(shell command -v clang++-$v)))
export NVCC = $(wildcard $(TOOLS)/lib/python*/site-packages/nvidia/cu13/bin/nvcc)

PRODUCT := pyproject.toml CMakeLists.txt \
  $(shell find bindings cmake dryrun launcher signature -not -path '*__pycache__*')
CPP = $(shell git ls-files -co --exclude-standard '*.cpp' '*.c' '*.h')

.PHONY: demo test test-all test-cpp fuzz lint format bench instructions wheel configure system-packages test-packages
.SECONDARY:
.DELETE_ON_ERROR:

demo: build/installed-default-demo
	$(CACHE)/default-demo/bin/python examples/demo.py

test: test-cpp fuzz test-in-$(MAIN)

test-all: test $(addprefix test-in-,$(OTHERS))

test-in-%: export TEST_CMAKE_PREFIX = $(CURDIR)/build/prefix
test-in-%: build/installed-% test-cpp
	$(CACHE)/$*/bin/kernlaunch run --dry-run --devices 2 -m pytest -q tests/in_process
	$(CACHE)/$*/bin/python -m pytest -q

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
	$(TOOLS)/bin/python tests/toolchain.py build/fuzz/corpus
	cd build/fuzz && for format in ptx cubin fatbin ll; do \
	  tests/fuzz/readers_fuzzer $(FUZZ) -timeout=10 -verbosity=0 -print_funcs=0 -print_final_stats=1 corpus/$$format || exit; done

bench: test-cpp build/installed-$(BENCH_OLDEST) build/installed-$(PEERS) build/installed-$(FBTRITON)
	build/cpp/bench/core_bench
	$(CACHE)/$(BENCH_OLDEST)/bin/kernlaunch bench --dry-run --json build/bench-oldest.json
	$(CACHE)/$(PEERS)/bin/kernlaunch bench --dry-run --json build/bench-newest.json
	$(UV) pip uninstall --python $(CACHE)/$(FBTRITON) triton
	$(UV) pip install --python $(CACHE)/$(FBTRITON) --no-deps --reinstall fbtriton
	$(CACHE)/$(PEERS)/bin/python bench/peers.py --save build/peers \
	  --fbtriton $(CACHE)/$(FBTRITON)/bin/python
	$(CACHE)/$(PEERS)/bin/kernlaunch run --dry-run bench/argument_costs.py
	$(CACHE)/$(PEERS)/bin/python bench/worker_costs.py

# To accept today's counts: make instructions INSTRUCTIONS=--update
instructions: build/installed-$(MAIN) test-packages
	$(CACHE)/$(MAIN)/bin/python bench/instructions.py $(INSTRUCTIONS)

lint: configure
	$(TOOLS)/bin/clang-format --dry-run --Werror $(CPP)
	printf '%s\n' $(filter %.cpp,$(CPP)) | \
	  xargs -P "$$(nproc)" -n 4 $(TOOLS)/bin/clang-tidy -p build/cpp --quiet
	$(TOOLS)/bin/ruff check
	$(TOOLS)/bin/ruff format --check
	$(TOOLS)/bin/mypy

format: $(TOOLS)/ready
	$(TOOLS)/bin/clang-format -i $(CPP)
	$(TOOLS)/bin/ruff check --fix-only --quiet
	$(TOOLS)/bin/ruff format

wheel: build/wheel-default
	mkdir -p dist && cp $</*.whl dist/

system-packages:
	@scripts/system-packages g++ git python3-dev python3-venv $(call newest,llvm-%-dev) \
	  liblz4-dev libncurses-dev libzstd-dev zlib1g-dev

test-packages:
	@scripts/system-packages $(call newest,clang-%) $(call newest,libclang-rt-%-dev) \
	  libbenchmark-dev libgmock-dev libgtest-dev openssh-client openssh-server valgrind

# The linters and build tools, and the package's build requirements for the C++ tests.
$(TOOLS)/ready: scripts/tools.txt pyproject.toml | system-packages
	$(PYTHON) -m venv $(TOOLS)
	$(TOOLS)/bin/pip install --quiet -r scripts/tools.txt $$($(PYTHON) -c "import tomllib; \
	  print(*tomllib.load(open('pyproject.toml', 'rb'))['build-system']['requires'])")
	touch $@

configure: $(TOOLS)/ready test-packages
	$(TOOLS)/bin/cmake -S . -B build/cpp -G Ninja -DKERNLAUNCH_TESTS=ON -DKERNLAUNCH_PYTHON=ON \
	  -DPython_EXECUTABLE=$(TOOLS)/bin/python --log-level=WARNING

$(CACHE)/python-default/bin/python: | $(TOOLS)/ready
	$(UV) venv --python $(TOOLS)/bin/python $(CACHE)/python-default

$(CACHE)/python-%/bin/python: | $(TOOLS)/ready
	if command -v micromamba >/dev/null; \
	then micromamba create --quiet --yes -p $(CACHE)/python-$* -c conda-forge python=$*; \
	else $(UV) venv --python $* $(CACHE)/python-$*; fi

build/wheel-%: $(PRODUCT) | $(CACHE)/python-%/bin/python
	rm -rf $@
	$(UV) build --wheel --python $| --out-dir $@

python_of = $(word 1,$(subst -, ,$1))
torch_of = $(word 2,$(subst -, ,$1))
extra_of = $(if $(filter %-demo,$1),,[compile$(if $(filter %-2.10.0,$1),-cu12)])
packages_of = $(if $(filter %-demo,$1),'triton==3.9.*',torch==$(call torch_of,$1) numpy pytest) \
  $(if $(filter %-peers,$1),apache-tvm-ffi cuda-core cupy-cuda13x)

# Phony in effect: another checkout may have put its own wheel into the shared environment.
.SECONDEXPANSION:
build/installed-%: build/wheel-$$(call python_of,$$*)
	$(UV) venv --allow-existing --python $(CACHE)/python-$(call python_of,$*)/bin/python $(CACHE)/$*
	$(UV) pip install --python $(CACHE)/$* --reinstall-package kernlaunch \
	  $(call packages_of,$*) "$$(echo $</*.whl)$(call extra_of,$*)"
