/* Stream capture, which takes only kernels here, and the calls that a capture forbids. */
#include "double.h"

static __thread CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static int is_a_mode(CUstreamCaptureMode mode) { return (unsigned)mode <= CU_STREAM_CAPTURE_MODE_RELAXED; }
static int is_ours(CUstream stream) { return pthread_equal(stream->capturer, pthread_self()); }

CUresult break_capture(CUstream stream, CUresult error) {
    stream->capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    return error;
}

/* A wait for a whole context conflicts with each of its captures, in any mode. */
CUresult break_captures(CUcontext context) {
    CUresult result = CUDA_SUCCESS;
    for (CUstream stream = context->legacy.next; stream; stream = stream->next)
        if (stream->capture) result = break_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

/* These are the rules under cuThreadExchangeStreamCaptureMode in cuda.h. */
static int forbids_unsafe_calls(CUstream stream) {
    if (!stream->capture || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return 0;
    if (is_ours(stream)) return stream->capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL && stream->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

/* cuda.h names only allocation as "potentially unsafe". To be strict, the double also counts freeing, waiting,
 * asking whether a stream is done, loading code, and making or destroying an executable graph. */
CUresult potentially_unsafe(void) {
    ENTER;
    CUresult result = CUDA_SUCCESS;
    for (int device = 0; device < DEVICES; device++)
        for (CUstream stream = contexts[device].legacy.next; stream; stream = stream->next)
            if (forbids_unsafe_calls(stream)) result = break_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    return result;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    STARTED;
    REQUIRE(is_a_mode(*mode), INVALID_VALUE);
    CUstreamCaptureMode previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    ENTER;
    TRY(resolve(&stream));
    REQUIRE(is_a_mode(mode), INVALID_VALUE);
    REQUIRE(stream != &stream->context->legacy, STREAM_CAPTURE_UNSUPPORTED);
    REQUIRE(!stream->capture, ILLEGAL_STATE);
    stream->capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    stream->capture_mode = mode;
    stream->capturer = pthread_self();
    return cuGraphCreate(&stream->captured, 0);
}

/* The legacy stream can't say while a blocking stream is captured, but asking breaks nothing. */
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    ENTER;
    TRY(resolve(&stream));
    if (stream == &stream->context->legacy)
        for (CUstream other = stream->next; other; other = other->next)
            REQUIRE(!(other->blocking && other->capture), STREAM_CAPTURE_IMPLICIT);
    *status = stream->capture;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    ENTER;
    TRY(resolve(&stream));
    REQUIRE(stream->capture, ILLEGAL_STATE);
    REQUIRE(stream->capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED || is_ours(stream), STREAM_CAPTURE_WRONG_THREAD);
    *graph = stream->capture == CU_STREAM_CAPTURE_STATUS_ACTIVE ? stream->captured : NULL;
    stream->capture = CU_STREAM_CAPTURE_STATUS_NONE;
    return *graph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}
