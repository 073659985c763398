// Most of the time goes to the standard library, for one line here.
#include <iostream>
#include <sstream>
#include <string>

static int number(const std::string &word) {
    std::istringstream stream(word); // the culprit
    int value = 0;
    return stream.peek() == '-' ? value : std::stoi(word);
}

int main() {
    long sum = 0;
    for (int i = 0; i < 20000; i++) sum += number(std::to_string(i));
    std::cout << sum << '\n';
}
