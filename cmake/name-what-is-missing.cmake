# pip cannot install these, and would otherwise stop at one after another.

set(missing "")
foreach(need
    opencl-c-headers:CL/cl.h zlib1g-dev:zlib.h libsimdjson-dev:simdjson.h libcsv-dev:csv.h
    libfmt-dev:fmt/core.h libcli11-dev:CLI/CLI.hpp nlohmann-json3-dev:nlohmann/json.hpp
    libhwy-dev:hwy/highway.h libxxhash-dev:xxhash.h libssl-dev:openssl/evp.h
    libarchive-dev:archive.h)
  string(REPLACE ":" ";" need ${need})
  list(GET need 1 header)
  unset(found)
  find_path(found ${header} NO_CACHE)
  if(NOT found)
    list(GET need 0 package)
    string(APPEND missing " ${package}")
  endif()
endforeach()
if(missing)
  message(FATAL_ERROR "weir needs some libraries to build. On Debian or Ubuntu:\n apt install${missing}")
endif()
