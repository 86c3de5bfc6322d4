# Builds the stand-in driver in $(OUT), against NVIDIA's real headers. build.sh sets the variables.

KERNELS := ../../bench-agent/kernels
CXXFLAGS := -std=c++20 -O3 -fPIC -fno-semantic-interposition -fno-strict-aliasing \
  -Wall -Wextra -Wmissing-declarations -Wno-unknown-pragmas -Werror -I$(KERNELS) $(addprefix -isystem ,$(HEADERS))
# The images of the tests have no C++ library.
# A function whose parameters differ from the header's compiles as a C++ overload, which its exported name gives away.
define LINK
$(CXX) -shared -s -static-libstdc++ -static-libgcc -Wl,--gc-sections,--exclude-libs,ALL,-z,defs,-soname,$(@F) -o $@ $^ -ldl -pthread
if nm --dynamic --demangle --defined-only $@ | grep -E ' T (cu|nccl|nvml)[A-Za-z0-9_]*[(]'; then \
  echo "$(@F): the functions above differ from their declarations in NVIDIA's headers"; exit 1; fi
endef

.DELETE_ON_ERROR:
all: $(addprefix $(OUT)/,libcuda.so.1 libnvidia-ml.so.1 libcublasLt.so.12 libnccl.so.2)

$(OUT)/%.o: src/%.cpp $(wildcard src/*.h $(KERNELS)/*.cu*) Makefile
	$(CXX) $(CXXFLAGS) -c -o $@ $<

$(OUT)/libcuda.so.1: $(patsubst src/%.cpp,$(OUT)/%.o,$(wildcard src/cuda_*.cpp))
	$(LINK)

$(OUT)/libnvidia-ml.so.1: $(patsubst src/%.cpp,$(OUT)/%.o,$(wildcard src/nvml_*.cpp))
	$(LINK)

$(OUT)/libcublasLt.so.12: $(OUT)/cublaslt.o $(OUT)/libcuda.so.1
	$(LINK)

$(OUT)/libnccl.so.2: $(OUT)/nccl.o $(OUT)/libcuda.so.1
	$(LINK)
