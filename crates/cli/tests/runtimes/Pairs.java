public class Pairs {
    static long equalPairs(int[] values) {
        long pairs = 0;
        for (int i = 0; i < values.length; i++)
            for (int j = 0; j < i; j++)
                if (values[i] == values[j]) pairs++;
        return pairs;
    }

    public static void main(String[] arguments) {
        int[] values = new int[40000];
        for (int i = 0; i < values.length; i++) values[i] = i % 1000;
        System.out.println(equalPairs(values));
    }
}
