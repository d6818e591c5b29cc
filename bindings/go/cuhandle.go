// Package cuhandle is a worked example of a Go binding: streams, buffers and captures.
//
// The library keeps no state in a thread between calls, so goroutines may change threads freely, and the
// finalizer goroutine may release anything at any time.
package cuhandle

/*
#cgo CFLAGS: -I${SRCDIR}/../../include
#cgo LDFLAGS: -lcuhandle
#include <cuhandle.h>
*/
import "C"

import (
	"errors"
	"runtime"
	"sync"
	"unsafe"
)

// Error is a failed call. A positive Status is the driver's CUresult.
type Error struct {
	Status  int32
	Message string
}

func (e *Error) Error() string { return e.Message }

// call runs one function of the library. No finalizer of `using` runs until it has returned.
func call(function func() C.cuh_status, using ...*handle) error {
	// Only for the message, which belongs to the thread that failed.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	status := function()
	runtime.KeepAlive(using)
	if status == C.CUH_OK {
		return nil
	}
	var message [512]C.char
	C.cuh_error_message(status, &message[0], C.size_t(len(message)))
	return &Error{int32(status), C.GoString(&message[0])}
}

// handle is one reference. Its value has a tag in its top bits, so Go never takes it for an address.
type handle struct {
	value    unsafe.Pointer
	released sync.Once
}

// own runs a function that sets `out`, and gives the reference to the garbage collector.
func own[T any](function func(out *T) C.cuh_status, using ...*handle) (*handle, error) {
	var out T
	if err := call(func() C.cuh_status { return function(&out) }, using...); err != nil {
		return nil, err
	}
	owned := &handle{value: *(*unsafe.Pointer)(unsafe.Pointer(&out))}
	runtime.SetFinalizer(owned, (*handle).Close)
	return owned, nil
}

// Close gives the reference up now, rather than at a collection. It never waits for the GPU.
func (h *handle) Close() {
	h.released.Do(func() { C.cuh_release(C.cuh_handle(h.value)) })
}

// Stream is a non-blocking stream.
type Stream struct{ *handle }

// Buffer is device memory. It holds its stream.
type Buffer struct{ *handle }

// Graph is captured work that is ready to launch. It holds every buffer that the work uses.
type Graph struct{ *handle }

func (s Stream) c() C.cuh_stream     { return C.cuh_stream(s.value) }
func (b Buffer) c() C.cuh_device_ptr { return C.cuh_device_ptr(b.value) }

// NewStream creates a stream in the primary context of a device.
func NewStream(device int32) (Stream, error) {
	context, err := own(func(out *C.cuh_context) C.cuh_status {
		return C.cuh_context_primary(C.int32_t(device), out)
	})
	if err != nil {
		return Stream{}, err
	}
	defer context.Close()
	stream, err := own(func(out *C.cuh_stream) C.cuh_status {
		return C.cuh_stream_create(C.cuh_context(context.value), C.CUH_STREAM_NON_BLOCKING, 0, out)
	})
	return Stream{stream}, err
}

// Alloc allocates in the order of the stream.
func (s Stream) Alloc(size uint64) (Buffer, error) {
	buffer, err := own(func(out *C.cuh_device_ptr) C.cuh_status {
		return C.cuh_device_ptr_alloc(s.c(), C.size_t(size), out)
	}, s.handle)
	return Buffer{buffer}, err
}

// Fill queues setting the first bytes of a buffer.
func (s Stream) Fill(buffer Buffer, size uint64, value byte) error {
	return call(func() C.cuh_status {
		return C.cuh_device_ptr_fill(buffer.c(), 0, C.size_t(size), C.uint8_t(value), s.c())
	}, s.handle, buffer.handle)
}

// Copy queues a copy of the first bytes of a buffer.
func (s Stream) Copy(to, from Buffer, size uint64) error {
	return call(func() C.cuh_status {
		return C.cuh_device_ptr_copy(to.c(), 0, from.c(), 0, C.size_t(size), s.c())
	}, s.handle, to.handle, from.handle)
}

// Read waits for the stream and copies bytes out. The library keeps no pointer to them, as cgo requires.
func (s Stream) Read(buffer Buffer, to []byte) error {
	return call(func() C.cuh_status {
		return C.cuh_device_ptr_read(buffer.c(), 0, unsafe.Pointer(unsafe.SliceData(to)), C.size_t(len(to)), s.c())
	}, s.handle, buffer.handle)
}

// Capture records what `work` queues on the stream, from any goroutine, in the driver's strictest mode.
func (s Stream) Capture(work func() error) (Graph, error) {
	// Such a capture must end on the thread that began it. A relaxed one would need no lock.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	begin := func() C.cuh_status { return C.cuh_stream_begin_capture(s.c(), C.CUH_CAPTURE_GLOBAL) }
	if err := call(begin, s.handle); err != nil {
		return Graph{}, err
	}
	failed := work()
	graph, err := own(func(out *C.cuh_graph) C.cuh_status { return C.cuh_stream_end_capture(s.c(), out) }, s.handle)
	if err == nil {
		defer graph.Close()
	}
	if err = errors.Join(failed, err); err != nil {
		return Graph{}, err
	}
	executable, err := own(func(out *C.cuh_graph_exec) C.cuh_status {
		return C.cuh_graph_instantiate(C.cuh_graph(graph.value), 0, out)
	})
	return Graph{executable}, err
}

// Launch queues a graph's work.
func (s Stream) Launch(graph Graph) error {
	return call(func() C.cuh_status {
		return C.cuh_graph_exec_launch(C.cuh_graph_exec(graph.value), s.c())
	}, s.handle, graph.handle)
}

// BytesInUse waits for background releases, gives idle memory back, and asks what is still in buffers.
func BytesInUse(device int32) (uint64, error) {
	pool, err := own(func(out *C.cuh_pool) C.cuh_status { return C.cuh_pool_library(C.int32_t(device), out) })
	if err != nil {
		return 0, err
	}
	defer pool.Close()
	var used C.uint64_t
	err = errors.Join(
		call(func() C.cuh_status { return C.cuh_flush(-1) }),
		call(func() C.cuh_status { return C.cuh_cache_trim(C.int32_t(device)) }),
		call(func() C.cuh_status {
			return C.cuh_pool_get_attribute(C.cuh_pool(pool.value), C.CUH_POOL_ATTR_USED_MEM_CURRENT, &used)
		}),
	)
	return uint64(used), err
}
