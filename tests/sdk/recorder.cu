// Takes the CUDA runtime's place in an exported launcher (ld --wrap), and hands each launch to the test.
#include <cuda_runtime.h>

extern "C" {
void (*on_launch)(unsigned grid, unsigned block, unsigned cluster, size_t shared_bytes, void* stream, int overlaps, void** arguments);

cudaError_t __wrap_cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) { return cudaSuccess; }

cudaError_t __wrap_cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void*, void** arguments) {
  unsigned cluster = 1, overlaps = 0;
  for (unsigned i = 0; i < config->numAttrs; ++i) {
    const cudaLaunchAttribute& attribute = config->attrs[i];
    if (attribute.id == cudaLaunchAttributeClusterDimension) cluster = attribute.val.clusterDim.x;
    if (attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization) overlaps = attribute.val.programmaticStreamSerializationAllowed;
  }
  on_launch(config->gridDim.x, config->blockDim.x, cluster, config->dynamicSmemBytes, config->stream, overlaps, arguments);
  return cudaSuccess;
}
}
