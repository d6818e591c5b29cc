package cuhandle

import (
	"bytes"
	"errors"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const size = 512

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func expectFilled(t *testing.T, stream Stream, buffer Buffer, value byte) {
	t.Helper()
	read := make([]byte, size)
	check(stream.Read(buffer, read))
	if !bytes.Equal(read, bytes.Repeat([]byte{value}, size)) {
		t.Errorf("the buffer begins with %v, not %d", read[:4], value)
	}
}

// collectUntil runs the collector until finalizers have left so many buffers in the driver's pool.
func collectUntil(t *testing.T, buffers uint64) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); must(BytesInUse(0)) != buffers*size; {
		if time.Now().After(deadline) {
			t.Fatalf("%d bytes are in use, not %d", must(BytesInUse(0)), buffers*size)
		}
		runtime.GC()
		time.Sleep(time.Millisecond)
	}
}

// leaveThread returns on another thread, by having a goroutine that keeps this one run on it.
func leaveThread() {
	release := make(chan struct{})
	defer close(release)
	for before := syscall.Gettid(); syscall.Gettid() == before; {
		locked := make(chan struct{})
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			close(locked)
			<-release
		}()
		<-locked
	}
}

func TestGoroutinesChangeThreadsWhileFinalizersRun(t *testing.T) {
	var workers sync.WaitGroup
	for worker := byte(0); worker < 4; worker++ {
		workers.Add(1)
		go func(value byte) {
			defer workers.Done()
			for round := 0; round < 20; round++ {
				stream := must(NewStream(0))
				leaveThread()
				buffer := must(stream.Alloc(size))
				leaveThread()
				check(stream.Fill(buffer, size, value))
				runtime.GC()
				leaveThread()
				expectFilled(t, stream, buffer, value)
			}
		}(worker)
	}
	workers.Wait()
	collectUntil(t, 0)
}

func TestCollectionDuringACapture(t *testing.T) {
	stream := must(NewStream(0))
	result := must(stream.Alloc(size))
	garbage := []Buffer{must(must(NewStream(0)).Alloc(size))}
	collectUntil(t, 2)

	graph := must(stream.Capture(func() error {
		scratch := must(stream.Alloc(size))
		err := errors.Join(stream.Fill(scratch, size, 9), stream.Copy(result, scratch, size))
		clear(garbage)
		// The unrelated buffer goes with its stream, and the graph keeps the scratch buffer.
		collectUntil(t, 2)
		return err
	}))
	runtime.KeepAlive(garbage)

	newcomer := must(stream.Alloc(size))
	check(errors.Join(stream.Fill(newcomer, size, 1), stream.Launch(graph)))
	expectFilled(t, stream, result, 9)
	expectFilled(t, stream, newcomer, 1)
	collectUntil(t, 0)
}

func TestAClosedHandleIsAnError(t *testing.T) {
	stream := must(NewStream(0))
	stream.Close()
	stream.Close()
	_, err := stream.Alloc(size)
	var failure *Error
	if !errors.As(err, &failure) || failure.Status != -2 || !strings.Contains(err.Error(), "cuh_device_ptr_alloc") {
		t.Errorf("the error is %v", err)
	}
}

func TestExitWithLiveHandles(t *testing.T) {
	output, err := exec.Command("go", "run", "./example").CombinedOutput()
	if err != nil || string(output) != "[7 7 7 7]\n" {
		t.Errorf("%v: %s", err, output)
	}
}
