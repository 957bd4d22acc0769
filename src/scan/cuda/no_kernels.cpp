// Takes the place of kernels.cu where there is no nvcc.
extern const void* const weir_scan_fatbin;
const void* const weir_scan_fatbin = nullptr;
