"""Numba takes a memory manager only before it first uses CUDA, so this runs in a process of its own."""

from support import run_python


def test_its_arrays_come_from_our_heap_and_are_not_reused_under_a_kernel():
    source = """
        import numpy
        # Numba's compiler names a function that newer NumPy has dropped.
        vars(numpy).setdefault("row_stack", numpy.vstack)
        import cuhandle, cuhandle.numba, support
        from numba import cuda
        cuhandle.numba.install()

        @cuda.jit
        def slow_copy(target, source):
            for _ in range(200):
                cuda.nanosleep(1_000_000)
            target[0] = source[0]

        @cuda.jit
        def clear(array):
            array[0] = 0

        first, second = cuda.stream(), cuda.stream()
        source, result = cuda.to_device(numpy.array([7])), cuda.to_device(numpy.array([0]))
        address = source.__cuda_array_interface__["data"][0]
        assert support.is_in_our_pool(address)
        clear[1, 1](result)
        slow_copy[1, 1, first](result, source)
        del source
        reused = cuda.device_array(1, "int64")
        assert reused.__cuda_array_interface__["data"][0] == address
        clear[1, 1, second](reused)
        cuda.synchronize()
        assert result.copy_to_host()[0] == 7
        del result, reused
        assert support.pool_bytes_in_use() == 0 < cuda.current_context().get_memory_info().free
    """
    run_python(source)
