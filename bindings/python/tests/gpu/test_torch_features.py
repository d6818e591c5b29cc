"""What people do with PyTorch's allocator, on ours. Each runs in a process of its own."""

import textwrap

from support import run_python


def run(source, **environment):
    start = "import gc, pickle, pytest, torch, cuhandle, cuhandle.torch\ncuhandle.torch.install()\n"
    return run_python(start + textwrap.dedent(source), **environment)


def test_statistics_limits_and_running_out():
    run("""
        MIB = 1 << 20
        tensor = torch.empty(64 * MIB, dtype=torch.uint8, device="cuda")
        assert torch.cuda.memory_allocated() == torch.accelerator.memory_allocated() == 64 * MIB
        assert torch.cuda.memory_reserved() >= 64 * MIB and "Allocated memory" in torch.cuda.memory_summary()
        del tensor
        assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (0, 64 * MIB)
        torch.cuda.reset_peak_memory_stats()
        torch.cuda.empty_cache()
        assert torch.cuda.max_memory_allocated() == torch.cuda.memory_reserved() == 0

        torch.cuda.set_per_process_memory_fraction(0.001)
        with pytest.raises(torch.OutOfMemoryError, match="CUDA out of memory.*the limit"):
            torch.empty(1024 * MIB, dtype=torch.uint8, device="cuda")
        torch.cuda.set_per_process_memory_fraction(1.0)
        assert torch.ones(1024 * MIB, dtype=torch.uint8, device="cuda")[-1].item() == 1
        assert torch.cuda.memory_stats()["num_ooms"] == 1

        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            torch.nn.Conv2d(16, 16, 3).cuda()(torch.randn(4, 16, 32, 32, device="cuda")).sum().backward()
        with torch.cuda.use_mem_pool(torch.cuda.MemPool()):
            assert torch.ones(4, device="cuda").sum().item() == 4
    """)


def test_a_snapshot_opens_in_the_viewer_and_the_profiler_sees_allocations():
    run(
        """
        from torch.cuda import _memory_viz
        torch.cuda.memory._record_memory_history()
        def make_the_tensors():
            return [torch.empty(size, dtype=torch.uint8, device="cuda") for size in (100, 3 << 20, 5000)]
        tensors = make_the_tensors()
        del tensors[0]
        snapshot = pickle.loads(pickle.dumps(torch.cuda.memory._snapshot()))
        blocks = [block for segment in snapshot["segments"] for block in segment["blocks"]]
        live = {block["address"]: block for block in blocks if block["state"] == "active_allocated"}
        sizes = {at: each["requested_size"] for at, each in live.items()}
        assert sizes == {t.data_ptr(): len(t) for t in tensors}
        assert all(any(f["name"] == "make_the_tensors" for f in each["frames"]) for each in live.values())
        actions = [entry["action"] for entry in snapshot["device_traces"][0]]
        assert actions[:5] == ["alloc"] * 3 + ["free_requested", "free_completed"]
        assert "total_allocated" in _memory_viz.segsum(snapshot)
        assert "<html" in _memory_viz.trace_plot(snapshot)

        from torch.profiler import ProfilerActivity, profile as profiling
        with profiling(activities=[ProfilerActivity.CPU], profile_memory=True) as profile:
            kept = torch.empty(1 << 20, device="cuda")
        assert max(event.device_memory_usage for event in profile.key_averages()) == 4 << 20
    """,
        KINETO_LOG_LEVEL="6",
    )


def test_graphs_of_one_pool_share_their_temporaries():
    run("""
        source, pool, graphs = torch.ones(8 << 20, device="cuda"), torch.cuda.graph_pool_handle(), []
        (source + 1).sum()
        for step in range(1, 5):
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, pool=pool):
                torch.cuda.empty_cache()
                value = source
                for _ in range(10):
                    value = value + step
                graphs.append((graph, value[:1].clone()))
                del value
        for graph, _ in graphs:
            graph.replay()
        assert [result.item() for _, result in graphs] == [11, 21, 31, 41]
        in_graphs = lambda: cuhandle.Device().memory_statistics().in_graph_memory >> 20
        assert 64 <= in_graphs() <= 64 + 4 * 4, in_graphs()
        del graphs, graph, _
        import support
        support.settle_until(lambda: in_graphs() == 0)
    """)


def test_a_later_graph_takes_the_place_of_an_output_that_is_gone():
    run("""
        source, pool, graphs = torch.ones(8 << 20, device="cuda"), torch.cuda.graph_pool_handle(), []
        (source + 1).sum()
        value = source
        for _ in range(12):
            graphs.append(torch.cuda.CUDAGraph())
            with torch.cuda.graph(graphs[-1], pool=pool):
                value = value + 1
        for graph in graphs:
            graph.replay()
        assert value.eq(13).all()
        in_graphs = lambda: cuhandle.Device().memory_statistics().in_graph_memory >> 20
        assert 64 <= in_graphs() <= 64 + 4, in_graphs()
        del graphs, graph, value
        import support
        support.settle_until(lambda: in_graphs() == 0)
    """)


def test_what_cannot_work_is_refused_with_the_reason():
    run("""
        with pytest.raises(NotImplementedError, match="shared between processes"):
            torch.ones(8, device="cuda").untyped_storage()._share_cuda_()
        compiled = torch.compile(lambda x: x.sin() * 2, mode="reduce-overhead")
        with pytest.raises(Exception, match="CUDA graph trees"):
            for _ in range(4):
                compiled(torch.ones(64, device="cuda"))
        assert torch.ones(4, device="cuda").sum().item() == 4
        with pytest.raises(RuntimeError, match="used CUDA already"):
            cuhandle.torch.install()
    """)


def test_with_no_compiler_it_says_so_and_still_raises_on_running_out(tmp_path):
    source = """
        import pytest, torch, cuhandle.torch, support
        with pytest.warns(RuntimeWarning, match="no memory statistics.*needs a compiler"):
            cuhandle.torch.install()
        with pytest.raises(RuntimeError, match="CUDA out of memory"):
            torch.empty(1 << 40, device="cuda")
        tensor = torch.ones(4, device="cuda")
        assert tensor.sum().item() == 4 and support.is_in_our_pool(tensor.data_ptr())
    """
    run_python(source, CXX=str(tmp_path / "absent"), XDG_CACHE_HOME=str(tmp_path))
