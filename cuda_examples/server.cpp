#include "server.hpp"

#include <algorithm>
#include <cstdio>

/// A stream with a graph for each batch size. It never waits for the GPU, so several batches can be on their way.
class Server::Worker {
public:
    Worker(const Weights &weights, const cuh::ContextHandle &context, const cuh::GraphMemoryHandle &memory)
        : stream_(cuh::StreamHandle::create(context, CUH_STREAM_NON_BLOCKING).value()),
          inputs_(cuh::Buffer<float>::alloc(stream_, LARGEST_BATCH * INPUTS).value()),
          ranking_(cuh::Buffer<Score>::alloc(stream_, LARGEST_BATCH * CLASSES).value()) {
        // The graphs hold what they use of the model, so it need not outlive this constructor.
        const Model model(weights, stream_);
        for (std::size_t size = 1; size <= LARGEST_BATCH; size++) {
            cuh::CaptureGuard capture = stream_.capture(CUH_CAPTURE_THREAD_LOCAL, memory).value();
            model.rank(inputs_.view(0, size * INPUTS).value(), ranking_.view(0, size * CLASSES).value());
            graphs_.push_back(capture.end().value().instantiate().value());
        }
    }

    void answer(std::vector<Request> batch) const {
        const auto staging = cuh::Buffer<float>::alloc_staging(stream_, batch.size() * INPUTS).value();
        float *next = staging.data();
        for (const Request &request : batch) next = std::copy(request.input.begin(), request.input.end(), next);
        inputs_.copy_from(staging, stream_).check();

        graphs_[batch.size() - 1].launch(stream_).check();

        auto ranking = ranking_.view(0, batch.size() * CLASSES).value().read_async(stream_).value();
        stream_.launch_host_function([batch = std::move(batch), ranking = std::move(ranking)]() mutable {
            for (std::size_t row = 0; row < batch.size(); row++) {
                const Score *best = ranking.data() + row * CLASSES;
                Reply reply;
                std::transform(best, best + reply.size(), reply.begin(), [](Score score) { return score.label; });
                batch[row].reply.set_value(reply);
            }
        }).check();
    }

private:
    cuh::StreamHandle stream_;
    cuh::Buffer<float> inputs_;
    cuh::Buffer<Score> ranking_;
    std::vector<cuh::GraphExecHandle> graphs_;
};

Server::Server(const Weights &weights, int32_t device, int worker_count) {
    const auto context = cuh::ContextHandle::primary(device).value();
    // All the graphs have their temporaries in the same pages, so they take turns, and only the copies overlap.
    // With a graph memory for each worker, the graphs would overlap too.
    const auto memory = cuh::GraphMemoryHandle::create(device).value();
    std::vector<Worker> workers;
    for (int count = 0; count < worker_count; count++) workers.emplace_back(weights, context, memory);

    for (Worker &each : workers) {
        threads_.emplace_back([this, worker = std::move(each)] {
            for (auto batch = next_batch(); !batch.empty(); batch = next_batch()) {
                try {
                    worker.answer(std::move(batch));
                } catch (const cuh::Error &error) {
                    // Its clients get a broken promise.
                    std::fprintf(stderr, "a batch failed: %s\n", error.what());
                }
            }
        });
    }
}

Server::~Server() {
    {
        const std::lock_guard lock(mutex_);
        stopping_ = true;
    }
    changed_.notify_all();
    for (std::thread &thread : threads_) thread.join();
}

std::future<Reply> Server::ask(const Input &input) {
    const std::lock_guard lock(mutex_);
    waiting_.push_back({input, {}});
    changed_.notify_one();
    return waiting_.back().reply.get_future();
}

std::vector<Server::Request> Server::next_batch() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
    std::vector<Request> batch;
    for (; !waiting_.empty() && batch.size() < LARGEST_BATCH; waiting_.pop_front()) {
        batch.push_back(std::move(waiting_.front()));
    }
    return batch;
}
