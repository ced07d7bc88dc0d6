# Gives the target NvtxMetrics::NvtxMetrics. It works from a checkout that has been built
# (-DNvtxMetrics_DIR=CHECKOUT/cmake), and installed as PREFIX/lib/cmake/NvtxMetrics.
set(_here "${CMAKE_CURRENT_LIST_DIR}")
find_path(NvtxMetrics_INCLUDE_DIR nvtx_metrics.h HINTS "${_here}/../include" "${_here}/../../../include")
find_library(NvtxMetrics_LIBRARY nvtx_injection
             HINTS "${_here}/../.." "$ENV{CARGO_TARGET_DIR}/release" "${_here}/../target/release")
unset(_here)

if(NOT NvtxMetrics_INCLUDE_DIR OR NOT NvtxMetrics_LIBRARY)
  set(NvtxMetrics_FOUND FALSE)
  set(NvtxMetrics_NOT_FOUND_MESSAGE "libnvtx_injection.so or its header is missing; run cargo build --release")
elseif(NOT TARGET NvtxMetrics::NvtxMetrics)
  add_library(NvtxMetrics::NvtxMetrics SHARED IMPORTED)
  set_target_properties(NvtxMetrics::NvtxMetrics PROPERTIES
                        IMPORTED_LOCATION "${NvtxMetrics_LIBRARY}"
                        IMPORTED_NO_SONAME TRUE
                        INTERFACE_INCLUDE_DIRECTORIES "${NvtxMetrics_INCLUDE_DIR}")
endif()
