// The names that the manual's samples take as given.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <iostream>
#include <vector>

#include <weir/cuda_pointers.hpp>
#include <weir/opencl.hpp>
#include <weir/sim.hpp>
#include <weir/weir.hpp>

extern weir::device device;
extern weir::stream stream, other, other_stream, a, b;
extern weir::pool pool;
extern weir::buffer data;
extern weir::span in, out, counts, end, geometry, hits, keys, residuals, flags, selected;
extern std::size_t bytes, count, cells, most_cells, batch_size, i, hit_count, most_hits,
    frame_bytes, sky_bytes, wall_bytes;
extern int socket_to_peer;
extern std::vector<int> sizes;
extern std::vector<float> weights;

struct tile {
  std::size_t bytes;
};
struct frame {
  std::size_t hits;
};
struct hit {};
struct matrix {};
struct multiply {
  matrix operator()(matrix left, matrix /*right*/) const { return left; }
};
extern weir::scratchpad scratch;
extern std::vector<tile> tiles;
extern std::vector<frame> frames;
extern std::vector<weir::span> batches;
void process(const tile& each, weir::span temporary);

extern cl_context context;
extern cl_device_id device_id;
extern cl_kernel kernel;

extern CUfunc_st *trace_kernel, *shade_kernel;
extern CUstream_st* cuda_stream;
extern const void* fatbin;
extern weir::cuda::pointer_pool memory;

#ifdef SYCL_LANGUAGE_VERSION
extern sycl::queue queue;
extern int* usm_pointer;
#else
extern cl_command_queue queue;
#endif

#ifdef __CUDACC__
__global__ void scale(float* values);
extern unsigned blocks;
extern cudaGraph_t graph;
extern int *first, *last;
// RMM's own is used in examples/adapters/with_rmm.cpp.
namespace rmm::mr {
template <class Resource>
void set_current_device_resource(Resource resource);
}
#endif
