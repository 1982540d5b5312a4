/* Devices, their primary contexts, and each thread's stack of those. */
#include <unistd.h>

#include "double.h"

Counts double_counts;
Settings double_settings = {.capability = 90, .version = CUDA_VERSION, .memory = 1ul << 33};
char double_fault[400];
pthread_mutex_t driver_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
struct CUctx_st contexts[DEVICES] = {
    {.device = 0, .legacy.context = contexts},
    {.device = 1, .legacy.context = contexts + 1},
};

enum { DEEPEST = 255 };
static __thread CUcontext stack[DEEPEST + 1];
static __thread int depth;

CUcontext current_context(void) { return stack[depth]; }

/* A failed kernel fails every later call in its context. */
CUresult usable_context(void) {
    STARTED;
    REQUIRE(stack[depth], INVALID_CONTEXT);
    REQUIRE(stack[depth]->active, CONTEXT_IS_DESTROYED);
    return stack[depth]->failure;
}

static int exists(CUdevice device) { return 0 <= device && device < DEVICES; }

int initialized;
static int forked;

static void disable_in_child(void) {
    forked = 1;
    initialized = 0;
}

CUresult cuInit(unsigned flags) {
    REQUIRE(!flags, INVALID_VALUE);
    REQUIRE(!forked, NOT_INITIALIZED);
    if (!initialized) usleep(50000); /* A real start takes long, and other threads run meanwhile. */
    LOCKED;
    if (!initialized) pthread_atfork(NULL, NULL, disable_in_child);
    initialized = 1;
    return CUDA_SUCCESS;
}

/* This, and the texts of errors, are all that NVIDIA's library gives before cuInit. */
CUresult cuDriverGetVersion(int *version) {
    *version = double_settings.version;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
    int is_a_kernels = error == CUDA_ERROR_LAUNCH_FAILED || error == CUDA_ERROR_ILLEGAL_ADDRESS;
    *text = is_a_kernels ? double_fault : "refused by the driver double";
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **text) { return cuGetErrorString(error, text); }

CUresult cuDeviceGetCount(int *count) {
    STARTED;
    *count = DEVICES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    STARTED;
    REQUIRE(exists(ordinal), INVALID_DEVICE);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    STARTED;
    REQUIRE(exists(device), INVALID_DEVICE);
    snprintf(name, length, "driver double %d", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    STARTED;
    REQUIRE(exists(device), INVALID_DEVICE);
    memset(uuid, device + 1, sizeof *uuid);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    STARTED;
    REQUIRE(exists(device), INVALID_DEVICE);
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = double_settings.capability / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = double_settings.capability % 10; break;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING: *value = 1; break;
    default: *value = 0;
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER;
    REQUIRE(exists(device), INVALID_DEVICE);
    *context = contexts + device;
    (*context)->retains++;
    (*context)->active = 1;
    return CUDA_SUCCESS;
}

/* The last release resets the context. It stays on the threads' stacks. */
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    ENTER;
    REQUIRE(exists(device), INVALID_DEVICE);
    REQUIRE(contexts[device].retains, INVALID_CONTEXT);
    return --contexts[device].retains ? CUDA_SUCCESS : cuDevicePrimaryCtxReset(device);
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    ENTER;
    REQUIRE(exists(device), INVALID_DEVICE);
    drain(contexts + device);
    free_all(device);
    contexts[device].failure = CUDA_SUCCESS;
    contexts[device].active = 0;
    contexts[device].resets++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    ENTER;
    REQUIRE(exists(device), INVALID_DEVICE);
    *flags = 0;
    *active = contexts[device].active;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    STARTED;
    *context = current_context();
    return CUDA_SUCCESS;
}

static int is_a_context(CUcontext context) { return context >= contexts && context < contexts + DEVICES; }

CUresult cuCtxPushCurrent(CUcontext context) {
    STARTED;
    REQUIRE(context, INVALID_VALUE);
    REQUIRE(is_a_context(context), INVALID_CONTEXT);
    REQUIRE(depth < DEEPEST, OUT_OF_MEMORY);
    stack[++depth] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    STARTED;
    REQUIRE(depth, INVALID_CONTEXT);
    if (context) *context = stack[depth];
    depth--;
    return CUDA_SUCCESS;
}

/* It replaces the top of the stack. */
CUresult cuCtxSetCurrent(CUcontext context) {
    STARTED;
    REQUIRE(!context || is_a_context(context), INVALID_CONTEXT);
    if (depth) depth--;
    return context ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}

CUresult context_device(CUdevice *device, CUcontext context) {
    STARTED;
    REQUIRE(context || (context = current_context()), INVALID_CONTEXT);
    *device = context->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) { return context_device(device, NULL); }

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    *least = *greatest = 0;
    return usable_context();
}

CUresult synchronize_context(CUcontext context) {
    ENTER;
    REQUIRE(context || (context = current_context()), INVALID_CONTEXT);
    REQUIRE(context->active, CONTEXT_IS_DESTROYED);
    TRY(break_captures(context));
    TRY(potentially_unsafe());
    double_counts.waits++;
    drain(context);
    return context->failure;
}

CUresult cuCtxSynchronize(void) { return synchronize_context(NULL); }

/* For Python, between tests: run all that is pending, and forgive a failure as no card would. */
void double_recover(void) {
    LOCKED;
    for (int device = 0; device < DEVICES; device++) drain(contexts + device);
    for (int device = 0; device < DEVICES; device++) contexts[device].failure = CUDA_SUCCESS;
}
