package demo;

import java.io.IOException;
import java.nio.channels.Selector;
import java.util.concurrent.Semaphore;

/** Threads that sleep for good, each in its own way. A line of input deoptimizes one of them. */
public class Parked {
    static final Object LOCK = new Object();
    static final Semaphore PERMITS = new Semaphore(50000);

    interface Body {
        void run() throws Exception;
    }

    static class Step {
        void take() { inlined(); }
    }

    /** Once this is loaded, code that has inlined Step.take is wrong. */
    static class OtherStep extends Step {
        void take() {}
    }

    static void acquire() { PERMITS.acquireUninterruptibly(); }

    static void inlined() { acquire(); }

    static void compiled(Step step) { step.take(); }

    static void exhaust() {
        Step step = new Step();
        while (true)
            compiled(step);
    }

    static void descend(int depth) throws InterruptedException {
        if (depth > 0)
            descend(depth - 1);
        else
            Thread.sleep(Integer.MAX_VALUE);
    }

    static void await() throws InterruptedException {
        Object own = new Object();
        synchronized (own) {
            own.wait();
        }
    }

    static void block() {
        synchronized (LOCK) {
            LOCK.notify();
        }
    }

    static void select() throws IOException {
        Selector.open().select();
    }

    /** A field of the same name as Thread's own. */
    static class Worker extends Thread {
        final String name = "not this";
        final Body body;

        Worker(String name, Body body) {
            super(name);
            this.body = body;
        }

        public void run() {
            try {
                body.run();
            } catch (Exception unexpected) {
                throw new AssertionError(unexpected);
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        synchronized (LOCK) {
            Thread[] threads = {
                new Worker("a name that is far longer than the kernel keeps", () -> descend(200)),
                new Worker("caf\u00e9", Parked::await),
                new Worker("\u7ebf\u7a0b \ud83e\uddf5", Parked::block),
                new Worker("selecting", Parked::select),
                new Worker("compiled", Parked::exhaust),
            };
            for (Thread thread : threads)
                thread.start();
            while (!PERMITS.hasQueuedThreads())
                Thread.sleep(5);
            System.out.println(System.getProperty("java.version"));
            while (System.in.read() >= 0) {
                Class.forName("demo.Parked$OtherStep");
                System.out.println("deoptimized");
            }
        }
    }
}
