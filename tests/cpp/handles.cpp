// Handles behave like std::shared_ptr.
#include <memory>
#include <set>
#include <unordered_set>

#include "test.hpp"

static_assert(sizeof(cuh::StreamHandle) == sizeof(void *) && sizeof(cuh::HostHandle) == sizeof(void *));
static_assert(std::is_nothrow_copy_constructible_v<cuh::DevicePtrHandle>);
static_assert(std::is_nothrow_move_assignable_v<cuh::DevicePtrHandle>);
static_assert(std::is_convertible_v<cuh::EventHandle, cuh::AnyHandle>);
static_assert(!std::is_convertible_v<cuh::AnyHandle, cuh::EventHandle>);
static_assert(!std::is_convertible_v<cuh::StreamHandle, cuh::EventHandle>);
static_assert(!std::is_convertible_v<cuh_stream, cuh::StreamHandle>);
static_assert(!std::is_convertible_v<cuh::StreamHandle, bool>);

namespace {

/// A handle, and a way to see whether its resource is gone.
struct Watched {
    std::weak_ptr<int> object;
    cuh::OwnerHandle handle;

    explicit Watched(const std::shared_ptr<int> &shared = std::make_shared<int>())
        : object(shared), handle(cuh::OwnerHandle::keep(shared).value()) {}

    bool is_gone() const {
        cuh::call<cuh_flush>(-1).check();
        return object.expired();
    }
};

}  // namespace

TEST(the_last_copy_releases) {
    Watched watched;
    cuh::OwnerHandle copy = watched.handle, assigned;
    assigned = copy;
    watched.handle.reset();
    copy = nullptr;
    EXPECT(!copy && !watched.is_gone());
    assigned = cuh::OwnerHandle();
    EXPECT(watched.is_gone());
}

TEST(a_move_empties_its_source_and_releases_its_target) {
    Watched first, second;
    cuh::OwnerHandle moved = std::move(first.handle);
    EXPECT(moved && first.handle == nullptr);
    second.handle = std::move(moved);
    // cppcheck-suppress accessMoved
    EXPECT(!moved && second.is_gone() && !first.is_gone());
}

TEST(assigning_a_handle_to_itself_keeps_it) {
    Watched watched;
    cuh::OwnerHandle &same = watched.handle;
    watched.handle = same;
    watched.handle = std::move(same);
    EXPECT(watched.handle && !watched.is_gone());
}

TEST(references_cross_to_c_and_back) {
    Watched watched;
    const cuh_owner c_handle = watched.handle.detach();
    EXPECT(cuh::OwnerHandle(cuh::add_reference, c_handle).get() == c_handle);
    EXPECT(!watched.handle && !watched.is_gone());
    cuh::OwnerHandle(cuh::take_reference, c_handle).reset();
    EXPECT(watched.is_gone());
    EXPECT(!cuh::OwnerHandle(cuh::add_reference, c_handle));
}

TEST(out_releases_what_it_replaces) {
    Watched watched;
    CHECK(cuh_owner_create(nullptr, [](void *) {}, nullptr, watched.handle.out()));
    EXPECT(watched.handle && watched.is_gone());
}

TEST(handles_compare_and_hash_by_resource) {
    cuh::StreamHandle a = new_stream(), b = new_stream();
    const auto a_again = cuh::StreamHandle::borrow(a.raw().value()).value();
    EXPECT(a == a_again && a != b && a != nullptr && nullptr != a);
    EXPECT((a < b) != (a > b) && a <= a_again && a >= a_again);
    EXPECT((std::set<cuh::StreamHandle>{a, b, a_again, nullptr}.size() == 3));
    EXPECT((std::unordered_set<cuh::StreamHandle>{a, b, a_again, nullptr}.size() == 3));
    std::swap(a, b);
    EXPECT(b == a_again);
}

TEST(any_handle_holds_every_kind_and_casts_back) {
    Watched watched;
    const cuh::AnyHandle any = watched.handle;
    EXPECT(any == watched.handle && cuh::handle_cast<cuh::OwnerHandle>(any) == watched.handle);
    EXPECT(cuh::handle_cast<cuh::AnyHandle>(watched.handle) == any);
    EXPECT(!cuh::handle_cast<cuh::StreamHandle>(any) && !cuh::handle_cast<cuh::StreamHandle>(nullptr));
    watched.handle.reset();
    EXPECT(!watched.is_gone());
}
