// Sends the server requests from several threads, and checks each reply against the CPU's.
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <random>

#include "server.hpp"

namespace {

constexpr int WORKERS = 3, CLIENTS = 8, BURSTS = 100;

/// Small whole numbers keep every sum exact, so the GPU must agree with the CPU to the last bit.
template <class Values>
Values randomized(Values values, std::mt19937 &random) {
    std::generate(values.begin(), values.end(), [&] { return float(int(random() % 5) - 2); });
    return values;
}

Reply expected_reply(const Weights &weights, const Input &input) {
    std::array<float, HIDDEN> hidden;
    for (int unit = 0; unit < HIDDEN; unit++) {
        hidden[unit] = std::max(0.f, std::inner_product(input.begin(), input.end(), &weights.first[unit * INPUTS], 0.f));
    }
    std::array<std::pair<float, int>, CLASSES> ranking;
    for (int label = 0; label < CLASSES; label++) {
        ranking[label] = {-std::inner_product(hidden.begin(), hidden.end(), &weights.second[label * HIDDEN], 0.f), label};
    }
    std::sort(ranking.begin(), ranking.end());
    Reply reply;
    for (std::size_t place = 0; place < reply.size(); place++) reply[place] = ranking[place].second;
    return reply;
}

struct Sent {
    Input input;
    std::future<Reply> reply;
};

/// It sends bursts of many lengths, so that batches of every size arise.
std::vector<Sent> run_client(Server &server, unsigned seed) {
    std::mt19937 random(seed);
    std::vector<Sent> sent;
    for (int burst = 0; burst < BURSTS; burst++) {
        if (!sent.empty()) sent.back().reply.wait();
        for (auto left = 1 + random() % 12; left > 0; left--) {
            const Input input = randomized(Input(), random);
            sent.push_back({input, server.ask(input)});
        }
    }
    return sent;
}

}  // namespace

int main() try {
    std::mt19937 random(0);
    const Weights weights{randomized(std::vector<float>(HIDDEN * INPUTS), random),
                          randomized(std::vector<float>(CLASSES * HIDDEN), random)};
    std::vector<std::future<std::vector<Sent>>> clients;
    {
        Server server(weights, 0, WORKERS);
        const auto shared = cuh::call<cuh_memory_statistic>(0, CUH_STATISTIC_IN_GRAPH_MEMORY).value();
        std::printf("%zu graphs share %.0f MiB\n", WORKERS * Server::LARGEST_BATCH, double(shared) / (1 << 20));
        for (unsigned seed = 1; seed <= CLIENTS; seed++) {
            clients.push_back(std::async(std::launch::async, run_client, std::ref(server), seed));
        }
        for (const auto &client : clients) client.wait();
    }  // The server goes with its last batches still queued, and they are answered all the same.

    int replies = 0, wrong = 0;
    for (auto &client : clients) {
        for (Sent &sent : client.get()) {
            replies++;
            wrong += sent.reply.get() != expected_reply(weights, sent.input);
        }
    }
    std::printf("%d replies, %d wrong\n", replies, wrong);
    // The cuBLAS handles are destroyed in the background, which must be over before cuBLAS's own exit handlers run.
    cuh::call<cuh_flush>(-1).check();
    return wrong != 0;
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
