// GCC gives a linkage name to `area`, and none to the others.
namespace shape {
inline __attribute__((always_inline)) int area(int side, double scale) { return side * side * scale; }
namespace {
struct Box {
    int side;
    __attribute__((always_inline)) int volume() const { return side * area(side, 1.5) / 7; }
};
}
}

static inline __attribute__((always_inline)) int twice(int x) { return x * 77 % 13; }
int (*volatile pointer)(int) = twice;

int main(int argc, char **) {
    auto third = [](int x) __attribute__((always_inline)) { return x / 3; };
    return third(twice(shape::Box{argc}.volume()));
}
