// Threads whose hot calls meet ever new classes, so that their code is patched and thrown away
// while they run it. The size is the first argument.
import java.util.List;
import java.util.function.LongUnaryOperator;
import java.util.stream.LongStream;

public class Shapes {
    static final List<LongUnaryOperator> STEPS = List.of(x -> x + 1, x -> x * 3, x -> x ^ 5, x -> x / 2, x -> -x);

    static long work(long sum, int size) {
        for (int round = 0; round < size; round++) {
            int[] box = round % 7 == 6 ? null : new int[1];
            for (int i = 0; i < 20000; i++) sum = STEPS.get(i % (1 + round * STEPS.size() / size)).applyAsLong(sum) % 1009;
            try {
                sum += box[0];
            } catch (NullPointerException expected) {
                sum++;
            }
        }
        return sum;
    }

    public static void main(String[] arguments) {
        System.out.println(LongStream.range(0, 4).parallel().map(seed -> work(seed, Integer.parseInt(arguments[0]))).sum());
    }
}
