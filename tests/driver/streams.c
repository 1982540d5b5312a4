/* Streams and events. Work runs as late as the rules allow, so that a missing wait gives a wrong answer. */
#include "double.h"

struct CUevent_st { CUcontext context; Mark mark; CUstream captured_in; };

static Mark end_of(CUstream stream) { return (Mark){stream, stream->issued}; }

static void push(CUstream stream, Work work) {
    Work *added;
    *NEW(added) = work;
    *(stream->first ? &stream->last->next : &stream->first) = added;
    stream->last = added;
    stream->issued++;
}

static CUresult run_copy(Work *work) {
    size_t bytes = work->copy.bytes;
    if (!is_allocated(work->copy.to, bytes) || !(work->copy.staging || is_allocated(work->copy.from, bytes))) {
        snprintf(double_fault, sizeof double_fault, "a pending copy's memory was freed");
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    memmove(work->copy.to, work->copy.from, bytes);
    return CUDA_SUCCESS;
}

static void reach(Mark mark) {
    for (CUstream stream = mark.stream; stream && stream->done < mark.count; stream->done++) {
        Work *work = stream->first;
        CUcontext context = stream->context;
        reach(work->after);
        if (work->launch && !context->failure) context->failure = run_launch(work->launch, context);
        if (work->copy.bytes && !context->failure) context->failure = run_copy(work);
        stream->first = work->next;
        free(work->launch);
        free(work->copy.staging);
        free(work);
    }
}

/* The legacy stream goes first, so that its missing wait for another stream shows. */
void drain(CUcontext context) {
    for (CUstream stream = &context->legacy; stream; stream = stream->next) reach(end_of(stream));
}

/* The per-thread stream is taken for the legacy one. A destroyed handle, which may crash a real driver,
 * is always refused. */
CUresult resolve(CUstream *stream) {
    if (!*stream || *stream == CU_STREAM_LEGACY || *stream == CU_STREAM_PER_THREAD) {
        TRY(usable_context());
        *stream = &current_context()->legacy;
        return CUDA_SUCCESS;
    }
    for (int device = 0; device < DEVICES; device++)
        for (CUstream known = contexts[device].legacy.next; known; known = known->next)
            if (known == *stream && !known->destroyed) return contexts[device].failure;
    return CUDA_ERROR_INVALID_HANDLE;
}

static void follow(CUstream stream, CUstream other) {
    if (other->done < other->issued) push(stream, (Work){.after = end_of(other)});
}

/* The legacy stream and the blocking streams of its context wait for each other. */
CUresult submit(CUstream stream, Work work) {
    CUstream legacy = &stream->context->legacy;
    REQUIRE(stream->capture != CU_STREAM_CAPTURE_STATUS_INVALIDATED, STREAM_CAPTURE_INVALIDATED);
    if (stream->capture) {
        REQUIRE(work.launch, NOT_SUPPORTED);
        capture_launch(stream->captured, work.launch);
        return CUDA_SUCCESS;
    }
    if (stream->blocking) follow(stream, legacy);
    for (CUstream other = legacy->next; other && stream == legacy; other = other->next) {
        if (other->blocking && other->capture) return break_capture(other, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
        if (other->blocking) follow(stream, other);
    }
    push(stream, work);
    return CUDA_SUCCESS;
}

CUresult finish_stream(CUstream stream) {
    if (stream->capture) return break_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    TRY(submit(stream, (Work){0}));
    TRY(potentially_unsafe());
    double_counts.waits++;
    reach(end_of(stream));
    return stream->context->failure;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER;
    TRY(usable_context());
    REQUIRE(flags == CU_STREAM_DEFAULT || flags == CU_STREAM_NON_BLOCKING, INVALID_VALUE);
    CUstream legacy = &current_context()->legacy;
    *NEW(*stream) = (struct CUstream_st){legacy->next, legacy->context, !(flags & CU_STREAM_NON_BLOCKING)};
    legacy->next = *stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
    return cuStreamCreate(stream, flags);
}

/* It returns at once, and its work still runs. */
CUresult cuStreamDestroy(CUstream stream) {
    ENTER;
    REQUIRE(resolve(&stream) != CUDA_ERROR_INVALID_HANDLE && stream > CU_STREAM_PER_THREAD, INVALID_HANDLE);
    REQUIRE(stream != &stream->context->legacy, INVALID_HANDLE);
    stream->destroyed = 1;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER;
    TRY(resolve(&stream));
    return finish_stream(stream);
}

CUresult cuStreamQuery(CUstream stream) {
    ENTER;
    TRY(resolve(&stream));
    if (stream->capture) return break_capture(stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    TRY(potentially_unsafe());
    return stream->done < stream->issued ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    ENTER;
    TRY(resolve(&stream));
    *context = stream->context;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetFlags(CUstream stream, unsigned *flags) {
    ENTER;
    TRY(resolve(&stream));
    *flags = stream->blocking || stream == &stream->context->legacy ? 0 : CU_STREAM_NON_BLOCKING;
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    TRY(usable_context());
    REQUIRE(flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING), INVALID_VALUE);
    NEW(*event)->context = current_context();
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    REQUIRE(event, INVALID_HANDLE);
    STARTED;
    free(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER;
    TRY(resolve(&stream));
    REQUIRE(event && event->context == stream->context, INVALID_HANDLE);
    event->captured_in = stream->capture ? stream : NULL;
    if (stream->capture) return CUDA_SUCCESS;
    TRY(submit(stream, (Work){0}));
    event->mark = end_of(stream);
    return CUDA_SUCCESS;
}

static int is_captured(CUevent event) { return event->captured_in && event->captured_in->capture; }

CUresult cuEventSynchronize(CUevent event) {
    ENTER;
    REQUIRE(event, INVALID_HANDLE);
    if (is_captured(event)) return break_capture(event->captured_in, CUDA_ERROR_CAPTURED_EVENT);
    TRY(potentially_unsafe());
    double_counts.waits++;
    reach(event->mark);
    return event->context->failure;
}

/* No dependency may cross the edge of a capture. A stream can't join one here, as it could on a card. */
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    ENTER;
    TRY(resolve(&stream));
    REQUIRE(event, INVALID_HANDLE);
    REQUIRE(!flags, INVALID_VALUE);
    if (is_captured(event) && stream != event->captured_in)
        return break_capture(event->captured_in, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    if (stream->capture)
        return is_captured(event) ? CUDA_SUCCESS : break_capture(stream, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    return submit(stream, (Work){.after = event->mark});
}
