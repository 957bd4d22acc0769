// Devices, streams and pools. Back ends other than `cpu` have headers of their own.
#pragma once

#include <weir/buffer.hpp>
#include <weir/cpu.hpp>
#include <weir/device.hpp>
#include <weir/error.hpp>
#include <weir/log.hpp>
#include <weir/pool.hpp>
#include <weir/span.hpp>
#include <weir/spill.hpp>
#include <weir/stream.hpp>
