// Takes requests from any thread, and answers them in batches on several workers.
#pragma once

#include <array>
#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "model.hpp"

using Input = std::array<float, INPUTS>;
/// The labels of the best classes.
using Reply = std::array<int, 5>;

class Server {
public:
    static constexpr std::size_t LARGEST_BATCH = 8;

    Server(const Weights &weights, int32_t device, int worker_count);
    /// Every request that was made is still answered.
    ~Server();

    std::future<Reply> ask(const Input &input);

private:
    struct Request {
        Input input;
        std::promise<Reply> reply;
    };
    class Worker;

    /// Waits for requests. The batch is empty once the server stops.
    std::vector<Request> next_batch();

    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<Request> waiting_;
    bool stopping_ = false;
    std::vector<std::thread> threads_;
};
