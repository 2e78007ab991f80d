package demo;

/** So many threads, named as Flink names its subtasks, take turns at the same work. */
public class Subtasks {
    static volatile long sink;

    static synchronized void work() {
        for (int i = 0; i < 2_000_000; i++)
            sink += i;
    }

    public static void main(String[] arguments) {
        int count = Integer.parseInt(arguments[0]);
        Runnable subtask = () -> {
            while (true)
                work();
        };
        synchronized (Subtasks.class) {
            for (int i = 1; i <= count; i++)
                new Thread(subtask, "Map (" + i + "/" + count + ")#0").start();
        }
        System.out.println("ready");
    }
}
