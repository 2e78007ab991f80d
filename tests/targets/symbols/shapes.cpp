#include <string>
#include <unistd.h>

static volatile int turns;

namespace shapes
{

template <typename T> struct Box {
    __attribute__((always_inline)) void rest(T)
    {
        while (++turns)
            pause(); /* rest */
    }

    __attribute__((noinline)) std::string label(T value, const char *text) const
    {
        Box().rest(value); /* label */
        return text;
    }
};

} // namespace shapes

extern "C" void entry()
{
    auto visit = [](int value) __attribute__((noinline))
    {
        shapes::Box<int>().label(value, "box"); /* lambda */
        turns = 1;
    };
    visit(turns); /* entry */
    turns = 2;
}
