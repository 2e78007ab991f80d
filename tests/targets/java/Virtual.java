package demo;

/** A virtual thread that yields deep in its stack, and goes on there. It needs JDK 21. */
public class Virtual {
    static volatile long sink;

    static void compute() {
        for (int i = 0; i < 100000; i++)
            sink += i;
    }

    static void descend(int depth) {
        if (depth > 0)
            descend(depth - 1);
        while (true) {
            Thread.yield();
            compute();
        }
    }

    public static void main(String[] arguments) throws Exception {
        Runnable task = () -> {
            System.out.println("ready");
            descend(100);
        };
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task)).join();
    }
}
