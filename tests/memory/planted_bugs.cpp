// planted_bugs DEVICE none|overrun|freed: for the tools that `under_a_tool` runs it with. The pool
// is an ordinary one, and the bugs only read, so that no guard could find them.

#include <CL/cl.h>

#include <iostream>

#include <weir/opencl.hpp>
#include <weir/weir.hpp>

namespace {

constexpr int items = 256;

void read_in_a_kernel(const weir::device& gpu, const weir::stream& on, weir::span data, int index) {
  const char* source = "kernel void peek(global int* data, int i) { data[0] = data[i]; }";
  cl_program program =
      clCreateProgramWithSource(weir::opencl::context(gpu), 1, &source, nullptr, nullptr);
  clBuildProgram(program, 0, nullptr, "", nullptr, nullptr);
  cl_kernel kernel = clCreateKernel(program, "peek", nullptr);
  cl_mem handle = weir::opencl::native(data).buffer;
  const std::size_t one = 1;
  clSetKernelArg(kernel, 0, sizeof(cl_mem), static_cast<const void*>(&handle));
  clSetKernelArg(kernel, 1, sizeof(index), &index);
  clEnqueueNDRangeKernel(weir::opencl::native(on), kernel, 1, nullptr, &one, nullptr, 0, nullptr,
                         nullptr);
  on.synchronize();
  clReleaseKernel(kernel);
  clReleaseProgram(program);
}

}  // namespace

int main(int /*argc*/, char** argv) try {
  const std::string bug = argv[2];
  const weir::device gpu = weir::open(argv[1]);
  const weir::stream work = gpu.make_stream();
  weir::pool memory(gpu);
  weir::buffer block = memory.allocate<int>(items, work);
  const weir::buffer neighbour = memory.allocate<int>(items, work);
  work.fill(block, 1);
  work.fill(neighbour, 1);
  work.synchronize();
  const int index = bug == "overrun" ? items : items - 1;
  if (const volatile int* const first = static_cast<int*>(weir::span(block).host_pointer())) {
    if (bug == "freed") block.reset();
    const weir::buffer reused = memory.allocate<int>(items, work);
    work.synchronize();
    std::cout << first[index] << '\n';
  } else {
    read_in_a_kernel(gpu, work, block, index);
  }
  return 0;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 2;
}
