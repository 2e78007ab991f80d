package demo;

/** `heavy` costs three times as much as `light`, and both are inlined. */
public class Shares {
    static volatile long sink = 1;

    static long heavy(long x) {
        for (int i = 0; i < 30000; i++)
            x = x * x + i;
        return x;
    }

    static long light(long x) {
        for (int i = 0; i < 10000; i++)
            x = x * x + i;
        return x;
    }

    static void both() {
        sink = heavy(sink);
        sink = light(sink);
    }

    public static void main(String[] arguments) {
        for (int i = 0; i < 6000; i++)
            both();
        System.out.println("ready");
        while (true)
            both();
    }
}
