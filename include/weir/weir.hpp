// All of weir but the back ends other than `cpu`, which have headers of their own.
#pragma once

#include <weir/buffer.hpp>
#include <weir/cpu.hpp>
#include <weir/device.hpp>
#include <weir/error.hpp>
#include <weir/frame_arena.hpp>
#include <weir/graph_memory.hpp>
#include <weir/kernel_manager.hpp>
#include <weir/log.hpp>
#include <weir/pool.hpp>
#include <weir/poseidon.hpp>
#include <weir/recording.hpp>
#include <weir/scan.hpp>
#include <weir/scratchpad.hpp>
#include <weir/select.hpp>
#include <weir/sharing.hpp>
#include <weir/span.hpp>
#include <weir/spill.hpp>
#include <weir/stream.hpp>
#include <weir/workspace.hpp>
