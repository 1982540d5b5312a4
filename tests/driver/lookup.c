/* How callers find the entry points. What the double lacks returns NOT_SUPPORTED. */
#include "double.h"

CUresult context_device(CUdevice *device, CUcontext context);
CUresult synchronize_context(CUcontext context);

/* Set once cuda.bindings has its entry points. Later callers, such as Warp, bring cubins that can't run
 * here, so they find a driver with no GPU. */
int double_closed;

#define ENTRY(name) {#name, name}

/* An entry serves CUDA from version `since` on. The first that matches wins. */
static const struct { const char *name; void *function; int since; } entries[] = {
    {"cuCtxGetDevice", context_device, 13000}, {"cuCtxSynchronize", synchronize_context, 13000},
    {"cuStreamGetCtx", NULL, 12050},
    ENTRY(cuInit), ENTRY(cuDriverGetVersion), ENTRY(cuGetErrorName), ENTRY(cuGetErrorString),
    ENTRY(cuGetProcAddress),
    ENTRY(cuDeviceGet), ENTRY(cuDeviceGetCount), ENTRY(cuDeviceGetName), ENTRY(cuDeviceGetUuid),
    ENTRY(cuDeviceGetAttribute),
    ENTRY(cuDevicePrimaryCtxRetain), ENTRY(cuDevicePrimaryCtxRelease), ENTRY(cuDevicePrimaryCtxReset),
    ENTRY(cuDevicePrimaryCtxGetState),
    ENTRY(cuCtxGetCurrent), ENTRY(cuCtxSetCurrent), ENTRY(cuCtxPushCurrent), ENTRY(cuCtxPopCurrent),
    ENTRY(cuCtxGetDevice), ENTRY(cuCtxGetStreamPriorityRange), ENTRY(cuCtxSynchronize),
    ENTRY(cuMemAlloc), ENTRY(cuMemAllocManaged), ENTRY(cuMemFree), ENTRY(cuMemGetInfo),
    ENTRY(cuPointerGetAttribute), ENTRY(cuPointerGetAttributes),
    ENTRY(cuMemcpyDtoD), ENTRY(cuMemcpyDtoH), ENTRY(cuMemcpyHtoD),
    ENTRY(cuMemcpyDtoDAsync), ENTRY(cuMemcpyDtoHAsync), ENTRY(cuMemcpyHtoDAsync),
    ENTRY(cuStreamCreate), ENTRY(cuStreamCreateWithPriority), ENTRY(cuStreamDestroy), ENTRY(cuStreamSynchronize),
    ENTRY(cuStreamQuery), ENTRY(cuStreamGetCtx), ENTRY(cuStreamGetFlags), ENTRY(cuStreamWaitEvent),
    ENTRY(cuStreamBeginCapture), ENTRY(cuStreamIsCapturing), ENTRY(cuStreamEndCapture),
    ENTRY(cuThreadExchangeStreamCaptureMode),
    ENTRY(cuEventCreate), ENTRY(cuEventDestroy), ENTRY(cuEventRecord), ENTRY(cuEventSynchronize),
    ENTRY(cuModuleLoadData), ENTRY(cuModuleGetFunction),
    ENTRY(cuLibraryLoadData), ENTRY(cuLibraryUnload), ENTRY(cuLibraryGetKernel),
    ENTRY(cuKernelGetFunction), ENTRY(cuKernelGetAttribute), ENTRY(cuLaunchKernel), ENTRY(cuLaunchKernelEx),
    ENTRY(cuGraphCreate), ENTRY(cuGraphAddKernelNode), ENTRY(cuGraphInstantiateWithFlags), ENTRY(cuGraphLaunch),
    ENTRY(cuGraphDestroy), ENTRY(cuGraphExecDestroy),
};

static CUresult unsupported(void) { return initialized ? CUDA_ERROR_NOT_SUPPORTED : CUDA_ERROR_NOT_INITIALIZED; }
static CUresult no_device(void) { return CUDA_ERROR_NO_DEVICE; }

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
    *function = NULL;
    for (size_t i = 0; i < sizeof entries / sizeof *entries; i++) {
        if (strcmp(name, entries[i].name) || version < entries[i].since) continue;
        *function = entries[i].function;
        break;
    }
    if (!*function) *function = unsupported;
    if (double_closed && strncmp(name, "cuGet", 5) && strcmp(name, "cuDriverGetVersion")) *function = no_device;
    if (status) *status = CU_GET_PROC_ADDRESS_SUCCESS;
    return CUDA_SUCCESS;
}
