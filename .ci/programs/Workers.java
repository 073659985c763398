import java.util.HashMap;
import java.util.function.IntUnaryOperator;
import java.util.stream.IntStream;

/** HotSpot patches running code, and turns faults into null checks, safepoints and stack overflows. */
public class Workers {
    static long churn(int seed) {
        IntUnaryOperator[] steps = {n -> n + seed, n -> n * 31, n -> n ^ n >>> 3};
        var counts = new HashMap<Integer, Integer>();
        long sum = 0;
        // Each new kind of step undoes what the compiler assumed of the call.
        for (var step : steps) {
            for (int i = 0; i < 300_000; i++) {
                sum += counts.merge(step.applyAsInt(i) % 5000, seed, Integer::sum);
            }
        }
        return sum;
    }

    static int length(String text) {
        try {
            return text.length();
        } catch (NullPointerException e) {
            return -1000;
        }
    }

    static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println(IntStream.range(1, 5).parallel().mapToLong(Workers::churn).sum());
        System.out.println(IntStream.range(1, 2_000_000).map(i -> length(i % 500_000 == 0 ? null : "text")).sum());
        System.gc();
        try {
            descend(0);
        } catch (StackOverflowError e) {
            System.out.println("stack overflow");
        }
        System.out.println(new ProcessBuilder("sh", "-c", "exit 4").start().waitFor());
    }
}
