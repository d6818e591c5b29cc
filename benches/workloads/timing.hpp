// Times operations, on one thread or several.
#pragma once
#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "common.hpp"

// Runs an operation so many times.
using Batch = std::function<void(int iterations)>;

template <class Operation>
Batch repeat(Operation operation) {
    return [held = std::make_shared<Operation>(std::move(operation))](int iterations) {
        for (Operation& once = *held; iterations > 0; iterations--) once();
    };
}

struct Case {
    std::string name;
    // Runs once on each thread, with that thread's number.
    std::function<Batch(int thread)> prepare;
};

template <class Work>
double nanoseconds(Work&& work) {
    auto begin = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - begin).count();
}

inline double nanoseconds_each(const Batch& batch, int iterations) {
    return nanoseconds([&] { batch(iterations); }) / iterations;
}

inline double median(std::vector<double> samples) {
    std::sort(samples.begin(), samples.end());
    return samples[samples.size() / 2];
}

// It spins, so that all threads leave it at the same moment.
class Barrier {
  public:
    explicit Barrier(int threads) : threads_(threads) {}

    void wait() {
        int everyone = (arrived_++ / threads_ + 1) * threads_;
        while (arrived_ < everyone) std::this_thread::yield();
    }

  private:
    int threads_;
    std::atomic<int> arrived_{0};
};

// Has cases take turns on the same threads, a spell of several rounds each. A round lasts about as long whatever
// an operation costs.
class Race {
  public:
    Race(int threads, const std::vector<Case>& cases)
        : threads_(threads), spells_(threads == 1 ? 12 : 3), barrier_(threads), iterations_(cases.size()),
          samples_(cases.size(), std::vector<Spell>(spells_, Spell(kRounds * threads))) {
        std::vector<std::jthread> running;
        for (int thread = 0; thread < threads; thread++) running.emplace_back([&, thread] { run(thread, cases); });
    }

    // The median time of an operation, as each thread sees it. On a shared machine a lone thread's speed swings by
    // half from one moment to the next, so its best spell counts. With several threads the middle one does.
    double result(size_t index) const {
        std::vector<double> medians;
        for (const Spell& spell : samples_[index]) medians.push_back(median(spell));
        return threads_ == 1 ? *std::min_element(medians.begin(), medians.end()) : median(medians);
    }

  private:
    using Spell = std::vector<double>;
    static constexpr int kRounds = 5;
    static constexpr int kWarmUp = 2000;
    static constexpr int kFewest = 200;

    void run(int thread, const std::vector<Case>& cases) {
        enter_context();
        std::vector<Batch> batches;
        for (const Case& each : cases) {
            batches.push_back(each.prepare(thread));
            calibrate(thread, batches.back(), iterations_[batches.size() - 1]);
        }
        for (int spell = 0; spell < spells_; spell++) {
            for (size_t index = 0; index < cases.size(); index++) {
                for (int round = 0; round < kRounds; round++) {
                    barrier_.wait();
                    samples_[index][spell][thread * kRounds + round] = nanoseconds_each(batches[index], iterations_[index]);
                }
            }
            barrier_.wait();
            MUST(cuCtxSynchronize());
            std::this_thread::sleep_for(std::chrono::milliseconds(10));
        }
    }

    void calibrate(int thread, const Batch& batch, int& iterations) {
        double round_nanoseconds = threads_ == 1 ? 5e5 : 2e6;
        batch(kWarmUp);
        barrier_.wait();
        double each = nanoseconds_each(batch, kFewest);
        if (thread == 0) iterations = std::max(kFewest, static_cast<int>(round_nanoseconds / each));
        barrier_.wait();
    }

    int threads_, spells_;
    Barrier barrier_;
    std::vector<int> iterations_;
    std::vector<std::vector<Spell>> samples_;
};

inline void print_race(int threads, const std::vector<Case>& cases) {
    Race race(threads, cases);
    for (size_t index = 0; index < cases.size(); index++) print_result(cases[index].name, threads, race.result(index));
}
