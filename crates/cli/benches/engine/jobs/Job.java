// Calls, objects, maps, sorting and strings, for about a second.
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.Random;

public class Job {
    record Tree(Tree left, Tree right) {}

    static int depth(Tree tree) {
        return tree == null ? 0 : 1 + Math.max(depth(tree.left), depth(tree.right));
    }

    static Tree grow(int levels) {
        return levels == 0 ? null : new Tree(grow(levels - 1), grow(levels - 1));
    }

    public static void main(String[] arguments) {
        var random = new Random(1);
        long sum = 0;
        for (int round = 0; round < 50; round++) {
            sum += depth(grow(16));
            var counts = new HashMap<String, Integer>();
            for (int index = 0; index < 60000; index++) {
                counts.merge(Integer.toString(random.nextInt(5000), 36), 1, Integer::sum);
            }
            var numbers = new ArrayList<Integer>();
            for (int index = 0; index < 40000; index++) {
                numbers.add(random.nextInt());
            }
            Collections.sort(numbers);
            sum += counts.size() + numbers.get(100) % 7;
        }
        System.out.println(sum);
    }
}
