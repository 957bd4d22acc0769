// One function for each format. Each throws `bad_trace`.
#pragma once

#include <string_view>

#include "trace/trace.hpp"

namespace weir::detail {

class csv_table;
class unpacked_file;

trace read_torch_snapshot(std::string_view pickle);
trace read_kineto(unpacked_file& json);

bool is_static_csv(const csv_table& table);
trace read_static_csv(csv_table& table);

bool is_rmm_csv(const csv_table& table);
trace read_rmm_csv(csv_table& table);

}  // namespace weir::detail
