// Sums a matrix by rows, and then by columns.
enum { SIDE = 512 };
static volatile int matrix[SIDE][SIDE];

__attribute__((noinline)) static int by_rows(void) {
    int sum = 0;
    for (int row = 0; row < SIDE; row++)
        for (int column = 0; column < SIDE; column++) sum += matrix[row][column];
    return sum;
}

__attribute__((noinline)) static int by_columns(void) {
    int sum = 0;
    for (int column = 0; column < SIDE; column++)
        for (int row = 0; row < SIDE; row++) sum += matrix[row][column];
    return sum;
}

int main(void) { return by_rows() + by_columns(); }
